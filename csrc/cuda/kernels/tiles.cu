#include "cuda/kernels/sums.cuh"
#include "cuda/kernels/tiles.h"

namespace interp_ext::cuda {
namespace {

// This block's part of the target, and the pixels of the source under it.
struct Tile {
  int first_row, rows, groups;
  int first_pixel, pixels;
  int first_channel, channels;
  int first_source_pixel, source_pixels;
};

template <class Sum>
constexpr int kPacket = packet_length(sizeof(typename Sum::Element), sizeof(typename Sum::Value));

// One column of a group of rows.
template <class Value>
struct alignas(16) Staged {
  Value rows[kGroupRows];
};

template <class Sum>
struct Shared {
  using Value = typename Sum::Value;

  Staged<Value>* staged;
  Group* groups;
  GroupTap<Value>* taps;
};

template <class Sum, int length>
__device__ __forceinline__ int longest(const int (&counts)[length]) {
  int most = 0;
#pragma unroll
  for (int i = 0; i < length; ++i) most = max(most, counts[i]);
  return Sum::kWeighs ? most : 1;
}

__device__ __forceinline__ Tile locate_tile(const Tiles& plan) {
  const auto [rest, channel_tile] = divide(int(blockIdx.x), plan.channel_tiles);
  const auto [row_tile, pixel_tile] = divide(rest, plan.pixel_tiles);
  Tile tile;
  tile.first_row = row_tile * plan.groups * kGroupRows;
  tile.rows = min(plan.groups * kGroupRows, int(plan.rows.size) - tile.first_row);
  tile.groups = (tile.rows + kGroupRows - 1) / kGroupRows;
  tile.first_pixel = pixel_tile * plan.pixels;
  tile.pixels = min(plan.pixels, int(plan.bands.of[kPixelBand].length) - tile.first_pixel);
  tile.first_channel = channel_tile * plan.tile_channels.divisor;
  tile.channels = min(int(plan.tile_channels.divisor), plan.channels - tile.first_channel);

  const Table<int> table(plan.bands, kPixelBand);
  tile.first_source_pixel = table.first(tile.first_pixel) & -plan.pixel_unit;
  tile.source_pixels = table.end(tile.first_pixel + tile.pixels - 1) - tile.first_source_pixel;
  return tile;
}

// Lists each row's taps in shared memory, once for all its columns. A last group that is not full
// repeats the last row, which is then stored more than once.
template <class Sum>
__device__ __forceinline__ void list_taps(const Tiles& plan, const Tile& tile,
                                          const Shared<Sum>& shared) {
  using Element = typename Sum::Element;
  using Value = typename Sum::Value;
  const Table<Value> outer(plan.bands, kOuterBand), middle(plan.bands, kMiddleBand);
  const int lanes = 1 << plan.lane_bits, lane = threadIdx.x & (lanes - 1);
#pragma unroll 1
  for (int row = threadIdx.x >> plan.lane_bits; row < tile.groups * kGroupRows;
       row += kTileThreads >> plan.lane_bits) {
    const Place<int> place = locate(tile.first_row + min(row, tile.rows - 1), plan.rows);
    const int z = place.indices[kOuterBand], y = place.indices[kMiddleBand];
    const int z_count = outer.count(z), y_count = middle.count(y);
    const Element* source =
        static_cast<const Element*>(plan.source) +
        (place.source + outer.first(z) * plan.outer_stride + middle.first(y) * plan.middle_stride +
         tile.first_source_pixel * plan.from.pixel_stride +
         tile.first_channel * plan.from.channel_stride);
    const int group = row / kGroupRows, r = row % kGroupRows;
    GroupTap<Value>* taps = shared.taps + group * plan.row_taps;
#pragma unroll 1
    for (int i = 0; i < z_count; ++i) {
#pragma unroll 2
      for (int j = lane; j < y_count; j += lanes) {
        GroupTap<Value>& tap = taps[i * y_count + j];
        const Value weight = Sum::kWeighs ? outer.weight(z, i) * middle.weight(y, j) : 1;
        tap.weights[r] = weight;
        tap.sources[r] =
            weight == 0 ? nullptr : source + (i * plan.outer_stride + j * plan.middle_stride);
      }
    }
#pragma unroll 1
    for (int i = z_count * y_count + lane; i < plan.row_taps; i += lanes) {
      taps[i].sources[r] = nullptr;
      taps[i].weights[r] = 0;
    }
    if (lane > 0) continue;
    shared.groups[group].taps[r] = z_count * y_count;
    shared.groups[group].targets[r] = static_cast<Element*>(plan.target) +
                                      (place.target + tile.first_pixel * plan.to.pixel_stride +
                                       tile.first_channel * plan.to.channel_stride);
  }
}

// One of a thread's columns. If it lies past the tile, it is clamped so that it is safe to load.
struct Column {
  int pixel, channel;
  unsigned offset;
  bool inside;
};

// A thread's columns in the tile's source or target. For a packet, only the first is recorded.
template <class Sum, Access access>
struct Columns {
  static constexpr bool kPacked = access != Access::scattered;
  static constexpr int kCount = columns_per_thread(access, kPacket<Sum>);

