// How an image's rows or columns lie over the network's output, for C++ and CUDA alike.
// It mirrors Axis in window.py.
#ifdef __CUDACC__
#define ANYWHERE __device__ inline
#else
#define ANYWHERE inline
#endif

struct Tap {
  int before, after;
  float weight;  // Of `after`.
};

ANYWHERE float mix(float from, float to, float weight) { return from + (to - from) * weight; }

struct Axis {
  double origin, step;  // In cells of the output.
  int first, last;      // The cells that hold the image, and not its padding.
  int size, cells;      // Of the image, and of the output.

  ANYWHERE Tap tap(int position) const {
    const double centre = (position + 0.5) * step - 0.5 + origin;
    if (centre <= first) return {first, first, 0.f};
    if (centre >= last) return {last, last, 0.f};
    return {(int)centre, (int)centre + 1, (float)(centre - (int)centre)};
  }

  // The margin keeps a pixel that starts exactly on a cell's edge in that cell.
  ANYWHERE int nearest(int position) const {
    int cell = (int)(position * step + origin + 1e-7);
    return cell < last ? cell : last;
  }
};
