// The class with the largest resized logit, and perhaps that logit.
#include "cuda/fused/kernels.h"
#include "cuda/fused/resizers.cuh"

namespace interp_ext::cuda::fused {
namespace {

struct Argmax {
  Sweep sweep;
  Partition tiles;
  void *labels, *values;
  int label_size;
};

template <class Resizer>
__global__ void __launch_bounds__(kThreads, Resizer::kLeastBlocks + 1)
    argmax_kernel(const __grid_constant__ Argmax plan) {
  using Chunk = typename Resizer::Chunk;
  const Tile tile = tile_of(plan.sweep, Box(plan.tiles));
  const Resizer resizer(tile);
  Winner<Chunk> winners[kPixels];
#pragma unroll 1
  for (int first = 0; first < plan.sweep.classes; first += Chunk::kLength) {
    const Range classes = piece_of({0, plan.sweep.classes}, first, Chunk::kLength);
    resizer.resize(classes,
                   [&](int i, const Chunk& logits) { winners[i].update(logits, classes); });
  }

  const auto store_labels = [&](auto* labels) {
    tile.for_each_pixel([&](int i, int64_t at) { labels[at] = winners[i].label; });
  };
  if (plan.label_size == 8) store_labels(static_cast<int64_t*>(plan.labels));
  if (plan.label_size == 4) store_labels(static_cast<int32_t*>(plan.labels));
  if (plan.label_size == 2) store_labels(static_cast<uint16_t*>(plan.labels));
  if (plan.label_size == 1) store_labels(static_cast<uint8_t*>(plan.labels));
  if (!plan.values) return;
  with_element<typename Chunk::Sum>(plan.sweep, [&](auto element) {
    using Element = decltype(element);
    tile.for_each_pixel([&](int i, int64_t at) {
      if constexpr (std::is_floating_point_v<Element>) {
        static_cast<Element*>(plan.values)[at] = winners[i].value;
      } else {
        static_cast<uint16_t*>(plan.values)[at] = Element::narrow(winners[i].value);
      }
    });
  });
}

}  // namespace

void run(const ArgmaxProblem& problem, const Context& context) {
  constexpr Owns kOwns = Owns::all_classes_of_a_tile;
  Sweep sweep = plan_sweep(problem.logits, kOwns, context);
  const Partition tiles = partition(sweep, problem.logits, kOwns, context);
  build_tables(sweep, problem.logits, nullptr, context);
  const Argmax plan{sweep, tiles, problem.labels, problem.values, problem.label_size};
  with_resizer(sweep, [&](auto resizer) {
    launch(argmax_kernel<typename decltype(resizer)::type>, plan, tiles.blocks, kThreads,
           resizer_bytes(sweep), context, [&] {
             const char* branch = plan.values ? "with values" : "without values";
             return describe("argmax", sweep, sweep.chunks(), branch);
           });
  });
}

}  // namespace interp_ext::cuda::fused
