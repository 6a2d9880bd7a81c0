// Finding the best scores above the threshold. Most scores fail it, so the loops test whole
// blocks without a branch, in the order that the scores lie in memory. NaN fails every test.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <vector>

#include "deployrt/ops/nms/types.h"

namespace deployrt::nms {

// The best `wanted` keys below a ceiling. As it fills, its floor rises and the scan gets quicker.
class Shortlist {
 public:
  Shortlist(float threshold, Key ceiling, size_t wanted)
      : floor_(threshold), ceiling_(ceiling), wanted_(wanted) {}

  float floor() const { return floor_; }
  bool holds_everything() const { return lowest_ == 0; }
  std::vector<Key>& keys() { return keys_; }

  void offer(float score, int64_t index) {
    if (!(score > floor_)) return;
    const Key key = make_key(score, index);
    if (key >= ceiling_ || key < lowest_) return;
    keys_.push_back(key);
    if (keys_.size() / 2 >= wanted_) drop_the_worse_half();
  }

 private:
  void drop_the_worse_half() {
    std::nth_element(keys_.begin(), keys_.begin() + (wanted_ - 1), keys_.end(), std::greater<>());
    keys_.resize(wanted_);
    lowest_ = keys_.back();
    floor_ = std::nextafter(score_of(lowest_), -INFINITY);  // An equal score may still outrank it.
  }

  std::vector<Key> keys_;
  float floor_;
  Key ceiling_, lowest_ = 0;
  size_t wanted_;
};

class Scanner {
 public:
  // `closed` marks classes that take no more candidates.
  Scanner(const Candidates& in, const Settings& settings, const std::vector<char>& closed,
          Shortlist& list)
      : in_(in), settings_(settings), closed_(closed), list_(list) {}

  void run() {
    if (in_.objectness.data || std::abs(in_.scores.down) < std::abs(in_.scores.across)) {
      anchor_by_anchor();
    } else if (settings_.multi_label) {
      class_by_class();
    } else {
      best_of_each_column();
    }
  }

 private:
  static constexpr int64_t kBlock = 64, kTile = 2048;

  static bool any_above(const float* scores, int64_t step, int64_t count, float weight,
                        float floor) {
    int32_t any = 0;
    if (step == 1) {
      for (int64_t i = 0; i < count; ++i) any |= -int32_t{scores[i] * weight > floor};
    } else {
      for (int64_t i = 0; i < count; ++i) any |= -int32_t{scores[i * step] * weight > floor};
    }
    return any != 0;
  }

  void class_by_class() {
    const Matrix scores = in_.scores;
    for (int64_t label = 0; label < in_.classes; ++label) {
      if (closed_[label]) continue;
      for (int64_t start = 0; start < in_.anchors; start += kBlock) {
        const int64_t count = std::min(kBlock, in_.anchors - start);
        const float* block = &scores.at(label, start);
        if (!any_above(block, scores.across, count, 1.0f, list_.floor())) continue;
        uint8_t passing[kBlock];  // Listed first, as a branch on each would be mispredicted.
        int64_t passed = 0;
        const float floor = list_.floor();
        for (int64_t i = 0; i < count; ++i) {
          passing[passed] = static_cast<uint8_t>(i);
          passed += block[i * scores.across] > floor;
        }
        for (int64_t k = 0; k < passed; ++k) {
          list_.offer(block[passing[k] * scores.across], label * in_.anchors + start + passing[k]);
        }
      }
    }
  }

  void anchor_by_anchor() {
    const Matrix scores = in_.scores;
    for (int64_t anchor = 0; anchor < in_.anchors; ++anchor) {
      float weight = 1.0f;
      if (in_.objectness.data) {
        weight = in_.objectness.at(0, anchor);
        if (!(weight > settings_.score_threshold)) continue;
      }
      const float* column = &scores.at(0, anchor);
      if (!any_above(column, scores.down, in_.classes, weight, list_.floor())) continue;
      if (!settings_.multi_label) {
        offer_best(anchor, weight);
        continue;
      }
      for (int64_t label = 0; label < in_.classes; ++label) {
        if (closed_[label]) continue;
        list_.offer(column[label * scores.down] * weight, label * in_.anchors + anchor);
      }
    }
  }

  void offer_best(int64_t anchor, float weight) {
    float best = -INFINITY;
    int64_t best_label = 0;
    for (int64_t label = 0; label < in_.classes; ++label) {
      const float score = in_.scores.at(label, anchor) * weight;
      if (score > best && label != settings_.background_label) best = score, best_label = label;
    }
    if (!closed_[best_label]) list_.offer(best, best_label * in_.anchors + anchor);
  }

  void best_of_each_column() {
    const int64_t step = in_.scores.across;
    for (int64_t start = 0; start < in_.anchors; start += kTile) {
      const int64_t count = std::min(kTile, in_.anchors - start);
      float best[kTile];
      std::fill_n(best, count, -INFINITY);
      for (int64_t label = 0; label < in_.classes; ++label) {
        const float* row = &in_.scores.at(label, start);
        for (int64_t i = 0; i < count; ++i) best[i] = row[i * step] > best[i] ? row[i * step] : best[i];
      }
      for (int64_t i = 0; i < count; ++i) {
        if (best[i] > list_.floor()) offer_best(start + i, 1.0f);
      }
    }
  }

  const Candidates& in_;
  const Settings& settings_;
  const std::vector<char>& closed_;
  Shortlist& list_;
};

}  // namespace deployrt::nms
