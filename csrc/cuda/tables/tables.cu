// The kernels that fill a launch's tables in global memory.
#include <algorithm>

#include "cuda/tables/weights.cuh"

namespace interp_ext::cuda {
namespace {

// The survey is a launch before the tables are filled. It finds what a single weight cannot tell:
// the total of each long window, and the fraction bits of each fixed-point axis.
struct Survey {
  Bands bands;
  int blocks_per_band;
  int lane_bits[kMaxAxes];  // 1 << this many lanes of a warp share a window.
};

// Stores the totals of this thread's windows, and returns the largest weight that it saw.
template <class Real>
__device__ __forceinline__ double survey_rows(const Band& band, std::byte* memory, int lane_bits,
                                              int block, int blocks) {
  const int lanes = 1 << lane_bits, lane = threadIdx.x & (lanes - 1);
  const int rows_per_block = kTableThreads >> lane_bits;
  double largest = 0;
  // Every lane of a warp loops equally often, because all must take part in a shuffle.
  for (int64_t base = int64_t(block) * rows_per_block; base < band.axis.out;
       base += int64_t(blocks) * rows_per_block) {
    const int64_t d = base + (threadIdx.x >> lane_bits);
    const Taps<Real> taps(band.axis, d < band.axis.out ? d : band.axis.out - 1);
    const int64_t longest = window_bound(band.axis);
    double sum = 0, low = 0, high = 0;
    for (int64_t k = lane; k - lane < longest; k += lanes) {
      const double raw = k < taps.window.size() ? taps.raw_weight(taps.window.first + k) : 0;
      low = fmin(low, raw);
      high = fmax(high, raw);
      // Adds in the same order as the CPU, because the total's last bit can change a uint8 weight.
      for (int from = 0; from < lanes; ++from) sum += __shfl_sync(kWholeWarp, raw, from, lanes);
    }
    const Real total = taps.needs_total() ? Taps<Real>::divisor(sum) : 1;
    if (band.totals != kAbsent && lane == 0 && d < band.axis.out) {
      table_at<double>(memory, band.totals)[d] = total;
    }
    largest = fmax(largest, (total < 0 ? low : high) / total);
  }
  return largest;
}

__global__ void __launch_bounds__(kTableThreads)
    survey_kernel(const __grid_constant__ Survey survey) {
  const int blocks = survey.blocks_per_band;
  const int index = (int(blockIdx.x) >= blocks) + (int(blockIdx.x) >= 2 * blocks);
  const int block = blockIdx.x - index * blocks, lane_bits = survey.lane_bits[index];
  const Band& band = survey.bands.of[index];
  std::byte* memory = survey.bands.memory;
  if (band.totals == kAbsent && band.votes == kAbsent) return;

  const double largest = with_coordinate_type(band.axis, [&](auto real) {
    return survey_rows<decltype(real)>(band, memory, lane_bits, block, blocks);
  });
  if (band.votes == kAbsent) return;

  uint32_t vote = 1u << interp_ext::fraction_bits(largest);
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    vote |= __shfl_down_sync(kWholeWarp, vote, distance);
  }
  uint32_t* warp_votes = shared_at<uint32_t>(0);
  if (threadIdx.x % kWarp == 0) warp_votes[threadIdx.x / kWarp] = vote;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (int warp = 1; warp < kTableThreads / kWarp; ++warp) vote |= warp_votes[warp];
  table_at<uint32_t>(memory, band.votes)[block] = vote;
}

__global__ void __launch_bounds__(kTableThreads, 2)
    table_kernel(const __grid_constant__ Bands bands) {
  const int job = blockIdx.x * kTableThreads + threadIdx.x;
  if (job < bands.jobs()) fill_tables(bands, bands.memory, job);
}

void launch_survey(const Bands& bands, const Context& context) {
  Survey survey{bands, 1, {}};
  for (int i = 0; i < kMaxAxes; ++i) {
    const Axis& axis = bands.of[i].axis;
    survey.lane_bits[i] = std::min(ceil_log2(window_bound(axis) / 4 + 1), ceil_log2(kWarp));
    if (bands.of[i].totals == kAbsent) continue;
    const int64_t threads = std::min(axis.out << survey.lane_bits[i], resident_threads(context));
    survey.blocks_per_band =
        std::max<int>(survey.blocks_per_band, ceil_div(threads, kTableThreads));
  }
  if (bands.method == Method::fixed_point) survey.blocks_per_band = kVoters;
  launch(survey_kernel, survey, kMaxAxes * survey.blocks_per_band, kTableThreads,
         kTableThreads / kWarp * sizeof(uint32_t), context, [&] { return kSurveyWork; });
}

}  // namespace

void build_tables(Bands& bands, const Context& context) {
  if (bands.bytes == 0) return;
  bands.memory = context.allocate(bands.bytes);
  if (bands.needs_survey()) launch_survey(bands, context);
  if (bands.jobs() == 0) return;
  launch(table_kernel, bands, ceil_div(bands.jobs(), kTableThreads), kTableThreads, 0, context,
         [&] { return kTablesWork; });
}

}  // namespace interp_ext::cuda
