// One rotated box against the better ones of its class. rotated.py defines both overlaps.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "deployrt/ops/nms/gaussian.cuh"
#include "deployrt/ops/nms/types.h"

namespace deployrt::nms {

class GaussianRivals {
 public:
  explicit GaussianRivals(const Settings& settings) : limit_(distance_limit(settings.iou_threshold)) {}

  // Whether no better box suppresses this one. It becomes a rival either way.
  bool admit(const Box& box, float angle) {
    const Gaussian mine = gaussian_of(box.x1, box.y1, box.x2, box.y2, angle);
    const bool beaten = std::any_of(all_.begin(), all_.end(), [&](const Gaussian& other) {
      return are_close(mine, other, limit_);
    });
    all_.push_back(mine);
    return !beaten;
  }

 private:
  std::vector<Gaussian> all_;
  float limit_;
};

class PolygonRivals {
 public:
  explicit PolygonRivals(const Settings& settings) : limit_(settings.iou_threshold) {}

  // Whether no kept quadrilateral suppresses that of `anchor`, which is then kept too.
  bool admit(const Matrix& corners, int64_t anchor, float eta) {
    const Quad mine = quad_at(corners, anchor);
    for (const Quad& other : kept_) {
      if (iou(mine, other) > limit_) return false;
    }
    kept_.push_back(mine);
    if (eta < 1.0f && limit_ > 0.5f) limit_ *= eta;
    return true;
  }

 private:
  struct Point {
    double x, y;
  };

  struct Quad {
    std::array<Point, 4> points;  // In the order that gives a positive area.
    Point low, high;
    double area;
  };

  static double cross(Point from, Point a, Point b) {
    return (a.x - from.x) * (b.y - from.y) - (a.y - from.y) * (b.x - from.x);
  }

  static double signed_area(const Point* points, int count) {
    double twice = 0;
    for (int i = 2; i < count; ++i) twice += cross(points[0], points[i - 1], points[i]);
    return twice / 2;
  }

  static Quad quad_at(const Matrix& corners, int64_t anchor) {
    Quad quad{{}, {INFINITY, INFINITY}, {-INFINITY, -INFINITY}, 0};
    for (int i = 0; i < 4; ++i) {
      const Point point = quad.points[i] = {corners.at(anchor, 2 * i), corners.at(anchor, 2 * i + 1)};
      quad.low = {std::min(quad.low.x, point.x), std::min(quad.low.y, point.y)};
      quad.high = {std::max(quad.high.x, point.x), std::max(quad.high.y, point.y)};
    }
    const double area = signed_area(quad.points.data(), 4);
    if (area < 0) std::swap(quad.points[1], quad.points[3]);
    quad.area = std::abs(area);
    return quad;
  }

  // Cuts from `a` what lies beyond each side of `b`. A cut at most doubles the points.
  static double iou(const Quad& a, const Quad& b) {
    const bool touching =
        a.low.x < b.high.x && b.low.x < a.high.x && a.low.y < b.high.y && b.low.y < a.high.y;
    if (!touching || !(a.area > 0 && b.area > 0)) return 0;
    Point buffers[2][64], *points = buffers[0], *left = buffers[1];
    std::copy(a.points.begin(), a.points.end(), points);
    int count = 4;
    for (int side = 0; side < 4; ++side) {
      const Point from = b.points[side], to = b.points[(side + 1) % 4];
      int remaining = 0;
      for (int i = 0; i < count; ++i) {
        const Point here = points[i], next = points[(i + 1) % count];
        const double depth = cross(from, to, here), next_depth = cross(from, to, next);
        if (depth >= 0) left[remaining++] = here;
        if ((depth >= 0) == (next_depth >= 0)) continue;
        const double share = depth / (depth - next_depth);
        left[remaining++] = {here.x + share * (next.x - here.x), here.y + share * (next.y - here.y)};
      }
      std::swap(points, left);
      count = remaining;
    }
    const double shared = signed_area(points, count);
    return shared / (a.area + b.area - shared);
  }

  std::vector<Quad> kept_;
  float limit_;
};

}  // namespace deployrt::nms
