// The launch before each fused kernel: it fills the tables of taps, and clears a gradient.
#include "cuda/device.cuh"
#include "cuda/fused/kernels.h"

namespace interp_ext::cuda::fused {
namespace {

constexpr int kClearedByThread = 32;

// A FusedAxis without the std::optional, and its table.
struct TableJob {
  Axis first, last;
  bool composed;
  int64_t crop_start;
  TapTable table;
  int team_bits;  // 1 << this many threads share an output. Each takes every so-many-th slot.
  int first_block;
};

struct Tables {
  TableJob jobs[kMaxAxes];
  bool is_double;
  int first_clearing_block;
  uint32_t* cleared;
  int64_t cleared_words;
};

__device__ __forceinline__ Span window_of(const Axis& axis, int64_t d) {
  return with_coordinate_type(axis, [&](auto real) __attribute__((always_inline)) {
    return Taps<decltype(real)>(axis, d).window;
  });
}

// Outputs just outside the axis get empty windows at its ends.
__device__ __forceinline__ Range window_of(const TableJob& job, int d) {
  if (d < 0) return {0, 0};
  if (d == job.table.out) return {job.table.in, job.table.in};
  const Span last = window_of(job.last, d);
  if (!job.composed) return {int(last.first), int(last.end)};
  return {int(window_of(job.first, job.crop_start + last.first).first),
          int(window_of(job.first, job.crop_start + last.end - 1).end)};
}

// Calls use(j, weight) for the inputs j of output d with j % lanes == lane.
template <class Use>
__device__ __forceinline__ void visit_taps(const Axis& axis, int64_t d, int lane, int lanes,
                                           Use use) {
  with_coordinate_type(axis, [&](auto real) __attribute__((always_inline)) {
    const Taps<decltype(real)> taps(axis, d);
    const auto total = taps.total();
    const int64_t first = taps.window.first + ((lane - taps.window.first) & (lanes - 1));
#pragma unroll 1
    for (int64_t j = first; j < taps.window.end; j += lanes) use(j, taps.raw_weight(j) / total);
  });
}

__device__ __forceinline__ void write_weights(const TableJob& job, bool is_double, int d, int lane,
                                              int lanes) {
  const int slots = job.table.slots;
  const auto add = [&](int64_t j, double weight, bool to_zero = false) {
    const int64_t at = int64_t(d) * slots + (j & (slots - 1));
    const auto add_to = [&](auto* weights) { weights[at] = (to_zero ? 0 : weights[at]) + weight; };
    is_double ? add_to(static_cast<double*>(job.table.weights))
              : add_to(static_cast<float*>(job.table.weights));
  };
#pragma unroll 1
  for (int slot = lane; slot < slots; slot += lanes) add(slot, 0, true);
  // After an earlier resize, each tap reaches the slots of every lane.
  visit_taps(job.last, d, lane, job.composed ? 1 : lanes,
             [&](int64_t middle, double outer) __attribute__((always_inline)) {
               if (!job.composed) return add(middle, outer);
               visit_taps(job.first, job.crop_start + middle, lane, lanes,
                          [&](int64_t j, double inner) { add(j, outer * inner); });
             });
}

__global__ void __launch_bounds__(kThreads) tables_kernel(const __grid_constant__ Tables plan) {
  const int block = blockIdx.x;
  if (block >= plan.first_clearing_block) {
    int64_t at = int64_t(block - plan.first_clearing_block) * kThreads * kClearedByThread;
    const int64_t left = plan.cleared_words - at;
#pragma unroll 4
    for (int i = threadIdx.x; i < kThreads * kClearedByThread && i < left; i += kThreads) {
      plan.cleared[at + i] = 0;
    }
    return;
  }

  const TableJob& job =
      plan.jobs[(block >= plan.jobs[1].first_block) + (block >= plan.jobs[2].first_block)];
  const TapTable& table = job.table;
  const int lanes = 1 << job.team_bits, lane = threadIdx.x & (lanes - 1);
  const int d = (int64_t(block - job.first_block) * kThreads + threadIdx.x) >> job.team_bits;
  if (d > table.out) return;

  Range before, window{};
#pragma unroll 1
  for (int i = table.readers ? d - 1 : d; i <= d; ++i) before = window, window = window_of(job, i);
  if (table.readers) {
    // Neither end of a window ever moves back. So d is the first reader of the inputs that have
    // just come in, and is one past the last reader of those that have just been left behind.
    for (int j = before.end + lane; j < window.end; j += lanes) table.readers[j].first = d;
    for (int j = before.first + lane; j < window.first; j += lanes) table.readers[j].end = d;
  }
  if (d == table.out) return;
  if (lane == 0) table.windows[d] = window;
  write_weights(job, plan.is_double, d, lane, lanes);
  if (!table.pairs) return;
  const float* weights = static_cast<const float*>(table.weights) + int64_t(d) * table.slots;
  const int slot = window.first & (table.slots - 1);
  table.pairs[d] = {window.first, weights[slot], window.size() > 1 ? weights[slot ^ 1] : 0};
}

}  // namespace

void build_tables(Sweep& sweep, const Logits& logits, void* gradient, const Context& context) {
  Tables plan{{}, sweep.type == Scalar::float64};
  int64_t blocks = 0, logit_count = logits.batch * logits.classes, longest_loop = 1;
  bool composed = false;
  for (int i = 0; i < kMaxAxes; ++i) {
    TapTable& table = sweep.tables[i];
    const int64_t pairs = sweep.has_two_taps() ? table.out : 0;
    const int64_t ranges = int64_t(table.out) + (gradient ? table.in : 0);
    const int64_t bytes = pairs * sizeof(Pair) + ranges * sizeof(Range) +
                          int64_t(table.out) * table.slots * sweep.sum_size();
    if (std::byte* memory = context.allocate(bytes)) {  // A dry run has none to point into.
      table.pairs = pairs ? reinterpret_cast<Pair*>(memory) : nullptr;
      table.windows = reinterpret_cast<Range*>(memory + pairs * sizeof(Pair));
      table.readers = gradient ? table.windows + table.out : nullptr;
      table.weights = table.windows + ranges;
    }
    const FusedAxis& axis = logits.axes[i];
    const int team_bits = ceil_log2(std::clamp(table.slots / 2, 1, kWarp));
    plan.jobs[i] = {axis.first.value_or(Axis{}),
                    axis.last,
                    axis.first.has_value(),
                    axis.crop_start,
                    table,
                    team_bits,
                    int(blocks)};
    blocks += ceil_div(int64_t(table.out + 1) << team_bits, kThreads);
    logit_count *= table.in;
    longest_loop = std::max<int64_t>(longest_loop, table.slots >> team_bits);
    composed |= axis.first.has_value();
  }
  plan.first_clearing_block = int(blocks);
  plan.cleared = static_cast<uint32_t*>(gradient);
  plan.cleared_words = gradient ? logit_count * sweep.sum_size() / sizeof(uint32_t) : 0;
  blocks += ceil_div(plan.cleared_words, kThreads * kClearedByThread);
  launch(tables_kernel, plan, blocks, kThreads, 0, context, [&] {
    return Work{"fused tables", {composed ? "of two resizes" : "of one resize"}, longest_loop};
  });
}

}  // namespace interp_ext::cuda::fused
