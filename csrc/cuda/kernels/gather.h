// The general kernel: each target is summed straight from the source. It takes any strides and any
// lengths, and is the fastest for long sums, such as a mean of whole planes.
//
// A "team" of threads shares each sum. If one block's threads are too few, the sum is also split
// into "parts", one for each of several blocks, and a second launch adds those up. Both add in a
// fixed order. No thread adds up many terms, so float32 is accurate enough for a sum of any length.
#pragma once

#include "cuda/kernels/conversion.h"
#include "cuda/tables/bands.h"

namespace interp_ext::cuda {

constexpr int kGatherThreads = 256;
constexpr int kRepeatLabel = kMaxAxes;

// Where the taps come from.
enum class TapSource : uint8_t {
  boxes,  // All of a target's taps weigh the same, so the kernel only finds the windows.
  tables,
  untabulated,  // The first band is too long for a table, and is computed by core/taps.h.
};

// A thread computes up to this many targets that have the same weights, spread along an unchanged
// dimension. Together they are one "position", and each is a "repeat".
INTERP_HOST_DEVICE constexpr int repeats_for(TapSource taps) {
  return taps == TapSource::boxes ? 1 : 4;
}

// How many taps along the innermost axis a thread loads at once.
INTERP_HOST_DEVICE constexpr int batch_for(TapSource taps) {
  return taps == TapSource::boxes ? 8 : taps == TapSource::tables ? 2 : 1;
}

// The kernel's plan.
struct Gather {
  const void* source;
  void* target;
  Conversion conversion;
  TapSource taps;
  Bands bands;  // In memory order, except that an untabulated band comes first.
  int64_t tap_strides[kMaxAxes];
  Walk<uint64_t> positions;

  // A position's repeats are `repeat_step` indices apart, while they are within `repeat_length`.
  int64_t repeat_step, repeat_length, repeat_source_stride, repeat_target_stride;

  // A thread's index holds, from the lowest bit: `adjacent_bits` of its position; `team_bits` of
  // its place in the team; the rest of its position. A block's index starts with `part_bits` of its
  // part.
  int adjacent_bits, team_bits, part_bits;
  // Which of those bits tell where a thread starts along one axis. It then takes every
  // 1 << (team_bits + part_bits) taps.
  struct Share {
    int team_shift, team_bits, part_shift, part_bits;
  } shares[kMaxAxes];

  void* parts;  // The sums of the parts, as [position][repeat][part].
  int shared_bytes;
  int64_t blocks;

  int64_t longest_loop;
  double cycles;  // An estimate, for choosing between kernels.
};

Gather plan_gather(Problem problem, const Summation& summation, const Context& context);

// Also allocates the parts.
void launch_gather(const Problem& problem, Gather gather, const Context& context);

void list_gather(std::vector<Work>& all);

}  // namespace interp_ext::cuda
