// A resized uint8 image to the network's float tensor in one pass: levels, border and layout.
#include <cstdint>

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

}  // namespace

DEPLOYRT_API void deployrt_pack_image(const uint8_t* source, const Layout* where,
                                      const Colours* colours, float* out) {
  const Layout layout = *where;
  const int64_t left = layout.offset.width, right = left + layout.resized.width;
  for (int64_t y = 0; y < layout.canvas.height; ++y) {
    float* row = out + y * layout.out_row;
    const int64_t padded = y < layout.padded.height ? layout.padded.width : 0;
    const int64_t source_y = y - layout.offset.height;
    if (source_y >= 0 && source_y < layout.resized.height) {
      fill(row, layout, 0, left, colours->pad_fill);
      copy_pixels(source + source_y * layout.source_row, layout, *colours,
                  row + left * layout.out_column);
      fill(row, layout, right, padded, colours->pad_fill);
    } else {
      fill(row, layout, 0, padded, colours->pad_fill);
    }
    fill(row, layout, padded, layout.canvas.width, colours->stride_fill);
  }
}
