// The softmax of each pixel's resized logits: its loss, its class, and sums over pixels.
#include <limits>

#include "cuda/fused/softmax.cuh"
#include "cuda/fused/sums.cuh"

namespace interp_ext::cuda::fused {
namespace {

struct Forward {
  Sweep sweep;
  Partition tiles;
  Softmax softmax;
  void* losses;
  int64_t* labels;
  // Each tile's part of the sums over pixels.
  void* total_parts;  // Sum [kTotals][batch][tile]
  void* prob_parts;   // Sum [batch][class][tile]
  int resizer_bytes;  // Of shared memory. add_up_block's come after them.
};

// One pixel's softmax over the classes so far.
template <class Chunk>
struct Running {
  using Sum = typename Chunk::Sum;

  // Not -inf, or a first chunk of masked classes would give -inf - -inf.
  Sum peak = std::numeric_limits<Sum>::lowest();
  Sum sum = 0;  // Of exp(logit - peak).
  Sum dot = 0;  // Of the same, or of its square, times the class's prob_sum_factor.
  Sum target_logit = 0;

  __device__ __forceinline__ void add(const Softmax& softmax, Chunk values, int target_place,
                                      const Chunk& factors) {
    const Sum old_peak = peak;
#pragma unroll
    for (int k = 0; k < Chunk::kLength; ++k) {
      peak = std::fmax(peak, values.of[k]);
      target_logit = k == target_place ? values.of[k] : target_logit;
    }
    Sum scale = exponential(old_peak - peak), added = 0;
#pragma unroll
    for (Sum& value : values.of) added += value = exponential(value - peak);
    sum = std::fma(sum, scale, added);
    if (!softmax.dots) return;
    if (softmax.squared) {
      scale *= scale;
#pragma unroll
      for (Sum& value : values.of) value *= value;
    }
    dot *= scale;
#pragma unroll
    for (int k = 0; k < Chunk::kLength; ++k) dot = std::fma(factors.of[k], values.of[k], dot);
  }
};

// Sets the places of a chunk that only repeat its last class.
template <class Chunk>
__device__ __forceinline__ Chunk padded(Chunk chunk, Range classes, typename Chunk::Sum padding) {
#pragma unroll
  for (int k = 1; k < Chunk::kLength; ++k) chunk.of[k] = k < classes.size() ? chunk.of[k] : padding;
  return chunk;
}

// A second sweep over the classes, since a probability needs the sum over all of them.
template <class Resizer, class Chunk>
__device__ __forceinline__ void add_up_probabilities(const Forward& plan, const Tile& tile,
                                                     const Resizer& resizer,
                                                     const Running<Chunk> (&running)[kPixels],
                                                     const int (&targets)[kPixels]) {
  using Sum = typename Chunk::Sum;
  const int class_count = plan.sweep.classes;
  const int64_t tiles = plan.tiles.blocks_per_image, own = blockIdx.x - tile.image * tiles;
  Sum scales[kPixels];
#pragma unroll
  for (int i = 0; i < kPixels; ++i) {
    const Sum sum = running[i].sum;
    scales[i] = targets[i] == kIgnored ? 0 : 1 / (plan.softmax.squared ? sum * sum : sum);
  }
  const Sum exponent = plan.softmax.squared ? 2 : 1;
#pragma unroll 1
  for (int first = 0; first < class_count; first += Chunk::kLength) {
    const Range classes = piece_of({0, class_count}, first, Chunk::kLength);
    Chunk sums{};
    resizer.resize(classes, [&](int i, Chunk values) {
#pragma unroll
      for (Sum& value : values.of) value = exponential((value - running[i].peak) * exponent);
      sums.add(scales[i], values);
    });
    store_once(add_up_block(sums, plan.resizer_bytes), classes.size(), plan.prob_parts,
               (int64_t(tile.image) * class_count + first) * tiles + own, tiles);
  }
}

template <class Resizer>
__global__ void __launch_bounds__(kThreads, Resizer::kLeastBlocks)
    softmax_kernel(const __grid_constant__ Forward plan) {
  using Chunk = typename Resizer::Chunk;
  using Sum = typename Chunk::Sum;
  const Sweep& sweep = plan.sweep;
  const Softmax& softmax = plan.softmax;
  const Tile tile = tile_of(sweep, Box(plan.tiles));
  const Resizer resizer(tile);
  int targets[kPixels];
  load_targets(softmax, tile, targets);

  Running<Chunk> running[kPixels];
  Winner<Chunk> winners[kPixels];
  // Label smoothing needs the sums of the class weights, and of those times the logits.
  Sum total_weight = 0, weighted_logits[kPixels] = {};
#pragma unroll 1
  for (int first = 0; first < sweep.classes; first += Chunk::kLength) {
    const Range classes = piece_of({0, sweep.classes}, first, Chunk::kLength);
    Chunk weights{}, factors{};
    if (softmax.smooths) {
      weights = padded(load_by_class<Chunk>(softmax.class_weights, 0, classes), classes, 0);
#pragma unroll
      for (const Sum weight : weights.of) total_weight += weight;
    }
    if (softmax.dots) {
      factors = load_by_class<Chunk>(softmax.prob_sum_factors, int64_t(tile.image) * sweep.classes,
                                     classes);
    }
    resizer.resize(classes, [&](int i, Chunk logits) {
      if (plan.labels) winners[i].update(logits, classes);
      if (softmax.smooths) {
        const Chunk own = padded(logits, classes, 0);
#pragma unroll
        for (int k = 0; k < Chunk::kLength; ++k) {
          weighted_logits[i] = std::fma(weights.of[k], own.of[k], weighted_logits[i]);
        }
      }
      if (classes.size() < Chunk::kLength) logits = padded(logits, classes, -INFINITY);
      running[i].add(softmax, logits, targets[i] - first, factors);
    });
  }

  const auto store = [](void* array, int64_t at, Sum value) {
    if (array) static_cast<Sum*>(array)[at] = value;
  };
  Chunk totals{};
  tile.for_each_pixel([&](int i, int64_t at) {
    const auto& [peak, sum, dot, target_logit] = running[i];
    Sum loss = 0;
    if (targets[i] != kIgnored) {
      const Sum weight = load_sum<Sum>(softmax.class_weights, targets[i]), log_sum = std::log(sum);
      loss = softmax.target_share.as<Sum>() * weight * (log_sum - (target_logit - peak));
      if (softmax.smooths) {
        const Sum below_peak = std::fma(total_weight, peak, -weighted_logits[i]);
        loss += softmax.even_share.as<Sum>() * std::fma(total_weight, log_sum, below_peak);
      }
      totals.of[kLoss] += loss;
      totals.of[kWeight] += weight;
      totals.of[kCount] += 1;
    }
    const Sum scale = 1 / sum;
    store(plan.losses, at, loss);
    store(softmax.peaks, at, peak);
    store(softmax.scales, at, scale);
    store(softmax.dots, at, dot * (softmax.squared ? scale * scale : scale));
    if (plan.labels) plan.labels[at] = winners[i].label;
  });
  if (blockIdx.x == 0 && threadIdx.x == 0) store(softmax.total_weight, 0, total_weight);
  if (plan.total_parts) {
    store_once(add_up_block(totals, plan.resizer_bytes), kTotals, plan.total_parts, blockIdx.x,
               plan.tiles.blocks);
  }
  if (plan.prob_parts) add_up_probabilities(plan, tile, resizer, running, targets);
}

}  // namespace

void run(const SoftmaxProblem& problem, const Context& context) {
  constexpr Owns kOwns = Owns::all_classes_of_a_tile;
  const Logits& logits = problem.logits;
  Forward plan{plan_sweep(logits, kOwns, context)};
  Sweep& sweep = plan.sweep;
  const Partition& tiles = plan.tiles = partition(sweep, logits, kOwns, context);
  build_tables(sweep, logits, problem.gradient.data, context);

  const auto allocate_if = [&](bool is_needed, int64_t sums) {
    return is_needed ? context.allocate(sums * sweep.sum_size()) : nullptr;
  };
  const auto share = [](double value) { return AnySum{float(value), value}; };
  const bool has_gradient = problem.gradient.data, smooths = problem.label_smoothing > 0;
  const int64_t pixels = logits.batch * logits.pixels();
  plan.softmax = {.targets = problem.targets,
                  .target_size = problem.target_size,
                  .ignores = true,
                  .squared = problem.squared,
                  .smooths = smooths,
                  .ignore_index = problem.ignore_index,
                  .target_share = share(1 - problem.label_smoothing),
                  .even_share = share(problem.label_smoothing / logits.classes),
                  .class_weights = problem.class_weights,
                  .loss_factors = problem.loss_factors,
                  .prob_sum_factors = problem.prob_sum_factors,
                  .peaks = allocate_if(has_gradient, pixels),
                  .scales = allocate_if(has_gradient, pixels),
                  .dots = allocate_if(problem.prob_sum_factors, pixels),
                  .total_weight = allocate_if(has_gradient && smooths, 1)};
  plan.losses = problem.losses;
  plan.labels = problem.labels;
  plan.total_parts = allocate_if(problem.total, kTotals * tiles.blocks);
  plan.prob_parts = allocate_if(problem.prob_sums, logits.classes * tiles.blocks);
  plan.resizer_bytes = resizer_bytes(sweep);
  with_resizer(sweep, [&](auto resizer) {
    launch(softmax_kernel<typename decltype(resizer)::type>, plan, tiles.blocks, kThreads,
           plan.resizer_bytes + kWarps * sweep.chunk_bytes(), context, [&] {
             const char* branch = problem.prob_sums          ? "to prob_sums"
                                  : problem.prob_sum_factors ? "to dots"
                                  : smooths                  ? "to a smoothed loss"
                                                             : "to a loss";
             return describe("softmax", sweep, sweep.chunks() * (1 + !!problem.prob_sums), branch);
           });
  });

  if (problem.total) {
    launch_sums({plan.total_parts, kTotals, tiles.blocks, problem.total, problem.total_factor,
                 problem.mean},
                sweep, context);
  }
  if (problem.prob_sums) {
    launch_sums(
        {plan.prob_parts, logits.batch * logits.classes, tiles.blocks_per_image, problem.prob_sums},
        sweep, context);
  }
  if (has_gradient) launch_gradient(sweep, logits, plan.softmax, problem.gradient, context);
}

}  // namespace interp_ext::cuda::fused
