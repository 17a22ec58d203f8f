// The taps of core/taps.h for the common kinds of axis, cheap enough for a kernel to compute them
// itself instead of waiting for a table. Indices are 32-bit, and only float64 data uses float64.
#pragma once

#include <type_traits>

#include "core/problem.h"

// Keeps the next loop from being unrolled on the device, where the code is inlined many times.
#ifdef __CUDA_ARCH__
#define INTERP_ROLLED _Pragma("unroll 1")
#else
#define INTERP_ROLLED
#endif

namespace interp_ext::cuda {

enum class Kind : uint8_t {
  tabulated,  // None of the others, so its taps must come from core/taps.h.
  identity,   // Stands in for an axis that the problem lacks.
  nearest,
  pool,
  linear,
  cubic,
  stretched,  // Antialiased.
};

// step * i + base, in fixed point with 64 bits of fraction. It takes three integer multiply-adds,
// and is more precise than float64, which most GPUs run 64 times slower than float32.
struct FixedLine {
  uint32_t step[3], base[3];  // The least significant word first.

  struct Point {
    int whole;
    uint32_t fraction;  // Its first 32 bits.
  };

  INTERP_HOST_DEVICE Point at(uint32_t i) const {
    const uint64_t low = uint64_t(step[0]) * i + base[0];
    const uint64_t middle = uint64_t(step[1]) * i + base[1] + (low >> 32);
    return {int(step[2] * i + base[2] + uint32_t(middle >> 32)), uint32_t(middle)};
  }
};

struct Sampler {
  Kind kind;
  bool in_float32;  // Whether coordinates come from the next three numbers, or else from `line`.
  float step, pre, post;
  FixedLine line;
  FixedLine inverse;  // For an adjoint: about the first output that reads each input.
  int in, out;
  float support, inverse_stretch, cubic_a;
};

// Its kind is `tabulated` if a sampler would not give the axis's taps.
Sampler make_sampler(const Axis& axis, Scalar type, bool adjoint);

// No target has more taps than this.
int64_t most_taps(const Sampler& sampler, const Axis& axis, Scalar type, bool adjoint);

// The taps of output d, like `Taps` in core/taps.h.
template <Kind kind, class Real>
class Sample {
 public:
  int first, end;

  INTERP_HOST_DEVICE Sample(const Sampler& sampler, const Axis& axis, int d)
      : sampler_(sampler), axis_(axis) {
    if constexpr (kind == Kind::pool) {
      const FixedLine::Point next = sampler.line.at(d + 1);
      first = sampler.line.at(d).whole;
      end = next.whole + (next.fraction > 0);
    } else {
      place(d);
      if constexpr (kind == Kind::stretched) {
        const Real support = kDouble ? filter_radius(axis.filter) * axis.stretch : sampler.support;
        first = origin_ + int(std::floor(offset_ - support + Real(0.5)));
        end = origin_ + int(std::floor(offset_ + support + Real(0.5)));
      } else {
        const Real floored = std::floor(offset_);
        origin_ += int(floored);
        offset_ -= floored;
        first = kind == Kind::nearest ? origin_ : origin_ - kRadius + 1;
        end = origin_ + kRadius + 1;
      }
      first = clamped(first, 0, sampler.in - 1);
      end = clamped(end, 1, sampler.in);
    }
  }

  INTERP_HOST_DEVICE bool reads(int j) const { return first <= j && j < end; }

  // The weight of input `j` of the window, still to be multiplied by `scale()`.
  INTERP_HOST_DEVICE Real raw_weight(int j) const {
    if (kind == Kind::nearest || kind == Kind::pool || end - first == 1) return 1;
    if (kind != Kind::cubic || (j > 0 && j < sampler_.in - 1)) return filter_at(j);
    // An edge pixel also gets the weights of the taps beyond it.
    Real merged = 0;
    const int last = j == 0 ? 0 : origin_ + kRadius;
    INTERP_ROLLED
    for (int tap = j == 0 ? origin_ - kRadius + 1 : j; tap <= last; ++tap) merged += filter_at(tap);
    return merged;
  }

  INTERP_HOST_DEVICE Real scale() const {
    if constexpr (kind == Kind::pool) return 1 / Real(end - first);
    if constexpr (kind != Kind::stretched) return 1;
    Real total = 0;
    INTERP_ROLLED
    for (int j = first; j < end; ++j) total += raw_weight(j);
    return total == 0 ? 1 : 1 / total;
  }

 private:
  static constexpr int kRadius = kind == Kind::cubic ? 2 : kind == Kind::linear;
  static constexpr bool kDouble = std::is_same_v<Real, double> && kind != Kind::nearest;

  // Sets the coordinate to origin_ + offset_. With antialiasing it is measured from pixel edges.
  INTERP_HOST_DEVICE void place(int d) {
    if constexpr (kDouble) {
      offset_ = coordinate<double>(axis_, d, axis_.post + (kind == Kind::stretched ? 0.5 : 0));
    } else if (sampler_.in_float32) {
      offset_ = std::fma(sampler_.step, float(d) + sampler_.pre, sampler_.post);
    } else {
      const FixedLine::Point point = sampler_.line.at(d);
      origin_ = point.whole;
      if (kind != Kind::nearest) offset_ = float(point.fraction >> 8) * 0x1p-24f;
    }
  }

  INTERP_HOST_DEVICE Real filter_at(int j) const {
    const Real distance = Real(j - origin_) - offset_;
    const Real cubic_a = kDouble ? Real(axis_.cubic_a) : sampler_.cubic_a;
    if constexpr (kind == Kind::stretched) {
      const Real inverse = kDouble ? Real(1 / axis_.stretch) : sampler_.inverse_stretch;
      return filter_value(axis_.filter, (distance + Real(0.5)) * inverse, cubic_a);
    }
    return filter_value(kind == Kind::cubic ? Filter::cubic : Filter::linear, distance, cubic_a);
  }

  const Sampler& sampler_;
  const Axis& axis_;
  int origin_ = 0;
  Real offset_ = 0;
};

// The first output whose window ends after input j, or `out`. The guess is checked against the
// forward windows, so that the gradient is the exact transpose despite rounding.
template <Kind kind, class Real>
INTERP_HOST_DEVICE int first_reader(const Sampler& sampler, const Axis& axis, int j) {
  if (j == 0) return 0;
  if (j == sampler.in) return sampler.out;
  const auto passes = [&](int d) { return Sample<kind, Real>(sampler, axis, d).end > j; };
  int d = clamped(sampler.inverse.at(j).whole, 0, sampler.out);
  INTERP_ROLLED
  while (d > 0 && passes(d - 1)) --d;
  INTERP_ROLLED
  while (d < sampler.out && !passes(d)) ++d;
  return d;
}

// Calls `use(std::integral_constant<Kind, kind>())`, for a kind from `nearest` up to `last`.
template <Kind last = Kind::stretched, class Use>
__attribute__((always_inline)) INTERP_HOST_DEVICE auto with_kind(Kind kind, Use use) {
  if constexpr (last > Kind::nearest) {
    if (kind != last) return with_kind<static_cast<Kind>(static_cast<int>(last) - 1)>(kind, use);
  }
  return use(std::integral_constant<Kind, last>());
}

}  // namespace interp_ext::cuda
