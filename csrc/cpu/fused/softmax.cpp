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
    double loss = 0, weight = 0;
    bool has_pixels = false;  // Any that are not ignored.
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
              Sum(problem.label_smoothing), Sum(problem.label_smoothing / blocks_.size()),
              problem.squared};
    const int64_t pixels = kBlockVectors * sweep.pitch;
    targets_.reserve<Label>(pixels), labels_.reserve<Label>(pixels), losses_.reserve<Sum>(pixels),
        sums_.reserve<Sum>(pixels);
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
    if (gradient_rows_) gradient_rows_->open(group.window);
    with_blend(group, rows_, [&](auto blend) { run_blocks(blend, group, first_pixel(0)); });
    if (wants_losses()) finish_losses(group.rows, width);
    for (int r = 0; r < group.rows; ++r) write_row(r * sweep_.pitch, first_pixel(r), width);
    // A float32 sum drifts if it goes on for long.
    if (problem_.prob_sums && (unkept_pixels_ += group.rows * width) >= 4096) keep_probabilities();
  }

  bool wants_losses() const { return problem_.losses || problem_.total; }

  // The logarithms have a loop of their own. Within a block, they would wait on one another.
  void finish_losses(int rows, int64_t width) {
    const SoftmaxTerms<Sum> terms = terms_;
    const Label* targets = targets_.data<Label>();
    const Sum *weights = weights_.data<Sum>(), *sums = sums_.data<Sum>();
    Sum* losses = losses_.data<Sum>();
    Vector loss_sum{}, weight_sum{};
    Lanes<Label> any_counted{};
    for (int64_t row = 0; row < rows * sweep_.pitch; row += sweep_.pitch) {
      for (int64_t at = row; at < row + width; at += kLaneCount<Sum>) {
        const auto counted = load_lanes(targets + at) != kIgnored;
        const Vector weight = load_lanes(weights + at);
        const Vector loss =
            counted ? terms.losses(load_lanes(losses + at), load_lanes(sums + at), weight) : 0;
        store_lanes(losses + at, loss);
        loss_sum += loss;
        weight_sum += counted ? weight : 0;
        any_counted |= counted;
      }
    }
    TileSums::Totals& totals = tile_sums_.totals[tile_->index];
    totals.loss += sum_of_lanes(loss_sum);
    totals.weight += sum_of_lanes(weight_sum);
    totals.has_pixels |= any_lane(any_counted);
  }

  // For the arrays that have a number for each pixel. With few classes, they are most of the
  // traffic.
  INTERP_INLINE void prefetch_pixel(int64_t pixel) const {
    const auto prefetch = [&](const void* array, int64_t size) INTERP_LAMBDA {
      for (int64_t byte = 0; array && byte < size * kLaneCount<Sum>; byte += kCacheLine) {
        __builtin_prefetch(static_cast<const char*>(array) + pixel * size + byte);
      }
    };
    prefetch(problem_.targets, problem_.target_size);
    prefetch(problem_.loss_factors ? problem_.loss_factors : problem_.losses, sizeof(Sum));
    prefetch(problem_.labels, sizeof(int64_t));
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
  __attribute__((noinline)) void run_blocks(const Blend& blend, const RowGroup& group,
                                            int64_t first_pixel) {
    const int64_t image_width = sweep_.logits.axes[2].out();
    for (int64_t x = 0; x < tile_->columns.targets.size(); x += Blend::kWidth) {
      Places places;
      for_block([&](int i) INTERP_LAMBDA {
        places[i] = Blend::row_of(i) * sweep_.pitch + x + Blend::column_of(i);
        prefetch_pixel(first_pixel + (Blend::kRows + Blend::row_of(i)) * image_width + x +
                       Blend::column_of(i));
      });
      Block<Sum> largest, scales;
      problem_.labels ? blend_classes<true>(blend, x, places, largest)
                      : blend_classes<false>(blend, x, places, largest);
      run_softmax(places, largest, scales);
      if (gradient_rows_) add_to_rows<Blend>(group, x, scales);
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
    if (wants_losses()) {
      Block<Sum> losses;
      softmax.start_losses(losses);
      for_block([&](int i)
                    INTERP_LAMBDA { store_lanes(losses_.data<Sum>() + places[i], losses[i]); });
    }
    const Lookahead lookahead = rows_.look_ahead();
    softmax.exponentiate(lookahead, gradient_rows_ ? gradient_rows_->look_ahead() : lookahead);
    for_block([&](int i)
                  INTERP_LAMBDA { store_lanes(sums_.data<Sum>() + places[i], softmax.sums[i]); });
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
  INTERP_INLINE void add_to_rows(const RowGroup& group, int64_t x, const Block<Sum>& scales) const {
    const ClassBlocks<Sum> blocks = blocks_;
    const int64_t pitch = sweep_.pitch;
    for (const RowTap& tap : group.taps) {
      Block<Sum> weights;
      for_block([&](int i)
                    INTERP_LAMBDA { weights[i] = scales[i] * tap.weight<Sum>(Shape::row_of(i)); });
      Sum* row = gradient_rows_->data() + tap.offset + x;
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

  Buffer block_memory_;
  const ClassBlocks<Sum> blocks_;
  std::vector<Sum> class_weights_;
  SoftmaxTerms<Sum> terms_;

  Buffer targets_, weights_, factors_, sums_, losses_, labels_;  // For the rows of a group.
  Buffer probabilities_;                                         // A vector for each class.
  int64_t unkept_pixels_ = 0;
};

template <class Sum>
void write_sums(const SoftmaxProblem& problem, const TileSums& sums, int64_t tiles_per_image) {
  if (problem.total) {
    TileSums::Totals all;
    for (const auto [loss, weight, has_pixels] : sums.totals) {
      all.loss += loss, all.weight += weight, all.has_pixels |= has_pixels;
    }
    const double divisor = problem.mean ? all.weight : 1;
    *static_cast<Sum*>(problem.total) = all.loss / divisor;
    *static_cast<Sum*>(problem.total_factor) = problem.mean && !all.has_pixels ? 0 : 1 / divisor;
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
  const auto sweep = Sweep::find(
      problem.logits, with_gradient ? Sweep::Kind::with_gradient : Sweep::Kind::forward, threads);
  if (with_gradient) sweep->clear(problem.gradient);
  TileSums sums;
  sums.totals.resize(sweep->tiles());
  if (problem.prob_sums) sums.probabilities.resize(sweep->tiles() * problem.logits.classes);
  with_sum_type(problem.logits, [&]<class Sum>(Sum) {
    sweep->run<SoftmaxWorker<Sum>>(problem, sums);
    write_sums<Sum>(problem, sums, sweep->tiles_per_image());
  });
}

}  // namespace interp_ext::cpu
