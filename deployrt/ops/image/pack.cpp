// A uint8 image to the network's float tensor in one pass: levels, border and layout.
#include <algorithm>
#include <cstdint>

#include "deployrt/ops/image/taps.cu"
#include "deployrt/ops/native.h"

namespace {

struct Size {
  int64_t height, width;
};

struct Layout {
  Size resized, offset, padded, canvas;  // As in plan.py's Geometry.
  int64_t source_row, source_column, source_channel;  // Strides, in elements.
  int64_t out_channel, out_row, out_column;
};

struct Colours {
  float levels[3][256];
  float pad_fill[3];
  float stride_fill[3];
};

struct Sampling {
  Size source;
  double step_y, step_x;
  float scale[3], offset[3];
};

void fill(float* row, const Layout& layout, int64_t begin, int64_t end, const float* colour) {
  for (int channel = 0; channel < 3; ++channel) {
    float* line = row + channel * layout.out_channel;
    const float value = colour[channel];
    const int64_t step = layout.out_column;
    for (int64_t x = begin; x < end; ++x) line[x * step] = value;
  }
}

inline void look_up(const uint8_t* __restrict source, int64_t source_step, int64_t count,
                    const float* __restrict levels, float* __restrict out, int64_t out_step) {
  for (int64_t x = 0; x < count; ++x) out[x * out_step] = levels[source[x * source_step]];
}

// Interleaved pixels. Reading a few before writing any lets them be stored as vectors.
template <int kPixels, int kChannelStep>
void look_up_group(const uint8_t* source, const Colours& colours, float* out) {
  float values[3 * kPixels];
  for (int i = 0; i < 3 * kPixels; ++i) {
    values[i] = colours.levels[i % 3][source[i - i % 3 + i % 3 * kChannelStep]];
  }
  for (int i = 0; i < 3 * kPixels; ++i) out[i] = values[i];
}

template <int kChannelStep>
void look_up_pixels(const uint8_t* source, int64_t count, const Colours& colours, float* out) {
  int64_t x = 0;
  for (; x + 4 <= count; x += 4) look_up_group<4, kChannelStep>(source + 3 * x, colours, out + 3 * x);
  for (; x < count; ++x) look_up_group<1, kChannelStep>(source + 3 * x, colours, out + 3 * x);
}

void copy_pixels(const uint8_t* source, const Layout& layout, const Colours& colours, float* out) {
  const int64_t count = layout.resized.width;
  if (layout.source_column == 3 && layout.out_column == 3 && layout.out_channel == 1) {
    if (layout.source_channel == 1) return look_up_pixels<1>(source, count, colours, out);
    if (layout.source_channel == -1) return look_up_pixels<-1>(source, count, colours, out);
  }
  for (int channel = 0; channel < 3; ++channel) {
    const uint8_t* from = source + channel * layout.source_channel;
    float* to = out + channel * layout.out_channel;
    if (layout.source_column == 3 && layout.out_column == 1) {
      look_up(from, 3, count, colours.levels[channel], to, 1);  // Constants let it be unrolled.
    } else {
      look_up(from, layout.source_column, count, colours.levels[channel], to, layout.out_column);
    }
  }
}

// Fills the border, and has `pixels(y, out)` write each row of the resized image that shows.
template <typename Pixels>
void frame(const Layout& layout, const Colours& colours, float* out, Pixels pixels) {
  const int64_t left = layout.offset.width, right = left + layout.resized.width;
  for (int64_t y = 0; y < layout.canvas.height; ++y) {
    float* row = out + y * layout.out_row;
    const int64_t padded = y < layout.padded.height ? layout.padded.width : 0;
    const int64_t source_y = y - layout.offset.height;
    if (source_y >= 0 && source_y < layout.resized.height) {
      fill(row, layout, 0, left, colours.pad_fill);
      pixels(source_y, row);
      fill(row, layout, right, padded, colours.pad_fill);
    } else {
      fill(row, layout, 0, padded, colours.pad_fill);
    }
    fill(row, layout, padded, layout.canvas.width, colours.stride_fill);
  }
}

}  // namespace

// The source is resized already.
DEPLOYRT_API void deployrt_pack_image(const uint8_t* source, const Layout* where,
                                      const Colours* colours, float* out) {
  const Layout layout = *where;
  frame(layout, *colours, out, [&](int64_t y, float* row) {
    copy_pixels(source + y * layout.source_row, layout, *colours,
                row + layout.offset.width * layout.out_column);
  });
}

// Bilinear and unrounded, with no float copy of the source.
DEPLOYRT_API void deployrt_resize_floats(const uint8_t* source, const Layout* where,
                                         const Sampling* how, const Colours* colours, float* out) {
  const Layout layout = *where;
  const Sampling sampling = *how;
  frame(layout, *colours, out, [](int64_t, float*) {});
  const Size offset = layout.offset;
  const int64_t right = std::min(offset.width + layout.resized.width, layout.canvas.width);
  const int64_t bottom = std::min(offset.height + layout.resized.height, layout.canvas.height);
  constexpr int64_t kStrip = 1024;  // Columns whose taps are kept.
  Tap columns[kStrip];
  for (int64_t first = std::max<int64_t>(offset.width, 0); first < right; first += kStrip) {
    const int64_t count = std::min(kStrip, right - first);
    for (int64_t x = 0; x < count; ++x) {
      columns[x] = tap_at(first + x - offset.width, sampling.step_x, sampling.source.width);
    }
    for (int64_t y = std::max<int64_t>(offset.height, 0); y < bottom; ++y) {
      const Tap down = tap_at(y - offset.height, sampling.step_y, sampling.source.height);
      const uint8_t* above = source + down.before * layout.source_row;
      const uint8_t* below = source + down.after * layout.source_row;
      float* row = out + y * layout.out_row + first * layout.out_column;
      for (int64_t x = 0; x < count; ++x) {
        const Tap across = columns[x];
        for (int c = 0; c < 3; ++c) {
          const int64_t a = across.before * layout.source_column + c * layout.source_channel;
          const int64_t b = across.after * layout.source_column + c * layout.source_channel;
          const float value = mix(mix(above[a], above[b], across.weight),
                                  mix(below[a], below[b], across.weight), down.weight);
          row[x * layout.out_column + c * layout.out_channel] =
              value * sampling.scale[c] + sampling.offset[c];
        }
      }
    }
  }
}
