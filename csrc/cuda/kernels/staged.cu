#include "cuda/kernels/staged.h"
#include "cuda/kernels/tiling.cuh"

namespace interp_ext::cuda {
namespace {

template <class Sum, Access access>
constexpr int kColumns = columns_per_thread(
    access, packet_length(sizeof(typename Sum::Element), sizeof(typename Sum::Value)));

// One value for each row of a group.
template <class T>
using Group = Entries<T, kGroupRows>;

// The source pixels under a tile.
struct Sources {
  int first, count;
};

__device__ __forceinline__ Sources find_sources(const Staged& plan, const Tile& tile) {
  const int* firsts = firsts_of(plan, kPixelBand);
  const int first = firsts[0] & -plan.pixel_unit;
  // The zeros that pad the last window may reach further than any real tap.
  return {first, min(firsts[tile.pixels - 1] + plan.width(kPixelBand) - first, plan.source_pixels)};
}

// Shares out the sums of a tile, with `threads` of them in each group, among teams. Each member
// calls `add(group, columns, member, sums)`, and the first then `finish(group, columns, sums)`.
template <class Sum, Access access, class Add, class Finish>
__device__ __forceinline__ void share_out(const Staged& plan, const Tile& tile,
                                          const Tiling::Side& side, int pixels, int team_bits,
                                          Add add, Finish finish) {
  constexpr int kCount = kColumns<Sum, access>;
  const int items = (tile.rows + kGroupRows - 1) / kGroupRows * side.threads.divisor;
  // Members are the high bits of a lane, so that neighbouring lanes still take neighbouring
  // columns.
  const int teams = kWarp >> team_bits, member = threadIdx.x % kWarp << team_bits >> 5;
#pragma unroll 1
  for (int base = threadIdx.x / kWarp * teams; base < items; base += plan.threads >> team_bits) {
    const int item = base + (threadIdx.x & (teams - 1));
    const auto [group, thread] = divide(item, side.threads);
    const Columns<access, kCount> columns(plan, tile, side, pixels, thread);
    const bool busy = item < items && !columns.idle();
    typename Sum::Value sums[kGroupRows][kCount] = {};
    if (busy) add(group, columns, member, sums);
#pragma unroll 1
    for (int distance = kWarp / 2; distance >= teams; distance /= 2) {
#pragma unroll
      for (int i = 0; i < kGroupRows * kCount; ++i) {
        sums[i / kCount][i % kCount] +=
            __shfl_down_sync(kWholeWarp, sums[i / kCount][i % kCount], distance);
      }
    }
    if (busy && member == 0) finish(group, columns, sums);
  }
}

// Loads a thread's columns of one source row, or zeros if it is not `wanted`. Zeros keep a NaN out
// of the targets that do not read it, and need no branch in the sums, so all rows' loads overlap.
template <class Element, Access access, int count>
__device__ __forceinline__ auto load_row(const Element* row, const Columns<access, count>& columns,
                                         bool wanted) {
  if constexpr (access == Access::scattered) {
    Packet<typename Packet<Element, count>::Word, count> elements{};
#pragma unroll
    for (int c = 0; c < count; ++c) {
      if (wanted) elements.set(c, __ldg(row + columns.at[c].offset));
    }
    return elements;
  } else {
    Packet<Element, count> elements{};
    if (wanted) elements.load(row);
    return elements;
  }
}

// Sums the source over the taps of each row, into shared memory.
template <class Sum, Access access>
__device__ __forceinline__ void sum_vertically(const Staged& plan, const Tile& tile,
                                               Sources sources, const Sum& sum) {
  using Element = typename Sum::Element;
  using Value = typename Sum::Value;
  constexpr int kCount = kColumns<Sum, access>;
  // Has two taps' loads in flight at once, if there are registers for them.
  constexpr int kUnroll = kCount * sizeof(Value) <= 16 && access != Access::scattered ? 2 : 1;

  const auto add = [&](int group, const auto& columns, int member, auto& sums) {
    const int row = group * kGroupRows;
    const int64_t start =
        sources.first * plan.from.pixel_stride + (columns.kPacked ? columns.at[0].offset : 0);
    const auto firsts = entries_at<kGroupRows>(firsts_of(plan, kMiddleBand) + row);
    const Element* windows[kGroupRows];
#pragma unroll
    for (int r = 0; r < kGroupRows; ++r) {
      windows[r] = source_of_row<Element>(plan, row + r) +
                   (start + int64_t(unsigned(firsts.at[r])) * plan.middle_stride);
    }
    const int team = 1 << plan.vertical_team_bits;
    const bool along_z = plan.vertical_team_band == kOuterBand;
#pragma unroll 1
    for (int z = along_z ? member : 0; z < plan.width(kOuterBand); z += along_z ? team : 1) {
      const auto outer = entries_at<kGroupRows>(weights_of<Value>(plan, kOuterBand, z) + row);
#pragma unroll kUnroll
      for (int y = along_z ? 0 : member; y < plan.width(kMiddleBand); y += along_z ? 1 : team) {
        const int64_t offset =
            int64_t(unsigned(z)) * plan.outer_stride + int64_t(unsigned(y)) * plan.middle_stride;
        auto weights = entries_at<kGroupRows>(weights_of<Value>(plan, kMiddleBand, y) + row);
        decltype(load_row(windows[0], columns, true)) rows[kGroupRows];
#pragma unroll
        for (int r = 0; r < kGroupRows; ++r) {
          weights.at[r] *= outer.at[r];
          rows[r] = load_row(opaque(windows[r] + offset), columns, weights.at[r] != 0);
        }
#pragma unroll
        for (int r = 0; r < kGroupRows; ++r) {
#pragma unroll
          for (int c = 0; c < kCount; ++c)
            sums[r][c] = Sum::add(sums[r][c], weights.at[r], sum.widen(rows[r][c]));
        }
      }
    }
  };
  const auto stage = [&](int group, const auto& columns, const auto& sums) {
    const int start = kZeroColumns + group * plan.pitch + columns.first;
#pragma unroll
    for (int c = 0; c < kCount; ++c) {
      const Group<Value> column{{sums[0][c], sums[1][c], sums[2][c], sums[3][c]}};
      if constexpr (access != Access::scattered) {
        shared_at<Group<Value>>(0)[padded(start) + c] = column;
      } else if (columns.at[c].inside) {
        shared_at<Group<Value>>(0)[padded(start + c * columns.spacing)] = column;
      }
    }
  };
  share_out<Sum, access>(plan, tile, plan.from, sources.count, plan.vertical_team_bits, add, stage);
}

// Sums the staged columns over the taps of each pixel, into the target.
template <class Sum, Access access>
__device__ __forceinline__ void sum_horizontally(const Staged& plan, const Tile& tile,
                                                 Sources sources, const Sum& sum) {
  using Value = typename Sum::Value;
  constexpr int kCount = kColumns<Sum, access>;
  const int channels = access == Access::pixels ? 1 : plan.tile_channels.divisor;

  const auto add = [&](int group, const auto& columns, int member, auto& sums) {
    auto starts = columns.look_up(firsts_of(plan, kPixelBand));
#pragma unroll
    for (int c = 0; c < kCount; ++c) {
      starts.at[c] = kZeroColumns + group * plan.pitch + (starts.at[c] - sources.first) * channels +
                     columns.channel(c);
    }
#pragma unroll 1
    for (int tap = member; tap < plan.width(kPixelBand); tap += 1 << plan.horizontal_team_bits) {
      const auto weights = columns.look_up(weights_of<Value>(plan, kPixelBand, tap));
#pragma unroll
      for (int c = 0; c < kCount; ++c) {
        const int at = padded(weights.at[c] != 0 ? starts.at[c] + tap * channels : 0);
        const auto column = shared_at<Group<Value>>(0)[access == Access::channels ? at + c : at];
#pragma unroll
        for (int r = 0; r < kGroupRows; ++r)
          sums[r][c] = Sum::add(sums[r][c], weights.at[c], column.at[r]);
      }
    }
  };
  const auto store = [&](int group, const auto& columns, const auto& sums) {
#pragma unroll
    for (int r = 0; r < kGroupRows; ++r) {
      const int row = group * kGroupRows + r;
      if (r == 0 || row < tile.rows) columns.store(plan, row, sum, sums[r]);
    }
  };
  share_out<Sum, access>(plan, tile, plan.to, tile.pixels, plan.horizontal_team_bits, add, store);
}

template <class Sum>
__global__ void __launch_bounds__(threads_with(kStagedRegisters), 1)
    staged_kernel(const __grid_constant__ Staged plan) {
  const Tile tile = locate_tile(plan);
  if (threadIdx.x < kZeroColumns) shared_at<Group<typename Sum::Value>>(0)[threadIdx.x] = {};
  fill_tile_tables<Sum>(plan, tile);

  const Sources sources = find_sources(plan, tile);
  const Sum sum(plan.bands, plan.conversion);
  if (plan.from.access == Access::scattered) {
    sum_vertically<Sum, Access::scattered>(plan, tile, sources, sum);
  } else {
    sum_vertically<Sum, Access::channels>(plan, tile, sources, sum);  // Also right for `pixels`.
  }
  __syncthreads();

  if (plan.to.access == Access::pixels) {
    sum_horizontally<Sum, Access::pixels>(plan, tile, sources, sum);
  } else if (plan.to.access == Access::channels) {
    sum_horizontally<Sum, Access::channels>(plan, tile, sources, sum);
  } else {
    sum_horizontally<Sum, Access::scattered>(plan, tile, sources, sum);
  }
}

template <class Sum>
std::string kernel_name() {
  return "staged<" + Sum::name() + ">";
}

const char* const kSourceBranches[] = {"from scattered", "from packets"};
const char* const kTeamBranches[] = {"vertical teams", "horizontal teams"};

using Sums = Join<CommonSums, SumList<FixedPointSum, ByteSum<float>>>;

}  // namespace

void launch_staged(const Problem& problem, const Staged& staged, const Context& context) {
  Sums::choose(problem, staged.bands.method, [&](auto sum) {
    using Sum = typename decltype(sum)::type;
    launch(staged_kernel<Sum>, staged, staged.blocks, staged.threads, staged.shared_bytes, context,
           [&] {
             Work work{
                 kernel_name<Sum>(),
                 {kSourceBranches[staged.from.access != Access::scattered],
                  kTargetBranches[int(staged.to.access)], kTapBranches[staged.bands.bytes > 0]},
                 staged.longest_loop};
             if (staged.vertical_team_bits > 0) work.branches.push_back(kTeamBranches[0]);
             if (staged.horizontal_team_bits > 0) work.branches.push_back(kTeamBranches[1]);
             return work;
           });
  });
}

void list_staged(std::vector<Work>& all) {
  Sums::for_each([&](auto sum) {
    using Sum = typename decltype(sum)::type;
    all.push_back({kernel_name<Sum>(),
                   {kSourceBranches[0], kSourceBranches[1], kTargetBranches[0], kTargetBranches[1],
                    kTargetBranches[2], kTeamBranches[0], kTeamBranches[1], kTapBranches[1]}});
    if (Sum::kLastKind >= Kind::nearest) all.back().branches.push_back(kTapBranches[0]);
  });
}

}  // namespace interp_ext::cuda
