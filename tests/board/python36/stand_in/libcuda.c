// Stands for the CUDA driver, with the signatures of cuda.h. Device memory is the host's, at
// addresses that do not fit 32 bits. FAULT names a call that is to fail.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CONTEXT ((void*)0x7123456789a0)
#define FAIL_IF_ASKED(code) \
  if (getenv("FAULT") && !strcmp(getenv("FAULT"), __func__)) return code
#define NEED_CONTEXT if (!depth) return 201

static __thread int depth;
static int initialised, allocations;

int cuInit(unsigned flags) { FAIL_IF_ASKED(100); initialised = 1; return flags != 0; }
int cuDeviceGet(int* device, int ordinal) { *device = 7; return initialised ? ordinal : 3; }
int cuCtxPushCurrent_v2(void* context) { return context == CONTEXT ? ++depth, 0 : 201; }
int cuCtxPopCurrent_v2(void** context) { NEED_CONTEXT; *context = CONTEXT; --depth; return 0; }
int cuCtxSynchronize(void) { NEED_CONTEXT; return 0; }

int cuGetErrorName(int code, const char** name) {
  *name = code == 2 ? "CUDA_ERROR_OUT_OF_MEMORY" : code == 100 ? "CUDA_ERROR_NO_DEVICE" : NULL;
  return !*name;
}
int cuDeviceGetName(char* name, int length, int device) {
  snprintf(name, length, "%s", getenv("GPU") ? getenv("GPU") : "Stand-in");
  return device == 7 ? 0 : 101;
}
int cuDevicePrimaryCtxRetain(void** context, int device) {
  *context = CONTEXT;
  return device == 7 ? 0 : 101;
}
int cuMemAlloc_v2(uint64_t* address, size_t size) {
  NEED_CONTEXT;
  FAIL_IF_ASKED(2);
  *address = ~(uint64_t)malloc(size), ++allocations;
  return 0;
}
int cuMemFree_v2(uint64_t address) { NEED_CONTEXT; free((void*)~address), --allocations; return 0; }
int cuMemcpyHtoD_v2(uint64_t to, const void* from, size_t size) {
  NEED_CONTEXT;
  memcpy((void*)~to, from, size);
  return 0;
}
int cuMemcpyDtoH_v2(void* to, uint64_t from, size_t size) {
  NEED_CONTEXT;
  FAIL_IF_ASKED(700);
  memcpy(to, (void*)~from, size);
  return 0;
}

__attribute__((destructor)) static void report_leaks(void) {
  if (depth || allocations) fprintf(stderr, "LEAKED %d contexts, %d blocks\n", depth, allocations);
}
