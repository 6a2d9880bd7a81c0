// The detections of a JSON line, as the very text that Python's json gives for box_rows.py's rows.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <string_view>
#include <vector>

#include "deployrt/ops/native.h"

namespace {

constexpr int64_t kBoxUnits = 1000, kScoreUnits = 1000000;

// The caller has made room for the longest text.
struct Text {
  char* end;

  Text& operator<<(std::string_view words) {
    end = std::copy(words.begin(), words.end(), end);
    return *this;
  }

  Text& operator<<(int64_t number) {
    end = std::to_chars(end, end + 20, number).ptr;
    return *this;
  }

  // False for what Python spells with an exponent, or not as a number.
  bool add_rounded(float value, int64_t units) {
    const double scaled = std::fabs(std::nearbyint(static_cast<double>(value) * units));
    if (!(scaled < 1e15) || (scaled > 0 && scaled * 1e4 < units)) return false;
    int64_t rest = static_cast<int64_t>(scaled);
    *this << (std::signbit(value) ? "-" : "") << rest / units << ".";
    do {
      rest = rest % units * 10;
      *end++ = static_cast<char>('0' + rest / units);
    } while (rest % units);
    return true;
  }
};

}  // namespace

// Class `i` has the quoted name from `names[spans[2 * i]]` to `names[spans[2 * i + 1]]`, and classes
// of one name share it. Returns the text's length, or 0 if Python has to write it.
DEPLOYRT_API size_t deployrt_box_text(const float* boxes, const float* scores,
                                      const int32_t* labels, int count, const char* names,
                                      const int32_t* spans, int classes, char* out) try {
  for (int row = 0; row < count; ++row) {
    if (labels[row] < 0 || labels[row] >= classes || std::isnan(scores[row])) return 0;
  }
  const auto name_of = [&](int row) {
    const int32_t* span = spans + 2 * labels[row];
    return std::string_view(names + span[0], span[1] - span[0]);
  };
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return scores[a] > scores[b]; });

  std::vector<std::pair<std::string_view, int64_t>> counts;
  for (const int row : order) {
    const std::string_view name = name_of(row);
    const auto is_same = [&](const auto& one) { return one.first.data() == name.data(); };
    const auto found = std::find_if(counts.begin(), counts.end(), is_same);
    ++(found == counts.end() ? counts.emplace_back(name, 0) : *found).second;
  }
  Text text{out};
  text << "\"counts\": {";
  for (const auto& one : counts) {
    text << (&one == counts.data() ? "" : ", ") << one.first << ": " << one.second;
  }
  text << "}, \"detections\": [";
  for (const int row : order) {
    text << (row == order[0] ? "" : ", ") << "{\"class\": " << name_of(row)
         << ", \"label_id\": " << labels[row] << ", \"score\": ";
    if (!text.add_rounded(scores[row], kScoreUnits)) return 0;
    for (int corner = 0; corner < 4; ++corner) {
      text << (corner ? ", " : ", \"box\": [");
      if (!text.add_rounded(boxes[4 * row + corner], kBoxUnits)) return 0;
    }
    text << "]}";
  }
  return (text << "]").end - out;
} catch (const std::bad_alloc&) {
  return 0;
}
