// The kernel for longer windows, such as antialiasing and the gradient of enlarging. A block sums
// the source vertically, along the outer axes, into shared memory. From there it sums horizontally,
// along the pixels.
#pragma once

#include "cuda/kernels/tiling.h"

namespace interp_ext::cuda {

// A block has the first, unless there are too few tiles to fill the device.
constexpr int kStagedThreads = 128, kMostStagedThreads = 512;
constexpr int kStagedRegisters = 96;
// A thread takes a "group" of this many rows at once. In shared memory their values lie side by
// side, so that one load and one weight serve them all.
constexpr int kGroupRows = 4;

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

// The kernel's plan. Shared memory holds the staged columns, and then the tables.
struct Staged : Tiling {
  int source_pixels;  // The most that a tile reads.
  int pixel_unit;     // A tile's source starts at a multiple of this power of two.
  int pitch;          // The columns of a group in shared memory.
  // Where a tile has fewer sums than threads, a team of 1 << this many lanes shares each.
  int vertical_team_bits, horizontal_team_bits;
  int vertical_team_band;  // Whose taps they share: the wider of the outer two.

  int64_t longest_loop;
  double cycles;  // An estimate, for choosing between kernels.
};

// Returns nothing where tiles don't fit, or would mostly load what no tap reads.
std::optional<Staged> plan_staged(const Problem& problem, const Tiling& tiling,
                                  const Context& context);

void launch_staged(const Problem& problem, const Staged& staged, const Context& context);

void list_staged(std::vector<Work>& all);

}  // namespace interp_ext::cuda
