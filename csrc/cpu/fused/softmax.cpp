// Cross-entropy, the statistics of a softmax, and the gradients of both: the sweep over blocks.
#include <numeric>

#include "cpu/fused/fused.h"
#include "cpu/fused/softmax_block.h"
#include "cpu/fused/winners.h"

namespace interp_ext::cpu {
namespace {

// Each tile has sums of its own. They are added up in order at the end, whichever thread made them.
struct TileSums {
  struct Totals {
    double loss = 0, weight = 0, pixels = 0;
  };
  std::vector<Totals> totals;
  std::vector<double> probabilities;  // [tile][class]
};

template <class Sum>
class SoftmaxWorker {
 public:
  SoftmaxWorker(const Sweep& sweep, const SoftmaxProblem& problem, TileSums& sums)
      : sweep_(sweep),
        problem_(problem),
        tile_sums_(sums),
        rows_(sweep),
        blocks_(block_memory_, sweep.logits.classes),
        class_weights_(blocks_.size(), 1) {
    if (problem.gradient.data) gradient_rows_.emplace(sweep, problem.gradient);
    if (problem.class_weights) {
      std::copy_n(static_cast<const Sum*>(problem.class_weights), blocks_.size(),
                  class_weights_.begin());
    }
    terms_ = {class_weights_.data(),
              Sum(std::accumulate(class_weights_.begin(), class_weights_.end(), 0.0)),
              Sum(problem.label_smoothing), problem.squared};
    const int64_t pixels = kBlockVectors * sweep.pitch;
    targets_.reserve<Label>(pixels), labels_.reserve<Label>(pixels), losses_.reserve<Sum>(pixels);
    std::fill_n(weights_.reserve<Sum>(pixels), pixels, 1);
    std::fill_n(factors_.reserve<Sum>(pixels), pixels, 1);
    if (problem.prob_sums) probabilities_.zeros<Lanes<Sum>>(blocks_.size());
  }

  void operator()(const Tile& tile) {
    [[maybe_unused]] const FlushSubnormals flushing;
    tile_ = &tile;
    if (const auto* factors = static_cast<const Sum*>(problem_.prob_sum_factors)) {
      terms_.prob_sum_factors = factors + tile.image * blocks_.size();
    }
    for (int64_t plane = tile.planes.first; plane < tile.planes.end; ++plane) {
      rows_.start(tile, plane);
      if (gradient_rows_) gradient_rows_->start(tile, plane);
      for (const RowGroup& group : tile.groups) run_group(plane, group);
      if (gradient_rows_) gradient_rows_->finish();
    }
    if (problem_.prob_sums) keep_probabilities();
  }

 private:
  using Label = IntegerAs<Sum>;
  using Vector = Lanes<Sum>;

  using Places =
      int64_t[kBlockVectors];  // Of a block's vectors, in the buffers for a group's rows.

  void run_group(int64_t plane, const RowGroup& group) {
    const int64_t width = tile_->columns.targets.size();
    const auto first_pixel = [&](int r) {
      return tile_->image * sweep_.logits.pixels() +
             sweep_.pixel(*tile_, plane, group.first_row + r);
    };
    for (int r = 0; r < group.rows; ++r) read_row(r * sweep_.pitch, first_pixel(r), width);
    if (gradient_rows_) {
      gradient_rows_->open(group.window);
      gradient_taps_ = gradient_tap_memory_.find(sweep_, group, *gradient_rows_);
    }
    loss_sum_ = weight_sum_ = pixel_count_ = Vector{};
    with_blend(sweep_, group, rows_, taps_, [&](auto blend) { run_blocks(blend, width); });

    TileSums::Totals& totals = tile_sums_.totals[tile_->index];
    totals.loss += sum_of_lanes(loss_sum_);
    totals.weight += sum_of_lanes(weight_sum_);
    totals.pixels += sum_of_lanes(pixel_count_);
    for (int r = 0; r < group.rows; ++r) write_row(r * sweep_.pitch, first_pixel(r), width);
    // A float32 sum drifts if it goes on for long.
    if (problem_.prob_sums && (unkept_pixels_ += group.rows * width) >= 4096) keep_probabilities();
  }

