// Two ways of resizing a tile of logits. Every fused kernel is a loop around one of them.
//
// `resize(classes, use)` calls `use(pixel, chunk)` for each of the thread's pixels whose row is in
// the tile. The whole block must call it. It uses the first resizer_bytes() of shared memory.
#pragma once

#include "cuda/fused/tile.cuh"

namespace interp_ext::cuda::fused {

// For linear and nearest enlargement. The block loads each logit once, blending the depth, into
// shared memory. A thread then walks down its pixels, and widens a source row only when it comes to
// a new one. All taps stay in registers from chunk to chunk.
template <int length>
class TwoTaps {
 public:
  using Chunk = fused::Chunk<float, length>;
  static constexpr int kLeastBlocks = 4;

  __device__ __forceinline__ explicit TwoTaps(const Tile& tile) : tile_(tile) {
    const TapTable* tables = tile.sweep.tables;
    const Range rows = tile.rows, columns = tile.columns;
    const Pair *heights = tables[kHeight].pairs, *widths = tables[kWidth].pairs;
    top_ = heights[rows.first].input;
    left_ = widths[columns.first].input;
    depth_ = tables[kDepth].pairs[tile.plane];
    width_ = widths[min(columns.first + tile.x(), columns.end - 1)];
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      heights_[i] = heights[min(rows.first + tile.y() + i, rows.end - 1)];
    }
  }

  template <class Use>
  __device__ __forceinline__ void resize(Range classes, Use use) const {
    const Sweep& sweep = tile_.sweep;
    const int pitch = Chunk::offset(sweep.source_columns.divisor);
    __syncthreads();
    with_element<float>(sweep, [&](auto element) { load<decltype(element)>(classes, pitch); });
    __syncthreads();

    // A second tap of weight 0 may lie past the end, and then reads the first again.
    const int first = Chunk::offset(width_.input - left_);
    const int second = width_.next == 0 ? first : Chunk::offset(width_.input - left_ + 1);
    const auto widen = [&](int row) {
      const int start = min(row - top_, sweep.source_rows - 1) * pitch;
      return blend(width_, Chunk::shared(start + first), Chunk::shared(start + second));
    };
    int row = heights_[0].input;
    Chunk upper = widen(row), lower = widen(row + 1);
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      if (!tile_.has_row(i)) return;
#pragma unroll 1
      while (row < heights_[i].input) upper = lower, lower = widen(++row + 1);
      use(i, blend(heights_[i], upper, lower));
    }
  }

 private:
  __device__ __forceinline__ static Chunk blend(Pair pair, const Chunk first, const Chunk second) {
    Chunk sum = first.times(pair.weight);
    sum.add(pair.next, second);
    return sum;
  }

  template <class Element>
  __device__ __forceinline__ void load(Range classes, int pitch) const {
    const Sweep& sweep = tile_.sweep;
    const int64_t* strides = sweep.strides.axes;
    const std::byte* plane = tile_.logits(classes.first) + depth_.input * strides[kDepth];
    const auto load_at = [&](const std::byte* from) {
      return load_chunk<Chunk, Element>(from, sweep.strides.classes, classes.size());
    };
#pragma unroll 1
    for (int at = threadIdx.x; at < sweep.source_rows * sweep.source_columns.divisor;
         at += kThreads) {
      const auto [y, x] = divide(at, sweep.source_columns);
      const unsigned row = min(top_ + y, sweep.tables[kHeight].in - 1);
      const unsigned column = min(left_ + x, sweep.tables[kWidth].in - 1);
      const std::byte* from = plane + row * strides[kHeight] + column * strides[kWidth];
      // A lone tap has weight 1.
      Chunk::shared(y * pitch + Chunk::offset(x)) =
          depth_.next == 0 ? load_at(from)
                           : blend(depth_, load_at(from), load_at(from + strides[kDepth]));
    }
  }

  const Tile& tile_;
  int top_, left_;  // The first source row and column that the tile reads.
  Pair depth_, width_, heights_[kPixels];
};

// For any filter and ratio. The block filters source rows along the depth and the width into shared
// memory, as many at a time as fit. Each thread then filters the height of its own pixels. Long
// windows are summed in stretches, because one long sum in float32 drifts.
template <class Sum, int length>
class AnyTaps {
 public:
  using Chunk = fused::Chunk<Sum, length>;
  static constexpr int kLeastBlocks = sizeof(Sum) == sizeof(float) ? 3 : 2;

  __device__ __forceinline__ explicit AnyTaps(const Tile& tile) : tile_(tile) {}

