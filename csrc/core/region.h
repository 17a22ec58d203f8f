// Kernels need an axis whose samples ascend and lie inside the input. These functions make such an
// axis from one with a region, which may be mirrored or reach past the input.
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

// For an ascending axis, the outputs whose samples lie inside the input. If the coordinates align
// corners, inside means between the first and last pixels' centres, and otherwise between their
// outer edges.
inline Span outputs_inside(const Axis& axis, const Rules& rules) {
  using enum Coordinates;
  const bool from_edge = rules.coordinates == asymmetric || rules.coordinates == half_pixel_output;
  const bool corners = spans_corners(rules.coordinates);
  const bool folded = axis.filter != rules.filter;  // choose_rounding has added 1/2 to `post`.
  const double low = (corners || from_edge ? 0 : -0.5) + (folded ? 0.5 : 0);
  // Keeps a rounding error from pushing out the last sample of a region that ends with the input.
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

// The same axis with only those outputs, numbered from 0.
inline Axis restricted(Axis axis, Span outputs) {
  axis.pre += outputs.first;
  axis.out = outputs.size();
  return axis;
}

}  // namespace interp_ext
