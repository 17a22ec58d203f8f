// What a softmax and its gradient share on the device.
#pragma once

#include "cuda/fused/kernels.h"
#include "cuda/fused/resizers.cuh"

namespace interp_ext::cuda::fused {

constexpr int kIgnored = -1;

// The class of each of this thread's pixels. One past the end of the tile is ignored.
__device__ __forceinline__ void load_targets(const Softmax& softmax, const Tile& tile,
                                             int (&classes)[kPixels]) {
  bool are_valid = true;
  const auto load = [&](const auto* targets) {
    tile.for_each_pixel([&](int i, int64_t at) {
      const int64_t target = __ldg(targets + at);
      const bool counts = !softmax.ignores | (target != softmax.ignore_index);
      const bool is_class = uint64_t(target) < uint64_t(tile.sweep.classes);
      classes[i] = counts & is_class ? int(target) : kIgnored;
      are_valid &= is_class | !counts;
    });
  };
#pragma unroll
  for (int& one : classes) one = kIgnored;
  if (softmax.target_size == 8) load(static_cast<const int64_t*>(softmax.targets));
  if (softmax.target_size == 4) load(static_cast<const int32_t*>(softmax.targets));
  if (softmax.target_size == 1) load(static_cast<const uint8_t*>(softmax.targets));
  assert(are_valid && "a target or an index is out of bounds for the classes");
}

// An element of an array of Sum. A null array holds ones.
template <class Sum>
__device__ __forceinline__ Sum load_sum(const void* array, int64_t at) {
  return array ? __ldg(static_cast<const Sum*>(array) + at) : 1;
}

// A chunk of such an array, which has a Sum for each class.
template <class Chunk>
__device__ __forceinline__ Chunk load_by_class(const void* array, int64_t offset, Range classes) {
  using Sum = typename Chunk::Sum;
  if (array) {
    const auto* from =
        static_cast<const std::byte*>(array) + (offset + classes.first) * sizeof(Sum);
    return load_chunk<Chunk, Sum>(from, sizeof(Sum), classes.size());
  }
  Chunk ones;
#pragma unroll
  for (Sum& one : ones.of) one = 1;
  return ones;
}

// For x <= 0. The result may be off by about |x| + 2 units in its last place, and is 0 if it would
// be subnormal. That takes two instructions, and std::exp about ten.
__device__ __forceinline__ float exponential(float x) {
  float power = x * 1.44269504f;
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
  return power;
#else
  return std::exp2(power);
#endif
}

__device__ __forceinline__ double exponential(double x) { return std::exp(x); }

}  // namespace interp_ext::cuda::fused
