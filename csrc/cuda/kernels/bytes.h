// Filters uint8 along two axes in one launch. As in torch, the width goes first and is
// rounded to bytes. A block filters a few source rows at a time into shared memory. When it has all
// the rows that its tile of the target needs, it filters the height.
#pragma once

#include <optional>

#include "cuda/tables/bands.h"

namespace interp_ext::cuda {

constexpr int kByteThreads = 256, kByteRegisters = 64;
// Source rows are staged in shared memory in transposed strips of this many, so that one load gets
// a column of bytes that all take the same weight.
constexpr int kStripRows = 8;
constexpr int kWordBytes = 4;

enum ByteBand { kVerticalBand = 1, kHorizontalBand = 2 };

// Leaves a gap after every 16 columns, so that small strides avoid shared memory's bank conflicts.
INTERP_HOST_DEVICE constexpr int padded_strip(int column) { return column + (column >> 4); }

// The kernel's plan.
struct Bytes {
  // The source or the target. A column is one channel of one pixel.
  struct Side {
    int64_t row_stride;
    int column_stride;
    bool in_words;  // Rows are whole aligned words.
  };

  const uint8_t* source;
  uint8_t* target;
  Bands bands;
  Walk<uint32_t> planes;
  Side from, to;
  Divider<uint32_t> channels;

  // The size of a tile, and how many there are.
  int rows, pixels;
  Divider<uint32_t> pixel_tiles, row_tiles;
  int64_t blocks;

  int strips;  // How many are in shared memory at a time.
  // Lengths of one row of the tile.
  Divider<uint32_t> source_words, target_columns, target_words;
  int filtered_offset, shared_bytes;

  int64_t longest_loop;
};

// Returns nothing where a tile doesn't fit, or where the last axis is not the inner one in memory.
std::optional<Bytes> plan_bytes(const Problem& problem, const Context& context);

void launch_bytes(const Bytes& bytes, const Context& context);

void list_bytes(std::vector<Work>& all);

}  // namespace interp_ext::cuda
