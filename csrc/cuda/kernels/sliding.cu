#include "cuda/kernels/sliding.h"
#include "cuda/kernels/tiling.cuh"

namespace interp_ext::cuda {
namespace {

// Filters source rows horizontally, for one thread's columns. If the source's pixels are
// `adjacent`, one address serves all of a column's taps.
template <class Sum, int taps, Access access, bool adjacent>
class RowFilter {
 public:
  using Element = typename Sum::Element;
  using Value = typename Sum::Value;
  static constexpr int kCount = sliding_columns(access, sizeof(Element), taps);
  using Values = Value[kCount];

  __device__ __forceinline__ RowFilter(const Sliding& plan, const Sum& sum,
                                       const Columns<access, kCount>& columns)
      : plan_(plan), sum_(sum) {
    const auto firsts = columns.look_up(firsts_of(plan, kPixelBand));
#pragma unroll
    for (int c = 0; c < kCount; ++c) {
      offsets_[c] =
          (firsts.at[c] - firsts_of(plan, kPixelBand)[0]) * unsigned(plan.from.pixel_stride) +
          columns.channel(c) * unsigned(plan.from.channel_stride);
    }
#pragma unroll
    for (int tap = 0; tap < taps; ++tap) {
      if (!Sum::kWeighs || tap >= plan.width(kPixelBand)) break;
      weights_[tap] = columns.look_up(weights_of<Value>(plan, kPixelBand, tap));
    }
  }

  // Moves to the plane of the tile's row `row`.
  __device__ __forceinline__ void start_plane(int row) {
    plane_ = source_of_row<Element>(plan_, row) +
             firsts_of(plan_, kPixelBand)[0] * plan_.from.pixel_stride;
  }

  // Filters `count` source rows from `first` on, for the tile's row `row`. Their loads overlap.
  template <int count>
  __device__ __forceinline__ void filter(int row, int first, Values* results) const {
    const Element* source = plane_ + uint64_t(unsigned(first)) * plan_.middle_stride;
    if constexpr (!Sum::kWeighs) {
      filter_row(source, results[0]);
    } else {
#pragma unroll
      for (int i = 0; i < count * kCount; ++i) results[i / kCount][i % kCount] = 0;
      int z = 0;
#pragma unroll 1
      do {
        const Value weight = weights_of<Value>(plan_, kOuterBand, z)[row];
        if (weight == 0) continue;
#pragma unroll
        for (int i = 0; i < count; ++i) {
          Values inner = {};
          filter_row(source + int64_t(i) * plan_.middle_stride, inner);
#pragma unroll
          for (int c = 0; c < kCount; ++c) {
            results[i][c] = Sum::add(results[i][c], weight, inner[c]);
          }
        }
      } while (source += plan_.outer_stride, ++z < plan_.width(kOuterBand));
    }
  }

 private:
  // A tap of weight 0 is not loaded. It may lie outside the source, or it could spread a NaN.
  __device__ __forceinline__ void filter_row(const Element* source, Values& sums) const {
    constexpr int kAtOnce = access == Access::channels ? kCount : 1;
#pragma unroll
    for (int c = 0; c < kCount; c += kAtOnce) {
      const Element* window = opaque(opaque(source) + offsets_[c]);
#pragma unroll
      for (int tap = 0; tap < taps; ++tap) {
        const Value weight = Sum::kWeighs ? weights_[tap].at[c] : 1;
        const Element* address = window + tap * (adjacent ? 1 : plan_.from.pixel_stride);
        if constexpr (access == Access::channels) {
          Packet<Element, kCount> packet{};
          if (weight != 0) packet.load(address);
#pragma unroll
          for (int i = 0; i < kCount; ++i) {
            sums[i] = Sum::add(sums[i], weight, sum_.widen(packet[i]));
          }
        } else {
          sums[c] =
              Sum::add(sums[c], weight, sum_.widen(weight != 0 ? __ldg(address) : Element(0)));
        }
      }
    }
  }

