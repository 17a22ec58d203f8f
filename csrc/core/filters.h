// The filters, as functions of the distance from the sample point.
#pragma once

#include <cmath>

#include "core/rules.h"

namespace interp_ext {

INTERP_HOST_DEVICE int filter_radius(Filter filter) {
  return filter == Filter::linear ? 1 : filter == Filter::cubic ? 2 : 3;
}

template <class Real>
INTERP_HOST_DEVICE Real triangle(Real u) {
  return u < 1 ? 1 - u : 0;
}

// Horner's form, with multiply-adds fused where torch fuses them. A difference in the last bit can
// change a uint8 weight.
template <class Real>
INTERP_HOST_DEVICE Real cubic(Real u, Real a) {
  if (u < 1) return std::fma(std::fma(a + 2, u, -(a + 3)) * u, u, Real(1));
  if (u < 2) return std::fma(std::fma(std::fma(a, u, -5 * a), u, 8 * a), u, -4 * a);
  return 0;
}

// sin(x) / x by its Taylor series, given x squared. Accurate to the last bit for |x| <= pi / 2.
template <class Real, int term = 1>
INTERP_HOST_DEVICE Real sine_series(Real square) {
  if constexpr (term > (sizeof(Real) == sizeof(float) ? 6 : 10)) {
    return 1;
  } else {
    return 1 -
           square * Real(1.0 / (2 * term * (2 * term + 1))) * sine_series<Real, term + 1>(square);
  }
}

// sin(pi u) / (pi u). Avoids std::sin, whose last bits differ between the CPU and the GPU.
template <class Real>
INTERP_HOST_DEVICE Real sinc(Real u) {
  const int whole = int(u + Real(0.5));
  const Real part = u - whole, angle = part * Real(3.14159265358979323846);
  const Real series = sine_series(angle * angle);
  return whole == 0 ? series : (whole % 2 ? -part : part) / u * series;
}

template <class Real>
INTERP_HOST_DEVICE Real lanczos3(Real u) {
  return u < 3 ? sinc(u) * sinc(u / 3) : 0;
}

template <class Real>
INTERP_HOST_DEVICE Real filter_value(Filter filter, Real distance, Real cubic_a) {
  const Real u = std::fabs(distance);
  if (filter == Filter::linear) return triangle(u);
  return filter == Filter::cubic ? cubic(u, cubic_a) : lanczos3(u);
}

}  // namespace interp_ext
