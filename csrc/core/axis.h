// Turns the rules and one axis's lengths into the numbers that taps are computed from.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/rules.h"

namespace interp_ext {

// The type that an axis's coordinates are computed in.
enum class Precision : uint8_t {
  float32,
  float64,
  float64_floored_in_float32,  // Rounded to float32 just before the floor, as torch does for uint8.
  exact,  // Float64, multiplied before it is divided, so whole numbers stay whole.
};

// Goes through a volatile, because GCC 12 drops a plain cast when it vectorises two of them.
INTERP_HOST_DEVICE double round_to_float32(double value) {
#ifdef __CUDA_ARCH__
  return float(value);
#else
  const volatile float rounded = value;
  return rounded;
#endif
}

// Output `d` samples the input at step * (d + pre) + post, where pixel centres are whole numbers.
// `in` and `out` are the lengths of the forward direction, also when the adjoint is wanted. With a
// scale or a region, the step can be far from in / out.
struct Axis {
  int64_t in, out;
  // `extent` is the region's length as a fraction of the input's: 1 without a region.
  double extent, numerator, denominator;
  double step;  // extent * numerator / denominator, rounded as `precision` asks.
  double pre, post;
  double stretch;  // How much antialiasing widens the filter: at least 1.
  // The nearest filters other than nearest_floor round up if the fraction is above this.
  double threshold;
  double cubic_a;
  Filter filter;
  Border border;
  Precision precision;
  // Whether a coordinate is one multiply-add with `step`, as in torch's vectorised builds. If not,
  // it is multiplied and divided by the step's three factors in turn.
  bool fused;
  bool antialias;
  bool overflows_double;  // An exact coordinate's product may pass 2^53: see floored_coordinate.

