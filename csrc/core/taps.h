// An axis as a banded matrix: which inputs each output reads, with what weights, and the reverse.
//
// Compile this with -ffp-contract=off. If the compiler fused a multiply and an add, a sample could
// move to another pixel. The code says `fma` where it means one.
#pragma once

#include <cmath>

#include "core/axis.h"
#include "core/filters.h"

namespace interp_ext {

// The indices first <= i < end.
struct Span {
  int64_t first, end;

  INTERP_HOST_DEVICE int64_t size() const { return end - first; }
};

template <class T>
INTERP_HOST_DEVICE T clamped(T value, T low, T high) {
  const T raised = value < low ? low : value;
  return high < raised ? high : raised;
}

// Calls body(Real{}) with the type that the axis's coordinates are computed in. That is the `Real`
// of everything below.
template <class Body>
__attribute__((always_inline)) INTERP_HOST_DEVICE auto with_coordinate_type(const Axis& axis,
                                                                            Body body) {
  return axis.precision == Precision::float32 ? body(float{}) : body(double{});
}

template <class Real>
INTERP_HOST_DEVICE Real coordinate_of(const Axis& axis, Real position, double post) {
  if (axis.fused) return std::fma(Real(axis.step), position, Real(post));
  return position * Real(axis.extent) * Real(axis.numerator) / Real(axis.denominator) + Real(post);
}

template <class Real>
INTERP_HOST_DEVICE Real coordinate(const Axis& axis, int64_t d, double post) {
  return coordinate_of(axis, Real(d) + Real(axis.pre), post);
}

// Rounds a coordinate to float32 if the axis's precision asks for that before taking the floor.
template <class Real>
INTERP_HOST_DEVICE Real before_floor(const Axis& axis, Real x) {
  return axis.precision == Precision::float64_floored_in_float32 ? Real(round_to_float32(x)) : x;
}

// The floor of output d's coordinate. If position * numerator passes 2^53, it loses bits and the
// floor may be off by one, so an exact remainder is used to correct it.
template <class Real>
INTERP_HOST_DEVICE Real floored_coordinate(const Axis& axis, int64_t d) {
  const Real floored = std::floor(before_floor(axis, coordinate<Real>(axis, d, axis.post)));
  if constexpr (sizeof(Real) == sizeof(double)) {
    if (axis.overflows_double) {
      const double position = d + axis.pre, product = position * axis.numerator;
      const double remainder = std::fma(axis.post - floored, axis.denominator, product) +
                               std::fma(position, axis.numerator, -product);
      return floored + (remainder >= axis.denominator) - (remainder < 0);
    }
  }
  return floored;
}

template <class Real>
INTERP_HOST_DEVICE int64_t nearest_index(const Axis& axis, int64_t d) {
  Real index = floored_coordinate<Real>(axis, d);
  if (axis.filter != Filter::nearest_floor) {
    const Real fraction = before_floor(axis, coordinate<Real>(axis, d, axis.post)) - index;
    index += fraction > Real(axis.threshold);
  }
  return int64_t(clamped(index, Real(0), Real(axis.in - 1)));
}

// The length of every window that is clear of the edges. Returns 0 for an axis whose weights must
// be normalised, or whose windows vary in length.
INTERP_HOST_DEVICE int regular_length(const Axis& axis) {
  if (is_nearest(axis.filter)) return 1;
  const bool plain =
      !axis.antialias && axis.border == Border::clamp && axis.filter < Filter::lanczos;
  return plain ? 2 * filter_radius(axis.filter) : 0;
}

// Writes the weights that `Taps` gives for a window of regular_length(), in a form that vectorises.
// Returns the window's first input.
template <class Real, class Weight>
INTERP_HOST_DEVICE int64_t write_regular_weights(const Axis& axis, int64_t d, Weight* weights) {
  if (is_nearest(axis.filter)) return weights[0] = 1, nearest_index<Real>(axis, d);
  const int radius = filter_radius(axis.filter);
  const Real x = coordinate<Real>(axis, d, axis.post), floored = std::floor(before_floor(axis, x));
  const Real fraction = x < floored ? 0 : x - floored;
  for (int k = 1 - radius; k <= radius; ++k) {
    *weights++ = filter_value(axis.filter, Real(k) - fraction, Real(axis.cubic_a));
  }
  return int64_t(floored) + 1 - radius;
}

// The taps of output d: one row of the matrix.
template <class Real>
class Taps {
 public:
  // Never empty, and always inside the input. Neither end decreases as `d` grows.
  Span window;

