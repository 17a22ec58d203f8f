#include <algorithm>
#include <cmath>
#include <utility>

#include "cuda/kernels/gather.h"

namespace interp_ext::cuda {
namespace {

// The instructions of one thread: to start, and for a round of its innermost loop by TapSource.
constexpr double kPositionInstructions = 300, kRoundInstructions[] = {80, 120, 400};
constexpr int kBlockBits = ceil_log2(kGatherThreads), kWarpBits = ceil_log2(kWarp);
// With fewer taps, a thread would mostly be starting and adding up.
constexpr double kLeastTaps = 8, kLeastTapsOfPart = 16;
// Of one thread, along all axes. A block's sum of that many bytes each still fits 32 bits.
constexpr double kMostTaps = 1 << 13;
// A grid has under 2^31 blocks, and a thread's step in taps is an int.
constexpr int kMostPartBits = 19;
constexpr int kInner = kMaxAxes - 1;

bool is_box(const Problem& problem, const Axis& axis) {
  const Kind kind = make_sampler(axis, problem.type, problem.adjoint).kind;
  return kind == Kind::nearest || (kind == Kind::pool && !problem.adjoint);
}

bool sums_boxes(const Problem& problem, Method method, const Context& context) {
  return (method == Method::float32 || method == Method::float64) &&
         context.route != Route::tabulated && context.route != Route::untabulated &&
         std::ranges::all_of(std::span(problem.axes, problem.axis_count),
                             [&](const Axis& axis) { return is_box(problem, axis); });
}

// Makes one axis of two that are each summed whole and are contiguous, so that short rows do not
// cut the innermost loop short.
void join_whole_axes(Problem& problem) {
  for (int d = problem.rank - 1; d > 0; --d) {
    Dim &outer = problem.dims[d - 1], &inner = problem.dims[d];
    const auto is_whole = [&](const Dim& dim) {
      return dim.axis != kUnchanged && dim.target_length == 1 &&
             (problem.adjoint || problem.axes[dim.axis].filter == Filter::pool);
    };
    if (!is_whole(outer) || !is_whole(inner) ||
        outer.source_stride != inner.source_stride * inner.source_length)
      continue;
    const int64_t length = outer.source_length * inner.source_length;
    Axis joined = problem.adjoint ? repeating_axis(1, length) : repeating_axis(length, 1);
    if (!problem.adjoint) joined.filter = Filter::pool;
    if (!is_box(problem, joined)) continue;
    problem.axes[outer.axis] = joined;
    outer = {length, 1, inner.source_stride, inner.target_stride, outer.axis};
    std::shift_left(problem.dims + d, problem.dims + problem.rank--, 1);
  }
}

const Dim* longest_unchanged(const Problem& problem) {
  const Dim* longest = &kUnitDim;
  for (const Dim& dim : dims_of(problem)) {
    if (dim.axis == kUnchanged && dim.target_length > longest->target_length) longest = &dim;
  }
  return longest;
}

// Labels each resized dimension with its band, in the order of memory.
void describe_positions(Gather& gather, const Problem& problem, Method method) {
  const Dim* repeated = longest_unchanged(problem);
  gather.repeat_length = repeated->target_length;
  gather.repeat_step = ceil_div(gather.repeat_length, repeats_for(gather.taps));
  gather.repeat_source_stride = gather.repeat_step * repeated->source_stride;
  gather.repeat_target_stride = gather.repeat_step * repeated->target_stride;

  const Dim* resized[kMaxAxes] = {&kUnitDim, &kUnitDim, &kUnitDim};
  int band = kMaxAxes;
  for (int d = problem.rank - 1; d >= 0; --d) {
    Dim dim = problem.dims[d];
    if (dim.axis != kUnchanged) {
      resized[--band] = &problem.dims[d];
      gather.tap_strides[band] = dim.source_stride;
      gather.positions.add_outside(dim, band);
    } else {
      const bool repeats = &problem.dims[d] == repeated;
      if (repeats) dim.target_length = gather.repeat_step;
      gather.positions.add_outside(dim, repeats ? kRepeatLabel : kNoLabel);
    }
  }
  const auto sampling = gather.taps == TapSource::boxes ? Sampling::all : Sampling::none;
  gather.bands = describe_bands(problem, resized, method, sampling, TableOrder::by_target);
}

int64_t taps_each(const Gather& gather, int band) {
  const Gather::Share& share = gather.shares[band];
  return ceil_div(gather.bands.of[band].width, int64_t{1} << (share.team_bits + share.part_bits));
}

double taps_each(const Gather& gather) {
  return double(taps_each(gather, 0)) * taps_each(gather, 1) * taps_each(gather, 2);
}

double rounds_each(const Gather& gather) {
  return double(taps_each(gather, 0)) * taps_each(gather, 1) *
         ceil_div(taps_each(gather, kInner), batch_for(gather.taps));
}

// Doubles the teams, and then the parts, until no thread has too many taps and there are enough
// threads to fill the device.
void share_out_taps(Gather& gather, const Problem& problem, const Context& context) {
  const auto threads = [&] {
    return std::ldexp(gather.positions.size, gather.team_bits + gather.part_bits);
  };
  const auto is_starved = [&](double least_taps) {
    return threads() < resident_threads(context) && taps_each(gather) >= 2 * least_taps;
  };
  const auto may_double = [&] { return threads() <= double(kMaxIndex) * kGatherThreads / 2; };
  const int64_t most_taps = context.tuning.gather_most_taps;
  // The innermost axis is shared last, so that its batches stay full.
  const auto longest = [&]() -> Gather::Share& {
    return gather.shares[std::ranges::max({0, 1, 2}, {}, [&](int band) {
      return double(taps_each(gather, band)) / (band == kInner ? batch_for(gather.taps) : 1) *
             (taps_each(gather, band) > 1);
    })];
  };
  if (problem.rank > 0 && dims_of(problem).back().axis == kUnchanged) {
    gather.adjacent_bits = std::min(ceil_log2(gather.positions.steps[0].length.divisor), kWarpBits);
  } else {
    // Neighbouring threads take neighbouring taps, so that a warp's loads coalesce.
    while (gather.team_bits < kWarpBits && taps_each(gather, kInner) > kLeastTaps &&
           gather.positions.size <= kMaxIndex) {
      ++gather.shares[kInner].team_bits, ++gather.team_bits;
    }
  }
  while (gather.adjacent_bits + gather.team_bits < kBlockBits && may_double() &&
         (taps_each(gather) > most_taps || is_starved(kLeastTaps))) {
    ++longest().team_bits, ++gather.team_bits;
  }
  // Parts take a launch and memory. On a full device, they are only for a sum that would drift or
  // overflow.
  const auto split = [&](Gather::Share& share) { ++share.part_bits, ++gather.part_bits; };
  const auto may_split = [&] { return gather.part_bits < kMostPartBits && may_double(); };
  for (int band = 0; band < kMaxAxes; ++band) {
    while (may_split() && taps_each(gather, band) > most_taps) split(gather.shares[band]);
  }
  while (may_split() && taps_each(gather) > kMostTaps) split(longest());
  if (gather.part_bits > 0 ||
      rounds_each(gather) * context.tuning.load_cycles > 2 * context.tuning.launch_cycles) {
    while (may_split() && is_starved(kLeastTapsOfPart)) split(longest());
  }
  for (int band = kInner, team_shift = gather.adjacent_bits, part_shift = 0; band >= 0; --band) {
    Gather::Share& share = gather.shares[band];
    share.team_shift = std::exchange(team_shift, team_shift + share.team_bits);
    share.part_shift = std::exchange(part_shift, part_shift + share.part_bits);
  }
}

// Lays out the tables, but leaves out the largest if it would not repay its memory.
void provide_tables(Gather& gather, const Problem& problem, const Context& context) {
  Bands& bands = gather.bands;
  const int longest = std::ranges::max(
      {2, 1, 0}, {}, [&](int band) { return table_bytes(bands.of[band], bands.method); });
  // A copy has no weights that a table would save computing.
  if (context.route != Route::untabulated && bands.method != Method::copy &&
      repays_table(problem, bands.of[longest], bands.method)) {
    return lay_out_tables(bands, 0, context);
  }
  gather.taps = TapSource::untabulated;
  std::swap(bands.of[0], bands.of[longest]);
  std::swap(gather.tap_strides[0], gather.tap_strides[longest]);
  std::swap(gather.shares[0], gather.shares[longest]);
  for (auto& step : std::span(gather.positions.steps, gather.positions.rank)) {
    step.label = step.label == longest ? 0 : step.label == 0 ? longest : step.label;
  }
  lay_out_tables(bands, 1, context);
}

double estimate_cycles(const Gather& gather, const Context& context) {
  const double round = kRoundInstructions[int(gather.taps)];
  const double instructions = double(gather.blocks) * kGatherThreads *
                              (kPositionInstructions + gather.longest_loop * round);
  const int launches = table_launches(gather.bands) + (gather.part_bits > 0);
  return std::max<double>(instructions / (kInstructionsPerCycle * context.device.multiprocessors),
                          gather.longest_loop * context.tuning.load_cycles) +
         launches * context.tuning.launch_cycles;
}

}  // namespace

Gather plan_gather(Problem problem, const Summation& summation, const Context& context) {
  // Neighbouring threads should be neighbours in whichever side has more traffic.
  const Volumes volumes = volumes_of(problem);
  if (volumes.source > volumes.target) order_dims(problem, &Dim::source_stride);
  const bool boxes = sums_boxes(problem, summation.method, context);
  if (boxes) join_whole_axes(problem);
  // Teams and parts keep each sum short, so it needs no wider type. Weighted bytes do, to round
  // right.
  const bool is_long = summation.method == Method::float64 && problem.type != Scalar::float64 &&
                       (problem.type != Scalar::uint8 || boxes);

  Gather gather{problem.source, problem.target, describe_conversion(problem.type, summation),
                boxes ? TapSource::boxes : TapSource::tables};
  describe_positions(gather, problem, is_long ? Method::float32 : summation.method);
  share_out_taps(gather, problem, context);
  if (!boxes) provide_tables(gather, problem, context);

  if (gather.team_bits > 0 && gather.adjacent_bits + gather.team_bits > kWarpBits) {
    gather.shared_bytes = repeats_for(gather.taps) * kGatherThreads * sum_size(gather.bands.method);
  }
  gather.blocks = ceil_div(gather.positions.size, kGatherThreads >> gather.team_bits)
                  << gather.part_bits;
  gather.longest_loop = std::min(rounds_each(gather), 0x1p62);
  gather.cycles = estimate_cycles(gather, context);
  return gather;
}

}  // namespace interp_ext::cuda
