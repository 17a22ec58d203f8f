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
  int lane_bits[kMaxAxes];  // 1 << this many threads share a window.
};

// Stores the totals of this thread's windows, and returns the largest weight that it saw.
template <class Real>
__device__ __forceinline__ double survey_rows(const Band& band, std::byte* memory, int lane_bits,
                                              int block, int blocks) {
  const int lanes = 1 << lane_bits, lane = threadIdx.x & (lanes - 1);
  const int rows_per_block = kTableThreads >> lane_bits;
  const bool votes = band.votes != kAbsent;
  double largest = 0;
  // Every thread of a block loops equally often, because all must take part in adding up.
  for (int64_t base = int64_t(block) * rows_per_block; base < band.axis.out;
       base += int64_t(blocks) * rows_per_block) {
    const int64_t d = base + (threadIdx.x >> lane_bits);
    const Taps<Real> taps(band.axis, d < band.axis.out ? d : band.axis.out - 1);
    const int64_t longest = window_bound(band.axis);
    double sum[1] = {}, low = 0, high = 0;
#pragma unroll 1
    for (int64_t k = lane; k - lane < longest; k += lanes) {
      const double raw = k < taps.window.size() ? taps.raw_weight(taps.window.first + k) : 0;
      if (!votes) {
        sum[0] += raw;
        continue;
      }
      low = fmin(low, raw);
      high = fmax(high, raw);
      // Adds in the same order as the CPU, because the total's last bit can change a uint8 weight.
      for (int from = 0; from < lanes; ++from) sum[0] += __shfl_sync(kWholeWarp, raw, from, lanes);
    }
    if (!votes) add_up_teams<kTableThreads>(sum, 0, lane_bits);
    const Real total = taps.needs_total() ? Taps<Real>::divisor(sum[0]) : 1;
    if (band.totals != kAbsent && lane == 0 && d < band.axis.out) {
      table_at<double>(memory, band.totals)[d] = total;
    }
    if (votes) largest = fmax(largest, (total < 0 ? low : high) / total);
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
  if (job >= bands.jobs()) return;
  std::byte* memory = bands.memory;
  const Band& band = bands.of[(job >= bands.of[1].first_job) + (job >= bands.of[2].first_job)];
  const int lanes = 1 << band.lane_bits;
  const int target = (job - band.first_job) >> band.lane_bits;
  const int lane = (job - band.first_job) & (lanes - 1);
  if (target >= band.length) return;

  const int bits = fraction_bits(band, memory);
  const auto write = [&](int tap, auto weight) {
    const int at = target * band.target_stride + tap * band.tap_stride;
    if (bands.method == Method::float32) {
      table_at<float>(memory, band.weights)[at] = float(weight);
    } else if (bands.method == Method::float64) {
      table_at<double>(memory, band.weights)[at] = weight;
    } else if (bands.method == Method::fixed_point) {
      table_at<int32_t>(memory, band.weights)[at] = quantize(weight, bits);
    }
  };
  const Span window =
      visit_taps(band, memory, target, lane, lanes,
                 [&](Span window, int64_t j, auto w) { write(int(j - window.first), w); });
#pragma unroll 1
  for (int tap = int(window.size()) + lane; tap < band.width; tap += lanes) write(tap, 0.0f);

  if (lane > 0) return;
  table_at<int32_t>(memory, band.counts)[target] = int32_t(window.size());
  if (bands.order == TableOrder::by_tap) {
    table_at<int32_t>(memory, band.firsts)[target] = int32_t(window.first);
  } else {
    table_at<int64_t>(memory, band.firsts)[target] = window.first;
  }
}

void launch_survey(const Bands& bands, const Context& context) {
  const bool votes = bands.method == Method::fixed_point;
  Survey survey{bands, votes ? kVoters : 1, {}};
  for (int i = 0; i < kMaxAxes; ++i) {
    const Axis& axis = bands.of[i].axis;
    survey.lane_bits[i] =
        std::min(ceil_log2(window_bound(axis) / 4 + 1), ceil_log2(votes ? kWarp : kTableThreads));
    if (bands.of[i].totals == kAbsent || votes) continue;
    const int64_t threads = std::min(axis.out << survey.lane_bits[i], resident_threads(context));
    survey.blocks_per_band =
        std::max<int>(survey.blocks_per_band, ceil_div(threads, kTableThreads));
  }
  const int shared_bytes =
      votes ? kTableThreads / kWarp * sizeof(uint32_t) : kTableThreads * sizeof(double);
  launch(survey_kernel, survey, kMaxAxes * survey.blocks_per_band, kTableThreads, shared_bytes,
         context, [&] {
           Work work{"survey", {kSurveyWork.branches[votes]}};
           for (int i = 0; i < kMaxAxes; ++i) {
             const Band& band = bands.of[i];
             if (band.totals == kAbsent && band.votes == kAbsent) continue;
             const int64_t windows = ceil_div(band.axis.out << survey.lane_bits[i],
                                              survey.blocks_per_band * kTableThreads);
             work.longest_loop =
                 std::max(work.longest_loop,
                          windows * ceil_div(window_bound(band.axis), 1 << survey.lane_bits[i]));
           }
           return work;
         });
}

}  // namespace

void build_tables(Bands& bands, const Context& context) {
  if (bands.bytes == 0) return;
  bands.memory = context.allocate(bands.bytes);
  if (bands.needs_survey()) launch_survey(bands, context);
  if (bands.jobs() == 0) return;
  launch(table_kernel, bands, ceil_div(bands.jobs(), kTableThreads), kTableThreads, 0, context,
         [&] {
           Work work = kTablesWork;
           for (const Band& band : bands.of) {
             if (band.tabulated())
               work.longest_loop =
                   std::max(work.longest_loop, ceil_div(band.width, 1 << band.lane_bits));
           }
           return work;
         });
}

}  // namespace interp_ext::cuda
