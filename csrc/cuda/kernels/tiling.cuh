// Finds a block's tile, fills its tables, and shares its columns out among the threads.
#pragma once

#include "cuda/kernels/sums.cuh"
#include "cuda/kernels/tiling.h"

namespace interp_ext::cuda {

// This block's part of the target.
struct Tile {
  int first_row, rows;
  int first_pixel, pixels;
  int first_channel, channels;
};

__device__ __forceinline__ Tile locate_tile(const Tiling& plan) {
  const auto [rest, channel_tile] = divide(int(blockIdx.x), plan.channel_tiles);
  const auto [row_tile, pixel_tile] = divide(rest, plan.pixel_tiles);
  Tile tile;
  tile.first_row = row_tile * plan.tile_rows;
  tile.rows = min(plan.tile_rows, int(plan.rows.size) - tile.first_row);
  tile.first_pixel = pixel_tile * plan.tile_pixels;
  tile.pixels = min(plan.tile_pixels, int(plan.bands.of[kPixelBand].length) - tile.first_pixel);
  tile.first_channel = channel_tile * plan.tile_channels.divisor;
  tile.channels = min(int(plan.tile_channels.divisor), plan.channels - tile.first_channel);
  return tile;
}

__device__ __forceinline__ int* firsts_of(const Tiling& plan, int band) {
  return shared_at<int>(plan.tables[band].firsts);
}

template <class Weight>
__device__ __forceinline__ Weight* weights_of(const Tiling& plan, int band, int tap) {
  return shared_at<Weight>(plan.tables[band].weights) + tap * plan.tables[band].entries;
}

// Neighbouring entries of a table, which are loaded together.
template <class T, int length>
struct alignas(length * sizeof(T) < 16 ? length * sizeof(T) : 16) Entries {
  T at[length];
};

template <int length, class T>
__device__ __forceinline__ Entries<T, length> entries_at(const T* first) {
  return *reinterpret_cast<const Entries<T, length>*>(first);
}

// Fills a band's table. `taps_of(target, write)` must call `write(first, weight_of)`, with the
// target's first source and a function that gives the weight of any source.
template <class Sum, class TapsOf>
__device__ __forceinline__ void fill_table(const Tiling& plan, const Tile& tile, int band,
                                           TapsOf taps_of) {
  const TileTable& table = plan.tables[band];
  const int width = plan.width(band), lanes = 1 << table.lane_bits;
  const int last_first = int(source_length(plan.bands.of[band])) - width;
  const int thread = int(threadIdx.x) - table.first_thread;
#pragma unroll 1
  for (int job = thread < 0 ? thread + plan.threads : thread; job < table.entries * lanes;
       job += plan.threads) {
    const int entry = job >> table.lane_bits, lane = job & (lanes - 1);
    // Entries past the tile's end repeat its last.
    int target = tile.first_pixel + min(entry, tile.pixels - 1);
    if (band != kPixelBand) {
      const auto [rest, y] = divide(tile.first_row + min(entry, tile.rows - 1), plan.middle_length);
      target = band == kMiddleBand ? y : divide(rest, plan.outer_length).remainder;
    }
    taps_of(target, [&](int first, auto weight_of) {
      first = min(first, last_first);
      if (lane == 0) firsts_of(plan, band)[entry] = first;
      if constexpr (Sum::kWeighs) {
#pragma unroll 1
        for (int tap = lane; tap < width; tap += lanes) {
          weights_of<typename Sum::Value>(plan, band, tap)[entry] = weight_of(first + tap);
        }
      }
    });
  }
}

template <class Sum, Kind kind>
__device__ __forceinline__ void compute_table(const Tiling& plan, const Tile& tile, int band) {
  using Real = std::conditional_t<Sum::kWeighs, typename Sum::Value, float>;
  const Sampler& sampler = plan.bands.of[band].sampler;
  const Axis& axis = plan.bands.of[band].axis;
  if (Sum::kHasAdjoint && plan.bands.of[band].adjoint) {
    return fill_table<Sum>(plan, tile, band, [&](int j, auto write) {
      write(first_reader<kind, Real>(sampler, axis, j), [&](int d) {
        const Sample<kind, Real> sample(sampler, axis, d);
        return sample.reads(j) ? sample.raw_weight(j) * sample.scale() : 0;
      });
    });
  }
  fill_table<Sum>(plan, tile, band, [&](int d, auto write) {
    const Sample<kind, Real> sample(sampler, axis, d);
    const Real scale = sample.scale();
    write(sample.first, [&](int j) { return sample.reads(j) ? sample.raw_weight(j) * scale : 0; });
  });
}

// The whole block must call it.
template <class Sum>
__device__ __forceinline__ void fill_tile_tables(const Tiling& plan, const Tile& tile) {
#pragma unroll 1
  for (int band = 0; band < kMaxAxes; ++band) {
    const Kind kind = plan.bands.of[band].sampler.kind;
    if (kind == Kind::identity) {
      fill_table<Sum>(plan, tile, band, [](int, auto write) { write(0, [](int) { return 1; }); });
    } else if (kind == Kind::tabulated) {
      const Table<typename Sum::Value> table(plan.bands, band);
      fill_table<Sum>(plan, tile, band, [&](int target, auto write) {
        const int first = table.first(target);
        write(first, [&](int j) { return j < first ? 0 : table.weight(target, j - first); });
      });
    } else if constexpr (Sum::kLastKind >= Kind::nearest) {
      with_kind<Sum::kLastKind>(
          kind, [&](auto known) { compute_table<Sum, decltype(known)::value>(plan, tile, band); });
    }
  }
  // From the last thread down, because the first ones started on the tables.
#pragma unroll 1
  for (int row = plan.threads - 1 - threadIdx.x; row < plan.tables[kMiddleBand].entries;
       row += plan.threads) {
    const Place<int> place = locate(tile.first_row + min(row, tile.rows - 1), plan.rows);
    shared_at<Row>(plan.rows_offset)[row] = {
        place.source + tile.first_channel * plan.from.channel_stride,
        place.target + tile.first_pixel * plan.to.pixel_stride +
            tile.first_channel * plan.to.channel_stride};
  }
  __syncthreads();
}

// The source of a tile's row: its first channel, at pixel 0 and the start of the middle axis.
template <class Element>
__device__ __forceinline__ const Element* source_of_row(const Tiling& plan, int row) {
  return static_cast<const Element*>(plan.source) +
         (shared_at<Row>(plan.rows_offset)[row].source +
          int64_t(unsigned(firsts_of(plan, kOuterBand)[row])) * plan.outer_stride);
}

// One of a thread's columns. If it lies past the tile, it is clamped so that it is safe to load.
struct Column {
  int pixel, channel;
  unsigned offset;
  bool inside;
};

// A thread's `count` columns in the tile's source or target. Of a packet, only the first is
// recorded.
template <Access access, int count>
struct Columns {
  static constexpr bool kPacked = access != Access::scattered;

