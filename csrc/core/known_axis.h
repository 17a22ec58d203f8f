// Specialises a loop over an axis for the common kinds of axis.
#pragma once

#include "core/taps.h"

namespace interp_ext {

// A loop over taps is several times faster when the compiler knows the kind of axis. This calls
// body(axis, Real{}), inlined once for each common kind of axis. The assignments change nothing,
// except that they make those fields constants.
template <class Body>
__attribute__((flatten)) inline void with_known_axis(Axis axis, Body body) {
  const auto known = [&](Filter filter, Precision precision) {
    const bool fused = precision != Precision::exact;
    if (axis.filter != filter || axis.precision != precision || axis.fused != fused) return false;
    if (axis.antialias || axis.border != Border::clamp || axis.extent != 1 || axis.overflows_double)
      return false;
    axis.filter = filter, axis.precision = precision, axis.fused = fused;
    axis.antialias = axis.overflows_double = false, axis.border = Border::clamp, axis.extent = 1;
    return true;
  };
  if (known(Filter::linear, Precision::float32)) return body(axis, float{});
  if (known(Filter::linear, Precision::float64)) return body(axis, double{});
  if (known(Filter::cubic, Precision::float32)) return body(axis, float{});
  if (known(Filter::nearest_floor, Precision::float32)) return body(axis, float{});
  if (known(Filter::nearest_floor, Precision::exact)) return body(axis, double{});
  if (known(Filter::pool, Precision::exact)) return body(axis, double{});
  with_coordinate_type(axis, [&](auto real) { body(axis, real); });
}

}  // namespace interp_ext
