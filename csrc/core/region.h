// Makes an axis with a region into one that an engine can take: running forwards, and inside.
#pragma once

#include "core/taps.h"

namespace interp_ext {

// The same samples, bit for bit, in the opposite order.
inline Axis reversed(Axis axis) {
  axis.pre = 1 - axis.out - axis.pre;
  axis.extent = -axis.extent;
  axis.step = -axis.step;
  return axis;
}

// The outputs of a forward axis that sample the input: up to its corner pixels' centres if those
// are what the coordinates align, and otherwise up to its outer edges.
inline Span outputs_inside(const Axis& axis, const Rules& rules) {
  using enum Coordinates;
  const bool from_edge = rules.coordinates == asymmetric || rules.coordinates == half_pixel_output;
  const bool corners = spans_corners(rules.coordinates);
  const bool folded = axis.filter != rules.filter;  // See choose_rounding.
  const double low = (corners || from_edge ? 0 : -0.5) + (folded ? 0.5 : 0);
  // A region that ends on the input's end must not lose its last sample to a rounding.
  const double slack = axis.precision == Precision::exact ? 0x1p-40 * axis.in : 0;
  const auto depth = [&](int64_t d) {
    return with_coordinate_type(
        axis, [&]<class Real>(Real) { return coordinate<Real>(axis, d, axis.post) - low; });
  };
  const auto is_past = [&](int64_t d) {
    return corners ? depth(d) > axis.in - 1 + slack : depth(d) >= axis.in - slack;
  };
  return {first_where(axis.out, 0, [&](int64_t d) { return depth(d) >= -slack; }),
          first_where(axis.out, axis.out, is_past)};
}

inline Axis restricted(Axis axis, Span outputs) {
  axis.pre += outputs.first;
  axis.out = outputs.size();
  return axis;
}

}  // namespace interp_ext