  int first, spacing;
  Column at[kPacked ? 1 : kCount];

  __device__ __forceinline__ Columns(const Tiles& plan, const Tile& tile, const Tiles::Side& side,
                                     int pixels, int thread)
      : first(kPacked ? thread * kCount : thread), spacing(side.threads.divisor) {
    if constexpr (access == Access::pixels) {
      at[0] = {first, 0, unsigned(first), first < pixels};
    } else {
#pragma unroll
      for (int i = 0; i < (kPacked ? 1 : kCount); ++i) {
        const auto [pixel, channel] = divide(first + i * spacing, plan.tile_channels);
        const int p = kPacked ? pixel : min(pixel, pixels - 1);
        const int c = kPacked ? channel : min(channel, tile.channels - 1);
        at[i] = {p, c, unsigned(p * int(side.pixel_stride) + c * int(side.channel_stride)),
                 pixel < pixels && channel < tile.channels};
      }
    }
  }

  __device__ __forceinline__ bool idle() const { return kPacked && !at[0].inside; }

  // Reads each column's entry from a table that has one for each pixel, from index `start` on.
  template <class T>
  __device__ __forceinline__ void look_up(const T* table, unsigned start,
                                          T (&entries)[kCount]) const {
    Packet<T, kCount> packet;
    if constexpr (access == Access::pixels) packet.load(table + (start + at[0].pixel));
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      entries[i] = access == Access::pixels ? packet[i]
                   : kPacked && i > 0       ? entries[0]
                                            : __ldg(table + (start + at[kPacked ? 0 : i].pixel));
    }
  }
};

// Loads a thread's columns of one source row, or zeros if `row` is null. Zeros keep a NaN out of
// the targets that do not read it, and need no branch in the sums, so all rows' loads overlap.
template <class Sum, Access access>
__device__ __forceinline__ auto load_row(const void* row, const Columns<Sum, access>& columns) {
  using Element = typename Sum::Element;
  constexpr int kCount = Columns<Sum, access>::kCount;
  const Element* source = static_cast<const Element*>(row);
  if constexpr (access == Access::scattered) {
    Packet<typename Packet<Element, kCount>::Word, kCount> elements{};
#pragma unroll
    for (int c = 0; c < kCount; ++c) {
      if (!Sum::kWeighs || source) elements.set(c, __ldg(source + columns.at[c].offset));
    }
    return elements;
  } else {
    Packet<Element, kCount> elements{};
    if (!Sum::kWeighs || source) elements.load(source + columns.at[0].offset);
    return elements;
  }
}

// Sums the source over the taps of each row, into shared memory.
template <class Sum, Access access>
__device__ __forceinline__ void sum_vertically(const Tiles& plan, const Tile& tile,
                                               const Shared<Sum>& shared) {
  using Value = typename Sum::Value;
  constexpr int kCount = Columns<Sum, access>::kCount;
  // Has two taps' loads in flight at once, if there are registers for them.
  constexpr int kUnroll = kCount * sizeof(Value) <= 16 ? 2 : 1;
  if (tile.source_pixels == 0) return;

  for (int item = threadIdx.x; item < tile.groups * int(plan.from.threads.divisor);
       item += kTileThreads) {
    const auto [group, thread] = divide(item, plan.from.threads);
    const Columns<Sum, access> columns(plan, tile, plan.from, tile.source_pixels, thread);
    if (columns.idle()) continue;

    const int taps = longest<Sum>(shared.groups[group].taps);
    Value sums[kGroupRows][kCount] = {};
#pragma unroll kUnroll
    for (int t = 0; t < taps; ++t) {
      const GroupTap<Value> tap = shared.taps[group * plan.row_taps + t];
      decltype(load_row(nullptr, columns)) rows[kGroupRows];
#pragma unroll
      for (int r = 0; r < kGroupRows; ++r) rows[r] = load_row(tap.sources[r], columns);
#pragma unroll
      for (int r = 0; r < kGroupRows; ++r) {
#pragma unroll
        for (int c = 0; c < kCount; ++c) {
          sums[r][c] = Sum::add(sums[r][c], tap.weights[r], Sum::widen(rows[r][c]));
        }
      }
    }

    const int start = kZeroColumns + group * plan.pitch + columns.first;
#pragma unroll
    for (int c = 0; c < kCount; ++c) {
      const Staged<Value> column{{sums[0][c], sums[1][c], sums[2][c], sums[3][c]}};
      if constexpr (access != Access::scattered) {
        shared.staged[padded(start) + c] = column;
      } else if (columns.at[c].inside) {
        shared.staged[padded(start + c * columns.spacing)] = column;
      }
    }
  }
}

// Sums the staged columns over the taps of each pixel, into the target.
template <class Sum, Access access>
__device__ __forceinline__ void sum_horizontally(const Tiles& plan, const Tile& tile,
                                                 const Shared<Sum>& shared, const Sum& sum) {
  using Value = typename Sum::Value;
  constexpr bool kPacked = access != Access::scattered;
  constexpr int kCount = Columns<Sum, access>::kCount;
  const int channels = access == Access::pixels ? 1 : plan.tile_channels.divisor;
  const Table<Value> table(plan.bands, kPixelBand);

  for (int item = threadIdx.x; item < tile.groups * int(plan.to.threads.divisor);
       item += kTileThreads) {
    const auto [group, thread] = divide(item, plan.to.threads);
    const Columns<Sum, access> columns(plan, tile, plan.to, tile.pixels, thread);
    if (columns.idle()) continue;

    int starts[kCount], counts[kCount];
    columns.look_up(table.firsts, tile.first_pixel, starts);
    int taps = Sum::kWeighs ? int(plan.bands.of[kPixelBand].width) : 1;
    if (taps > 2) {  // For up to two taps, reading the counts would cost more than it saves.
      columns.look_up(table.counts, tile.first_pixel, counts);
      taps = longest<Sum>(counts);
    }
    const int origin = kZeroColumns + group * plan.pitch;
#pragma unroll
    for (int c = 0; c < kCount; ++c) {
      starts[c] = origin + (starts[c] - tile.first_source_pixel) * channels +
                  columns.at[kPacked ? 0 : c].channel;
    }

    Value sums[kGroupRows][kCount] = {};
    // The first tap is summed even for an empty window, so its loads need not wait for the counts.
    int t = 0;
#pragma unroll 1
    do {
      Value weights[kCount] = {};
      if constexpr (Sum::kWeighs) {
        columns.look_up(table.weights, t * table.tap_stride + tile.first_pixel, weights);
      }
#pragma unroll
      for (int c = 0; c < kCount; ++c) {
        const int at = padded(!Sum::kWeighs || weights[c] != 0 ? starts[c] : 0);
        starts[c] += channels;
        const Staged<Value> column = shared.staged[access == Access::channels ? at + c : at];
#pragma unroll
        for (int r = 0; r < kGroupRows; ++r) {
          sums[r][c] = Sum::add(sums[r][c], weights[c], column.rows[r]);
        }
      }
    } while (++t < taps);

#pragma unroll
    for (int r = 0; r < kGroupRows; ++r) {
      auto* target = static_cast<typename Sum::Element*>(shared.groups[group].targets[r]);
      if constexpr (kPacked) {
        narrow_packet(sum, sums[r]).store(target + columns.at[0].offset);
      } else {
        const auto elements = narrow_packet(sum, sums[r]);
#pragma unroll
        for (int c = 0; c < kCount; ++c) {
          if (columns.at[c].inside) store_global(target + columns.at[c].offset, elements[c]);
        }
      }
    }
  }
}

// Six blocks for each multiprocessor allow a thread 80 registers.
template <class Sum>
__global__ void __launch_bounds__(kTileThreads, kFewRegisters<Sum> ? 6 : 5)
    tile_kernel(const __grid_constant__ Tiles plan) {
  using Value = typename Sum::Value;
  const Shared<Sum> shared{shared_at<Staged<Value>>(0), shared_at<Group>(plan.groups_offset),
                           shared_at<GroupTap<Value>>(plan.taps_offset)};
  const Tile tile = locate_tile(plan);
  if (threadIdx.x < kZeroColumns) shared.staged[threadIdx.x] = {};
  list_taps(plan, tile, shared);
  __syncthreads();

  if (plan.from.access == Access::scattered) {
    sum_vertically<Sum, Access::scattered>(plan, tile, shared);
  } else {
    sum_vertically<Sum, Access::channels>(plan, tile, shared);  // Also right for `pixels`.
  }
  const Sum sum(plan.bands, plan.byte_bias);
  __syncthreads();

  if (plan.to.access == Access::pixels) {
    sum_horizontally<Sum, Access::pixels>(plan, tile, shared, sum);
  } else if (plan.to.access == Access::channels) {
    sum_horizontally<Sum, Access::channels>(plan, tile, shared, sum);
  } else {
    sum_horizontally<Sum, Access::scattered>(plan, tile, shared, sum);
  }
}

template <class Sum>
Work describe(std::vector<std::string> branches, int64_t longest_loop = 1) {
  return {"tiles<" + name_of<Sum>() + ">", branches, longest_loop};
}

const char* const kSources[] = {"from scattered", "from packets", "from packets"};
const char* const kTargets[] = {"to scattered", "to pixels", "to channels"};

}  // namespace

void launch_tiles(const Problem& problem, const Tiles& tiles, const Context& context) {
  with_sum</*long_sums=*/false>(problem, tiles.bands.method, [&](auto sum) {
    using Sum = typename decltype(sum)::type;
    launch(tile_kernel<Sum>, tiles, tiles.blocks, kTileThreads, tiles.shared_bytes, context, [&] {
      return describe<Sum>({kSources[int(tiles.from.access)], kTargets[int(tiles.to.access)]},
                           tiles.longest_loop);
    });
  });
}

void list_tiles(std::vector<Work>& all) {
  for_each_sum</*long_sums=*/false>([&](auto sum) {
    all.push_back(describe<typename decltype(sum)::type>(
        {kSources[0], kSources[1], kTargets[0], kTargets[1], kTargets[2]}));
  });
}

}  // namespace interp_ext::cuda