  __attribute__((always_inline)) INTERP_HOST_DEVICE Taps(const Axis& axis, int64_t d)
      : axis_(axis) {
    if (is_nearest(axis.filter)) {
      const int64_t index = nearest_index<Real>(axis, d);
      reach_ = {index, index + 1};
    } else if (axis.filter == Filter::pool) {
      reach_ = {int64_t(floored_coordinate<double>(axis, d)),
                -int64_t(floored_coordinate<double>(axis, -d - 1))};
    } else if (axis.filter == Filter::area) {
      place_box(d);
    } else if (has_stored_weights()) {
      axis.filter == Filter::inter_area ? place_inter_area(d) : place_inter_area_two_tap(d);
    } else if (axis.antialias) {
      place_stretched(d);
    } else {
      place_unstretched(d);
    }
    window = {clamped<int64_t>(reach_.first, 0, axis.in - 1),
              clamped<int64_t>(reach_.end, 1, axis.in)};
  }

  // The weight of input `j` of the window, still to be divided by `total()`.
  INTERP_HOST_DEVICE Real raw_weight(int64_t j) const {
    if (has_stored_weights()) {
      return j == reach_.first ? offset_ : j + 1 == reach_.end ? shift_ : inverse_stretch_;
    }
    if (window.size() == 1 || axis_.filter == Filter::pool) return 1;
    if (axis_.filter == Filter::area) return overlap(j);
    if (axis_.border == Border::drop || (j > 0 && j < axis_.in - 1)) return filter_at(j);
    // With a clamped border, an edge pixel also gets the weights of the taps beyond it.
    Real merged = 0;
    const int64_t end = j == 0 ? 1 : reach_.end;
    for (int64_t tap = j == 0 ? reach_.first : j; tap < end; ++tap) merged += filter_at(tap);
    return merged;
  }

  // Whether the raw weights must be divided by total().
  INTERP_HOST_DEVICE bool needs_total() const {
    if (has_stored_weights()) return false;
    return axis_.antialias || axis_.border == Border::drop || axis_.filter >= Filter::lanczos;
  }

  INTERP_HOST_DEVICE Real total() const {
    if (axis_.filter == Filter::pool) return Real(window.size());
    if (!needs_total()) return 1;
    double sum = 0;
    for (int64_t j = window.first; j < window.end; ++j) sum += raw_weight(j);
    return divisor(sum);
  }

  // Writes raw_weight(j) / total() for the whole window. If `Weight` is as wide as `Real`, the raw
  // weights are stored and then divided, so the filter is evaluated only once for each tap.
  template <class Weight>
  INTERP_HOST_DEVICE void write_weights(Weight* weights) const {
    if (axis_.filter == Filter::pool || !needs_total()) {
      for (int64_t k = 0; k < window.size(); ++k)
        weights[k] = raw_weight(window.first + k) / total();
    } else if constexpr (sizeof(Weight) < sizeof(Real)) {
      const Real sum = total();
      for (int64_t k = 0; k < window.size(); ++k) weights[k] = raw_weight(window.first + k) / sum;
    } else {
      double sum = 0;
      for (int64_t k = 0; k < window.size(); ++k) sum += weights[k] = raw_weight(window.first + k);
      for (int64_t k = 0; k < window.size(); ++k) weights[k] = Real(weights[k]) / divisor(sum);
    }
  }

  // With antialiasing: the sample's coordinate, measured from pixel edges.
  INTERP_HOST_DEVICE Real centre() const { return offset_; }

