// The probabilistic IoU of two rotated boxes, for both C++ and CUDA. rotated.py defines it.

#ifndef __CUDACC__
#define __device__
#endif

struct Gaussian {
  float x, y, xx, xy, yy, spread;  // The covariance, and the root of its determinant.
};

// The corners are those of the box before it is turned about its centre.
__device__ inline Gaussian gaussian_of(float x1, float y1, float x2, float y2, float angle) {
  float width = x2 - x1, height = y2 - y1, c = cosf(angle), s = sinf(angle);
  float along = width * width / 12, across = height * height / 12;
  return Gaussian{(x1 + x2) / 2, (y1 + y2) / 2, along * c * c + across * s * s,
                  (along - across) * c * s, along * s * s + across * c * c,
                  fabsf(width * height) / 12};
}

// The IoU is above `iou` where the Bhattacharyya distance is below this.
__device__ inline float distance_limit(float iou) {
  if (iou >= 1) return -1;
  return iou <= 0 ? 100 : fminf(-logf(iou * (2 - iou)), 100);
}

__device__ inline bool are_close(const Gaussian& a, const Gaussian& b, float limit) {
  float xx = (a.xx + b.xx) / 2, xy = (a.xy + b.xy) / 2, yy = (a.yy + b.yy) / 2;
  float dx = a.x - b.x, dy = a.y - b.y, determinant = xx * yy - xy * xy;
  float apart = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / 8;
  if (!(apart < limit * determinant)) return false;  // The other term is never negative.
  return apart / determinant + logf(determinant / (a.spread * b.spread)) / 2 < limit;
}
