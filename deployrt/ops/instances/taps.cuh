// Which cells of a mask's logits make one pixel, for both C++ and CUDA. masks.py defines it.

#ifndef __CUDACC__
#define __device__
#endif

struct Axis {  // Axis in masks.py.
  int cells, factor, start, length, pixels;
};

// Two bilinear resizes in a row reach at most three neighbouring cells.
struct Taps {
  int cell[3];
  float weight[3];
};

__device__ inline float source_of(int place, float step, int size) {
  return fminf(fmaxf((place + 0.5f) * step - 0.5f, 0), size - 1);
}

__device__ inline Taps taps_of(const Axis& axis, int pixel) {
  float enlarged = source_of(pixel, (float)axis.length / axis.pixels, axis.length);
  int before = (int)enlarged, last = axis.cells - 1;
  float share = enlarged - before, step = 1.f / axis.factor;
  float a = source_of(axis.start + before, step, axis.cells);
  float b = source_of(axis.start + before + 1, step, axis.cells);
  int first = (int)a;
  a -= first, b -= first;  // From 0 to 1, and from 0 to 2.
  float near = (1 - share) * (1 - a) + share * fmaxf(1 - b, 0), far = share * fmaxf(b - 1, 0);
  return Taps{{first, first < last ? first + 1 : last, first + 1 < last ? first + 2 : last},
              {near, 1 - near - far, far}};
}
