// A batch goes through three kernels. `tables` writes out each image's taps. `first` filters one
// axis into bytes. `second` filters the other, and writes the whole canvas.
//
// Images reach the device as arguments of `tables`, which stores them for the other two. Copying
// them from the host instead could not be captured in a graph.
#pragma once

#include <vector>

#include "core/integers.h"
#include "core/preprocess.h"

namespace interp_ext::cuda::preprocessing {

// A block takes a tile of pixels, and a thread one pixel in a group of channels.
constexpr int kTileRows = 8, kTileColumns = 32, kThreads = kTileRows * kTileColumns;
constexpr int kGroupChannels = 4;
// As many as fit the 4 KiB of a launch's arguments.
constexpr int kImagesPerLaunch = 32, kAxisKinds = 4, kChannelsPerLaunch = 64;

enum SideIndex { kHeight, kWidth };

// One axis of an image. An axis that is left as it is has one tap for each output.
struct Side {
  int64_t stride;
  int in, out;
  int offset;        // Where the first visible output lies on the canvas.
  int first, count;  // The visible outputs. If either side has none, neither has.
  int taps;          // No window is longer.
};

// One image, and where its memory lies: the two tables, and then the bytes between the filters.
struct Job {
  const uint8_t* data;
  int64_t channel_stride;
  int64_t memory;  // In words, from Workspace::words.
  Side sides[2];
  // The inputs that the visible outputs read, along the axis that is filtered second.
  int first_source, sources;
  int first_block;  // Of the kernel `first`.
  uint8_t kinds[2];
  bool is_pillow : 1, height_first : 1, premultiplies : 1, flips : 1;

  // A table is the fraction bits, each window's first input, each one's length, and the weights.
  INTERP_HOST_DEVICE int64_t table_words(int side) const {
    return 1 + int64_t(sides[side].count) * (2 + sides[side].taps);
  }
  INTERP_HOST_DEVICE int64_t table(int side) const {
    return memory + (side == kWidth ? table_words(kHeight) : 0);
  }

  // The bytes between the filters are one word for each group, row and column.
  INTERP_HOST_DEVICE int64_t between() const { return table(kWidth) + table_words(kWidth); }
  INTERP_HOST_DEVICE int between_rows() const {
    return height_first ? sides[kHeight].count : sources;
  }
  INTERP_HOST_DEVICE int between_columns() const {
    return height_first ? sources : sides[kWidth].count;
  }
};

// The axes of a batch differ in few ways besides their lengths. A "kind" is an Axis without all
// that follows from those, and this puts it back.
INTERP_HOST_DEVICE Axis with_lengths(Axis kind, int in, int out) {
  kind.numerator = kind.in = in;
  kind.denominator = kind.out = out;
  kind.step = kind.numerator / kind.denominator;
  if (kind.precision == Precision::float32) kind.step = round_to_float32(kind.step);
  kind.stretch = kind.antialias && kind.step > 1 ? kind.step : 1;
  return kind;
}

struct Plan {
  std::vector<Job> jobs;
  std::vector<Axis> kinds;
  int64_t words = 0, first_blocks = 0;
};

Plan make_plan(const PreprocessProblem& problem);

struct Workspace {
  Job* jobs;
  int* words;
  int images, channels;
};

INTERP_HOST_DEVICE int tiles_along(int length, int tile) { return (length + tile - 1) / tile; }

// Throws if one launch can't have that many.
int checked_blocks(double blocks);

}  // namespace interp_ext::cuda::preprocessing
