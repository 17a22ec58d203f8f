#include "cuda/kernels/gather.h"
#include "cuda/kernels/sums.cuh"

namespace interp_ext::cuda {
namespace {

// `count` bits of an index, from bit `first` up.
__device__ __forceinline__ int bits_of(unsigned index, int first, int count) {
  return (index >> first) & ((1 << count) - 1);
}

// This thread's taps of a window are first, first + (1 << bits), and so on.
struct Turn {
  int first, bits;
};

__device__ __forceinline__ Turn turn_along(const Gather& plan, int band) {
  const Gather::Share& share = plan.shares[band];
  return {bits_of(blockIdx.x, share.part_shift, share.part_bits) << share.team_bits |
              bits_of(threadIdx.x, share.team_shift, share.team_bits),
          share.team_bits + share.part_bits};
}

// One position: where its targets are, and the windows that they read.
template <class Sum, TapSource taps>
struct Position {
  using Element = typename Sum::Element;
  using Value = typename Sum::Value;
  static constexpr int kRepeats = repeats_for(taps);
  using Values = Value[kRepeats];

  const Gather& plan;
  const Sum sum;
  const Place<int64_t> place;
  int repeats = 1;
  const Element* source;
  int counts[kMaxAxes];
  int64_t volume = 1;  // Of a box that is averaged.

  __device__ __forceinline__ Position(const Gather& plan, int64_t index)
      : plan(plan),
        sum(plan.bands, plan.conversion),
        place(locate(index, plan.positions)),
        source(static_cast<const Element*>(plan.source) + place.source) {
#pragma unroll
    for (int r = 1; r < kRepeats; ++r) {
      repeats += place.indices[kRepeatLabel] + r * plan.repeat_step < plan.repeat_length;
    }
#pragma unroll
    for (int b = 0; b < kMaxAxes; ++b) {
      const Span window = window_of(plan.bands.of[b], int(place.indices[b]));
      source += window.first * plan.tap_strides[b];
      counts[b] = int(window.size());
      if (taps == TapSource::boxes && !plan.bands.of[b].adjoint) volume *= counts[b];
    }
  }

  __device__ __forceinline__ Span window_of(const Band& band, int target) const {
    if constexpr (taps == TapSource::boxes) {
      if (band.sampler.kind == Kind::identity) return {0, 1};
      if (Sum::kHasAdjoint && band.adjoint) {
        return {first_reader<Kind::nearest, float>(band.sampler, band.axis, target),
                first_reader<Kind::nearest, float>(band.sampler, band.axis, target + 1)};
      }
      return with_kind<Kind::pool>(band.sampler.kind, [&](auto kind) {
        const Sample<decltype(kind)::value, float> sample(band.sampler, band.axis, target);
        return Span{sample.first, sample.end};
      });
    } else {
      if (!band.tabulated()) return {0, 1};
      const int64_t first = __ldg(table_at<int64_t>(plan.bands.memory, band.firsts) + target);
      return {first, first + __ldg(table_at<int32_t>(plan.bands.memory, band.counts) + target)};
    }
  }

  // A box's whole weight goes on its innermost axis. A sum of bytes is instead divided at the end.
  __device__ __forceinline__ Value box_weight() const {
    if constexpr (std::is_floating_point_v<Value>) return 1 / Value(volume);
    return 1;
  }

  template <int b>
  __device__ __forceinline__ Value weight_at(unsigned tap, Value of_box) const {
    const Band& band = plan.bands.of[b];
    if (taps == TapSource::boxes) return b == kMaxAxes - 1 ? of_box : 1;
    if (!Sum::kWeighs || !band.tabulated()) return 1;
    return __ldg(table_at<Value>(plan.bands.memory, band.weights) +
                 (unsigned(place.indices[b]) * band.target_stride + tap));
  }

  __device__ __forceinline__ static void add(Values& sums, Value weight, const Values& values) {
#pragma unroll
    for (int r = 0; r < kRepeats; ++r) sums[r] = Sum::add(sums[r], weight, values[r]);
  }

