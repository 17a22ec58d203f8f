// The exponential and the logarithm, over the ranges that a softmax needs. They are inlined into
// its loops, and have none of the general functions' special cases. Each is good to about 2 ulp.
#pragma once

#include <array>
#include <bit>
#include <limits>
#include <numbers>

#include "cpu/simd/lanes.h"

namespace interp_ext::cpu {

template <class T, size_t kTerms>
INTERP_INLINE Lanes<T> polynomial(Lanes<T> x, const std::array<T, kTerms>& lowest_first) {
  Lanes<T> sum = broadcast(lowest_first.back());
#pragma GCC unroll 16
  for (int k = kTerms - 2; k >= 0; --k)
    sum = multiply_add_lanes(sum, x, broadcast(lowest_first[k]));
  return sum;
}

// 2^x for |x| <= 1/2. For float, the polynomial with the least relative error that gives 1 at 0.
// For double, Taylor's.
template <class T>
constexpr auto kPowerOfTwo = [] {
  if constexpr (std::is_same_v<T, float>) {
    return std::array{1.f, 0.693147f, 0.24022242f, 0.055507336f, 0.009671513f, 0.0013264727f};
  } else {
    std::array<double, 14> terms{1};
    for (size_t k = 1; k < terms.size(); ++k) terms[k] = terms[k - 1] * std::numbers::ln2 / k;
    return terms;
  }
}();

// e^x for x <= 0. NaN stays NaN, and a result too small for a normal number may become 0.
template <class T>
INTERP_INLINE Lanes<T> exp_of_negative(Lanes<T> x) {
  using Bits = Lanes<std::make_unsigned_t<IntegerAs<T>>>;
  constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
  constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  // e^x is 2^n * 2^f, with n whole. Adding this rounds to a whole number, and leaves the exponent
  // bits of 2^n as the lowest bits of the sum. At the lower limit those bits are the number 0.
  constexpr T kRounder = T(uint64_t{3} << (kFractionBits - 1)) + kBias;
  const Lanes<T> log2e = broadcast(std::numbers::log2e_v<T>);
  x = larger(broadcast(T(-kBias * std::numbers::ln2)), x);
  const Lanes<T> rounded = multiply_add_lanes(x, log2e, broadcast(kRounder));
  const Lanes<T> fraction = multiply_add_lanes(x, log2e, kRounder - rounded);
  return polynomial(fraction, kPowerOfTwo<T>) * Lanes<T>(Bits(rounded) << kFractionBits);
}

// log((1 + s) / (1 - s)) / s, as a series in s * s.
template <class T>
constexpr auto kLogSeries = [] {
  std::array<T, sizeof(T) == 4 ? 5 : 11> terms;
  for (size_t k = 0; k < terms.size(); ++k) terms[k] = T(2) / (2 * k + 1);
  return terms;
}();

// log(x) for a finite x >= 1. NaN stays NaN.
template <class T>
INTERP_INLINE Lanes<T> log_of_sum(Lanes<T> x) {
  using Bits = Lanes<std::make_unsigned_t<IntegerAs<T>>>;
  constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
  // x is 2^n * m, with m between the square roots of 1/2 and 2.
  const Bits n = (Bits(x) - Bits(broadcast(std::numbers::sqrt2_v<T> / 2))) >> kFractionBits;
  const Lanes<T> m = Lanes<T>(Bits(x) - (n << kFractionBits)), s = (m - 1) / (m + 1);
  const Lanes<T> whole = __builtin_convertvector(Lanes<IntegerAs<T>>(n), Lanes<T>);
  const Lanes<T> log = multiply_add_lanes(whole, broadcast(std::numbers::ln2_v<T>),
                                          s * polynomial(s * s, kLogSeries<T>));
  return x == x ? log : x;
}

// While one of these exists, this thread's results that would be subnormal are 0. Small
// probabilities often are, and x86 can take a hundred cycles over each.
class FlushSubnormals {
#ifdef __SSE2__
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  const unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace interp_ext::cpu