  // The total of a window whose raw weights sum to `sum`.
  INTERP_HOST_DEVICE static Real divisor(double sum) { return sum == 0 ? 1 : Real(sum); }

 private:
  // A scale that disagrees with the size can put a sample arbitrarily far outside the input.
  // Clamping it to just beyond the filter's reach keeps it within the range of int64.
  INTERP_HOST_DEVICE Real within_reach(Real x, Real support) const {
    return clamped(x, -support - 1, Real(axis_.in) + support + 1);
  }

  INTERP_HOST_DEVICE void place_unstretched(int64_t d) {
    const int radius = filter_radius(axis_.filter);
    const Real x = within_reach(coordinate<Real>(axis_, d, axis_.post), radius);
    const Real floored = std::floor(before_floor(axis_, x));
    origin_ = int64_t(floored);
    offset_ = clamped<Real>(x - floored, 0, 1);
    reach_ = {origin_ - radius + 1, origin_ + radius + 1};
  }

  // With antialiasing. The coordinate is measured from pixel edges rather than centres, because
  // that is the number that torch rounds.
  INTERP_HOST_DEVICE void place_stretched(int64_t d) {
    const Real stretch = Real(axis_.stretch);
    const Real support = filter_radius(axis_.filter) * stretch;
    offset_ = within_reach(coordinate<Real>(axis_, d, axis_.post + 0.5), support);
    shift_ = 0.5;
    inverse_stretch_ = 1 / stretch;
    reach_ = {int64_t(std::floor(offset_ - support + shift_)),
              int64_t(std::floor(offset_ + support + shift_))};
  }

  // For `area`. The output covers the input from `offset_` to `shift_`, measured from pixel edges.
  INTERP_HOST_DEVICE void place_box(int64_t d) {
    const Real centre = Real(d) + Real(axis_.pre), width = Real(axis_.step);
    offset_ = within_reach(coordinate_of(axis_, centre - Real(0.5), axis_.post + 0.5), width);
    shift_ = within_reach(coordinate_of(axis_, centre + Real(0.5), axis_.post + 0.5), width);
    const int64_t first = int64_t(clamped(offset_, Real(0), Real(axis_.in)));
    reach_ = {first, int64_t(std::ceil(clamped(shift_, Real(first + 1), Real(axis_.in + 1))))};
  }

  // An inter_area window has at most three different weights: first, inner and last. They are
  // stored in the fields that other filters use for positions, because CUDA kernels have no
  // registers to spare.
  INTERP_HOST_DEVICE bool has_stored_weights() const {
    return sizeof(Real) == sizeof(double) && is_inter_area(axis_.filter);
  }

  INTERP_HOST_DEVICE void store_weights(double first, double inner, double last) {
    offset_ = round_to_float32(first);
    inverse_stretch_ = round_to_float32(inner);
    shift_ = round_to_float32(last);
  }

  // As in torch and OpenCV, the weights are float32 whatever the dtype, and are not renormalised
  // when a tiny overlap is ignored.
  INTERP_HOST_DEVICE void place_inter_area(int64_t d) {
    constexpr double kIgnoredOverlap = 1e-3;
    const double last = axis_.in - 1, start = std::fmin(d * axis_.step, last);
    const double end = start + axis_.step, width = std::fmin(axis_.step, axis_.in - start);
    const double whole_end = std::fmin(std::floor(end), last), whole_first = std::ceil(start);
    const double before = whole_first - start, after = std::fmin(end - whole_end, 1.0);
    const bool has_before = before > kIgnoredOverlap, has_after = after > kIgnoredOverlap;
    reach_ = {int64_t(whole_first) - has_before, int64_t(whole_end) + has_after};
    const double first = has_before ? before : whole_first < whole_end ? 1 : after;
    const double share = 1 / width;
    store_weights(first * share, share, (has_after ? after : 1) * share);
  }

