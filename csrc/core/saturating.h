// A 16-bit integer that kernels treat as they do a 16-bit float: it converts to the type of the
// sums and back. The way back rounds to nearest, ties to even, and stops at the type's limits.
#pragma once

#include <cmath>
#include <type_traits>

#include "core/taps.h"

namespace interp_ext {

template <class Integer>
struct Saturating {
  static constexpr int kLowest = std::is_signed_v<Integer> ? -32768 : 0, kHighest = kLowest + 65535;

  Integer value;

  Saturating() = default;
  template <class Real>
    requires std::is_floating_point_v<Real>
  INTERP_HOST_DEVICE Saturating(Real sum)
      : value(Integer(std::rint(clamped<Real>(sum, kLowest, kHighest)))) {}

  INTERP_HOST_DEVICE operator float() const { return value; }
};

using Int16 = Saturating<int16_t>;
using UInt16 = Saturating<uint16_t>;

}  // namespace interp_ext
