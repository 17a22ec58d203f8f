// What the sliding and staged kernels share. A block takes a tile of the target: some rows, some
// pixels, some channels. It first puts the taps of that tile in shared memory, and then sums.
//
// The pixels lie along the innermost resized axis. A row is one position in all the dimensions
// other than pixels and channels, so a tile may hold many small planes, and the same code serves
// one to three axes.
#pragma once

#include <optional>

#include "cuda/kernels/conversion.h"
#include "cuda/tables/bands.h"

namespace interp_ext::cuda {

enum BandIndex { kOuterBand, kMiddleBand, kPixelBand };

constexpr int64_t kLineBytes = 128, kSectorBytes = 32;

// How a thread's columns lie in memory. A column is one channel of one pixel.
enum class Access : uint8_t {
  scattered,  // Any strides. Neighbouring threads take neighbouring columns, one at a time.
  pixels,     // A packet holds consecutive pixels.
  channels,   // A packet holds channels of one pixel.
};

// Where a row lies, in elements. The source's offset leaves out the resized axes.
struct alignas(16) Row {
  int64_t source, target;
};

// One band's taps in shared memory, with an entry for each of the tile's rows or pixels. Every
// window has the band's full width and lies inside the source, and is padded with zero weights.
struct TileTable {
  int entries;
  int firsts, weights;  // Offsets in bytes of int[entries] and of [width][entries].
  // The thread that starts filling it, so that warps fill small tables side by side. 1 << lane_bits
  // threads share an entry.
  int first_thread, lane_bits;
};

struct Tiling {
  // The source or the target.
  struct Side {
    int64_t pixel_stride, channel_stride;
    Access access;
    Divider<uint32_t> threads;  // How many threads a row of the tile has work for.
  };

  const void* source;
  void* target;
  Conversion conversion;
  Bands bands;
  Walk<uint32_t> rows;  // The middle axis is innermost, and the outer axis next.
  Divider<uint32_t> middle_length, outer_length;
  unsigned middle_stride, outer_stride;  // Of the source.
  Side from, to;
  int channels;

  // The size of a tile, and how many there are.
  int tile_rows, tile_pixels;
  Divider<uint32_t> tile_channels;
  Divider<uint32_t> channel_tiles, pixel_tiles;
  int64_t blocks;
  int threads;

  TileTable tables[kMaxAxes];
  int rows_offset, shared_bytes;

  INTERP_HOST_DEVICE int width(int band) const { return int(bands.of[band].width); }
};

// Fills in all that does not depend on the kernel. Returns nothing if an index would pass 32 bits,
// or a table would be too large.
std::optional<Tiling> describe_tiling(const Problem& problem, const Summation& summation,
                                      Sampling sampling, const Context& context);

// The widest access to the source or the target, with packets of that many elements.
Access choose_access(const Problem& problem, bool source, int packet);

// Whether most of the source's sectors lie between the pixels' windows.
bool skips_most_of_the_source(const Tiling& tiling, int element_size);

// The shared memory that the tables of a tile take.
int64_t table_bytes(const Tiling& tiling, int64_t rows, int64_t pixels);

// Sets a side's threads, for a tile `pixels` wide. False if offsets within it would pass 32 bits.
bool plan_side(Tiling::Side& side, int64_t pixels, int64_t channels, int columns_per_thread);

// Sets the tile's size, and lays out its tables from `offset` on. False if the grid is too large.
bool cut_tiles(Tiling& tiling, int64_t rows, int64_t pixels, int64_t channels, int threads,
               int64_t offset);

// The most weights that one thread computes or copies while filling the tables.
int64_t filling_loop(const Tiling& tiling);

// Whether computing antialiasing's weights in every block would take longer than launching for a
// table of them. Each needs its window's total, so they cost far more than other weights.
bool gains_from_tables(const Problem& problem, const Tiling& tiling, const Context& context);

// Branches for a Work.
inline const char* const kTargetBranches[] = {"to scattered", "to pixels", "to channels"};
inline const char* const kTapBranches[] = {"computes taps", "reads tables"};

}  // namespace interp_ext::cuda
