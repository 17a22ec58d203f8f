// One call as a backend sees it: strided memory, and the axes that change.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/axis.h"
#include "core/taps.h"

namespace interp_ext {

constexpr int kMaxAxes = 3;
constexpr int kMaxRank = 64;
constexpr int kUnchanged = -1;

struct Dim {
  int64_t source_length, target_length;
  int64_t source_stride, target_stride;  // In elements; never negative.
  int64_t axis;                          // An index into Problem::axes, or kUnchanged.

  bool operator==(const Dim&) const = default;
};

// Neither side is empty. The target does not overlap itself or the source. With `adjoint`, the
// source has each axis's `out` length and the target its `in` length.
struct Problem {
  const void* source;
  void* target;
  Scalar type;
  int element_size;
  bool adjoint;
  Arithmetic arithmetic;
  int axis_count = 0;
  Axis axes[kMaxAxes];  // In the tensor's order of dimensions. Identity axes are left out.
  int rank = 0;
  Dim dims[kMaxRank];  // Those of length 1 on both sides are left out.
};

// Sorts the dimensions from the longest stride to the shortest, and joins unchanged neighbours.
inline void order_dims(Problem& problem, int64_t Dim::* stride) {
  Dim* dims = problem.dims;
  // A dimension of length 1 often has the same stride as the one outside it. It is put inside.
  const auto length = stride == &Dim::source_stride ? &Dim::source_length : &Dim::target_length;
  const auto outside = [&](const Dim& a, const Dim& b) {
    return a.*stride != b.*stride ? a.*stride > b.*stride : a.*length > 1 && b.*length == 1;
  };
  for (int i = 1; i < problem.rank; ++i) {
    for (int j = i; j > 0 && outside(dims[j], dims[j - 1]); --j) std::swap(dims[j], dims[j - 1]);
  }
  int kept = 0;
  for (int i = 0; i < problem.rank; ++i) {
    Dim dim = dims[i];
    if (kept > 0 && dim.axis == kUnchanged && dims[kept - 1].axis == kUnchanged &&
        dims[kept - 1].source_stride == dim.source_stride * dim.source_length &&
        dims[kept - 1].target_stride == dim.target_stride * dim.target_length) {
      dim.source_length = dim.target_length *= dims[--kept].target_length;
    }
    dims[kept++] = dim;
  }
  problem.rank = kept;
}

struct Volumes {
  double source = 1, target = 1;  // In elements.
};

inline Volumes volumes_of(const Problem& problem) {
  Volumes volumes;
  for (const Dim& dim : std::span(problem.dims, problem.rank)) {
    volumes.source *= dim.source_length;
    volumes.target *= dim.target_length;
  }
  return volumes;
}

// Returns a Problem in which only `rank` and `dims` are set, because copying a whole Problem would
// slow a tiny call.
inline Problem with_ordered_dims(const Problem& unordered, int64_t Dim::* stride) {
  Problem problem;
  problem.rank = unordered.rank;
  std::copy_n(unordered.dims, unordered.rank, problem.dims);
  order_dims(problem, stride);
  return problem;
}

// How the taps are summed.
enum class Method : uint8_t {
  copy,         // Every output is one input, bit for bit.
  fixed_point,  // See fixed_point.h. The last axis is filtered first.
  float32,      // Summed in this type, and rounded once at the end.
  float64,
};

struct Summation {
  Method method;
  double byte_bias = 0;  // Added to a floating-point sum that is then truncated to uint8.
};

// Chooses the cheapest way of summing that is accurate enough for these axes.
inline Summation choose_summation(std::span<const Axis> axes, Scalar type, bool adjoint,
                                  Arithmetic arithmetic) {
  constexpr double kFixedPointStretch = 1 << 16;  // Past this, int16 weights underflow.
  constexpr double kFloat32Terms = 1 << 12;       // A float32 sum of more terms drifts.
  bool copies = !adjoint || axes.empty(), pools = false, truncates = false;
  bool antialiases = false, fits_fixed_point = true;
  double terms = 0, volume = 1;
  for (const Axis& axis : axes) {
    const double window = window_bound(axis);
    copies &= is_nearest(axis.filter);
    pools |= axis.filter == Filter::pool;
    truncates |= is_float32(arithmetic) && axis.filter == Filter::linear && !axis.antialias;
    antialiases |= axis.antialias;
    fits_fixed_point &= axis.stretch <= kFixedPointStretch && std::abs(axis.cubic_a) <= 1;
    // Equal weights all round the same way, so inter_area's error adds up sooner.
    fits_fixed_point &= axis.filter != Filter::inter_area || axis.step <= kFixedPointStretch / 4;
    terms += adjoint ? std::min<double>(axis.out, window / axis.step) : window;
    volume *= window;
  }
  if (copies) return {Method::copy};
  if (type != Scalar::uint8) {
    // Equal terms all round the same way, so a mean drifts sooner. Integers show the least drift.
    const bool is_coarse = type == Scalar::float16 || type == Scalar::bfloat16;
    const double most_terms =
        (pools && !is_coarse) || !is_floating(type) ? kFloat32Terms / 8 : kFloat32Terms;
    const bool wide = type == Scalar::float64 || terms > most_terms;
    return {wide ? Method::float64 : Method::float32};
  }
  // A bound on the rounding error of a float32 sum of bytes.
  const double float32_error = 256 * 0x1p-24 * (terms + 8);
  if (pools) {
    // A mean of n bytes is either a tie or at least 1/(2n) away from one. Adding half of that
    // margin rounds ties up and changes nothing else, as long as the sum's own error is smaller.
    const double margin = 0.25 / volume;
    return {margin > float32_error ? Method::float32 : Method::float64, 0.5 + margin};
  }
  // Every library antialiases uint8 in fixed point, which is also several times as fast.
  if ((arithmetic == Arithmetic::torch || antialiases) && fits_fixed_point) {
    return {Method::fixed_point};
  }
  // The margin keeps a sum that should be exactly a whole number, or a tie, from falling just short
  // and being rounded down.
  constexpr double kMargin = 0x1p-10;
  return {kMargin > float32_error ? Method::float32 : Method::float64,
          (truncates ? 0 : 0.5) + std::min(kMargin, float32_error)};
}

inline Summation choose_summation(const Problem& problem) {
  return choose_summation({problem.axes, size_t(problem.axis_count)}, problem.type, problem.adjoint,
                          problem.arithmetic);
}

}  // namespace interp_ext
