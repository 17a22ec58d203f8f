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

// Calls body(BlockShape) with the shape that suits the group.
template <class Sum, class Body>
INTERP_INLINE void with_block_shape(const RowGroup& group, Body body) {
  if (group.rows == 4) return body(BlockShape<Sum, 4>{});
  group.rows == 2 ? body(BlockShape<Sum, 2>{}) : body(BlockShape<Sum, 1>{});
}

// A group's taps, with the rows that they stand for.
template <class Sum>
class GroupTaps {
 public:
  struct Tap {
    Sum* row;
    Sum weights[kBlockVectors];
  };

  std::span<const Tap> find(const Sweep& sweep, const RowGroup& group, const RowRing<Sum>& rows) {
    taps_.resize(group.taps.size());
    for (size_t k = 0; k < taps_.size(); ++k) {
      const RowTap& tap = sweep.row_taps[group.taps.first + k];
      taps_[k].row = rows.row(tap.staged_row);
      std::ranges::copy(tap.weights, taps_[k].weights);
    }
    return taps_;
  }

 private:
  std::vector<Tap> taps_;
};

// Both blends are called with the block's place in a row: its class times the pitch, plus its
// column.

template <class Sum, class Shape>
struct WeightedBlend : Shape {
  std::span<const typename GroupTaps<Sum>::Tap> taps;

  INTERP_INLINE void operator()(int64_t at, Block<Sum>& logits) const {
    for_block([&](int i) INTERP_LAMBDA { logits[i] = Lanes<Sum>{}; });
    for (const auto& tap : taps) {
      for_block([&](int i) INTERP_LAMBDA {
        logits[i] = multiply_add_lanes(broadcast(tap.weights[Shape::row_of(i)]),
                                       load_lanes(tap.row + at + Shape::column_of(i)), logits[i]);
      });
    }
  }
};

// One multiply-add for each vector. It needs tame rows: with infinities, the difference is NaN.
template <class Sum, class Shape>
struct LinearBlend : Shape {
  const Sum *above, *below;
  Lanes<Sum> fractions[Shape::kRows];

  explicit LinearBlend(std::span<const typename GroupTaps<Sum>::Tap> taps)
      : above(taps[0].row), below(taps[1].row) {
    for (int r = 0; r < Shape::kRows; ++r) fractions[r] = broadcast(taps[1].weights[r]);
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
INTERP_INLINE void with_blend(const Sweep& sweep, const RowGroup& group, LogitRows<Sum>& rows,
                              GroupTaps<Sum>& group_taps, Body body) {
  rows.load(group.window);
  const auto taps = group_taps.find(sweep, group, rows);
  with_block_shape<Sum>(group, [&]<class Shape>(Shape) INTERP_LAMBDA {
    if (group.is_linear && rows.is_tame()) return body(LinearBlend<Sum, Shape>(taps));
    body(WeightedBlend<Sum, Shape>{{}, taps});
  });
}

}  // namespace interp_ext::cpu
