// Brings a problem into a form that one kernel can take, and chooses the kernel.
#include "cuda/resize.h"

#include <algorithm>

#include "cuda/kernels/bytes.h"
#include "cuda/kernels/copy.h"
#include "cuda/kernels/gather.h"
#include "cuda/kernels/sliding.h"
#include "cuda/kernels/staged.h"

namespace interp_ext::cuda {
namespace {

// With loops no longer than this, gathering can't do much better than staging.
constexpr int64_t kShortLoop = 16;

// Whether a large call reads every source, and more of them than it writes. It then gains from
// staging's wide loads, where sliding would load one element at a time.
bool gains_from_staging(const Problem& problem, const Sliding& sliding, const Context& context) {
  const Volumes volumes = volumes_of(problem);
  const Band& band = sliding.bands.of[kPixelBand];
  return sliding.to.access != Access::channels && sliding.rows.size >= kGroupRows &&
         band.width >= sources_per_target(band) && volumes.source >= 2 * volumes.target &&
         data_bytes(problem) > context.tuning.small_call_bytes;
}

// At most one of the two.
struct Tiled {
  std::optional<Sliding> sliding;
  std::optional<Staged> staged;

  const Tiling* tiling() const {
    return sliding ? &*sliding : staged ? static_cast<const Tiling*>(&*staged) : nullptr;
  }
};

Tiled plan_tiled(const Problem& problem, const Summation& summation, Sampling sampling,
                 const Context& context) {
  Tiled tiled;
  const auto tiling = describe_tiling(problem, summation, sampling, context);
  if (!tiling) return tiled;
  tiled.sliding = plan_sliding(problem, *tiling, context);
  if (!tiled.sliding || context.route == Route::staged ||
      (context.route != Route::sliding && gains_from_staging(problem, *tiled.sliding, context))) {
    tiled.staged = plan_staged(problem, *tiling, context);
  }
  if (tiled.staged) tiled.sliding.reset();
  if (sampling == Sampling::all && tiled.tiling() &&
      gains_from_tables(problem, *tiled.tiling(), context)) {
    return plan_tiled(problem, summation, Sampling::plain, context);
  }
  return tiled;
}

void run_in_one_pass(const Problem& problem, const Summation& summation, const Context& context) {
  const auto run = [&](auto& plan, auto launch) {
    build_tables(plan.bands, context);
    launch(problem, plan, context);
  };
  const Route route = context.route;
  const Sampling sampling = route == Route::tabulated ? Sampling::none : Sampling::all;
  auto [sliding, staged] =
      route < Route::gathered ? plan_tiled(problem, summation, sampling, context) : Tiled();
  if (sliding) return run(*sliding, launch_sliding);
  if (staged && (route == Route::staged || staged->longest_loop <= kShortLoop)) {
    return run(*staged, launch_staged);
  }
  Gather gather = plan_gather(problem, summation, context);
  if (staged && staged->cycles <= gather.cycles) return run(*staged, launch_staged);
  run(gather, launch_gather);
}

// Splits a problem into two that meet in a dense intermediate. The first resizes every axis but
// axis 0, and the second resizes axis 0.
std::pair<Problem, Problem> split(const Problem& problem) {
  Problem first = problem, second = problem;
  std::shift_left(first.axes, first.axes + first.axis_count--, 1);
  second.axis_count = 1;
  int64_t stride = 1;
  for (int d = problem.rank - 1; d >= 0; --d) {
    Dim &before = first.dims[d], &after = second.dims[d];
    const bool goes_first = before.axis > 0;
    const int64_t length = goes_first ? before.target_length : before.source_length;
    before = {before.source_length, length, before.source_stride, stride,
              goes_first ? before.axis - 1 : kUnchanged};
    after = {length, after.target_length, stride, after.target_stride,
             goes_first ? kUnchanged : after.axis};
    stride *= length;
  }
  return {first, second};
}

void run_in_fixed_point(const Problem& problem, const Context& context) {
  if (problem.axis_count == 1) return run_in_one_pass(problem, {Method::fixed_point}, context);
  if (problem.axis_count == 2 && context.route < Route::gathered) {
    if (auto bytes = plan_bytes(problem, context)) {
      build_tables(bytes->bands, context);
      return launch_bytes(*bytes, context);
    }
  }
  auto [first, second] = split(problem);
  int64_t elements = 1;
  for (const Dim& dim : dims_of(first)) elements *= dim.target_length;
  second.source = first.target = context.allocate(elements);
  for (Problem* pass : {&first, &second}) {
    order_dims(*pass, &Dim::target_stride);
    run_in_fixed_point(*pass, context);
  }
}

// Kernels handle up to kWalkRank dimensions. A view with more is cut into slices, launched in turn.
void run_slices(const Problem& problem, const Summation& summation, const Context& context) {
  if (problem.rank <= kWalkRank) {
    return summation.method == Method::fixed_point ? run_in_fixed_point(problem, context)
                                                   : run_in_one_pass(problem, summation, context);
  }
  Problem slice = problem;
  const auto shortest = std::ranges::min_element(dims_of(slice), {}, [](const Dim& dim) {
    return dim.axis == kUnchanged ? dim.target_length : INT64_MAX;
  });
  const Dim sliced = *shortest;
  std::shift_left(shortest, dims_of(slice).end(), 1);
  --slice.rank;
  for (int64_t i = 0; i < sliced.target_length; ++i) {
    const int64_t bytes = i * problem.element_size;
    slice.source = static_cast<const std::byte*>(problem.source) + bytes * sliced.source_stride;
    slice.target = static_cast<std::byte*>(problem.target) + bytes * sliced.target_stride;
    run_slices(slice, summation, context);
  }
}

// A copy does not care what an element is, so it moves 4-byte words where the layout allows. A
// wider element becomes several words, and neighbouring narrower ones become one.
void recast_as_words(Problem& problem) {
  constexpr int kWord = 4;
  if (problem.element_size > kWord) {
    const int words = problem.element_size / kWord;
    for (Dim& dim : dims_of(problem)) dim.source_stride *= words, dim.target_stride *= words;
    problem.dims[problem.rank++] = {words, words, 1, 1, kUnchanged};
    problem.element_size = kWord;
    return order_dims(problem, &Dim::target_stride);
  }
  if (problem.rank == 0) return;
  const int elements = kWord / problem.element_size;
  Dim& inner = dims_of(problem).back();
  if (inner.axis != kUnchanged || inner.source_stride != 1 || inner.target_stride != 1 ||
      inner.target_length % elements != 0 ||
      !stays_aligned(problem, &Dim::source_stride, elements, &inner) ||
      !stays_aligned(problem, &Dim::target_stride, elements, &inner)) {
    return;
  }
  for (Dim& dim : dims_of(problem)) dim.source_stride /= elements, dim.target_stride /= elements;
  inner = {inner.source_length / elements, inner.target_length / elements, 1, 1, kUnchanged};
  if (inner.target_length == 1) --problem.rank;
  problem.element_size = kWord;
}

}  // namespace

void resize(Problem problem, const Context& context) {
  const Summation summation = choose_summation(problem);
  order_dims(problem, &Dim::target_stride);
  const Dim& outermost = problem.dims[0];
  if (problem.axis_count == 0 && problem.rank == 1 && outermost.source_stride == 1 &&
      outermost.target_stride == 1) {
    const int64_t bytes = outermost.target_length * problem.element_size;
    return copy_bytes(problem.source, problem.target, bytes, context);
  }
  if (summation.method == Method::copy) recast_as_words(problem);
  run_slices(problem, summation, context);
}

std::vector<std::string> all_variants() {
  std::vector<Work> all{kCopyWork, kSurveyWork, kTablesWork};
  for (const auto list : {list_sliding, list_staged, list_gather, list_bytes}) list(all);
  std::vector<std::string> variants;
  for (const Work& work : all) std::ranges::move(variants_of(work), std::back_inserter(variants));
  return variants;
}

}  // namespace interp_ext::cuda
