// A joint's place between the cells of its heat map, for C++ and CUDA alike. It mirrors cpu.py.
// `Map` gives the value at (y, x), and 0 beyond the edge.
#ifdef __CUDACC__
#define ANYWHERE __device__ inline
#else
#define ANYWHERE inline
#endif

// A 3x3 Gaussian.
template <typename Map>
ANYWHERE float blurred(const Map& map, int y, int x) {
  float rows[3];
  for (int i = 0; i < 3; ++i) {
    rows[i] = (map(y + i - 1, x - 1) + map(y + i - 1, x + 1)) + 2 * map(y + i - 1, x);
  }
  return ((rows[0] + rows[2]) + 2 * rows[1]) / 16;
}

// Writes x, y and the score. `peak` is the first highest cell, and `top` the highest blurred value.
template <typename Map>
ANYWHERE void place_joint(const Map& map, int peak, float top, bool dark, float* joint) {
  const int y = peak / map.width, x = peak % map.width, margin = dark ? 2 : 1;
  const float score = map(y, x);
  joint[0] = score > 0 ? x : 0;
  joint[1] = score > 0 ? y : 0;
  joint[2] = score;
  if (!(score > 0) || x < 2 || y < 2 || x >= map.width - margin || y >= map.height - margin) return;
  if (!dark) {
    const float across = map(y, x + 1) - map(y, x - 1), down = map(y + 1, x) - map(y - 1, x);
    joint[0] += 0.25f * ((across > 0) - (across < 0));
    joint[1] += 0.25f * ((down > 0) - (down < 0));
    return;
  }
  if (top == 0) return;
  double v[5][5];
  for (int i = 0; i < 5; ++i) {
    for (int j = 0; j < 5; ++j) {
      if ((i - 2) * (i - 2) + (j - 2) * (j - 2) > 4) continue;
      v[i][j] = log(fmax((double)(blurred(map, y + i - 2, x + j - 2) * (score / top)), 1e-10));
    }
  }
  const double dx = (v[2][3] - v[2][1]) / 2, dy = (v[3][2] - v[1][2]) / 2;
  const double dxx = (v[2][4] - 2 * v[2][2] + v[2][0]) / 4;
  const double dyy = (v[4][2] - 2 * v[2][2] + v[0][2]) / 4;
  const double dxy = (v[3][3] - v[3][1] - v[1][3] + v[1][1]) / 4;
  const double determinant = dxx * dyy - dxy * dxy;
  if (determinant == 0) return;
  joint[0] -= (float)((dyy * dx - dxy * dy) / determinant);
  joint[1] -= (float)((dxx * dy - dxy * dx) / determinant);
}
