// The entry of an engine: chooses between the direct kernels, a cached plan and plans in segments.
#include "core/export.h"
#include "cpu/direct/few_lines.h"
#include "cpu/direct/mean_pool.h"
#include "cpu/direct/one_pixel.h"
#include "cpu/direct/sparse_backward.h"
#include "cpu/engine.h"
#include "cpu/fused/fused.h"
#include "cpu/plan/cache.h"
#include "cpu/preprocess/preprocess.h"

namespace interp_ext::cpu {
namespace {

// Table sizes, as targets plus taps. A table above kLargestTable is built in segments of about
// kSegmentTable, which fit the cache. Their plans are not kept.
constexpr double kLargestTable = 1 << 20, kSegmentTable = 1 << 13;

int64_t target_length(const Axis& axis, bool adjoint) { return adjoint ? axis.in : axis.out; }

double table_size(const Axis& axis, bool adjoint) {
  return target_length(axis, adjoint) + double(axis.out) * window_bound(axis);
}

void resize_in_segments(const Problem& problem, int index, const Threads& threads) {
  const Axis& axis = problem.axes[index];
  const int64_t length = target_length(axis, problem.adjoint);
  // Each segment builds the other axes' tables again, and in the adjoint whole windows of its own
  // axis. So it must be large enough to outweigh both.
  double least = kSegmentTable;
  for (int i = 0; i < problem.axis_count; ++i) {
    if (i != index) least = std::max(least, table_size(problem.axes[i], problem.adjoint));
  }
  int64_t piece = std::ceil(length * least / table_size(axis, problem.adjoint));
  if (problem.adjoint && axis.filter != Filter::pool)
    piece = std::max(piece, 2 * window_bound(axis));
  if (piece > kGranule) piece = round_up(piece, kGranule);

  const bool fixed_point = choose_summation(problem).method == Method::fixed_point;
  const int bits = fixed_point ? fraction_bits(axis, {0, axis.out}) : 0;
  const int64_t segments = ceil_div(length, piece);
  const auto run = [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      const Segment segment{index, {i * piece, std::min(length, (i + 1) * piece)}, bits};
      Plan(problem, segments == 1 ? threads : threads.alone(), SumOrder::any, segment)
          .run(problem.source, problem.target, threads);
    }
  };
  segments == 1 ? run(0, 1) : threads.share(segments, run);
}

PlanCache& thread_cache() {
  thread_local PlanCache cache;
  return cache;
}

void resize(const Problem& problem, const Threads& threads) {
  if (try_mean_pool(problem, threads) || try_sparse_backward(problem, threads) ||
      try_one_pixel(problem, threads))
    return;
  int largest = 0;
  double sizes[kMaxAxes] = {}, total = 0;
  for (int i = 0; i < problem.axis_count; ++i) {
    total += sizes[i] = table_size(problem.axes[i], problem.adjoint);
    if (sizes[i] > sizes[largest]) largest = i;
  }
  PlanCache& cache = thread_cache();
  if (has_few_lines(problem)) {
    // A plan runs several times as fast as few_lines but is slow to make, and audio seldom repeats
    // a length. So a shape gets a plan on its second call, and by_tap keeps the bits the same.
    const bool plans =
        total <= kLargestTable && !has_long_repeats(problem) && cache.seen_before(problem);
    return plans ? cache.run(problem, SumOrder::by_tap, threads)
                 : resize_few_lines(problem, threads);
  }
  if (total > kLargestTable) return resize_in_segments(problem, largest, threads);
  if (!try_byte_images(problem, threads)) cache.run(problem, SumOrder::any, threads);
}

void forget_plans() {
  thread_cache() = {};
  forget_sweeps();
  forget_filters();
}

void fused(const FusedProblem& problem, const Threads& threads) {
  std::visit([&](const auto& call) { run_fused(call, threads); }, problem);
}

}  // namespace

INTERP_EXPORT const Engine* interp_ext_cpu_engine(const Caches& of_this_cpu) {
  caches = of_this_cpu;
  static constexpr Engine kEngine{resize, forget_plans, fused, preprocess};
  return &kEngine;
}

}  // namespace interp_ext::cpu
