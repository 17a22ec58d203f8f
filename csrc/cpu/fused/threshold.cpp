#include <stdexcept>

#include "cpu/fused/blend.h"
#include "cpu/fused/fused.h"

namespace interp_ext::cpu {
namespace {

// The indices of `whole` that are at least `low` and below `high`.
Span between(double low, double high, Span whole) {
  const auto index = [&](double at) {
    return int64_t(std::clamp<double>(std::ceil(at), whole.first, whole.end));
  };
  return {index(low), std::max(index(low), index(high))};
}

template <class Sum>
class ThresholdWorker {
 public:
  ThresholdWorker(const Sweep& sweep, const ThresholdProblem& problem)
      : sweep_(sweep), problem_(problem), rows_(sweep), kept_(sweep.tile_classes) {}

  void operator()(const Tile& tile) {
    const int64_t first_mask = tile.image * sweep_.logits.classes + tile.classes.first;
    const int64_t pixels = sweep_.logits.pixels();
    find_kept(tile, first_mask);
    for (int64_t plane = tile.planes.first; plane < tile.planes.end; ++plane) {
      rows_.start(tile, plane);
      for (const RowGroup& group : tile.groups) {
        bool* mask =
            problem_.mask + first_mask * pixels + sweep_.pixel(tile, plane, group.first_row);
        for (int64_t c = 0; c < tile.classes.size(); ++c)
          write_rows(tile, group, c, mask + c * pixels);
      }
    }
  }

 private:
  static constexpr int kWidth = BlockShape<Sum, 1>::kWidth;

  // The part of a tile that is inside one class's box. Columns count from the tile's first.
  struct Kept {
    Span rows, columns;
  };

  void find_kept(const Tile& tile, int64_t first_mask) {
    const Span columns = tile.columns.targets, rows{0, sweep_.logits.axes[1].out()};
    for (int64_t c = 0; c < tile.classes.size(); ++c) {
      Kept& kept = kept_[c] = {rows, columns};
      if (problem_.boxes) {
        const double* box = problem_.boxes + 4 * (first_mask + c);
        kept = {between(box[1], box[3], rows), between(box[0], box[2], columns)};
      }
      kept.columns = {kept.columns.first - columns.first, kept.columns.end - columns.first};
    }
  }

  void write_rows(const Tile& tile, const RowGroup& group, int64_t c, bool* mask) {
    const int64_t stride = sweep_.logits.axes[2].out();
    for (int r = 0; problem_.boxes && r < group.rows; ++r) {
      std::fill_n(mask + r * stride, tile.columns.targets.size(), false);
    }
    const Kept& kept = kept_[c];
    const Span rows = overlap({kept.rows.first - group.first_row, kept.rows.end - group.first_row},
                              {0, group.rows});
    const int64_t width = kept.columns.size();
    if (rows.size() <= 0 || width == 0) return;

    rows_.load(group.window);
    const Sum* ring = rows_.data() + c * sweep_.pitch + kept.columns.first;
    mask += kept.columns.first;
    if (width >= kWidth) return compare(group, ring, {mask, stride, rows, width});
    bool block[kBlockVectors][kWidth];
    compare(group, ring, {block[0], kWidth, rows, kWidth});
    for (int64_t r = rows.first; r < rows.end; ++r) std::copy_n(block[r], width, mask + r * stride);
  }

  // Some of a group's rows in a mask. They are at least one block wide.
  struct MaskRows {
    bool* data;
    int64_t stride;
    Span rows;
    int64_t width;
  };

  void compare(const RowGroup& group, const Sum* ring, const MaskRows& mask) const {
    if (group.is_linear && rows_.is_tame() && std::isfinite(Sum(problem_.value))) {
      return compare_line(group, ring, mask);
    }
    const Lanes<Sum> value = broadcast(Sum(problem_.value));
    switch (problem_.comparison) {
      case Comparison::greater:
        return compare_sums(group, ring, mask, [=](Lanes<Sum> logits) { return logits > value; });
      case Comparison::greater_equal:
        return compare_sums(group, ring, mask, [=](Lanes<Sum> logits) { return logits >= value; });
      case Comparison::less:
        return compare_sums(group, ring, mask, [=](Lanes<Sum> logits) { return logits < value; });
      case Comparison::less_equal:
        return compare_sums(group, ring, mask, [=](Lanes<Sum> logits) { return logits <= value; });
    }
  }

  template <class Holds>
  static void compare_sums(const RowGroup& group, const Sum* ring, const MaskRows mask,
                           Holds holds) {
    for (int r = mask.rows.first; r < mask.rows.end; ++r) {
      const WeightedBlend<Sum, BlockShape<Sum, 1>> blend{{}, ring, group.taps, r};
      for_each_vector<kWidth>(0, mask.width, [&](int64_t x) INTERP_LAMBDA {
        Block<Sum> logits;
        blend(x, logits);
        for_block([&](int i) INTERP_LAMBDA { logits[i] = Lanes<Sum>(holds(logits[i])); });
        store_signs(mask.data + r * mask.stride + x, logits, /*inverted=*/false);
      });
    }
  }

  // Between two rows, the logit's distance from the value is linear too. Its sign bit is the
  // answer, so a vector takes one multiply-add and no comparison.
  void compare_line(const RowGroup& group, const Sum* ring, const MaskRows mask) const {
    using enum Comparison;
    const Comparison comparison = problem_.comparison;
    // There is no NaN, so <= is the opposite of >, and >= of <.
    const bool inverted = comparison == less_equal || comparison == greater_equal;
    const Sum sign = comparison == greater || comparison == less_equal ? -1 : 1;
    // With this never -0, the distance of an equal logit is +0.
    const Lanes<Sum> signs = broadcast(sign), offset = broadcast(0 - sign * Sum(problem_.value));
    const Sum *above = ring + group.taps[0].offset, *below = ring + group.taps[1].offset;
    const RowTap fractions = group.taps[1];
    for_each_vector<kWidth>(0, mask.width, [&](int64_t x) INTERP_LAMBDA {
      Block<Sum> first, change, distance;
      for_block([&](int i) INTERP_LAMBDA {
        const int64_t at = x + i * kLaneCount<Sum>;
        first[i] = multiply_add_lanes(signs, load_lanes(above + at), offset);
        change[i] = multiply_add_lanes(signs, load_lanes(below + at), offset) - first[i];
      });
      for (int r = mask.rows.first; r < mask.rows.end; ++r) {
        const Lanes<Sum> fraction = broadcast(fractions.weight<Sum>(r));
        for_block([&](int i) INTERP_LAMBDA {
          distance[i] = multiply_add_lanes(fraction, change[i], first[i]);
        });
        store_signs(mask.data + r * mask.stride + x, distance, inverted);
      }
    });
  }

  const Sweep& sweep_;
  const ThresholdProblem& problem_;
  LogitRows<Sum> rows_;
  std::vector<Kept> kept_;  // For each class of the tile.
};

}  // namespace

void run_fused(const ThresholdProblem& problem, const Threads& threads) {
  const Logits& logits = problem.logits;
  const int64_t corners = problem.boxes ? 4 * logits.batch * logits.classes : 0;
  if (std::any_of(problem.boxes, problem.boxes + corners, [](double x) { return std::isnan(x); })) {
    throw std::invalid_argument("boxes must not hold NaN");
  }
  const auto sweep = Sweep::find(logits, Sweep::Kind::classes_apart, threads);
  with_sum_type(logits, [&]<class Sum>(Sum) { sweep->run<ThresholdWorker<Sum>>(problem); });
}

}  // namespace interp_ext::cpu
