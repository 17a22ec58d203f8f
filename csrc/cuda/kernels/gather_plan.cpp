#include <algorithm>

#include "cuda/kernels/gather.h"

namespace interp_ext::cuda {
namespace {

constexpr int64_t kSharedTableBytes = 32 << 10;
// Blocks for each multiprocessor, when every block must first fill its own tables.
constexpr int kFillingBlocks = 3;
// Estimated instructions of one thread, and how many a multiprocessor executes in a cycle.
constexpr double kPositionInstructions = 250, kTapInstructions = 25;
constexpr double kWindowInstructions = 100, kWeightInstructions = 50;
constexpr double kInstructionsPerCycle = 80;
constexpr int kBlockBits = ceil_log2(kGatherThreads), kWarpBits = ceil_log2(kWarp);
// Adding up a team's sums costs each thread about as much as this many taps.
constexpr double kLeastTapsPerThread = 8;

const Dim* longest_unchanged(const Problem& problem) {
  const Dim* longest = &kUnitDim;
  for (const Dim& dim : dims_of(problem)) {
    if (dim.axis == kUnchanged && dim.target_length > longest->target_length) longest = &dim;
  }
  return longest;
}

double taps_per_target(const Bands& bands) {
  return double(bands.of[0].width) * bands.of[1].width * bands.of[2].width;
}

// Gives each resized dimension its label, in the order of memory.
Gather describe_gather(const Problem& problem, const Summation& summation) {
  Gather gather{problem.source, problem.target, summation.byte_bias};
  const Dim* repeated = longest_unchanged(problem);
  gather.repeat_length = repeated->target_length;
  gather.repeat_step = ceil_div(gather.repeat_length, kRepeats);
  gather.repeat_source_stride = gather.repeat_step * repeated->source_stride;
  gather.repeat_target_stride = gather.repeat_step * repeated->target_stride;

  const Dim* resized[kMaxAxes] = {&kUnitDim, &kUnitDim, &kUnitDim};
  int label = kMaxAxes;
  for (int d = problem.rank - 1; d >= 0; --d) {
    Dim dim = problem.dims[d];
    if (dim.axis != kUnchanged) {
      resized[--label] = &problem.dims[d];
      gather.tap_strides[label] = dim.source_stride;
      gather.positions.add_outside(dim, label);
    } else {
      const bool repeats = &problem.dims[d] == repeated;
      if (repeats) dim.target_length = gather.repeat_step;
      gather.positions.add_outside(dim, repeats ? kRepeatLabel : kNoLabel);
    }
  }
  gather.bands = describe_bands(problem, resized, summation.method, TableOrder::by_target);
  return gather;
}

void move_to_first_band(Gather& gather, int label) {
  std::swap(gather.bands.of[0], gather.bands.of[label]);
  std::swap(gather.tap_strides[0], gather.tap_strides[label]);
  std::swap(gather.axis_bits[0], gather.axis_bits[label]);
  for (auto& step : std::span(gather.positions.steps, gather.positions.rank)) {
    step.label = step.label == label ? 0 : step.label == 0 ? label : step.label;
  }
}

// Doubles the teams until there are enough threads to fill the device. If the innermost dimension
// is resized, they first grow along its windows in any case, so that a warp's loads coalesce.
void form_teams(Gather& gather, const Problem& problem, const Context& context) {
  const auto taps_each = [&](int label) {
    return gather.bands.of[label].width >> gather.axis_bits[label];
  };
  const auto grow = [&](int label) { ++gather.axis_bits[label], ++gather.team_bits; };
  const auto can_grow = [&] {
    return gather.adjacent_bits + gather.team_bits < kBlockBits &&
           gather.positions.size <= kMaxInt32 &&  // A grid cannot have more blocks.
           taps_per_target(gather.bands) >= kLeastTapsPerThread * (2 << gather.team_bits);
  };
  constexpr int kInner = kMaxAxes - 1;
  if (problem.rank > 0 && dims_of(problem).back().axis == kUnchanged) {
    gather.adjacent_bits = std::min(ceil_log2(gather.positions.steps[0].length.divisor), 4);
  } else {
    while (can_grow() && gather.team_bits < kWarpBits && taps_each(kInner) > 4) grow(kInner);
  }
  while (can_grow() && gather.positions.size < resident_threads(context) >> gather.team_bits) {
    grow(std::ranges::max({2, 1, 0}, {}, taps_each));
  }
}

// The instructions needed to compute one target's window and weights.
double computing_cost(const Band& band) {
  const bool sums = band.totals == kAbsent && Taps<double>(band.axis, 0).needs_total();
  const double total = sums ? window_bound(band.axis) * kWeightInstructions : 0;
  // An adjoint searches for its window, and each of its weights comes from another output.
  if (!band.adjoint) return kWindowInstructions + total + band.width * kWeightInstructions;
  return 6 * kWindowInstructions + band.width * (kWindowInstructions + total + kWeightInstructions);
}

// `extra` is any further instructions for each position.
double estimate_cycles(const Gather& gather, double extra, const Context& context) {
  const double taps = taps_per_target(gather.bands), team = 1 << gather.team_bits;
  const double each = team * kPositionInstructions + taps * kTapInstructions + extra;
  return std::max(
      gather.positions.size * each / (kInstructionsPerCycle * context.device.multiprocessors),
      taps / team * context.tuning.load_cycles);
}

// Chooses where the taps come from: tables in shared memory, tables in global memory, or no table
// for the axis whose table would be largest.
void provide_taps(Gather& gather, const Problem& problem, const Context& context) {
  Bands& bands = gather.bands;
  const auto bytes = [&](int label) { return table_bytes(bands.of[label], bands.method); };
  const int longest = std::ranges::max({2, 1, 0}, {}, bytes);
  double filling = 0;
  for (const Band& band : bands.of) filling += band.length * computing_cost(band);
  filling *= kFillingBlocks / kInstructionsPerCycle;
  const double computing = estimate_cycles(gather, computing_cost(bands.of[longest]), context);
  gather.cycles = estimate_cycles(gather, 0, context);

  const bool may_be_one_launch = context.route == Route::fastest && !bands.needs_survey();
  gather.fills_tables = may_be_one_launch &&
                        gather.cycles + filling <= context.tuning.launch_cycles &&
                        bytes(0) + bytes(1) + bytes(2) <= kSharedTableBytes;
  gather.launch_bound = gather.fills_tables || (may_be_one_launch && problem.axis_count == 1 &&
                                                computing <= context.tuning.launch_cycles);
  if (gather.fills_tables) return lay_out_tables(bands, 0, kGatherThreads / kMaxAxes);

  const int64_t threads = resident_threads(context) / kMaxAxes;
  if (!gather.launch_bound && context.route != Route::untabulated &&
      repays_table(problem, bands.of[longest], bands.method)) {
    return lay_out_tables(bands, 0, threads);
  }
  gather.cycles = computing;
  move_to_first_band(gather, longest);
  if (problem.axis_count > 1) lay_out_tables(bands, 1, threads);
}

}  // namespace

Gather plan_gather(const Problem& problem, const Summation& summation, const Context& context) {
  Gather gather = describe_gather(problem, summation);
  form_teams(gather, problem, context);
  provide_taps(gather, problem, context);

  const bool spans_warps =
      gather.team_bits > 0 && gather.adjacent_bits + gather.team_bits > kWarpBits;
  gather.tables_offset = spans_warps ? kRepeats * kGatherThreads * sum_size(summation.method) : 0;
  gather.shared_bytes = gather.tables_offset + (gather.fills_tables ? gather.bands.bytes : 0);
  gather.blocks = ceil_div(gather.positions.size, kGatherThreads >> gather.team_bits);
  if (gather.fills_tables) {
    gather.blocks =
        std::min<int64_t>(gather.blocks, kFillingBlocks * context.device.multiprocessors);
  }
  return gather;
}

}  // namespace interp_ext::cuda
