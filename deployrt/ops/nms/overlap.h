// One box against the better boxes of its class. The arithmetic follows reference.py step by step.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "deployrt/ops/nms/types.h"

namespace deployrt::nms {

// Boxes held in columns, so that the compiler compares several at once.
class Rivals {
 public:
  explicit Rivals(const Settings& settings)
      : extra_(settings.normalized ? 0.0f : 1.0f), limit_(settings.iou_threshold) {}

  // Hard NMS: whether no kept box suppresses this one, which is then kept too.
  bool admit(const Box& box, float eta) {
    const float area = area_of(box), limit = limit_, extra = extra_;
    int32_t dropped = 0;
    for (size_t start = 0; start < size_ && !dropped; start += kBlock) {
      const Block& block = blocks_[start / kBlock];
      const size_t count = std::min(kBlock, size_ - start);
      for (size_t j = 0; j < count; ++j) {
        dropped |= -int32_t{iou(box, area, block, j, extra, INFINITY) > limit};
      }
    }
    if (dropped) return false;
    add(box, area, 0.0f);
    if (eta < 1.0f && limit_ > 0.5f) limit_ *= eta;
    return true;
  }

  // Matrix NMS: the factor for this box's score. Every box becomes a rival.
  template <bool kGaussian>
  float decay(const Box& box, float sigma) {
    const float area = area_of(box), extra = extra_, neutral = kGaussian ? 0.0f : 1.0f;
    float worst[kBlock], largest[kBlock];  // Per lane, since float reductions don't vectorise.
    const size_t lanes = std::min(kBlock, size_);
    std::fill_n(worst, lanes, neutral);
    std::fill_n(largest, lanes, 0.0f);
    for (size_t start = 0; start < size_; start += kBlock) {
      const Block& block = blocks_[start / kBlock];
      const size_t count = std::min(kBlock, size_ - start);
      for (size_t j = 0; j < count; ++j) {
        const float ours = iou(box, area, block, j, extra, NAN), theirs = block.largest_iou[j];
        const float factor =
            kGaussian ? (theirs * theirs - ours * ours) * sigma : (1.0f - ours) / (1.0f - theirs);
        worst[j] = factor < worst[j] ? factor : worst[j];  // Both skip NaN.
        largest[j] = ours > largest[j] ? ours : largest[j];
      }
    }
    float factor = neutral, largest_iou = 0.0f;
    for (size_t j = 0; j < lanes; ++j) {
      factor = std::min(factor, worst[j]);
      largest_iou = std::max(largest_iou, largest[j]);
    }
    add(box, area, largest_iou);
    return kGaussian ? static_cast<float>(std::exp(static_cast<double>(factor))) : factor;
  }

 private:
  static constexpr size_t kBlock = 32;

  struct Block {
    float x1[kBlock], y1[kBlock], x2[kBlock], y2[kBlock], area[kBlock], largest_iou[kBlock];
  };

  static float iou(Box box, float area, const Block& block, size_t j, float extra, float no_area) {
    const float x1 = block.x1[j], y1 = block.y1[j], x2 = block.x2[j], y2 = block.y2[j];
    const bool touching = (box.x1 <= x2) & (x1 <= box.x2) & (box.y1 <= y2) & (y1 <= box.y2);
    const float width = (box.x2 < x2 ? box.x2 : x2) - (box.x1 > x1 ? box.x1 : x1) + extra;
    const float height = (box.y2 < y2 ? box.y2 : y2) - (box.y1 > y1 ? box.y1 : y1) + extra;
    const float shared = width * height, both = area + block.area[j] - shared;
    const float ratio = shared / both;
    const float defined = (shared == 0.0f) & (both == 0.0f) ? no_area : ratio;
    return touching ? defined : 0.0f;
  }

  float area_of(const Box& box) const {
    if (box.x2 < box.x1 || box.y2 < box.y1) return 0.0f;
    return (box.x2 - box.x1 + extra_) * (box.y2 - box.y1 + extra_);
  }

  void add(const Box& box, float area, float largest_iou) {
    const size_t j = size_ % kBlock;
    if (j == 0) blocks_.emplace_back();
    Block& block = blocks_.back();
    block.x1[j] = box.x1, block.y1[j] = box.y1, block.x2[j] = box.x2, block.y2[j] = box.y2;
    block.area[j] = area, block.largest_iou[j] = largest_iou;
    ++size_;
  }

  std::vector<Block> blocks_;
  size_t size_ = 0;
  float extra_, limit_;
};

}  // namespace deployrt::nms
