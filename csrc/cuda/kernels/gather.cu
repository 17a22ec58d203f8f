#include "cuda/kernels/gather.h"
#include "cuda/kernels/sums.cuh"

namespace interp_ext::cuda {
namespace {

// `count` bits of the thread's index, from bit `first` up.
__device__ __forceinline__ int thread_bits(int first, int count) {
  return (threadIdx.x >> first) & ((1 << count) - 1);
}

// Which of a window's taps this thread starts at.
__device__ __forceinline__ int first_tap(const Gather& plan, int label) {
  const int inner_bits = (label < 2 ? plan.axis_bits[2] : 0) + (label < 1 ? plan.axis_bits[1] : 0);
  return thread_bits(plan.adjacent_bits + inner_bits, plan.axis_bits[label]);
}

// Computes the sums of one position, over this thread's share of the taps. Taps of weight 0 are
// skipped, or they would spread a NaN.
template <class Sum>
struct Gatherer {
  using Element = typename Sum::Element;
  using Value = typename Sum::Value;
  using Values = Value[kRepeats];

  const Gather& plan;
  std::byte* memory;
  const Place<int64_t>& place;
  int repeats;

  __device__ __forceinline__ void load(const Element* source, Values& values) const {
#pragma unroll
    for (int r = 0; r < kRepeats; ++r) {
      values[r] = Sum::widen(__ldg(source + (r < repeats ? r * plan.repeat_source_stride : 0)));
    }
  }

  __device__ __forceinline__ static void add(Values& sums, Value weight, const Values& values) {
#pragma unroll
    for (int r = 0; r < kRepeats; ++r) sums[r] = Sum::add(sums[r], weight, values[r]);
  }

  // Sums over the axes from `label` on. Each axis has its own sum, as in a separable filter.
  template <int label>
  __device__ __forceinline__ void sum_tabulated(const Element* source, Values& sums) const {
    if constexpr (label == kMaxAxes) {
      load(source, sums);
    } else {
      const Band& band = plan.bands.of[label];
      const int target = int(place.indices[label]);
      source += table_at<int64_t>(memory, band.firsts)[target] * plan.tap_strides[label];
      if constexpr (Sum::kWeighs) {
        const Value* weights = table_at<Value>(memory, band.weights) + target * band.target_stride;
        const int count = table_at<int32_t>(memory, band.counts)[target];
#pragma unroll 1
        for (int tap = first_tap(plan, label); tap < count; tap += 1 << plan.axis_bits[label]) {
          if (weights[tap] == 0) continue;
          Values inner = {};
          sum_tabulated<label + 1>(source + tap * plan.tap_strides[label], inner);
          add(sums, weights[tap], inner);
        }
      } else {
        sum_tabulated<label + 1>(source, sums);
      }
    }
  }

