// The main kernel. A block takes a tile of the target: some rows, some pixels, some channels. It
// sums the source vertically, along the outer axes, into shared memory, and then horizontally,
// along the pixels, from there.
//
// The pixels lie along the innermost resized axis. A row is one position in all the dimensions
// other than pixels and channels, so a tile may hold many small planes, and the same code serves
// one to three axes.
#pragma once

#include <optional>

#include "cuda/tables/bands.h"

namespace interp_ext::cuda {

constexpr int kTileThreads = 128;
// A thread takes a "group" of this many rows at once. In shared memory their values lie side by
// side, so that one load and one weight serve them all.
constexpr int kGroupRows = 4;

enum BandIndex { kOuterBand, kMiddleBand, kPixelBand };

// How a thread's columns lie in memory. A column is one channel of one pixel.
enum class Access : uint8_t {
  scattered,  // Any strides. Neighbouring threads take neighbouring columns, one at a time.
  pixels,     // A packet holds consecutive pixels.
  channels,   // A packet holds channels of one pixel.
};

// The elements in a packet: 16 bytes' worth, unless a group's sums would take over 32 registers.
INTERP_HOST_DEVICE constexpr int packet_length(int element_size, int sum_size) {
  return 16 / element_size < 32 / sum_size ? 16 / element_size : 32 / sum_size;
}

INTERP_HOST_DEVICE constexpr int columns_per_thread(Access access, int packet_length) {
  return access == Access::scattered && packet_length > 4 ? 4 : packet_length;
}

// Leaves a gap after every 8 columns, so that small strides avoid shared memory's bank conflicts.
INTERP_HOST_DEVICE constexpr int padded(int column) { return column + (column >> 3); }

// Columns of zeros at the start of shared memory, read in place of taps of weight 0.
constexpr int kZeroColumns = 8;

// Shared memory holds the staged columns, then a Group for each group, then each group's taps.
struct alignas(16) Group {
  void* targets[kGroupRows];
  int taps[kGroupRows];
};

// One tap of each row of a group. The source is null where the weight is zero.
template <class Weight>
struct alignas(16) GroupTap {
  const void* sources[kGroupRows];
  Weight weights[kGroupRows];
};

// The kernel's plan.
struct Tiles {
  // The source or the target.
  struct Side {
    int64_t pixel_stride, channel_stride;
    Access access;
    Divider<uint32_t> threads;  // How many threads one group of rows has work for.
  };

  const void* source;
  void* target;
  double byte_bias;
  Bands bands;
  Walk<uint32_t> rows;
  int64_t outer_stride, middle_stride;  // Of the source, along the two outer axes.
  Side from, to;
  int channels;

  // The size of a tile, and how many there are.
  int groups, pixels;
  Divider<uint32_t> tile_channels;
  Divider<uint32_t> channel_tiles, pixel_tiles;
  int64_t blocks;

  int pixel_unit;  // A tile's source starts at a multiple of this power of two.
  int pitch;       // The columns of a group in shared memory.
  int row_taps;    // The most taps of a row: the product of the outer two bands' widths.
  int lane_bits;   // 1 << this many threads share the listing of one row's taps.
  int groups_offset, taps_offset, shared_bytes;

  int64_t longest_loop;
  double serial_cycles;  // The estimated time of one thread: a lower bound, however many run.
};

// Returns nothing where tiles don't fit, or would mostly load what no tap reads.
std::optional<Tiles> plan_tiles(const Problem& problem, const Summation& summation,
                                const Context& context);

void launch_tiles(const Problem& problem, const Tiles& tiles, const Context& context);

void list_tiles(std::vector<Work>& all);

}  // namespace interp_ext::cuda
