// Part of preprocess.cu: the ways of resizing other than OpenCV's 8-bit one.

__device__ inline void sample_floats(const Frame& frame, int y, int x, float* bgr) {
  Tap down = tap_at(y, frame.step_y, frame.height), across = tap_at(x, frame.step_x, frame.width);
  float rows[2][3];
  for (int i = 0; i < 2; ++i) {
    float left[3], right[3];
    read_pixel(frame, i ? down.after : down.before, across.before, left);
    read_pixel(frame, i ? down.after : down.before, across.after, right);
    for (int c = 0; c < 3; ++c) rows[i][c] = mix(left[c], right[c], across.weight);
  }
  for (int c = 0; c < 3; ++c) bgr[c] = mix(rows[0][c], rows[1][c], down.weight);
}

// As in warps.py: positions in 1/32 of a pixel, and black beyond the image.
__device__ inline void sample_warp(const Frame& frame, int y, int x, float* bgr) {
  long long down = (llrint((y * frame.step_y + frame.origin_y) * 1024) + 16) >> 5;
  long long across = (llrint(x * frame.step_x * 1024) + llrint(frame.origin_x * 1024) + 16) >> 5;
  float sums[3] = {512, 512, 512};  // They stay whole, and so exact.
  for (int i = 0; i < 2; ++i) {
    for (int j = 0; j < 2; ++j) {
      long long row = (down >> 5) + i, column = (across >> 5) + j;
      if (row < 0 || row >= frame.height || column < 0 || column >= frame.width) continue;
      int weight = (i ? down & 31 : 32 - (down & 31)) * (j ? across & 31 : 32 - (across & 31));
      float tap[3];
      read_pixel(frame, (int)row, (int)column, tap);
      for (int c = 0; c < 3; ++c) sums[c] += tap[c] * weight;
    }
  }
  for (int c = 0; c < 3; ++c) bgr[c] = floorf(sums[c] / 1024);
}

// Pillow widens its filter as it shrinks, and rounds to 8 bits after each axis, the width first.
// Its weights are normalised in doubles, and then have 22 bits after the point.
struct Window {
  int first, count;
  bool cubic;
  double centre, narrowing, share;

  __device__ Window(int position, int size, int resized, bool is_cubic) : cubic(is_cubic) {
    double step = (double)size / resized, widening = step > 1 ? step : 1;
    double reach = cubic ? 2 * widening : widening, total = 0;
    centre = (position + 0.5) * step;
    narrowing = 1 / widening;
    first = max((int)(centre - reach + 0.5), 0);
    count = min((int)(centre + reach + 0.5), size) - first;
    for (int tap = 0; tap < count; ++tap) total += filter(tap);
    share = (1 << 22) / total;
  }

  __device__ double filter(int tap) const {
    double t = fabs((first + tap - centre + 0.5) * narrowing);
    if (!cubic) return t < 1 ? 1 - t : 0;
    if (t < 1) return (1.5 * t - 2.5) * t * t + 1;
    return t < 2 ? ((2.5 - 0.5 * t) * t - 4) * t + 2 : 0;
  }

  __device__ int weight(int tap) const {
    double exact = filter(tap) * share;
    return (int)(exact < 0 ? exact - 0.5 : exact + 0.5);
  }
};

__device__ inline int to_level(int sum) { return min(max((sum + (1 << 21)) >> 22, 0), 255); }

__device__ inline void sample_pillow(const Frame& frame, int y, int x, float* bgr) {
  const int kKept = 64;  // Weights that are not worked out again for each row.
  bool cubic = frame.interpolation == kCubic;
  Window down(y, frame.height, frame.resized_height, cubic);
  Window across(x, frame.width, frame.resized_width, cubic);
  int kept[kKept], sums[3] = {0, 0, 0};
  for (int j = 0; j < min(across.count, kKept); ++j) kept[j] = across.weight(j);
  for (int i = 0; i < down.count; ++i) {
    const unsigned char* pixel =
        frame.pixels + (down.first + i) * frame.row_stride + across.first * frame.pixel_stride;
    int row_sums[3] = {0, 0, 0};
    for (int j = 0; j < across.count; ++j, pixel += frame.pixel_stride) {
      int weight = j < kKept ? kept[j] : across.weight(j);
      for (int c = 0; c < 3; ++c) row_sums[c] += pixel[c * frame.channel_stride] * weight;
    }
    int weight = down.weight(i);
    for (int c = 0; c < 3; ++c) sums[c] += to_level(row_sums[c]) * weight;
  }
  for (int c = 0; c < 3; ++c) bgr[c] = (float)to_level(sums[c]);
}
