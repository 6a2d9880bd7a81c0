// Resize class scores bilinearly and take each pixel's best class, a cell of four scores at a time.
// A class that wins all four corners wins the whole cell, so only cells on a border cost more.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <new>
#include <vector>

#include "deployrt/ops/native.h"

namespace {

#include "deployrt/ops/labelmaps/axis.cu"

struct Window {
  Axis rows, columns;
};

// Consecutive pixels that lie between the same two cells.
struct Run {
  int before, after, begin, end;
};

struct Line {
  std::vector<Run> runs;
  std::vector<float> weights;

  explicit Line(const Axis& axis) : weights(axis.size) {
    for (int i = 0; i < axis.size; ++i) {
      const Tap tap = axis.tap(i);
      weights[i] = tap.weight;
      const int after = tap.weight == 0 ? tap.before : tap.after;
      if (runs.empty() || runs.back().before != tap.before || runs.back().after != after) {
        runs.push_back({tap.before, after, i, i});
      }
      ++runs.back().end;
    }
  }
};

struct Contender {
  int label;
  float corners[4];  // Above and then below, each from the left.
};

class Labeller {
 public:
  Labeller(const float* planes, int classes, const Window& window)
      : planes_(planes), classes_(classes), cells_(window.columns.cells),
        plane_(int64_t{window.rows.cells} * cells_), width_(window.columns.size),
        down_(window.rows), across_(window.columns), best_(cells_), contenders_(classes),
        winners_{std::vector<int>(cells_), std::vector<int>(cells_)} {}

  // False if a score is not finite.
  bool run(bool softmax, uint8_t* labels, float* scores) {
    for (const Run& rows : down_.runs) {
      const int* above = winners(rows.before, rows.after);
      const int* below = winners(rows.after, rows.before);
      if (!finite_) return false;
      // Whole cells go into the first row, which is then copied. The others are drawn over that.
      uint8_t* first = labels + rows.begin * width_;
      mixed_.clear();
      for (const Run& columns : across_.runs) {
        const int label = above[columns.before];
        for (int x = columns.begin; x < columns.end; ++x) first[x] = label;
        if (scores || label != above[columns.after] || label != below[columns.before] ||
            label != below[columns.after]) {
          mixed_.push_back(columns);
        }
      }
      for (int y = rows.begin + 1; y < rows.end; ++y) std::copy_n(first, width_, labels + y * width_);
      for (const Run& columns : mixed_) {
        const int count = gather(rows, columns, softmax && scores);
        settle(rows, columns, count, softmax, labels, scores);
      }
    }
    return true;
  }

 private:
  // The best class of each cell in a row. The row `other` stays where it is.
  const int* winners(int row, int other) {
    for (int slot = 0; slot < 2; ++slot) {
      if (held_[slot] == row) return winners_[slot].data();
    }
    const int slot = held_[0] == other, cells = cells_;
    held_[slot] = row;
    int* __restrict found = winners_[slot].data();
    float* __restrict best = best_.data();
    std::fill_n(best, cells, -INFINITY);
    int broken = 0;
    for (int label = 0; label < classes_; ++label) {
      const float* __restrict line = planes_ + label * plane_ + int64_t{row} * cells;
      for (int x = 0; x < cells; ++x) {
        const float score = line[x];
        const int better = -(score > best[x]);
        broken |= score - score != 0;
        found[x] = (label & better) | (found[x] & ~better);
        best[x] = std::max(best[x], score);
      }
    }
    finite_ &= !broken;
    return found;
  }

  // The classes that may win somewhere in a cell, or with `all` every one.
  int gather(const Run& rows, const Run& columns, bool all) {
    const float* above = planes_ + int64_t{rows.before} * cells_;
    const float* below = planes_ + int64_t{rows.after} * cells_;
    float floor = -INFINITY;  // Some class scores this much throughout the cell.
    int count = 0;
    for (int label = 0; label < classes_; ++label, above += plane_, below += plane_) {
      const float a = above[columns.before], b = above[columns.after];
      const float c = below[columns.before], d = below[columns.after];
      contenders_[count] = {label, {a, b, c, d}};
      count += all || std::max(std::max(a, b), std::max(c, d)) >= floor;
      floor = std::max(floor, std::min(std::min(a, b), std::min(c, d)));
    }
    return count;
  }

  void settle(const Run& rows, const Run& columns, int count, bool softmax, uint8_t* labels,
              float* scores) const {
    const Contender* contenders = contenders_.data();
    for (int y = rows.begin; y < rows.end; ++y) {
      for (int x = columns.begin; x < columns.end; ++x) {
        const float down = down_.weights[y], across = across_.weights[x];
        const auto score_of = [&](int i) {
          const float* at = contenders[i].corners;
          return mix(mix(at[0], at[1], across), mix(at[2], at[3], across), down);
        };
        int winner = 0;
        float best = score_of(0);
        for (int i = 1; i < count; ++i) {
          const float score = score_of(i);
          winner = score > best ? i : winner;
          best = std::max(best, score);
        }
        labels[y * width_ + x] = contenders[winner].label;
        if (!scores) continue;
        float total = 0;
        for (int i = 0; softmax && i < count; ++i) total += std::exp(score_of(i) - best);
        scores[y * width_ + x] = softmax ? 1 / total : best;
      }
    }
  }

  const float* planes_;
  const int classes_, cells_;
  const int64_t plane_, width_;
  const Line down_, across_;
  std::vector<float> best_;
  std::vector<Contender> contenders_;
  std::vector<Run> mixed_;
  std::vector<int> winners_[2];
  int held_[2] = {-1, -1};
  bool finite_ = true;
};

}  // namespace

// Gives 0, or 1 for a score that is not finite, or 2 if memory ran out. `scores` may be null.
DEPLOYRT_API int deployrt_best_classes(const float* planes, int classes, const Window* window,
                                       int softmax, uint8_t* labels, float* scores) {
  try {
    return Labeller(planes, classes, *window).run(softmax, labels, scores) ? 0 : 1;
  } catch (const std::bad_alloc&) {
    return 2;
  }
}