  template <class Use>
  __device__ __forceinline__ void resize(Range classes, Use use) const {
    const Sweep& sweep = tile_.sweep;
    const TapTable& height = sweep.tables[kHeight];
    const Range sources = reach(height.windows, tile_.rows);
    const int pitch = Chunk::offset(1 << sweep.width_bits);
    Chunk pixels[kPixels] = {};
#pragma unroll 1
    for (int first = sources.first; first < sources.end; first += sweep.held_rows) {
      const Range held = piece_of(sources, first, sweep.held_rows);
      __syncthreads();
      with_element<Sum>(
          sweep, [&](auto element) { filter_rows<decltype(element)>(held, classes, pitch); });
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kPixels; ++i) {
        if (!tile_.has_row(i)) break;
        const int output = tile_.rows.first + tile_.y() + i;
        const Range taps = overlap(height.windows[output], held);
        int offset = (taps.first - held.first) * pitch + Chunk::offset(tile_.x());
        Chunk stretch{};
#pragma unroll 1
        for (int row = taps.first; row < taps.end; ++row, offset += pitch) {
          stretch.add(weight_of<Sum>(height, output, row), Chunk::shared(offset));
        }
        pixels[i].add(1, stretch);
      }
    }
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      if (tile_.has_row(i)) use(i, pixels[i]);
    }
  }

 private:
  static constexpr int kStretch = 128;  // Of a lane's taps along the width.

  template <class Element>
  __device__ __forceinline__ void filter_rows(Range held, Range classes, int pitch) const {
    const Sweep& sweep = tile_.sweep;
    const TapTable &depth = sweep.tables[kDepth], &width = sweep.tables[kWidth];
    const int64_t* strides = sweep.strides.axes;
    const int lanes = 1 << sweep.team_bits, lane = threadIdx.x & (lanes - 1);
    const int x = (threadIdx.x >> sweep.team_bits) & ((1 << sweep.width_bits) - 1);
    const int row_bits = sweep.team_bits + sweep.width_bits, column = tile_.columns.first + x;
    const Range planes = depth.windows[tile_.plane];
    const Range window = column < tile_.columns.end ? width.windows[column] : Range{};
    // Every thread loops equally often, because all lanes must take part in a shuffle.
#pragma unroll 1
    for (int first = 0; first < held.size(); first += kThreads >> row_bits) {
      const int y = first + (threadIdx.x >> row_bits);
      Chunk sum{};
#pragma unroll 1
      for (int z = planes.first; z < planes.end && y < held.size(); ++z) {
        const Sum outer = weight_of<Sum>(depth, tile_.plane, z);
        const std::byte* line = tile_.logits(classes.first) + unsigned(z) * strides[kDepth] +
                                unsigned(held.first + y) * strides[kHeight];
        const auto load = [&](unsigned input) {
          return load_chunk<Chunk, Element>(line + input * strides[kWidth], sweep.strides.classes,
                                            classes.size());
        };
#pragma unroll 1
        for (int left = window.first + lane; left < window.end;) {
          const int end = min(left + kStretch * lanes, window.end);
          Chunk stretch{};
          // Two taps at a time, so that more loads are in flight.
#pragma unroll 1
          for (; left < end; left += 2 * lanes) {
            const int right = min(left + lanes, end - 1);
            const Chunk lefts = load(left), rights = load(right);
            const Sum right_weight = weight_of<Sum>(width, column, right);
            stretch.add(weight_of<Sum>(width, column, left), lefts);
            stretch.add(right == left + lanes ? right_weight : 0, rights);
          }
          sum.add(outer, stretch);
        }
      }
      sum.add_up_lanes(lanes);
      if (lane == 0 && y < held.size()) Chunk::shared(y * pitch + Chunk::offset(x)) = sum;
    }
  }

  const Tile& tile_;
};

// Calls use(std::type_identity<Class>()) with the class of the sweep's resizer.
template <class Use>
void with_resizer(const Sweep& sweep, Use use) {
  using enum Resizer;
  using std::type_identity;
  switch (sweep.resizer) {
    case two_taps:
      return use(type_identity<TwoTaps<chunk_length(two_taps)>>());
    case two_taps_of_few_classes:
      return use(type_identity<TwoTaps<chunk_length(two_taps_of_few_classes)>>());
    case any_taps:
      return use(type_identity<AnyTaps<float, chunk_length(any_taps)>>());
    case any_taps_of_float64:
      return use(type_identity<AnyTaps<double, chunk_length(any_taps_of_float64)>>());
  }
}

}  // namespace interp_ext::cuda::fused
