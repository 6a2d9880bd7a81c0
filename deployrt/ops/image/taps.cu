// Bilinear sampling with half-pixel centres, for C++ and CUDA alike.
#ifdef __CUDACC__
#define ANYWHERE __device__ inline
#else
#define ANYWHERE inline
#endif

struct Tap {
  int before, after;
  float weight;  // Of `after`.
};

// `step` is source pixels per resized pixel, and `size` the source's.
ANYWHERE Tap tap_at(int position, double step, int size) {
  double centre = (position + 0.5) * step - 0.5;
  if (centre <= 0) return {0, 0, 0.f};
  int before = (int)centre;
  if (before >= size - 1) return {size - 1, size - 1, 0.f};
  return {before, before + 1, (float)(centre - before)};
}

ANYWHERE float mix(float before, float after, float weight) {
  return before + (after - before) * weight;
}
