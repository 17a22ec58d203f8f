// Sums over pixels, in a fixed order. Each block adds up its tile, and a last launch the tiles.
#pragma once

#include "cuda/fused/chunk.cuh"

namespace interp_ext::cuda::fused {

// What is added up over all pixels for a total: the loss, the target's weight, and 1.
constexpr int kLoss = 0, kWeight = 1, kCount = 2, kTotals = 3;
constexpr int kWarps = kThreads / kWarp;

// The sum over the block's threads, in a fixed order. The whole block must call it, and pass a
// barrier before it calls it again. It needs kWarps chunks of shared memory, from `bytes` on.
template <class Chunk>
__device__ __forceinline__ Chunk add_up_block(Chunk own, int bytes) {
  own.add_up_lanes(kWarp);
  Chunk* warps = shared_at<Chunk>(bytes);
  if (threadIdx.x % kWarp == 0) warps[threadIdx.x / kWarp] = own;
  __syncthreads();
  Chunk sum{};
#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp) sum.add(1, warps[warp]);
  return sum;
}

// Stores the first `count` numbers of a chunk, `stride` apart.
template <class Chunk>
__device__ __forceinline__ void store_once(const Chunk& chunk, int count, void* array,
                                           int64_t offset, int64_t stride) {
  if (threadIdx.x > 0) return;
#pragma unroll
  for (int k = 0; k < Chunk::kLength; ++k) {
    if (k < count) static_cast<typename Chunk::Sum*>(array)[offset + k * stride] = chunk.of[k];
  }
}

// Adds up each of `rows` rows of `length` parts.
struct Sums {
  const void* parts;
  int64_t rows, length;
  void* sums;
  void* total_factor;  // If this is given, the rows are the kTotals, and `sums` is the total.
  bool mean;
};

void launch_sums(const Sums& plan, const Sweep& sweep, const Context& context);

}  // namespace interp_ext::cuda::fused
