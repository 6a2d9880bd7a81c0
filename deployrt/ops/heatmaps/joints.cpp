// Each heat map's joint. A map with a NaN or an infinity gets a NaN as its score.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "deployrt/ops/native.h"

using std::fmax;
using std::log;
#include "deployrt/ops/heatmaps/refine.cu"

namespace {

template <bool kChecked>
struct Map {
  const float* values;
  int height, width;

  float operator()(int y, int x) const {
    if (kChecked && (y < 0 || y >= height || x < 0 || x >= width)) return 0;
    return values[y * width + x];
  }
};

}  // namespace

DEPLOYRT_API void deployrt_find_joints(const float* maps, int count, int height, int width,
                                       int dark, float* joints) {
  for (int joint = 0; joint < count; ++joint, maps += int64_t{height} * width, joints += 3) {
    const Map<true> map{maps, height, width};
    const Map<false> inside{maps, height, width};
    int broken = 0;
    for (int at = 0; at < height * width; ++at) broken |= maps[at] - maps[at] != 0;
    float top = -INFINITY;
    for (int y = 0; dark && y < height; ++y) {
      for (int x = 0; x < width; ++x) {
        const bool at_edge = y == 0 || x == 0 || y == height - 1 || x == width - 1;
        top = std::max(top, at_edge ? blurred(map, y, x) : blurred(inside, y, x));
      }
    }
    place_joint(map, std::max_element(maps, maps + height * width) - maps, top, dark, joints);
    if (broken) joints[2] = NAN;
  }
}
