// Put in front of every kernel file. It needs no CUDA header, so NVRTC alone compiles it.
// Element is the type of the network's tensors: FP16 if HALF is set, and float otherwise.

#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)

#if HALF
typedef unsigned short Element;

#ifdef __CUDA_ARCH__
__device__ inline float to_float(Element bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline Element to_element(float value) {
  Element bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#else
__device__ float to_float(Element bits);
__device__ Element to_element(float value);
#endif

#else
typedef float Element;

__device__ inline float to_float(Element value) { return value; }
__device__ inline Element to_element(float value) { return value; }
#endif
