// Blends the rows of a group into a block of resized logits, for one class at a time.
#pragma once

#include "cpu/fused/rows.h"
#include "cpu/simd/lanes.h"

namespace interp_ext::cpu {

template <class T>
using Block = Lanes<T>[kBlockVectors];

// Calls body(i) for each vector of a block. The loop is unrolled, so that blocks stay in registers.
template <class Body>
INTERP_INLINE void for_block(Body body) {
  static_assert(kBlockVectors == 4);
  body(0), body(1), body(2), body(3);
}

// A block of kRows rows. Its vector i is in row i / kAcross.
template <class Sum, int kGroupRows>
struct BlockShape {
  static constexpr int kRows = kGroupRows, kAcross = kBlockVectors / kRows;
  static constexpr int kWidth = kAcross * kLaneCount<Sum>;

  static constexpr int row_of(int i) { return i / kAcross; }
  static constexpr int column_of(int i) { return i % kAcross * kLaneCount<Sum>; }
};

// Both blends are called with the block's place in a row: its class times the pitch, plus its
// column.

template <class Sum, class Shape>
struct WeightedBlend : Shape {
  const Sum* ring;
  std::span<const RowTap> taps;
  int first_row = 0;  // Of the group's rows.

  INTERP_INLINE void operator()(int64_t at, Block<Sum>& logits) const {
    for_block([&](int i) INTERP_LAMBDA { logits[i] = Lanes<Sum>{}; });
    for (const RowTap& tap : taps) {
      const Sum* row = ring + tap.offset + at;
      for_block([&](int i) INTERP_LAMBDA {
        logits[i] = multiply_add_lanes(broadcast(tap.weight<Sum>(first_row + Shape::row_of(i))),
                                       load_lanes(row + Shape::column_of(i)), logits[i]);
      });
    }
  }
};

// One multiply-add for each vector. It needs tame rows: with infinities, the difference is NaN.
template <class Sum, class Shape>
struct LinearBlend : Shape {
  const Sum *above, *below;
  Lanes<Sum> fractions[Shape::kRows];

  LinearBlend(const Sum* ring, std::span<const RowTap> taps)
      : above(ring + taps[0].offset), below(ring + taps[1].offset) {
    for (int r = 0; r < Shape::kRows; ++r) fractions[r] = broadcast(taps[1].weight<Sum>(r));
  }

  INTERP_INLINE void operator()(int64_t at, Block<Sum>& logits) const {
    for_block([&](int i) INTERP_LAMBDA {
      const Lanes<Sum> first = load_lanes(above + at + Shape::column_of(i));
      const Lanes<Sum> change = load_lanes(below + at + Shape::column_of(i)) - first;
      logits[i] = multiply_add_lanes(fractions[Shape::row_of(i)], change, first);
    });
  }
};

// Loads the rows of a group, and calls body(blend) with the fastest blend for it.
template <class Sum, class Body>
INTERP_INLINE void with_blend(const RowGroup& group, LogitRows<Sum>& rows, Body body) {
  rows.load(group.window);
  const auto with_shape = [&]<class Shape>(Shape) INTERP_LAMBDA {
    if (group.is_linear && rows.is_tame())
      return body(LinearBlend<Sum, Shape>(rows.data(), group.taps));
    body(WeightedBlend<Sum, Shape>{{}, rows.data(), group.taps});
  };
  if (group.rows == 4) return with_shape(BlockShape<Sum, 4>{});
  group.rows == 2 ? with_shape(BlockShape<Sum, 2>{}) : with_shape(BlockShape<Sum, 1>{});
}

}  // namespace interp_ext::cpu