  // Sums this thread's taps along the axes from `b` on. Each axis has its own sum, as in a
  // separable filter. Taps of weight 0 are left out, or they would spread a NaN.
  template <int b>
  __device__ __forceinline__ void sum_from(const Element* from, Value of_box, Values& sums) const {
    constexpr int kBatch = b == kMaxAxes - 1 ? batch_for(taps) : 1;
    const Turn turn = turn_along(plan, b);
    const int64_t stride = plan.tap_strides[b] << turn.bits;
    from += turn.first * plan.tap_strides[b];
    unsigned tap = turn.first;
#pragma unroll 1
    for (int left = ((counts[b] - 1 - turn.first) >> turn.bits) + 1; left > 0; left -= kBatch) {
      Value weights[kBatch], values[kBatch][kRepeats] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i, tap += 1 << turn.bits, from = opaque(from + stride)) {
        const bool inside = i == 0 || i < left;
        weights[i] = inside || taps == TapSource::boxes ? weight_at<b>(tap, of_box) : 0;
        if constexpr (b < kMaxAxes - 1) {
          if (weights[i] != 0) sum_from<b + 1>(from, of_box, values[i]);
        } else {
#pragma unroll
          for (int r = 0; r < kRepeats; ++r) {
            const Element* address = from + r * plan.repeat_source_stride;
            values[i][r] = sum.widen(inside && r < repeats ? __ldg(address) : Element(0));
          }
        }
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (taps == TapSource::boxes || weights[i] != 0) add(sums, weights[i], values[i]);
      }
    }
  }

  __device__ __forceinline__ void sum_own_taps(Values& sums) const {
    if constexpr (taps != TapSource::untabulated) {
      sum_from<0>(source, box_weight(), sums);
    } else {
      const Turn turn = turn_along(plan, 0);
      visit_taps<Sum::kHasAdjoint>(plan.bands.of[0], plan.bands.memory, place.indices[0],
                                   turn.first, 1 << turn.bits, [&](Span, int64_t j, auto weight) {
                                     if (weight == 0) return;
                                     Values inner = {};
                                     sum_from<1>(source + j * plan.tap_strides[0], 1, inner);
                                     add(sums, sum.weight(weight), inner);
                                   });
    }
  }

