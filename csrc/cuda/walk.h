// Turns a flat index into a place in strided memory, without dividing on the device.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <type_traits>

#include "core/integers.h"
#include "core/problem.h"

namespace interp_ext::cuda {

constexpr int kWarp = 32;
constexpr int64_t kMaxInt32 = INT32_MAX;
// For what a kernel counts in 32 bits, with room to add a tile's length.
constexpr int64_t kMaxIndex = kMaxInt32 / 2;

inline auto dims_of(auto& problem) { return std::span(problem.dims, problem.rank); }

inline double data_bytes(const Problem& problem) {
  const Volumes volumes = volumes_of(problem);
  return (volumes.source + volumes.target) * problem.element_size;
}

constexpr int ceil_log2(int64_t n) { return std::bit_width(uint64_t(n - 1)); }

constexpr int floor_log2(int64_t n) { return std::bit_width(uint64_t(n)) - 1; }

// Cuts `length` into equal pieces of at most `longest`. Returns their length, rounded up to `unit`.
constexpr int64_t even_piece(int64_t length, int64_t longest, int64_t unit) {
  return round_up(ceil_div(length, ceil_div(length, longest)), unit);
}

// Divides by a multiplication and a shift. The dividend's top bit must be clear.
template <class Index>
struct Divider {
  Index divisor, multiplier;
  int shift;

  static Divider by(int64_t divisor) {
    const int shift = ceil_log2(divisor);
    using Wide = std::conditional_t<sizeof(Index) == 4, uint64_t, unsigned __int128>;
    const Wide excess = (uint64_t{1} << shift) - divisor;
    return {Index(divisor), Index((excess << 8 * sizeof(Index)) / divisor + 1), shift};
  }
};

constexpr int kWalkRank = 6;
// A walk can report its index along a few dimensions: the axes, and one that the kernel chooses. A
// dimension's label is its place in that report.
constexpr int kLabels = kMaxAxes + 1;
constexpr int kNoLabel = -1;

// The dimensions that a flat index counts through.
template <class Index>
struct Walk {
  struct Step {
    Divider<Index> length;
    int label;
    int64_t source_stride, target_stride;
  };

  int64_t size = 1;
  int rank = 0;
  Step steps[kWalkRank];  // The innermost first.

  // Adds a dimension outside the others. A resized one gets a source stride of 0, because its taps
  // say where to read.
  void add_outside(const Dim& dim, int label) {
    steps[rank++] = {Divider<Index>::by(dim.target_length), label,
                     dim.axis == kUnchanged ? dim.source_stride : 0, dim.target_stride};
    size *= dim.target_length;
  }
};

// Stands in for a dimension that a kernel has and the problem lacks.
constexpr Dim kUnitDim{1, 1, 0, 0, kUnchanged};

// Whether the source's or target's pointer, and its `stride` in every dimension but the `skipped`,
// are multiples of `length` elements.
template <class... Skipped>
bool stays_aligned(const Problem& problem, int64_t Dim::* stride, int length, Skipped... skipped) {
  const void* data = stride == &Dim::source_stride ? problem.source : problem.target;
  bool aligned = reinterpret_cast<uintptr_t>(data) % (length * problem.element_size) == 0;
  for (const Dim& dim : dims_of(problem)) {
    aligned &= ((&dim == skipped) || ...) || dim.*stride % length == 0;
  }
  return aligned;
}

}  // namespace interp_ext::cuda
