// A bound on the error of an axis's coordinates, for planners that must allow for it.
#pragma once

#include "core/axis.h"

namespace interp_ext {

// Relative to the numbers involved, with room for several roundings.
constexpr double kFloat32Error = 0x1p-20, kFloat64Error = 0x1p-48;

// How far rounding can move two coordinates apart, in input pixels, if they lie at most `margin`
// outside the input.
inline double rounding_error(const Axis& axis, double margin = 0) {
  const bool is_wide = axis.precision == Precision::float64 || axis.precision == Precision::exact;
  return (axis.in + std::abs(axis.post) + margin) * (is_wide ? kFloat64Error : kFloat32Error);
}

}  // namespace interp_ext
