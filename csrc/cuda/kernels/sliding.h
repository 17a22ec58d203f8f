// The kernel for short windows, such as nearest, linear and cubic. A thread takes a few columns,
// and slides down a strip of rows. It filters each source row horizontally once, straight from
// global memory, and keeps the last few results in registers for the vertical sums.
#pragma once

#include "cuda/kernels/tiling.h"

namespace interp_ext::cuda {

constexpr int kSlidingThreads = 128;
constexpr int kMostSlidingTaps = 4;

constexpr int sliding_registers(int taps) { return taps == 1 ? 64 : taps == 2 ? 80 : 96; }

// A thread's columns: 16 bytes' worth, unless their offsets and weights would take too many
// registers. A packet of channels has only one set of those.
INTERP_HOST_DEVICE constexpr int sliding_columns(Access access, int element_size, int taps) {
  const int most = access == Access::channels ? 16 : access == Access::pixels && taps <= 2 ? 8 : 4;
  return 16 / element_size < most ? 16 / element_size : most;
}

// Narrow elements that could fill a packet of channels are nearly always copied as words instead.
constexpr bool has_channel_packets(bool copies, int element_size) {
  return !copies || element_size == 4;
}

// The kernel's plan.
struct Sliding : Tiling {
  int taps;   // 1, 2 or 4: what the middle and pixel bands' widths are padded to.
  int strip;  // The rows of one thread.
};

// Returns nothing for long windows, and for sums of bytes.
std::optional<Sliding> plan_sliding(const Problem& problem, const Tiling& tiling,
                                    const Context& context);

void launch_sliding(const Problem& problem, const Sliding& sliding, const Context& context);

void list_sliding(std::vector<Work>& all);

}  // namespace interp_ext::cuda