  bool operator==(const Axis&) const = default;
};

// Past these lengths, float32 gives a visibly wrong index, and a visibly wrong fraction.
constexpr int64_t kFloat32Indices = int64_t{1} << 22;
constexpr int64_t kFloat32Fractions = int64_t{1} << 14;
// Up to this many inputs, taking the floor in float32 moves a byte by under half a level.
constexpr int64_t kFloat32Floors = int64_t{1} << 16;
// Above this, numerator * denominator is near enough to 2^53 to set `overflows_double`.
constexpr double kExactProduct = 0x1p48;

// The precision of the library that `rules` imitate, or a higher one on an axis too long for that.
inline Precision choose_precision(const Rules& rules, Scalar type, int64_t in, int64_t out) {
  if (rules.arithmetic == Arithmetic::exact || rules.filter >= Filter::pool) {
    return Precision::exact;
  }
  const bool indices_fit = std::max(in, out) <= kFloat32Indices;
  const bool nearest = is_nearest(rules.filter);
  if (is_float32(rules.arithmetic)) {
    if (!indices_fit || (type == Scalar::uint8 && rules.antialias)) return Precision::exact;
    if (rules.arithmetic == Arithmetic::float32_product) return Precision::float32;
    if (rules.arithmetic == Arithmetic::float32_step) return Precision::float64;
    if (type == Scalar::float64 && !nearest) return Precision::exact;
    const bool symmetric = rules.coordinates == Coordinates::half_pixel_symmetric;
    return symmetric ? Precision::float64_floored_in_float32 : Precision::float32;
  }
  if (nearest) return indices_fit ? Precision::float32 : Precision::exact;
  if (!indices_fit || type == Scalar::float64) return Precision::float64;
  if (type == Scalar::uint8) {
    return in <= kFloat32Floors ? Precision::float64_floored_in_float32 : Precision::float64;
  }
  return in <= kFloat32Fractions ? Precision::float32 : Precision::float64;
}

// Whether the axis is left as it is. That can be so even with a scale other than 1.
inline bool is_identity(const Rules& rules, Scalar type, int64_t in, int64_t out,
                        std::optional<double> scale, Region region) {
  if (in != out || region != Region{}) return false;
  if (rules.arithmetic == Arithmetic::float32_quotient && rules.antialias) return true;
  const bool unit_step = scale.value_or(1) == 1 || spans_corners(rules.coordinates) || in == 1;
  if (unit_step) return true;
  // torch's plain cubic resamples here, and DINOv2's position embeddings rely on it.
  const bool resamples = rules.filter == Filter::cubic && !rules.antialias && type != Scalar::uint8;
  return rules.arithmetic == Arithmetic::torch && !resamples && !is_inter_area(rules.filter);
}

// An axis on which output d is a copy of input floor(d * in / out).
inline Axis repeating_axis(int64_t in, int64_t out) {
  Axis axis{};
  axis.in = in;
  axis.out = out;
  axis.extent = axis.stretch = 1;
  axis.numerator = in;
  axis.denominator = out;
  axis.step = axis.numerator / axis.denominator;
  axis.filter = Filter::nearest_floor;
  axis.precision = Precision::exact;
  axis.overflows_double = axis.numerator * axis.denominator > kExactProduct;
  return axis;
}

// Sets where the outputs sample the input: all of the coordinate formula but `step`. `post` is
// computed in `Real`.
template <class Real>
void place_samples(Axis& axis, Coordinates coordinates, std::optional<double> given_scale,
                   Region region) {
  using enum Coordinates;
  const Real scale = given_scale.value_or(0);
  if (given_scale) axis.numerator = 1, axis.denominator = *given_scale;
  const bool corners = spans_corners(coordinates), lone = axis.out == 1;
  const Real in = axis.in, start = region.start, end = region.end;
  if (corners || coordinates == half_pixel_corner_step) {
    axis.numerator = lone ? 0 : axis.in - 1;
    axis.denominator = std::max<int64_t>(axis.out - 1, 1);
  }
  axis.extent = end - start;
  axis.post = start * (in - corners);
  if (corners || coordinates == asymmetric || (lone && coordinates == half_pixel_or_first)) {
    if (lone && coordinates == corners_or_centre) axis.post = (start + end) / 2 * (in - 1);
    return;
  }
  if (coordinates != half_pixel_input && !(lone && coordinates == half_pixel_or_edge)) {
    axis.pre = 0.5;
  }
  if (coordinates != half_pixel_output) axis.post -= 0.5;
  if (coordinates != half_pixel_symmetric || scale == 0) return;
  if (axis.precision == Precision::exact) {
    // Measured from the centre, so that a sample exactly between two pixels there is not rounded
    // off that tie.
    axis.pre -= axis.out / 2.0;
    axis.post += axis.extent * in / 2;
  } else {
    axis.post += axis.extent * (in / 2 * (1 - Real(axis.out) / (scale * in)));
  }
}

// Sets `step` and `stretch`, after place_samples. ONNX Runtime widens an antialiasing filter by
// `inverse_scale`, and the other libraries by the step.
inline void set_step(Axis& axis, std::optional<double> inverse_scale = std::nullopt) {
  axis.step = axis.extent * axis.numerator / axis.denominator;
  if (axis.precision == Precision::float32) axis.step = round_to_float32(axis.step);
  if (axis.antialias) axis.stretch = std::max(inverse_scale.value_or(std::abs(axis.step)), 1.0);
}

// Each of the next five functions places the samples, rounding exactly or as one library does.

inline void place_exactly(Axis& axis, const Rules& rules, std::optional<double> scale,
                          Region region) {
  place_samples<double>(axis, rules.coordinates, scale, region);
  if (rules.arithmetic == Arithmetic::float32_quotient) {
    set_step(axis, scale ? 1 / *scale : double(axis.in) / axis.out);
  } else {
    set_step(axis);
  }
  axis.overflows_double = axis.extent == 1 && axis.numerator * axis.denominator > kExactProduct;
}

inline void place_as_torch(Axis& axis, const Rules& rules, std::optional<double> scale,
                           Region region) {
  place_samples<double>(axis, rules.coordinates, scale, region);
  set_step(axis);
  axis.fused = true;
}

// Paddle rounds the step to float32 even where it goes on in float64.
inline void place_as_paddle(Axis& axis, const Rules& rules, std::optional<double> scale,
                            Region region) {
  place_samples<double>(axis, rules.coordinates, scale, region);
  axis.numerator = round_to_float32(axis.numerator / axis.denominator);
  axis.denominator = 1;
  set_step(axis);
  axis.fused = !is_nearest(axis.filter);
}

// ONNX Runtime divides by a float32 scale, which it finds from the lengths if it is given none.
inline void place_as_onnx_runtime(Axis& axis, const Rules& rules, std::optional<double> scale,
                                  Region region) {
  scale = round_to_float32(scale.value_or(double(axis.out) / axis.in));
  place_samples<float>(axis, rules.coordinates, scale, region);
  set_step(axis, 1 / *scale);
}

// OpenCV's step is 1 / scale even if the scale is out / in. That can differ from in / out in the
// last bit, which decides its ties.
inline void place_as_opencv(Axis& axis, std::optional<double> scale) {
  axis.numerator = 1;
  axis.denominator = scale.value_or(double(axis.out) / axis.in);
  set_step(axis);
}

// Sets how the nearest_half filters break ties.
inline void choose_rounding(Axis& axis, Arithmetic arithmetic) {
  // Dividing in float32 can miss a tie slightly, so a fraction this near to 1/2 counts as a tie.
  const double slack = arithmetic == Arithmetic::float32_quotient ? 1e-6 : 0;
  if (axis.filter == Filter::nearest_half_down) axis.threshold = 0.5 + slack;
  if (axis.filter != Filter::nearest_half_up) return;
  if (slack > 0) {
    axis.threshold = 0.5 - slack;
  } else {
    // This is floor(x + 1/2). With the half in `post`, the coordinate is rounded only once.
    axis.post += 0.5;
    axis.filter = Filter::nearest_floor;
  }
}

// Returns nothing for an axis that is left as it is. An axis with a region is ready for an engine
// only after core/region.h has been applied to it.
inline std::optional<Axis> describe_axis(const Rules& rules, Scalar type, int64_t in, int64_t out,
                                         std::optional<double> scale, Region region = {}) {
  const bool pools = rules.filter == Filter::pool, whole = region == Region{};
  if (pools) scale.reset();
  if (is_identity(rules, type, in, out, scale, region)) return std::nullopt;
  Axis axis = repeating_axis(in, out);
  const bool tiles_input = pools || (rules.filter == Filter::area && !scale &&
                                     rules.coordinates == Coordinates::half_pixel);
  // With a single input, or with boxes that each lie inside one input, every output is a copy.
  if (whole && (in == 1 || (tiles_input && out % in == 0))) return axis;
  axis.filter = rules.filter;
  if (pools) return axis;
  if (is_inter_area(rules.filter)) {
    place_as_opencv(axis, scale);
    return axis;
  }

  axis.border = rules.border;
  axis.cubic_a = rules.cubic_a;
  axis.antialias = rules.antialias && !is_nearest(rules.filter) && rules.filter != Filter::area;
  axis.precision = choose_precision(rules, type, in, out);
  axis.overflows_double = false;
  if (axis.precision == Precision::exact) {
    place_exactly(axis, rules, scale, region);
  } else if (rules.arithmetic == Arithmetic::torch) {
    place_as_torch(axis, rules, scale, region);
  } else if (rules.arithmetic == Arithmetic::float32_quotient) {
    place_as_onnx_runtime(axis, rules, scale, region);
  } else {
    place_as_paddle(axis, rules, scale, region);
  }
  choose_rounding(axis, rules.arithmetic);
  return axis;
}

}  // namespace interp_ext
