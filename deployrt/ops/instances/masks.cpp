// Each box's mask from the prototypes, computed only within the box. masks.py defines the result.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <exception>
#include <vector>

#include "deployrt/ops/native.h"

namespace deployrt::masks {
namespace {

#include "deployrt/ops/instances/taps.cuh"

struct Window {
  int32_t left, top, width, height;
};

// The weighted sum of `channels` planes along one row of cells.
void mix(const float* cells, int64_t plane, const float* weights, int channels,
         std::vector<float>& sums) {
  std::fill(sums.begin(), sums.end(), 0.0f);
  for (int channel = 0; channel < channels; ++channel, cells += plane) {
    const float weight = weights[channel];
    for (size_t x = 0; x < sums.size(); ++x) sums[x] += weight * cells[x];
  }
}

// Eight bytes of 0 or 1 become one, the first in its lowest bit.
uint8_t pack(const uint8_t* flags) {
  uint64_t eight = 0;
  for (int i = 0; i < 8; ++i) eight |= uint64_t{flags[i]} << 8 * i;
  return static_cast<uint8_t>(eight * 0x0102040810204080u >> 56);
}

void draw(const float* planes, const float* weights, int channels, const Axis& down,
          const Axis& across, const Window& window, uint8_t* out) {
  const int width = window.width, pitch = (width + 7) / 8;
  std::vector<Taps> columns(width);
  for (int x = 0; x < width; ++x) columns[x] = taps_of(across, window.left + x);
  const int left = columns.front().cell[0];
  std::vector<float> sums(columns.back().cell[2] - left + 1);
  std::vector<uint8_t> flags(8 * pitch);

  // Rows of cells, widened to pixels. Each of the three in use has its own place.
  std::vector<float> widened(3 * static_cast<size_t>(width));
  int held[3] = {-1, -1, -1};
  const auto row_of = [&](int cell) {
    float* row = widened.data() + cell % 3 * static_cast<size_t>(width);
    if (held[cell % 3] == cell) return row;
    held[cell % 3] = cell;
    mix(planes + cell * across.cells + left, down.cells * across.cells, weights, channels, sums);
    for (int x = 0; x < width; ++x) {
      const auto& [at, weight] = columns[x];
      row[x] = weight[0] * sums[at[0] - left] + weight[1] * sums[at[1] - left] +
               weight[2] * sums[at[2] - left];
    }
    return row;
  };

  for (int y = 0; y < window.height; ++y, out += pitch) {
    const Taps taps = taps_of(down, window.top + y);
    const float *a = row_of(taps.cell[0]), *b = row_of(taps.cell[1]), *c = row_of(taps.cell[2]);
    const float wa = taps.weight[0], wb = taps.weight[1], wc = taps.weight[2];
    uint8_t* inside = flags.data();
    for (int x = 0; x < width; ++x) inside[x] = wa * a[x] + wb * b[x] + wc * c[x] > 0;
    for (int byte = 0; byte < pitch; ++byte) out[byte] = pack(inside + 8 * byte);
  }
}

}  // namespace

// `weights` is [count, channels]. Without it, mask `i` is plane `i` itself. Each mask's bits go to
// its word in `starts`. Returns false if memory ran out.
DEPLOYRT_API bool deployrt_masks(const float* planes, const float* weights, const Axis* axes,
                                 const Window* windows, const int64_t* starts, uint32_t* words,
                                 int32_t channels, int32_t count) {
  const float one = 1.0f;
  const int64_t plane = int64_t{axes[0].cells} * axes[1].cells;
  try {
    for (int64_t i = 0; i < count; ++i) {
      if (!windows[i].width || !windows[i].height) continue;
      draw(weights ? planes : planes + i * plane, weights ? weights + i * channels : &one,
           weights ? channels : 1, axes[0], axes[1], windows[i],
           reinterpret_cast<uint8_t*>(words + starts[i]));
    }
  } catch (const std::exception&) {
    return false;
  }
  return true;
}

}  // namespace deployrt::masks
