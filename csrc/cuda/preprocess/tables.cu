#include <algorithm>
#include <set>

#include "cuda/device.cuh"
#include "cuda/preprocess/tables.h"

namespace interp_ext::cuda::preprocessing {
namespace {

struct Tables {
  Job jobs[kImagesPerLaunch];
  Axis kinds[kAxisKinds];
  Job* stored_jobs;
  int* words;
};
static_assert(sizeof(Tables) <= 4096);

// Weights lie tap by tap, so that neighbouring threads read neighbouring words.
struct TableWriter {
  int *bits, *firsts, *counts, *weights;

  __device__ __forceinline__ TableWriter(int* table, int outputs)
      : bits(table), firsts(table + 1), counts(firsts + outputs), weights(counts + outputs) {}

  __device__ __forceinline__ void copy(int target, int64_t input) const {
    firsts[target] = int(input);
    counts[target] = weights[target] = 1;
  }
};

__device__ __forceinline__ void write_nearest(const Axis& axis, const Side& side, bool is_pillow,
                                              const TableWriter& table) {
  if (threadIdx.x == 0) *table.bits = 0;
  if (is_pillow) {
    if (threadIdx.x > 0) return;  // Each coordinate depends on the one before it.
    for_each_pillow_nearest(side.in, side.out, side.first + side.count,
                            [&](int64_t output, int64_t input) {
                              if (output >= side.first) table.copy(int(output) - side.first, input);
                            });
    return;
  }
  for (int target = threadIdx.x; target < side.count; target += kThreads) {
    table.copy(target, axis.precision == Precision::float32
                           ? nearest_index<float>(axis, side.first + target)
                           : nearest_index<double>(axis, side.first + target));
  }
}

// torch's precision depends on the largest weight of all outputs, visible or not. The whole block
// must call this.
__device__ __forceinline__ int torchs_fraction_bits(const Axis& axis) {
  double largest = 0;
#pragma unroll 1
  for (int output = threadIdx.x; output < axis.out; output += kThreads) {
    const Taps<double> taps(axis, output);
    const double total = taps.total();
#pragma unroll 1
    for (int64_t j = taps.window.first; j < taps.window.end; ++j) {
      largest = fmax(largest, taps.raw_weight(j) / total);
    }
  }
  int bits = fraction_bits(largest);
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    bits = min(bits, __shfl_down_sync(kWholeWarp, bits, distance));
  }
  int* warp_bits = shared_at<int>(0);
  if (threadIdx.x % kWarp == 0) warp_bits[threadIdx.x / kWarp] = bits;
  __syncthreads();
  for (int warp = 0; warp < kThreads / kWarp; ++warp) bits = min(bits, warp_bits[warp]);
  return bits;
}

// Filters of bytes always have float64 coordinates.
__device__ __forceinline__ void write_filter(const Axis& axis, const Side& side, bool is_pillow,
                                             const TableWriter& table) {
  const int bits = is_pillow ? kMostFractionBits : torchs_fraction_bits(axis);
  if (threadIdx.x == 0) *table.bits = bits;
#pragma unroll 1
  for (int target = threadIdx.x; target < side.count; target += kThreads) {
    const Taps<double> taps(axis, side.first + target);
    const double total = taps.total();
    table.firsts[target] = int(taps.window.first);
    table.counts[target] = int(taps.window.size());
#pragma unroll 1
    for (int64_t tap = 0; tap < taps.window.size(); ++tap) {
      table.weights[tap * side.count + target] =
          quantize<int32_t>(taps.raw_weight(taps.window.first + tap) / total, bits);
    }
  }
}

// A block takes one side of one image.
__global__ void __launch_bounds__(kThreads) tables_kernel(const __grid_constant__ Tables tables) {
  const int image = blockIdx.x / 2, index = blockIdx.x % 2;
  const Job& job = tables.jobs[image];
  const Side& side = job.sides[index];
  if (index == 0 && threadIdx.x == 0) tables.stored_jobs[image] = job;
  if (side.count == 0) return;
  const Axis axis = with_lengths(tables.kinds[job.kinds[index]], side.in, side.out);
  const TableWriter table(tables.words + job.table(index), side.count);
  if (is_nearest(axis.filter)) {
    write_nearest(axis, side, job.is_pillow, table);
  } else {
    write_filter(axis, side, job.is_pillow, table);
  }
}

Work describe_work(std::span<const Job> jobs, std::span<const Axis> kinds) {
  Work work{kTablesWork.kernel};
  std::set<std::string> branches;
  for (const Job& job : jobs) {
    for (const int index : {kHeight, kWidth}) {
      const Side& side = job.sides[index];
      const bool copies = is_nearest(kinds[job.kinds[index]].filter);
      branches.insert(kTablesWork.branches[2 * job.is_pillow + copies]);
      const int threads = copies && job.is_pillow ? 1 : kThreads;
      work.longest_loop = std::max(work.longest_loop, ceil_div(side.out, threads) * side.taps);
    }
  }
  work.branches.assign(branches.begin(), branches.end());
  return work;
}

}  // namespace

void launch_tables(const Plan& plan, const Workspace& workspace, const Context& context) {
  Tables tables{.words = workspace.words};
  std::ranges::copy(plan.kinds, tables.kinds);
  for (size_t first = 0; first < plan.jobs.size(); first += kImagesPerLaunch) {
    const std::span<const Job> jobs(&plan.jobs[first],
                                    std::min<size_t>(kImagesPerLaunch, plan.jobs.size() - first));
    std::ranges::copy(jobs, tables.jobs);
    if (workspace.jobs) tables.stored_jobs = workspace.jobs + first;  // A dry run has no memory.
    launch(tables_kernel, tables, 2 * jobs.size(), kThreads, kThreads / kWarp * sizeof(int),
           context, [&] { return describe_work(jobs, plan.kinds); });
  }
}

}  // namespace interp_ext::cuda::preprocessing
