// Outlines and tags of a whole picture in one call. reference.py gives the same pixels.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "deployrt/ops/native.h"

namespace {

constexpr double kFar = 1 << 24;

// A piece of a tag's text: how much ink each pixel gets.
struct Ink {
  const uint8_t* pixels;
  int32_t height, width;
};

struct Mark {
  double box[4];
  uint8_t colour[3];
  uint8_t inks;  // How many of the list's next pieces make its tag.
  uint8_t unused[4];
};

// Ends excluded.
struct Rect {
  int left, top, right, bottom;

  bool meets(const Rect& other) const {
    return left < other.right && other.left < right && top < other.bottom && other.top < bottom;
  }
};

struct Canvas {
  uint8_t* pixels;
  int height, width;

  uint8_t* at(int x, int y) const { return pixels + (static_cast<size_t>(y) * width + x) * 3; }

  Rect clipped(const Rect& area) const {
    return {std::max(area.left, 0), std::max(area.top, 0), std::min(area.right, width),
            std::min(area.bottom, height)};
  }

  void fill(const Rect& whole, const uint8_t* colour) const {
    const Rect area = clipped(whole);
    if (area.left >= area.right || area.top >= area.bottom) return;
    for (int x = area.left; x < area.right; ++x) std::memcpy(at(x, area.top), colour, 3);
    const size_t bytes = static_cast<size_t>(area.right - area.left) * 3;
    for (int y = area.top + 1; y < area.bottom; ++y)
      std::memcpy(at(area.left, y), at(area.left, area.top), bytes);
  }

  void write(const Ink& ink, int left, int top, const uint8_t* colour) const {
    const Rect area = clipped({left, top, left + ink.width, top + ink.height});
    for (int y = area.top; y < area.bottom; ++y) {
      for (int x = area.left; x < area.right; ++x) {
        const int share = ink.pixels[static_cast<size_t>(y - top) * ink.width + (x - left)];
        if (!share) continue;
        uint8_t* pixel = at(x, y);
        for (int c = 0; c < 3; ++c)
          pixel[c] = static_cast<uint8_t>((pixel[c] * (255 - share) + colour[c] * share + 127) / 255);
      }
    }
  }
};

// The box with its line around it. False for one that is no number.
bool outer_edge(const Mark& mark, int line, Rect& edge) {
  int corner[4];
  for (int i = 0; i < 4; ++i) {
    if (!std::isfinite(mark.box[i])) return false;
    corner[i] = static_cast<int>(std::nearbyint(std::clamp(mark.box[i], -kFar, kFar))) - line / 2;
  }
  edge = {std::min(corner[0], corner[2]), std::min(corner[1], corner[3]),
          std::max(corner[0], corner[2]) + line, std::max(corner[1], corner[3]) + line};
  return true;
}

// The first place at the box that no tag has taken. False if there is none.
bool find_place(const Canvas& canvas, const Rect& box, int height, int width, const Rect* taken,
                int count, Rect& place) {
  const std::array<int, 6> tops = {box.top - height,     box.top,    box.top - 2 * height,
                                   box.top + height,     box.bottom, box.bottom - height};
  for (const int top : tops) {
    for (const int left : {box.left, box.right - width}) {
      const int x = std::max(std::min(left, canvas.width - width), 0);
      const int y = std::max(std::min(top, canvas.height - height), 0);
      place = {x, y, x + width, y + height};
      if (std::none_of(taken, taken + count, [&](const Rect& one) { return one.meets(place); }))
        return true;
    }
  }
  return false;
}

}  // namespace

// `marks` come best first, and `taken` has room for as many rectangles. A line of 0 draws none.
DEPLOYRT_API void deployrt_paint(uint8_t* pixels, int height, int width, const Mark* marks,
                                 int count, const Ink* inks, int line, const uint8_t* text_colour,
                                 Rect* taken) {
  const Canvas canvas{pixels, height, width};
  Rect box, place;
  for (int row = count - 1; row >= 0 && line; --row) {
    if (!outer_edge(marks[row], line, box)) continue;
    const uint8_t* colour = marks[row].colour;
    canvas.fill({box.left, box.top, box.right, box.top + line}, colour);
    canvas.fill({box.left, box.bottom - line, box.right, box.bottom}, colour);
    canvas.fill({box.left, box.top, box.left + line, box.bottom}, colour);
    canvas.fill({box.right - line, box.top, box.right, box.bottom}, colour);
  }
  int placed = 0;
  for (int row = 0; row < count; inks += marks[row++].inks) {
    const Mark& mark = marks[row];
    if (!mark.inks || !outer_edge(mark, line, box) || !box.meets({-1, -1, width, height})) continue;
    int tag_height = 0, tag_width = 0;
    for (int i = 0; i < mark.inks; ++i) {
      tag_height = std::max(tag_height, inks[i].height);
      tag_width += inks[i].width;
    }
    if (!find_place(canvas, box, tag_height, tag_width, taken, placed, place)) continue;
    taken[placed++] = place;
    canvas.fill(place, mark.colour);
    for (int i = 0, left = place.left; i < mark.inks; left += inks[i++].width)
      canvas.write(inks[i], left, place.top + (tag_height - inks[i].height) / 2, text_colour);
  }
}
