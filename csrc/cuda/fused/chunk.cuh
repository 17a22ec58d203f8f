// A chunk holds one number for each of a few classes. All of them share a pixel's taps, so looking
// up a window or a weight costs little for each class, whatever the filter.
#pragma once

#include <cmath>

#include "cuda/device.cuh"
#include "cuda/fused/plan.h"
#include "cuda/halves.cuh"

namespace interp_ext::cuda::fused {

template <class Real, int length>
struct alignas(16) Chunk {
  using Sum = Real;
  static constexpr int kLength = length;

  Sum of[length];

  // A weight of 0 adds nothing, or it would spread a NaN or an infinity.
  __device__ __forceinline__ void add(Sum weight, const Chunk values) {
#pragma unroll
    for (int k = 0; k < length; ++k) {
      const Sum sum = std::fma(weight, values.of[k], of[k]);
      of[k] = weight == 0 ? of[k] : sum;
    }
  }

  __device__ __forceinline__ Chunk times(Sum factor) const {
    Chunk product;
#pragma unroll
    for (int k = 0; k < length; ++k) product.of[k] = of[k] * factor;
    return product;
  }

  // Adds up each group of `lanes` neighbouring lanes, into its first. The whole warp must call it.
  __device__ __forceinline__ void add_up_lanes(int lanes) {
#pragma unroll 1
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
#pragma unroll
      for (Sum& sum : of) sum += __shfl_down_sync(kWholeWarp, sum, distance);
    }
  }

  // Where chunk `index` of a row lies in shared memory, and the chunk at such an offset.
  __device__ __forceinline__ static int offset(int index) {
    return chunk_offset(index, sizeof(Chunk));
  }
  __device__ __forceinline__ static Chunk& shared(int offset) { return *shared_at<Chunk>(offset); }
};

// Loads the first `count` places of a chunk, `stride` bytes apart. The others repeat the last.
template <class Chunk, class Element>
__device__ __forceinline__ Chunk load_chunk(const std::byte* from, int64_t stride, int count) {
  Chunk chunk;
#pragma unroll
  for (int k = 0; k < Chunk::kLength; ++k) {
    if constexpr (std::is_floating_point_v<Element>) {
      chunk.of[k] = __ldg(reinterpret_cast<const Element*>(from));
    } else {
      chunk.of[k] = Element::widen(__ldg(reinterpret_cast<const uint16_t*>(from)));
    }
    from += k + 1 < count ? stride : 0;
  }
  return chunk;
}

// The largest logit so far. A NaN beats any number, and the first of equals wins.
template <class Chunk>
struct Winner {
  typename Chunk::Sum value = -INFINITY;
  int label = 0;

  __device__ __forceinline__ void update(const Chunk& logits, Range classes) {
#pragma unroll
    for (int k = 0; k < Chunk::kLength; ++k) {
      const bool wins = !(logits.of[k] <= value) & (value == value);
      value = wins ? logits.of[k] : value;
      label = wins ? classes.first + k : label;
    }
  }
};

}  // namespace interp_ext::cuda::fused