  // The same, where the first axis has no table.
  template <int tables>
  __device__ __forceinline__ void sum_computed(const Sum& sum, const Element* source,
                                               Values& sums) const {
    visit_taps(plan.bands.of[0], memory, place.indices[0], first_tap(plan, 0),
               1 << plan.axis_bits[0], [&](Span, int64_t j, auto weight) {
                 if (weight == 0) return;
                 Values inner = {};
                 sum_tabulated<kMaxAxes - tables>(source + j * plan.tap_strides[0], inner);
                 add(sums, sum.weight(weight), inner);
               });
  }
};

// Adds up the sums of each team, into its first thread. The whole block must call it.
template <class Value>
__device__ __forceinline__ void add_up_team(const Gather& plan, Value (&sums)[kRepeats]) {
  Value* exchange = shared_at<Value>(0);
  for (int bit = plan.adjacent_bits + plan.team_bits - 1; bit >= plan.adjacent_bits; --bit) {
    const int distance = 1 << bit;
    if (distance < kWarp) {
#pragma unroll
      for (Value& sum : sums) sum += __shfl_down_sync(kWholeWarp, sum, distance);
      continue;
    }
#pragma unroll
    for (int r = 0; r < kRepeats; ++r) exchange[r * kGatherThreads + threadIdx.x] = sums[r];
    __syncthreads();
#pragma unroll
    for (int r = 0; r < kRepeats; ++r) {
      sums[r] += exchange[r * kGatherThreads + (threadIdx.x ^ distance)];
    }
    __syncthreads();
  }
}

// Resizes the positions of one block, from `first` on. The whole block must call it.
template <class Sum, int tables>
__device__ __forceinline__ void gather_positions(const Gather& plan, std::byte* memory,
                                                 int64_t first) {
  using Element = typename Sum::Element;
  const int beyond_team = threadIdx.x >> (plan.adjacent_bits + plan.team_bits);
  const int64_t position =
      first + (beyond_team << plan.adjacent_bits | thread_bits(0, plan.adjacent_bits));
  const int64_t last = plan.positions.size - 1;
  // Threads past the end repeat the last position, because they must still reach the barriers.
  const Place<int64_t> place = locate(position < last ? position : last, plan.positions);
  int repeats = 1;
#pragma unroll
  for (int r = 1; r < kRepeats; ++r) {
    repeats += place.indices[kRepeatLabel] + r * plan.repeat_step < plan.repeat_length;
  }

  const Sum sum(plan.bands, plan.byte_bias);
  const Gatherer<Sum> gatherer{plan, memory, place, repeats};
  const Element* source = static_cast<const Element*>(plan.source) + place.source;
  typename Sum::Value sums[kRepeats] = {};
  if constexpr (tables == kMaxAxes) {
    gatherer.template sum_tabulated<0>(source, sums);
  } else {
    gatherer.template sum_computed<tables>(sum, source, sums);
  }
  if constexpr (Sum::kWeighs) add_up_team(plan, sums);

  if (position > last || thread_bits(plan.adjacent_bits, plan.team_bits) > 0) return;
  Element* target = static_cast<Element*>(plan.target) + place.target;
#pragma unroll
  for (int r = 0; r < kRepeats; ++r) {
    if (r < repeats) target[r * plan.repeat_target_stride] = sum.narrow(sums[r]);
  }
}

// The most blocks for each multiprocessor that still leave a thread the registers that it needs.
template <class Sum, int tables>
constexpr int kResidentBlocks = tables == 0         ? 2
                                : tables < kMaxAxes ? 1
                                                    : 2 + kFewRegisters<Sum>;

// `tables` is how many axes have a table: all, all but the first, or 0 if the first is the only
// resized axis and has none.
template <class Sum, int tables>
__global__ void __launch_bounds__(kGatherThreads, kResidentBlocks<Sum, tables>)
    gather_kernel(const __grid_constant__ Gather plan) {
  const int64_t per_block = kGatherThreads >> plan.team_bits;
  if constexpr (tables < kMaxAxes) {
    gather_positions<Sum, tables>(plan, plan.bands.memory, blockIdx.x * per_block);
  } else {
    std::byte* memory = plan.bands.memory;
    if (plan.fills_tables) {
      memory = shared_at<std::byte>(plan.tables_offset);
#pragma unroll 1
      for (int job = threadIdx.x; job < plan.bands.jobs(); job += kGatherThreads) {
        fill_tables(plan.bands, memory, job);
      }
      __syncthreads();
    }
    for (int64_t block = blockIdx.x; block * per_block < plan.positions.size; block += gridDim.x) {
      gather_positions<Sum, tables>(plan, memory, block * per_block);
    }
  }
}

template <class Sum>
std::string kernel_name(int tables) {
  return "gather<" + name_of<Sum>() + ", " + std::to_string(tables) + " tables>";
}

const char* const kFillings[] = {"fills none", "fills tables"};
const char* const kTeams[] = {"no team", "warp team", "block team"};

}  // namespace

void launch_gather(const Problem& problem, const Gather& gather, const Context& context) {
  with_sum</*long_sums=*/true>(problem, gather.bands.method, [&](auto sum) {
    using Sum = typename decltype(sum)::type;
    const Band* bands = gather.bands.of;
    const int tables = bands[0].tabulated() ? kMaxAxes : bands[1].tabulated() ? kMaxAxes - 1 : 0;
    auto kernel = tables == kMaxAxes ? gather_kernel<Sum, kMaxAxes> : gather_kernel<Sum, 0>;
    if constexpr (!std::is_same_v<Sum, FixedPointSum>) {  // That has only one axis.
      if (tables == kMaxAxes - 1) kernel = gather_kernel<Sum, kMaxAxes - 1>;
    }
    launch(kernel, gather, gather.blocks, kGatherThreads, gather.shared_bytes, context, [&] {
      const int team = (gather.team_bits > 0) + (gather.tables_offset > 0);
      return Work{kernel_name<Sum>(tables),
                  {kFillings[gather.fills_tables], kTeams[team]},
                  bands[0].width * bands[1].width * bands[2].width >> gather.team_bits};
    });
  });
}

void list_gather(std::vector<Work>& all) {
  for_each_sum</*long_sums=*/true>([&](auto sum) {
    using Sum = typename decltype(sum)::type;
    constexpr bool kFixed = std::is_same_v<Sum, FixedPointSum>;
    const bool long_sum = sizeof(typename Sum::Value) == 8 && !std::is_same_v<Sum, Float64Sum> &&
                          !std::is_same_v<Sum, ByteSum>;
    for (const int tables : {0, kMaxAxes - 1, kMaxAxes}) {
      if (kFixed && tables == kMaxAxes - 1) continue;
      Work& work = all.emplace_back(Work{kernel_name<Sum>(tables), {kFillings[0]}});
      // Fixed point needs a survey first, and a long sum's weights don't fit in shared memory.
      if (tables == kMaxAxes && !kFixed && !(long_sum && sizeof(typename Sum::Element) == 2))
        work.branches.push_back(kFillings[1]);
      work.branches.insert(work.branches.end(), kTeams + 2 * long_sum,
                           kTeams + (Sum::kWeighs ? 3 : 1));
    }
  });
}

}  // namespace interp_ext::cuda