  void read_row(int64_t place, int64_t pixel, int64_t width) {
    Label* targets = targets_.data<Label>() + place;
    read_targets(problem_, pixel, width, targets);
    std::fill(targets + width, targets + sweep_.pitch, kIgnored);
    for (int64_t x = 0; problem_.class_weights && x < width; ++x) {
      weights_.data<Sum>()[place + x] = class_weights_[std::max<Label>(targets[x], 0)];
    }
    if (const auto* factors = static_cast<const Sum*>(problem_.loss_factors)) {
      std::copy_n(factors + pixel, width, factors_.data<Sum>() + place);
    }
  }

  void write_row(int64_t place, int64_t pixel, int64_t width) const {
    if (auto* losses = static_cast<Sum*>(problem_.losses)) {
      std::copy_n(losses_.data<Sum>() + place, width, losses + pixel);
    }
    if (problem_.labels) std::copy_n(labels_.data<Label>() + place, width, problem_.labels + pixel);
  }

  template <class Blend>
  __attribute__((noinline)) void run_blocks(const Blend& blend, int64_t width) {
    for (int64_t x = 0; x < width; x += Blend::kWidth) {
      Places places;
      for_block([&](int i) INTERP_LAMBDA {
        places[i] = Blend::row_of(i) * sweep_.pitch + x + Blend::column_of(i);
      });
      Block<Sum> largest, scales;
      problem_.labels ? blend_classes<true>(blend, x, places, largest)
                      : blend_classes<false>(blend, x, places, largest);
      run_softmax(places, largest, scales);
      if (gradient_rows_) add_to_rows<Blend>(x, scales);
    }
  }

  template <bool kLabels, class Blend>
  INTERP_INLINE void blend_classes(const Blend blend, int64_t x, const Places& places,
                                   Block<Sum>& largest) const {
    const ClassBlocks<Sum> blocks = blocks_;
    const int64_t pitch = sweep_.pitch;
    Winners<Sum> winners;
    Lanes<Label> label{};
    for (int64_t c = 0; c < blocks.size(); ++c, label += 1) {
      Block<Sum> logits;
      blend(c * pitch + x, logits);
      winners.offer(logits, label);  // Without kLabels, the compiler leaves out the work for them.
      for_block([&](int i) INTERP_LAMBDA { blocks[c][i] = logits[i]; });
    }
    for_block([&](int i) INTERP_LAMBDA { largest[i] = winners.values[i]; });
    if constexpr (kLabels) {
      for (int64_t c = blocks.size() - 1; !rows_.is_tame() && c >= 0; --c) {
        winners.offer_nan(blocks[c], broadcast<Label>(c));
      }
      for_block([&](int i) INTERP_LAMBDA {
        store_lanes(labels_.data<Label>() + places[i], winners.labels[i]);
      });
    }
  }

  // It is the same for every shape of block, so it is compiled once.
  __attribute__((noinline)) void run_softmax(const Places& places, const Block<Sum>& largest,
                                             Block<Sum>& scales) {
    SoftmaxBlock<Sum> softmax(blocks_, terms_);
    for_block([&](int i) INTERP_LAMBDA {
      softmax.targets[i] = load_lanes(targets_.data<Label>() + places[i]);
      softmax.target_weights[i] = load_lanes(weights_.data<Sum>() + places[i]);
      softmax.largest[i] = largest[i];
    });
    const bool wants_losses = problem_.losses || problem_.total;
    Block<Sum> losses;
    if (wants_losses) softmax.start_losses(losses);
    softmax.exponentiate();
    if (wants_losses) {
      softmax.finish_losses(losses);
      for_block([&](int i) INTERP_LAMBDA {
        store_lanes(losses_.data<Sum>() + places[i], losses[i]);
        loss_sum_ += losses[i];
        weight_sum_ += softmax.if_counted(i, softmax.target_weights[i]);
        pixel_count_ += softmax.if_counted(i, broadcast<Sum>(1));
      });
    }
    if (problem_.prob_sums) softmax.add_probabilities(probabilities_.data<Vector>());
    if (gradient_rows_) {
      Block<Sum> factors;
      for_block([&](int i)
                    INTERP_LAMBDA { factors[i] = load_lanes(factors_.data<Sum>() + places[i]); });
      softmax.differentiate(factors, scales);
    }
  }

