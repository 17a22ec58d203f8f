// How a fused call is cut up. A block resizes one tile of pixels at a time, for one chunk of
// classes at a time. A tile is a rectangle in one plane of the output.
#pragma once

#include "core/fused.h"
#include "cuda/context.h"
#include "cuda/walk.h"

namespace interp_ext::cuda::fused {

constexpr int kThreadBits = 7, kThreads = 1 << kThreadBits;
// A thread holds this many pixels of the tile, one below the other.
constexpr int kPixelBits = 2, kPixels = 1 << kPixelBits;

// How a block resizes its tile. Each kernel is instantiated for each of these.
enum class Resizer : uint8_t { two_taps, two_taps_of_few_classes, any_taps, any_taps_of_float64 };

// Classes in a chunk.
constexpr int chunk_length(Resizer resizer) {
  return resizer == Resizer::two_taps || resizer == Resizer::any_taps ? 8 : 4;
}

// Indices into arrays of axes. A Partition has the classes as one more.
constexpr int kDepth = 0, kHeight = 1, kWidth = 2, kClasses = 3;

// The indices first <= i < end.
struct alignas(8) Range {
  int first, end;

  INTERP_HOST_DEVICE int size() const { return end - first; }
};

// The taps of a window of at most two inputs: the first input, its weight, and the next one's.
struct alignas(16) Pair {
  int input;
  float weight, next;
};

// The taps of one axis, with both of its resizes multiplied out.
struct TapTable {
  int in, out;
  Range* windows;  // [out]
  Range* readers;  // [in]: the outputs whose windows hold each input. Only for a gradient.
  // Sum [out][slots]. Input j has slot j % slots, so the gradient needs no table of its own.
  void* weights;
  int slots;    // A power of two. No window is longer.
  Pair* pairs;  // [out]: the same taps, each in one load. Only for TwoTaps.
};

// What a block needs to resize a tile.
struct Sweep {
  const std::byte* logits;
  Scalar type;
  Resizer resizer;
  int classes;
  int64_t pixels;        // Of an image.
  LogitStrides strides;  // In bytes.
  TapTable tables[kMaxAxes];
  int width_bits, height;  // Of a tile.
  // No tile reads more source rows or columns than these.
  int source_rows;
  Divider<uint32_t> source_columns;
  int held_rows;  // How many source rows of a tile's width shared memory holds at once.
  int team_bits;  // 1 << this many lanes of a warp share a window along the width.

  bool has_two_taps() const { return resizer < Resizer::any_taps; }
  int sum_size() const { return type == Scalar::float64 ? 8 : 4; }
  int chunk_bytes() const { return chunk_length(resizer) * sum_size(); }
  int64_t chunks() const { return ceil_div(classes, chunk_length(resizer)); }
};

// Cuts each image into boxes, one for each block.
struct Partition {
  int lengths[kClasses + 1], pieces[kClasses + 1];
  Divider<uint32_t> counts[kClasses + 1];
  int64_t blocks_per_image, blocks;
};

// Where chunk `index` of a row lies in shared memory, or the size of a row of that length. A gap
// after every fourth keeps neighbouring chunks, and also every fourth one, in different banks.
INTERP_HOST_DEVICE int chunk_offset(int index, int chunk_bytes) {
  return index * chunk_bytes + (index >> 2) * 16;
}

// The shared memory for this many rows of a tile's width, and for resizing a tile.
int row_bytes(const Sweep& sweep, int rows);
int resizer_bytes(const Sweep& sweep);

// What the blocks of a kernel own.
enum class Owns : uint8_t { all_classes_of_a_tile, some_classes_of_a_tile, logits };

// All but the tables' memory.
Sweep plan_sweep(const Logits& logits, Owns owns, const Context& context);

Partition partition(const Sweep& sweep, const Logits& logits, Owns owns, const Context& context);

// About how many tiles read the logits that one block of `owners` owns.
int64_t tiles_per_owner(const Sweep& sweep, const Logits& logits, const Partition& owners);

// Describes a launch in which a block resizes `chunks` chunks in turn.
Work describe(const char* kernel, const Sweep& sweep, int64_t chunks, const char* branch);

// Every variant that `describe` can give for a kernel with these branches.
std::vector<std::string> variants(const char* kernel, std::vector<std::string> branches);

}  // namespace interp_ext::cuda::fused