  const Sliding& plan_;
  const Sum& sum_;
  const Element* plane_;
  unsigned offsets_[kCount];
  Entries<Value, kCount> weights_[taps] = {};
};

// Moves source rows from `next` up to `end` into the window, `count` at a time.
template <int count, class Filter, class Value, int taps, int columns>
__device__ __forceinline__ void take_in(const Filter& filter, int row, int& next, int end,
                                        Value (&window)[taps][columns]) {
#pragma unroll 1
  for (; next + count <= end; next += count) {
#pragma unroll
    for (int i = count; i < taps; ++i) {
#pragma unroll
      for (int c = 0; c < columns; ++c) window[i - count][c] = window[i][c];
    }
    filter.template filter<count>(row, next, window + taps - count);
  }
}

template <class Sum, int taps, Access access, bool adjacent>
__device__ __forceinline__ void slide(const Sliding& plan, const Tile& tile) {
  using Filter = RowFilter<Sum, taps, access, adjacent>;
  using Value = typename Sum::Value;
  constexpr int kCount = Filter::kCount;
  // Loading two rows at once hides latency, if there are registers for it.
  constexpr bool kPairs =
      taps > 1 && (access == Access::channels || taps * kCount <= (adjacent && taps > 2 ? 16 : 8));
  const auto [strip, thread] = divide(int(threadIdx.x), plan.to.threads);
  int row = strip * plan.strip;
  const int end = min(row + plan.strip, tile.rows);
  const Columns<access, kCount> columns(plan, tile, plan.to, tile.pixels, thread);
  if (row >= end || columns.idle()) return;

  const Sum sum(plan.bands, plan.conversion);
  Filter filter(plan, sum, columns);
  const int width = plan.width(kMiddleBand), height = plan.middle_length.divisor;
  int plane_end = row + height - divide(tile.first_row + row, plan.middle_length).remainder;
#pragma unroll 1
  for (; row < end; plane_end += height) {
    filter.start_plane(row);
    // Its last `width` rows are the filtered source rows from `held` on.
    Value window[taps][kCount] = {};
    int held = -taps;
#pragma unroll 1
    for (; row < min(end, plane_end); ++row) {
      const int first = firsts_of(plan, kMiddleBand)[row];
      int next = max(first, held + width);
      if constexpr (kPairs) take_in<2>(filter, row, next, first + width, window);
      take_in<1>(filter, row, next, first + width, window);
      held = first;

      Value sums[kCount] = {};
#pragma unroll
      for (int i = 0; i < taps; ++i) {
        const int tap = i + width - taps;
        const Value weight = !Sum::kWeighs ? 1
                             : tap < 0     ? 0
                                           : weights_of<Value>(plan, kMiddleBand, tap)[row];
        if (weight == 0) continue;
#pragma unroll
        for (int c = 0; c < kCount; ++c) sums[c] = Sum::add(sums[c], weight, window[i][c]);
      }
      columns.store(plan, row, sum, sums);
    }
  }
}

template <class Sum>
constexpr bool kHasChannelPackets =
    has_channel_packets(!Sum::kWeighs, sizeof(typename Sum::Element));

template <class Sum, int taps>
__global__ void __launch_bounds__(kSlidingThreads,
                                  threads_with(sliding_registers(taps)) / kSlidingThreads)
    sliding_kernel(const __grid_constant__ Sliding plan) {
  const Tile tile = locate_tile(plan);
  fill_tile_tables<Sum>(plan, tile);
  if (plan.to.access == Access::pixels) {
    slide<Sum, taps, Access::pixels, true>(plan, tile);
  } else if (plan.to.access == Access::channels) {
    if constexpr (kHasChannelPackets<Sum>) slide<Sum, taps, Access::channels, false>(plan, tile);
  } else if (taps == 1 || plan.from.pixel_stride == 1) {
    slide<Sum, taps, Access::scattered, true>(plan, tile);
  } else {
    slide<Sum, taps, Access::scattered, false>(plan, tile);
  }
}

const char* target_branch(Access access, bool strided) {
  return access == Access::scattered && strided ? "to scattered, strided"
                                                : kTargetBranches[int(access)];
}

template <class Sum>
std::string kernel_name(int taps) {
  return "sliding<" + Sum::name() + ", " + std::to_string(taps) + ">";
}

using Sums = Join<CopySums, CommonSums>;

}  // namespace

void launch_sliding(const Problem& problem, const Sliding& sliding, const Context& context) {
  Sums::choose(problem, sliding.bands.method, [&](auto sum) {
    using Sum = typename decltype(sum)::type;
    auto kernel = sliding_kernel<Sum, 1 + Sum::kWeighs>;
    if constexpr (Sum::kWeighs) {
      if (sliding.taps == kMostSlidingTaps) kernel = sliding_kernel<Sum, kMostSlidingTaps>;
    }
    launch(kernel, sliding, sliding.blocks, sliding.threads, sliding.shared_bytes, context, [&] {
      return Work{
          kernel_name<Sum>(sliding.taps),
          {target_branch(sliding.to.access, Sum::kWeighs && sliding.from.pixel_stride != 1),
           kTapBranches[sliding.bands.bytes > 0]},
          std::max<int64_t>(filling_loop(sliding), sliding.strip * sliding.width(kOuterBand))};
    });
  });
}

void list_sliding(std::vector<Work>& all) {
  Sums::for_each([&](auto sum) {
    using Sum = typename decltype(sum)::type;
    for (const int taps : Sum::kWeighs ? std::vector{2, kMostSlidingTaps} : std::vector{1}) {
      all.push_back({kernel_name<Sum>(taps),
                     {kTapBranches[0], kTapBranches[1], kTargetBranches[0], kTargetBranches[1]}});
      if (kHasChannelPackets<Sum>) all.back().branches.push_back(kTargetBranches[2]);
      if (Sum::kWeighs) all.back().branches.push_back(target_branch(Access::scattered, true));
    }
  });
}

}  // namespace interp_ext::cuda