  // The transpose of the blend.
  template <class Shape>
  INTERP_INLINE void add_to_rows(int64_t x, const Block<Sum>& scales) const {
    const ClassBlocks<Sum> blocks = blocks_;
    const int64_t pitch = sweep_.pitch;
    for (const auto& tap : gradient_taps_) {
      Block<Sum> weights;
      for_block([&](int i)
                    INTERP_LAMBDA { weights[i] = scales[i] * tap.weights[Shape::row_of(i)]; });
      Sum* row = tap.row + x;
      for (int64_t c = 0; c < blocks.size(); ++c, row += pitch) {
        Block<Sum> sums;
        for_block([&](int i) INTERP_LAMBDA {
          Sum* at = row + Shape::column_of(i);
          const Vector before = i < Shape::kAcross ? load_lanes(at) : sums[i - Shape::kAcross];
          sums[i] = multiply_add_lanes(weights[i], blocks[c][i], before);
          if (Shape::row_of(i) == Shape::kRows - 1) store_lanes(at, sums[i]);
        });
      }
    }
  }

  void keep_probabilities() {
    double* kept = tile_sums_.probabilities.data() + tile_->index * blocks_.size();
    for (int64_t c = 0; c < blocks_.size(); ++c) {
      kept[c] += sum_of_lanes(std::exchange(probabilities_.data<Vector>()[c], Vector{}));
    }
    unkept_pixels_ = 0;
  }

  const Sweep& sweep_;
  const SoftmaxProblem& problem_;
  TileSums& tile_sums_;
  const Tile* tile_ = nullptr;

  LogitRows<Sum> rows_;
  std::optional<GradientRows<Sum>> gradient_rows_;
  GroupTaps<Sum> taps_, gradient_tap_memory_;
  std::span<const typename GroupTaps<Sum>::Tap> gradient_taps_;

  Buffer block_memory_;
  const ClassBlocks<Sum> blocks_;
  std::vector<Sum> class_weights_;
  SoftmaxTerms<Sum> terms_;

  Buffer targets_, weights_, factors_, losses_, labels_;  // For the rows of a group.
  Vector loss_sum_, weight_sum_, pixel_count_;            // Over a group.
  Buffer probabilities_;                                  // A vector for each class.
  int64_t unkept_pixels_ = 0;
};

template <class Sum>
void write_sums(const SoftmaxProblem& problem, const TileSums& sums, int64_t tiles_per_image) {
  if (problem.total) {
    TileSums::Totals all;
    for (const auto [loss, weight, pixels] : sums.totals) {
      all.loss += loss, all.weight += weight, all.pixels += pixels;
    }
    const double divisor = problem.mean ? all.weight : 1;
    *static_cast<Sum*>(problem.total) = all.loss / divisor;
    *static_cast<Sum*>(problem.total_factor) = problem.mean && all.pixels == 0 ? 0 : 1 / divisor;
  }
  const int64_t classes = problem.logits.classes;
  for (int64_t n = 0; problem.prob_sums && n < problem.logits.batch; ++n) {
    for (int64_t c = 0; c < classes; ++c) {
      double sum = 0;
      for (int64_t tile = n * tiles_per_image; tile < (n + 1) * tiles_per_image; ++tile) {
        sum += sums.probabilities[tile * classes + c];
      }
      static_cast<Sum*>(problem.prob_sums)[n * classes + c] = sum;
    }
  }
}

}  // namespace

void run_fused(const SoftmaxProblem& problem, const Threads& threads) {
  const bool with_gradient = problem.gradient.data;
  const Sweep sweep(problem.logits,
                    with_gradient ? Sweep::Kind::with_gradient : Sweep::Kind::forward, threads);
  if (with_gradient) sweep.clear(problem.gradient);
  TileSums sums;
  sums.totals.resize(sweep.tiles());
  if (problem.prob_sums) sums.probabilities.resize(sweep.tiles() * problem.logits.classes);
  with_sum_type(problem.logits, [&]<class Sum>(Sum) {
    sweep.run<SoftmaxWorker<Sum>>(problem, sums);
    write_sums<Sum>(problem, sums, sweep.tiles_per_image());
  });
}

}  // namespace interp_ext::cpu
