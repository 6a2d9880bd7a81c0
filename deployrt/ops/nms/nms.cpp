// NMS for one image. Candidates are visited by falling score, and only better ones affect each,
// so the search ends as soon as no later candidate can enter the result.
#include <algorithm>
#include <functional>
#include <limits>
#include <vector>

#include "deployrt/ops/native.h"
#include "deployrt/ops/nms/overlap.h"
#include "deployrt/ops/nms/rotated.h"
#include "deployrt/ops/nms/scan.h"
#include "deployrt/ops/nms/types.h"

namespace deployrt::nms {
namespace {

constexpr size_t kAll = std::numeric_limits<size_t>::max();
constexpr size_t kFirstShortlist = 1000, kShortlistGrowth = 8, kFirstSort = 512;

size_t count_or_all(int32_t count) { return count < 0 ? kAll : static_cast<size_t>(count); }

class Search {
 public:
  Search(const Candidates& in, const Settings& settings)
      : in_(in),
        settings_(settings),
        keep_(count_or_all(settings.keep_top_k)),
        rivals_(in.classes, Rivals(settings)),
        gaussians_(in.turn_values == 1 ? in.classes : 0, GaussianRivals(settings)),
        polygons_(in.turn_values == 8 ? in.classes : 0, PolygonRivals(settings)),
        entered_(in.classes),
        closed_(in.classes) {
    const int64_t background = settings.background_label;
    if (background >= 0 && background < in.classes) closed_[background] = true;
  }

  int64_t run(Row* out) {
    size_t wanted = keep_ > kAll / 10 ? kAll : std::max(kFirstShortlist, 10 * keep_);
    for (Key ceiling = ~Key{0};;) {
      Shortlist list(settings_.score_threshold, ceiling, wanted);
      Scanner(in_, settings_, closed_, list).run();
      if (visit_in_order(list.keys()) || list.holds_everything()) break;
      ceiling = list.keys().back();
      wanted = wanted > kAll / kShortlistGrowth ? kAll : wanted * kShortlistGrowth;
    }
    return write(out);
  }

 private:
  // Sorts a growing piece at a time. Returns whether the result is final.
  bool visit_in_order(std::vector<Key>& keys) {
    for (size_t start = 0, piece = kFirstSort; start < keys.size(); piece *= 2) {
      const size_t stop = std::min(start + piece, keys.size());
      std::nth_element(keys.begin() + start, keys.begin() + stop, keys.end(), std::greater<>());
      std::sort(keys.begin() + start, keys.begin() + stop, std::greater<>());
      for (; start < stop; ++start) {
        if (out_of_reach(keys[start])) return true;
        visit(keys[start]);
      }
    }
    return false;
  }

  bool out_of_reach(Key key) const {
    if (settings_.method == kMatrix) {
      if (settings_.score_threshold < 0.0f) return false;  // Decay raises a negative score.
      if (score_of(key) <= settings_.post_threshold) return true;
    }
    return kept_.size() == keep_ && key < kept_.front();
  }

  void visit(Key key) {
    const int64_t index = index_of(key), label = index / in_.anchors;
    if (closed_[label]) return;
    const int64_t anchor = index - label * in_.anchors, group = settings_.agnostic ? 0 : label;
    if (++entered_[group] == count_or_all(settings_.nms_top_k)) {
      std::fill_n(closed_.begin() + group, settings_.agnostic ? in_.classes : 1, true);
    }
    const Box box = box_at(anchor);
    if (settings_.method == kMatrix) {
      Rivals& rivals = rivals_[group];
      const float sigma = settings_.gaussian_sigma;
      const float score = score_of(key) * (settings_.gaussian ? rivals.decay<true>(box, sigma)
                                                              : rivals.decay<false>(box, sigma));
      if (score > settings_.post_threshold) keep(make_key(score, index));
    } else if (settings_.method == kNone || admit(group, anchor, box)) {
      keep(key);
    }
  }

  bool admit(int64_t group, int64_t anchor, const Box& box) {
    if (!gaussians_.empty()) return gaussians_[group].admit(box, in_.turns.at(anchor, 0));
    if (!polygons_.empty()) return polygons_[group].admit(in_.turns, anchor, settings_.eta);
    return rivals_[group].admit(box, settings_.eta);
  }

  void keep(Key key) {
    kept_.push_back(key);
    std::push_heap(kept_.begin(), kept_.end(), std::greater<>());
    if (kept_.size() > keep_) {
      std::pop_heap(kept_.begin(), kept_.end(), std::greater<>());
      kept_.pop_back();
    }
  }

  Box box_at(int64_t anchor) const {
    const Matrix& boxes = in_.boxes;
    const float a = boxes.at(anchor, 0), b = boxes.at(anchor, 1);
    const float c = boxes.at(anchor, 2), d = boxes.at(anchor, 3);
    if (!in_.centred) return {a, b, c, d};
    return {a - c * 0.5f, b - d * 0.5f, a + c * 0.5f, b + d * 0.5f};
  }

  int64_t write(Row* out) {
    std::sort(kept_.begin(), kept_.end(), std::greater<>());
    Row* end = out;
    for (const Key key : kept_) {
      const auto label = static_cast<int32_t>(index_of(key) / in_.anchors);
      const auto anchor = static_cast<int32_t>(index_of(key) % in_.anchors);
      *end++ = {box_at(anchor), score_of(key), label, anchor};
    }
    if (settings_.group_by_class) {
      std::stable_sort(out, end, [](const Row& a, const Row& b) { return a.label < b.label; });
    }
    return end - out;
  }

  const Candidates& in_;
  const Settings& settings_;
  const size_t keep_;
  std::vector<Rivals> rivals_;  // These five are per class.
  std::vector<GaussianRivals> gaussians_;
  std::vector<PolygonRivals> polygons_;
  std::vector<size_t> entered_;
  std::vector<char> closed_;
  std::vector<Key> kept_;  // A heap with the worst in front.
};

}  // namespace

// `out` has room for keep_top_k rows, or for every score. Returns the rows written, or -1 if
// memory ran out.
DEPLOYRT_API int64_t deployrt_nms(const Candidates* in, const Settings* settings, Row* out) {
  if (!in->classes || !in->anchors || !settings->keep_top_k || !settings->nms_top_k) return 0;
  try {
    return Search(*in, *settings).run(out);
  } catch (const std::exception&) {
    return -1;
  }
}

}  // namespace deployrt::nms
