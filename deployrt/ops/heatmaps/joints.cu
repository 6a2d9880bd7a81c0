// A block finds one heat map's joint, and writes it to pinned memory. As in joints.cpp, a map with
// a NaN or an infinity gets a NaN as its score.
#include "refine.cu"

struct Settings {  // As in cuda.py.
  int height, width, dark, unused;
};

struct Map {
  const Element* values;
  int height, width;

  __device__ float operator()(int y, int x) const {
    return y < 0 || y >= height || x < 0 || x >= width ? 0.f : to_float(values[y * width + x]);
  }
};

struct Highest {
  float value, blurred, zero;  // The last is NaN after a value that is not finite.
  int at;

  __device__ void take(const Highest& other) {
    if (other.value > value || (other.value == value && other.at < at)) {
      value = other.value;
      at = other.at;
    }
    blurred = fmaxf(blurred, other.blurred);
    zero += other.zero;
  }
};

KERNEL(256) find_joints(const Settings* __restrict__ settings, const Element* __restrict__ maps,
                        float* joints) {
  __shared__ Highest found[256];
  const int cells = settings->height * settings->width, thread = threadIdx.x;
  const Map map = {maps + (long long)blockIdx.x * cells, settings->height, settings->width};
  Highest own = {-3.4e38f, -3.4e38f, 0.f, 0};
  for (int at = thread; at < cells; at += 256) {
    const float value = to_float(map.values[at]);
    own.take({value, blurred(map, at / map.width, at % map.width), value - value, at});
  }
  found[thread] = own;
  for (int half = 128; half; half /= 2) {
    __syncthreads();
    if (thread < half) found[thread].take(found[thread + half]);
  }
  if (thread) return;
  float joint[3];
  place_joint(map, found[0].at, found[0].blurred, settings->dark, joint);
  joint[2] += found[0].zero;
  for (int i = 0; i < 3; ++i) joints[3 * blockIdx.x + i] = joint[i];
}