  int first, spacing;
  Column at[kPacked ? 1 : count];

  __device__ __forceinline__ Columns(const Tiling& plan, const Tile& tile, const Tiling::Side& side,
                                     int pixels, int thread)
      : first(kPacked ? thread * count : thread), spacing(side.threads.divisor) {
    if constexpr (access == Access::pixels) {
      at[0] = {first < pixels ? first : 0, 0, unsigned(first), first < pixels};
    } else {
#pragma unroll
      for (int i = 0; i < (kPacked ? 1 : count); ++i) {
        const auto [pixel, channel] = divide(first + i * spacing, plan.tile_channels);
        const int p = min(pixel, pixels - 1);
        const int c = kPacked ? channel : min(channel, tile.channels - 1);
        at[i] = {p, c, unsigned(p * int(side.pixel_stride) + c * int(side.channel_stride)),
                 pixel < pixels && channel < tile.channels};
      }
    }
  }

  __device__ __forceinline__ bool idle() const { return kPacked && !at[0].inside; }

  __device__ __forceinline__ int channel(int i) const { return at[kPacked ? 0 : i].channel; }

  // Each column's entry of a table in shared memory that has one for each pixel.
  template <class T>
  __device__ __forceinline__ Entries<T, count> look_up(const T* table) const {
    Entries<T, count> entries;
    if constexpr (access == Access::pixels) {
      entries = entries_at<count>(table + at[0].pixel);
    } else {
#pragma unroll
      for (int i = 0; i < count; ++i) {
        entries.at[i] = kPacked && i > 0 ? entries.at[0] : table[at[kPacked ? 0 : i].pixel];
      }
    }
    return entries;
  }

  template <class Sum>
  __device__ __forceinline__ void store(const Tiling& plan, int row, const Sum& sum,
                                        const typename Sum::Value (&sums)[count]) const {
    auto* target = static_cast<typename Sum::Element*>(plan.target) +
                   shared_at<Row>(plan.rows_offset)[row].target;
    if constexpr (kPacked) {
      narrow_packet(sum, sums).store(target + at[0].offset);
    } else {
#pragma unroll
      for (int i = 0; i < count; ++i) {
        auto* address = target + at[i].offset;
        const auto element = sum.narrow(sums[i]);
        if (at[i].inside) *address = element;
      }
    }
  }
};

}  // namespace interp_ext::cuda
