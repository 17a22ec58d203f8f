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
      : sweep_(sweep), problem_(problem), rows_(sweep) {}

  void operator()(const Tile& tile) {
    for (int64_t plane = tile.planes.first; plane < tile.planes.end; ++plane) {
      rows_.start(tile, plane);
      for (const RowGroup& group : tile.groups) write_row(tile, plane, group);
    }
  }

 private:
  using Blend = WeightedBlend<Sum, BlockShape<Sum, 1>>;

  void write_row(const Tile& tile, int64_t plane, const RowGroup& group) {
    const Span columns = tile.columns.targets;
    std::optional<Blend> blend;  // Rows are loaded only if some box reaches them.
    for (int64_t c = 0; c < tile.classes.size(); ++c) {
      const int64_t image_class = tile.image * sweep_.logits.classes + tile.classes.first + c;
      bool* mask = problem_.mask + image_class * sweep_.logits.pixels() +
                   sweep_.pixel(tile, plane, group.first_row);
      Span kept{0, columns.size()};
      if (problem_.boxes) {
        const double* box = problem_.boxes + 4 * image_class;
        const Span inside = between(box[0], box[2], columns);
        const bool has_row = box[1] <= group.first_row && group.first_row < box[3];
        kept = has_row ? Span{inside.first - columns.first, inside.end - columns.first} : Span{};
        std::fill_n(mask, columns.size(), false);
      }
      if (kept.size() == 0) continue;
      if (!blend) {
        rows_.load(group.window);
        blend = Blend{{}, taps_.find(sweep_, group, rows_)};
      }
      compare(*blend, c * sweep_.pitch + kept.first, kept.size(), mask + kept.first);
    }
  }

  void compare(const Blend& blend, int64_t at, int64_t width, bool* mask) const {
    const Lanes<Sum> value = broadcast(Sum(problem_.value));
    const auto with = [&](auto holds) { compare_with(blend, at, width, mask, holds); };
    switch (problem_.comparison) {
      case Comparison::greater:
        return with([=](Lanes<Sum> logits) { return logits > value; });
      case Comparison::greater_equal:
        return with([=](Lanes<Sum> logits) { return logits >= value; });
      case Comparison::less:
        return with([=](Lanes<Sum> logits) { return logits < value; });
      case Comparison::less_equal:
        return with([=](Lanes<Sum> logits) { return logits <= value; });
    }
  }

  template <class Holds>
  static void compare_with(const Blend blend, int64_t at, int64_t width, bool* mask, Holds holds) {
    const auto write_block = [&](int64_t x, bool* to) INTERP_LAMBDA {
      Block<Sum> logits;
      blend(at + x, logits);
      Block<IntegerAs<Sum>> flags;
      for_block([&](int i) INTERP_LAMBDA { flags[i] = holds(logits[i]); });
      store_flags(to, flags);
    };
    if (width < Blend::kWidth) {
      bool block[Blend::kWidth];
      write_block(0, block);
      return void(std::copy_n(block, width, mask));
    }
    for (int64_t x = 0; x < width - Blend::kWidth; x += Blend::kWidth) write_block(x, mask + x);
    write_block(width - Blend::kWidth, mask + width - Blend::kWidth);
  }

  const Sweep& sweep_;
  const ThresholdProblem& problem_;
  LogitRows<Sum> rows_;
  GroupTaps<Sum> taps_;
};

}  // namespace

void run_fused(const ThresholdProblem& problem, const Threads& threads) {
  const Logits& logits = problem.logits;
  const int64_t corners = problem.boxes ? 4 * logits.batch * logits.classes : 0;
  if (std::any_of(problem.boxes, problem.boxes + corners, [](double x) { return std::isnan(x); })) {
    throw std::invalid_argument("boxes must not hold NaN");
  }
  const Sweep sweep(logits, Sweep::Kind::classes_apart, threads);
  with_sum_type(logits, [&]<class Sum>(Sum) { sweep.run<ThresholdWorker<Sum>>(problem); });
}

}  // namespace interp_ext::cpu
