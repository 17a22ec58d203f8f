#include "cuda/tables/sampler.h"

#include <numeric>
#include <optional>

#include "core/integers.h"
#include "core/rounding_error.h"

namespace interp_ext::cuda {
namespace {

// Lengths and coordinates stay under these, so that sums of them fit an int.
constexpr double kLongestAxis = 0x1p29, kFarthest = 0x1p30;

// A number with 64 bits of fraction.
using Fixed = __int128;
constexpr Fixed kOne = Fixed{1} << 64;

Fixed to_fixed(double value) { return Fixed(std::ceil(value * 0x1p64)); }

Fixed divide_up(Fixed n, Fixed divisor) { return (n > 0 ? n + divisor - 1 : n) / divisor; }

FixedLine to_line(Fixed step, Fixed base) {
  FixedLine line;
  for (int i = 0; i < 3; ++i) line.step[i] = step >> 32 * i, line.base[i] = base >> 32 * i;
  return line;
}

Fixed step_of(const FixedLine& line) {
  return Fixed(line.step[2]) << 64 | uint64_t(line.step[1]) << 32 | line.step[0];
}

bool is_whole(double value) { return value == std::floor(value); }

// A line with the very floors that core/taps.h finds, if the coordinates are ratios of small
// integers. It errs upwards, by less than any such ratio can lie below a whole number.
std::optional<FixedLine> exact_line(const Axis& axis) {
  if (axis.fused || axis.extent != 1 || !is_whole(2 * axis.post)) return std::nullopt;
  double numerator = axis.numerator, denominator = axis.denominator;
  while (!(is_whole(numerator) && is_whole(denominator))) numerator *= 2, denominator *= 2;
  const double product =
      (axis.out + std::abs(axis.pre)) * numerator + std::abs(axis.post) * denominator;
  if (std::max({numerator, denominator, std::abs(axis.pre), std::abs(axis.post)}) > kLongestAxis ||
      (product > 4 * kExactProduct && !axis.overflows_double)) {
    return std::nullopt;
  }
  const int64_t top = numerator, bottom = denominator;
  const int64_t twice_base = int64_t(2 * axis.pre) * top + int64_t(2 * axis.post) * bottom;
  return to_line(divide_up(top * kOne, bottom), divide_up(twice_base * kOne, 2 * bottom));
}

// For a filter, whose result hardly moves with the coordinate. Adding half of the last bit that
// `Sample` keeps rounds to nearest, so a coordinate that should be a whole number is one.
FixedLine rounding_line(const Axis& axis, double post) {
  const Fixed step = to_fixed(axis.step);
  return to_line(step, step * int64_t(2 * axis.pre) / 2 + to_fixed(post) + (kOne >> 25));
}

Kind kind_of(const Axis& axis, Scalar type) {
  if (axis.filter == Filter::nearest_floor) return Kind::nearest;
  if (axis.filter == Filter::pool && axis.pre == 0) return Kind::pool;
  // Bytes need the weights to the last bit, and so does float64 data with float32 weights.
  if (is_nearest(axis.filter) || axis.filter > Filter::lanczos || type == Scalar::uint8 ||
      (type == Scalar::float64 && axis.precision == Precision::float32)) {
    return Kind::tabulated;
  }
  if (axis.antialias) return axis.border == Border::drop ? Kind::stretched : Kind::tabulated;
  if (axis.border != Border::clamp) return Kind::tabulated;
  return axis.filter == Filter::linear  ? Kind::linear
         : axis.filter == Filter::cubic ? Kind::cubic
                                        : Kind::tabulated;
}

// Whether no float32 coordinate is rounded, as when the step is a power of two.
bool is_exact_in_float32(const Sampler& sampler) {
  const double last = (sampler.out + std::abs(sampler.pre)) * sampler.step + std::abs(sampler.post);
  const double scale = std::ldexp(1.0, 22 - std::ilogb(last + 1));
  return is_whole(sampler.step * scale / 2) && is_whole(sampler.post * scale);
}

// The most outputs that read one input, away from the edges.
double most_inner_readers(const Sampler& sampler, const Axis& axis, Scalar type) {
  if (sampler.kind == Kind::pool) {
    return ceil_div(axis.in + axis.out - std::gcd(axis.in, axis.out), axis.in);
  }
  const bool stretched = sampler.kind == Kind::stretched;
  const double window = stretched ? 2 * sampler.support + 0.5 : regular_length(axis);
  const bool in_float64 = type == Scalar::float64 && sampler.kind != Kind::nearest;
  if (!sampler.in_float32 && !in_float64 && !stretched) {
    return divide_up(int(window) * kOne, step_of(sampler.line));
  }
  const bool exact = sampler.in_float32 && !stretched && is_exact_in_float32(sampler);
  return std::ceil((window + (exact ? 0 : rounding_error(axis, window))) / axis.step);
}

template <Kind kind, class Real>
int most_edge_readers(const Sampler& sampler, const Axis& axis) {
  const int second = first_reader<kind, Real>(sampler, axis, 1);
  const int readers_of_first = first_where(sampler.out, second, [&](int64_t d) {
    return Sample<kind, Real>(sampler, axis, d).first > 0;
  });
  return std::max(readers_of_first,
                  sampler.out - first_reader<kind, Real>(sampler, axis, sampler.in - 1));
}

}  // namespace

Sampler make_sampler(const Axis& axis, Scalar type, bool adjoint) {
  Sampler sampler{kind_of(axis, type), axis.precision == Precision::float32};
  const bool filters = sampler.kind >= Kind::linear, stretched = sampler.kind == Kind::stretched;
  const double support = filters ? filter_radius(axis.filter) * axis.stretch : 0;
  const double start = axis.step * axis.pre + axis.post;
  const double reach = std::abs(start) + support + 2;
  if (sampler.kind == Kind::tabulated || std::max(axis.in, axis.out) > kLongestAxis ||
      reach + axis.step * axis.out > kFarthest || (sampler.in_float32 && !axis.fused) ||
      axis.precision == Precision::float64_floored_in_float32) {
    return {};
  }
  const double post = axis.post + (stretched ? 0.5 : 0);
  if (sampler.in_float32) {
    sampler.step = axis.step, sampler.pre = axis.pre, sampler.post = post;
  } else if (const auto line = filters ? rounding_line(axis, post) : exact_line(axis)) {
    sampler.line = *line;
  } else {
    return {};
  }
  if (adjoint && axis.out > 1) {
    if (!(axis.in + reach <= kFarthest * axis.step)) return {};
    // A pool's window ends where the next one starts. The others' first reader is rounded up.
    const double rounding = sampler.kind == Kind::pool ? 0x1p-20 : 1 - 0x1p-20;
    sampler.inverse =
        to_line(to_fixed(1 / axis.step), to_fixed(rounding - (start + support) / axis.step));
  }
  sampler.in = axis.in, sampler.out = axis.out;
  sampler.support = filter_radius(axis.filter) * float(axis.stretch);
  sampler.inverse_stretch = 1 / float(axis.stretch);
  sampler.cubic_a = axis.cubic_a;
  return sampler;
}

int64_t most_taps(const Sampler& sampler, const Axis& axis, Scalar type, bool adjoint) {
  if (!adjoint) {
    if (sampler.kind != Kind::pool) return window_bound(axis);
    return ceil_div(axis.in + axis.out - std::gcd(axis.in, axis.out), axis.out);
  }
  if (axis.out == 1) return 1;
  // Outputs that sample past an edge all read its pixel, and there can be any number of them.
  const int at_edges = with_kind(sampler.kind, [&](auto kind) {
    return type == Scalar::float64 ? most_edge_readers<kind(), double>(sampler, axis)
                                   : most_edge_readers<kind(), float>(sampler, axis);
  });
  return std::max<int64_t>(std::min<double>(most_inner_readers(sampler, axis, type), axis.out),
                           at_edges);
}

}  // namespace interp_ext::cuda
