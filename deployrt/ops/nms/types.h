// What the NMS kernel takes and gives. cpu.py mirrors these structs field by field.
#pragma once

#include <cstdint>
#include <cstring>

namespace deployrt::nms {

enum Method : int32_t { kHard, kMatrix, kNone };

struct Settings {  // settings.py says what each means.
  Method method;
  int32_t nms_top_k, keep_top_k, background_label;
  int32_t normalized, multi_label, group_by_class, gaussian, agnostic;
  float score_threshold, iou_threshold, eta, post_threshold, gaussian_sigma;
};

struct Matrix {
  const float* data;
  int64_t down, across;  // Strides, in elements.

  const float& at(int64_t row, int64_t column) const { return data[row * down + column * across]; }
};

struct Candidates {
  Matrix boxes;       // [anchors, 4]
  Matrix scores;      // [classes, anchors]
  Matrix objectness;  // [1, anchors], or no data
  Matrix turns;       // [anchors, turn_values]: nothing, an angle, or four corners
  int64_t classes, anchors, centred, turn_values;
};

struct Box {
  float x1, y1, x2, y2;
};

struct Row {
  Box box;
  float score;
  int32_t label, anchor;
};

// A score and its index, class * anchors + anchor, in one number. The larger key ranks first.
using Key = uint64_t;

inline Key make_key(float score, int64_t index) {
  score += 0.0f;  // Makes -0 equal to 0.
  uint32_t bits;
  std::memcpy(&bits, &score, sizeof bits);
  bits = bits >> 31 ? ~bits : bits | 0x80000000u;
  return Key{bits} << 32 | (0xffffffffu - static_cast<uint32_t>(index));
}

inline float score_of(Key key) {
  uint32_t bits = static_cast<uint32_t>(key >> 32);
  bits = bits >> 31 ? bits & 0x7fffffffu : ~bits;
  float score;
  std::memcpy(&score, &bits, sizeof score);
  return score;
}

inline uint32_t index_of(Key key) { return 0xffffffffu - static_cast<uint32_t>(key); }

}  // namespace deployrt::nms
