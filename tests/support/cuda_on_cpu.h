// Enough of CUDA C++ to run this project's kernels on the CPU. Each thread of a block is a fiber
// that runs until the next barrier; blocks run one after another.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <vector>
#include <setjmp.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))

using std::max;
using std::min;

static struct { unsigned x, y, z; } threadIdx, blockIdx, blockDim, gridDim;

inline unsigned __float_as_uint(float v) { unsigned u; memcpy(&u, &v, 4); return u; }
inline float __uint_as_float(unsigned u) { float v; memcpy(&v, &u, 4); return v; }
inline int __ffsll(unsigned long long v) { return __builtin_ffsll(v); }
inline int __popcll(unsigned long long v) { return __builtin_popcountll(v); }
template <typename T> inline T atomicAdd(T* at, T v) { return (*at += v) - v; }
template <typename T> inline void atomicOr(T* at, T v) { *at |= v; }

#if HALF
float to_float(unsigned short bits) { _Float16 h; memcpy(&h, &bits, 2); return h; }
unsigned short to_element(float v) { _Float16 h = v; unsigned short b; memcpy(&b, &h, 2); return b; }
#endif

typedef void (*Kernel)(void*, void*, void*, void*, void*);

struct Fiber {
  jmp_buf resume;
  bool finished;
  char stack[32 << 10];
};

static std::vector<std::unique_ptr<Fiber>> fibers;
static Fiber* running;
static jmp_buf scheduler;
static Kernel kernel;
static void** arguments;

static __attribute__((noinline)) void __syncthreads() {
  if (!_setjmp(running->resume)) _longjmp(scheduler, 1);
}

// Stronger than the real one, which only compute-sanitizer's racecheck can hold us to.
#define __syncwarp __syncthreads

static void fiber_main() {
  for (;;) {
    __syncthreads();
    kernel(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4]);
    running->finished = true;
  }
}

static __attribute__((noinline)) void add_fiber() {
  fibers.emplace_back(running = new Fiber);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_sp = running->stack;
  start.uc_stack.ss_size = sizeof running->stack;
  makecontext(&start, fiber_main, 0);
  if (!_setjmp(scheduler)) setcontext(&start);
}

static __attribute__((noinline)) void step(unsigned thread) {
  threadIdx = {thread % blockDim.x, thread / blockDim.x, 0};
  running = fibers[thread].get();
  if (!_setjmp(scheduler)) _longjmp(running->resume, 1);
}

extern "C" void launch(Kernel function, const unsigned* sizes, void** pointers) {
  static unsigned round;
  kernel = function;
  arguments = pointers;
  gridDim = {sizes[0], sizes[1], sizes[2]};
  blockDim = {sizes[3], sizes[4], sizes[5]};
  unsigned threads = blockDim.x * blockDim.y;
  while (fibers.size() < threads) add_fiber();
  for (unsigned block = 0; block < gridDim.x * gridDim.y * gridDim.z; ++block) {
    blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
    for (unsigned i = 0; i < threads; ++i) fibers[i]->finished = false;
    for (bool busy = true; busy;) {
      busy = false;
      // The order keeps changing, so that a missing barrier shows.
      bool backwards = (round = round * 1103515245 + 12345) >> 16 & 1;
      for (unsigned i = 0; i < threads; ++i) {
        unsigned thread = backwards ? threads - 1 - i : i;
        if (!fibers[thread]->finished) step(thread);
        busy |= !fibers[thread]->finished;
      }
    }
  }
}