  INTERP_HOST_DEVICE void place_inter_area_two_tap(int64_t d) {
    const double last = axis_.in - 1, left = std::fmin(std::floor(d * axis_.step), last);
    // How far the output reaches past its first pixel, in outputs. Only the fraction counts.
    const double past = round_to_float32((d + 1) - (left + 1) * axis_.denominator);
    const double right = past > 0 && left < last ? past - std::floor(past) : 0;
    reach_ = {int64_t(left), int64_t(left) + 2};
    store_weights(1 - right, 0, right);
  }

  // For `area`, how much of input j the output covers. A clamped edge pixel extends outwards.
  INTERP_HOST_DEVICE Real overlap(int64_t j) const {
    const bool extends = axis_.border == Border::clamp;
    const Real low = offset_ > Real(j) || (extends && j == 0) ? offset_ : Real(j);
    const Real high = shift_ < Real(j + 1) || (extends && j == axis_.in - 1) ? shift_ : Real(j + 1);
    return high - low;
  }

  INTERP_HOST_DEVICE Real filter_at(int64_t j) const { return filter_beside(j - origin_); }

  INTERP_HOST_DEVICE Real filter_beside(int64_t from_origin) const {
    const Real distance = (Real(from_origin) - offset_ + shift_) * inverse_stretch_;
    return filter_value(axis_.filter, distance, Real(axis_.cubic_a));
  }

  const Axis& axis_;
  Span reach_;  // The window before it is cut at the edges.
  // Input j lies at (j - origin_ - offset_ + shift_) * inverse_stretch_ in the filter.
  int64_t origin_ = 0;
  Real offset_ = 0, shift_ = 0, inverse_stretch_ = 1;
};

// No window of the axis is longer than this.
INTERP_HOST_DEVICE int64_t window_bound(const Axis& axis) {
  if (is_nearest(axis.filter)) return 1;
  double length = 2 * filter_radius(axis.filter);
  if (axis.antialias) length = length * axis.stretch + 2;
  if (axis.filter >= Filter::pool) length = axis.step + 2;
  if (axis.filter == Filter::inter_area_two_tap) length = 2;
  return length < axis.in ? int64_t(length) : axis.in;
}

// The first index in [0, length] at which `holds` is true, given that it is false and then true.
// Searches outwards from `guess` in doubling steps, and then bisects.
template <class Predicate>
INTERP_HOST_DEVICE int64_t first_where(int64_t length, int64_t guess, Predicate holds) {
  int64_t low = guess - 1, high = guess;
  for (int64_t stride = 1; high < length && !holds(high); stride *= 2) {
    low = high;
    high = clamped<int64_t>(high + stride, 0, length);
  }
  for (int64_t stride = 1; high <= guess && low >= 0 && holds(low); stride *= 2) {
    high = low;
    low = clamped<int64_t>(low - stride, -1, length);
  }
  while (high - low > 1) {
    const int64_t middle = low + (high - low) / 2;
    (holds(middle) ? high : low) = middle;
  }
  return high;
}

// The outputs whose windows overlap `inputs`, perhaps none. This searches the forward windows
// instead of inverting the formula, so that the gradient is the exact transpose despite rounding.
template <class Real>
INTERP_HOST_DEVICE Span readers(const Axis& axis, Span inputs) {
  const auto guess = [&](int64_t j) {
    const Real step = Real(axis.step);
    const Real d = step > 0 ? (Real(j) - Real(axis.post)) / step - Real(axis.pre) : Real(0);
    return clamped<int64_t>(int64_t(clamped(d, Real(0), Real(axis.out))), 0, axis.out);
  };
  return {first_where(axis.out, guess(inputs.first),
                      [&](int64_t d) { return Taps<Real>(axis, d).window.end > inputs.first; }),
          first_where(axis.out, guess(inputs.end),
                      [&](int64_t d) { return Taps<Real>(axis, d).window.first >= inputs.end; })};
}

inline Span readers_of(const Axis& axis, Span inputs) {
  if (inputs.size() == axis.in) return {0, axis.out};
  return with_coordinate_type(axis, [&]<class Real>(Real) { return readers<Real>(axis, inputs); });
}

}  // namespace interp_ext
