// A band's windows and weights on the device, from core/taps.h.
#pragma once

#include "core/fixed_point.h"
#include "cuda/device.cuh"
#include "cuda/tables/bands.h"

namespace interp_ext::cuda {

template <class T>
__device__ __forceinline__ T* table_at(std::byte* memory, int64_t offset) {
  return reinterpret_cast<T*>(memory + offset);
}

// The fraction bits of a fixed-point band's weights: the fewest that any vote allows.
__device__ __forceinline__ int fraction_bits(const Band& band, std::byte* memory) {
  if (band.votes == kAbsent) return 0;
  uint32_t any = 0;
#pragma unroll 2
  for (int i = 0; i < kVoters / 4; ++i) {
    const uint4 votes = __ldg(table_at<uint4>(memory, band.votes) + i);
    any |= votes.x | votes.y | votes.z | votes.w;
  }
  return __ffs(any) - 1;
}

// Reads a table that an earlier launch filled in by_tap order. Indices are unsigned because that
// makes the address arithmetic cheaper.
template <class Weight>
struct Table {
  const int *firsts, *counts;
  const Weight* weights;
  unsigned tap_stride;

  __device__ __forceinline__ Table(const Bands& bands, int band)
      : firsts(table_at<int>(bands.memory, bands.of[band].firsts)),
        counts(table_at<int>(bands.memory, bands.of[band].counts)),
        weights(table_at<Weight>(bands.memory, bands.of[band].weights)),
        tap_stride(bands.of[band].tap_stride) {}

  __device__ __forceinline__ int first(unsigned target) const { return __ldg(firsts + target); }
  __device__ __forceinline__ int count(unsigned target) const { return __ldg(counts + target); }
  __device__ __forceinline__ int end(int target) const { return first(target) + count(target); }
  __device__ __forceinline__ Weight weight(int target, int tap) const {
    return __ldg(weights + (tap * tap_stride + target));
  }
};

template <bool may_be_adjoint, class Real, class Use>
__device__ __forceinline__ Span visit_taps_in(const Band& band, std::byte* memory, int64_t target,
                                              int lane, int lanes, Use use) {
  const auto total = [&](const Taps<Real>& taps, int64_t d) {
    return band.totals == kAbsent ? taps.total() : Real(table_at<double>(memory, band.totals)[d]);
  };
  if (may_be_adjoint && band.adjoint) {
    const Span window = readers<Real>(band.axis, {target, target + 1});
#pragma unroll 1
    for (int64_t d = window.first + lane; d < window.end; d += lanes) {
      const Taps<Real> taps(band.axis, d);
      const Real raw = taps.raw_weight(target);
      use(window, d, taps.needs_total() ? raw / total(taps, d) : raw);
    }
    return window;
  }
  const Taps<Real> taps(band.axis, target);
  const Real divisor = total(taps, target);
#pragma unroll 1
  for (int64_t j = taps.window.first + lane; j < taps.window.end; j += lanes) {
    const Real raw = taps.raw_weight(j);
    use(taps.window, j, taps.needs_total() ? raw / divisor : raw);
  }
  return taps.window;
}

// Calls `use(window, source, weight)` for taps lane, lane + lanes, ... of the target's window, and
// returns that window. Without `may_be_adjoint` it is less than half of the code.
template <bool may_be_adjoint = true, class Use>
__device__ __forceinline__ Span visit_taps(const Band& band, std::byte* memory, int64_t target,
                                           int lane, int lanes, Use use) {
  return with_coordinate_type(band.axis, [&](auto real) __attribute__((always_inline)) {
    return visit_taps_in<may_be_adjoint, decltype(real)>(band, memory, target, lane, lanes, use);
  });
}

}  // namespace interp_ext::cuda
