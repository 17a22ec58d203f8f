// Where a block's pixels lie, and how it reads their taps and logits.
#pragma once

#include "cuda/fused/chunk.cuh"

// The kernels refuse bad data with assertions, in every build.
#undef NDEBUG
#include <cassert>

namespace interp_ext::cuda::fused {

__device__ __forceinline__ Range overlap(Range a, Range b) {
  return {max(a.first, b.first), min(a.end, b.end)};
}

// Up to `length` indices of `range`, from `first` on.
__device__ __forceinline__ Range piece_of(Range range, int first, int length) {
  return {first, min(first + length, range.end)};
}

// The inputs that these outputs read, or with `readers` the reverse.
__device__ __forceinline__ Range reach(const Range* windows, Range outputs) {
  return {windows[outputs.first].first, windows[outputs.end - 1].end};
}

template <class Sum>
__device__ __forceinline__ Sum weight_of(const TapTable& table, int output, int input) {
  const Sum* weights = static_cast<const Sum*>(table.weights) + int64_t(output) * table.slots;
  return __ldg(weights + unsigned(input & (table.slots - 1)));
}

// What this block owns.
struct Box {
  int image;
  Range along[kClasses + 1];

  __device__ __forceinline__ explicit Box(const Partition& partition) : image(blockIdx.x) {
    // Classes come first, so that blocks that run together find each other's pixels in the cache.
#pragma unroll
    for (int i = kClasses; i >= 0; --i) {
      const auto [outer, here] = divide(image, partition.counts[i]);
      image = outer;
      const int piece = partition.pieces[i];
      along[i] = piece_of({0, partition.lengths[i]}, here * piece, piece);
    }
  }
};

struct Tile {
  const Sweep& sweep;
  int image, plane;
  Range rows, columns;

  // This thread's column and its first row, from the tile's corner. They may be past its end.
  __device__ __forceinline__ int x() const { return threadIdx.x & ((1 << sweep.width_bits) - 1); }
  __device__ __forceinline__ int y() const { return (threadIdx.x >> sweep.width_bits) * kPixels; }

  __device__ __forceinline__ bool has_row(int pixel) const { return y() + pixel < rows.size(); }

  // The place of this thread's first pixel within its image.
  __device__ __forceinline__ int64_t place() const {
    const int64_t row = int64_t(plane) * sweep.tables[kHeight].out + (rows.first + y());
    return row * sweep.tables[kWidth].out + (columns.first + x());
  }

  // Calls use(pixel, index) for those of this thread's pixels that exist, with their indices in an
  // array of [batch][pixel].
  template <class Use>
  __device__ __forceinline__ void for_each_pixel(Use use) const {
    const int count = x() < columns.size() ? rows.size() - y() : 0;
    int64_t index = image * sweep.pixels + place();
#pragma unroll
    for (int i = 0; i < kPixels; ++i, index += sweep.tables[kWidth].out) {
      if (i < count) use(i, index);
    }
  }

  // The image's first logit of that class.
  __device__ __forceinline__ const std::byte* logits(int first_class) const {
    return sweep.logits + image * sweep.strides.batch + first_class * sweep.strides.classes;
  }
};

__device__ __forceinline__ Tile tile_of(const Sweep& sweep, const Box& box) {
  return {sweep, box.image, box.along[kDepth].first, box.along[kHeight], box.along[kWidth]};
}

// Calls use(Element()) with the type of the logits. That costs a branch for each chunk, and saves
// two thirds of the kernels.
template <class Sum, class Use>
__device__ __forceinline__ void with_element(const Sweep& sweep, Use use) {
  if constexpr (std::is_same_v<Sum, float>) {
    if (sweep.type == Scalar::float16) return use(Half<Scalar::float16>());
    if (sweep.type == Scalar::bfloat16) return use(Half<Scalar::bfloat16>());
  }
  use(Sum());
}

}  // namespace interp_ext::cuda::fused