  template <class Total>
  __device__ __forceinline__ void store(int repeat, Total total) const {
    if (repeat >= repeats) return;
    Element* target =
        static_cast<Element*>(plan.target) + place.target + repeat * plan.repeat_target_stride;
    if constexpr (std::is_same_v<Sum, ByteMean>) {
      *target = Element((2 * uint64_t(total) + volume) / (2 * volume));  // Rounds a half up.
    } else {
      *target = sum.narrow(Value(total));
    }
  }
};

// The most blocks for each multiprocessor that still leave a thread the registers that it needs.
template <class Sum, TapSource taps>
constexpr int kResidentBlocks =
    taps == TapSource::untabulated
        ? 1
        : (taps == TapSource::boxes ? 3 : 2) + (sizeof(typename Sum::Value) == 4);

template <class Sum, TapSource taps>
__global__ void __launch_bounds__(kGatherThreads, kResidentBlocks<Sum, taps>)
    gather_kernel(const __grid_constant__ Gather plan) {
  constexpr int kRepeats = repeats_for(taps);
  const int beyond_team = threadIdx.x >> (plan.adjacent_bits + plan.team_bits);
  const int64_t index =
      int64_t(blockIdx.x >> plan.part_bits) * (kGatherThreads >> plan.team_bits) +
      (beyond_team << plan.adjacent_bits | bits_of(threadIdx.x, 0, plan.adjacent_bits));
  const int64_t last = plan.positions.size - 1;
  // Threads past the end repeat the last position, because they must still reach the barriers.
  const Position<Sum, taps> position(plan, index < last ? index : last);
  typename Sum::Value sums[kRepeats] = {};
  position.sum_own_taps(sums);
  if constexpr (Sum::kWeighs)
    add_up_teams<kGatherThreads>(sums, plan.adjacent_bits, plan.team_bits);

  if (index > last || bits_of(threadIdx.x, plan.adjacent_bits, plan.team_bits) > 0) return;
#pragma unroll
  for (int r = 0; r < kRepeats; ++r) {
    if (plan.part_bits == 0) {
      position.store(r, sums[r]);
    } else {
      const int64_t at =
          (index * kRepeats + r) << plan.part_bits | bits_of(blockIdx.x, 0, plan.part_bits);
      static_cast<typename Sum::Value*>(plan.parts)[at] = sums[r];
    }
  }
}

// A warp adds up the parts of one target. Their total is a double, because there may be millions.
template <class Sum, TapSource taps>
__global__ void __launch_bounds__(kGatherThreads)
    parts_kernel(const __grid_constant__ Gather plan) {
  constexpr int kRepeats = repeats_for(taps);
  const int64_t target = int64_t(blockIdx.x) * (kGatherThreads / kWarp) + threadIdx.x / kWarp;
  if (target >= plan.positions.size * kRepeats) return;
  const auto* parts =
      static_cast<const typename Sum::Value*>(plan.parts) + (target << plan.part_bits);
  double total = 0;
#pragma unroll 4
  for (int part = threadIdx.x % kWarp; part < 1 << plan.part_bits; part += kWarp)
    total += __ldg(parts + part);
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    total += __shfl_down_sync(kWholeWarp, total, distance);
  if (threadIdx.x % kWarp == 0)
    Position<Sum, taps>(plan, target / kRepeats).store(target % kRepeats, total);
}

template <class Sum>
std::string kernel_name(const char* kernel, TapSource taps) {
  const char* const names[] = {", boxes>", ", tables>", ", untabulated>"};
  return kernel + ("<" + Sum::name()) + names[int(taps)];
}

const char* const kTeamBranches[] = {"within warps", "across warps", "in parts"};

using WeightedSums = Join<CommonSums, SumList<FixedPointSum, ByteSum<float>, ByteSum<double>>>;
template <TapSource taps>
using Sums = std::conditional_t<
    taps == TapSource::boxes, Join<CommonSums, SumList<ByteMean>>,
    std::conditional_t<taps == TapSource::tables, WeightedSums, Join<CopySums, WeightedSums>>>;

// Adding up the parts needs no weights, so one kernel serves for both sources of them.
constexpr TapSource for_parts(TapSource taps) { return std::min(taps, TapSource::tables); }

template <TapSource taps>
void launch_with(const Problem& problem, Gather& gather, const Context& context) {
  Sums<taps>::choose(problem, gather.bands.method, [&](auto sum) {
    using Sum = typename decltype(sum)::type;
    const int64_t targets = gather.positions.size * repeats_for(taps);
    if (gather.part_bits > 0)
      gather.parts = context.allocate((targets << gather.part_bits) * sizeof(typename Sum::Value));
    launch(gather_kernel<Sum, taps>, gather, gather.blocks, kGatherThreads, gather.shared_bytes,
           context, [&] {
             return Work{kernel_name<Sum>("gather", taps),
                         {kTeamBranches[gather.part_bits > 0 ? 2 : gather.shared_bytes > 0]},
                         gather.longest_loop};
           });
    if constexpr (Sum::kWeighs) {
      if (gather.part_bits == 0) return;
      launch(parts_kernel<Sum, for_parts(taps)>, gather, ceil_div(targets, kGatherThreads / kWarp),
             kGatherThreads, 0, context, [&] {
               return Work{kernel_name<Sum>("parts", for_parts(taps)),
                           {},
                           ceil_div(1 << gather.part_bits, kWarp)};
             });
    }
  });
}

template <TapSource taps>
void list_with(std::vector<Work>& all) {
  Sums<taps>::for_each([&](auto sum) {
    using Sum = typename decltype(sum)::type;
    all.push_back({kernel_name<Sum>("gather", taps),
                   {kTeamBranches, kTeamBranches + (Sum::kWeighs ? 3 : 1)}});
    if (taps == for_parts(taps)) all.push_back({kernel_name<Sum>("parts", taps)});
  });
}

}  // namespace

void launch_gather(const Problem& problem, Gather gather, const Context& context) {
  constexpr decltype(&launch_with<TapSource::boxes>) kLaunchers[] = {
      launch_with<TapSource::boxes>, launch_with<TapSource::tables>,
      launch_with<TapSource::untabulated>};
  kLaunchers[int(gather.taps)](problem, gather, context);
}

void list_gather(std::vector<Work>& all) {
  list_with<TapSource::boxes>(all);
  list_with<TapSource::tables>(all);
  list_with<TapSource::untabulated>(all);
}

}  // namespace interp_ext::cuda
