// The general kernel: each target is summed straight from the source. It takes any strides and any
// lengths, and is the fastest for four kinds of call:
// - Small ones: each block fills the tables in its own shared memory, so there is one launch.
// - Sparse ones, whose taps skip most of the source.
// - Long sums with few targets: a "team" of threads shares each sum, and adds up in a fixed order.
// - A few long lines, such as audio: the axis has no table, and its taps are computed where used.
#pragma once

#include "cuda/tables/bands.h"

namespace interp_ext::cuda {

constexpr int kGatherThreads = 256;
// A thread computes up to this many targets that have the same taps, spread along an unchanged
// dimension. Together they are one "position", and each is a "repeat".
constexpr int kRepeats = 4;
constexpr int kRepeatLabel = kMaxAxes;

// The kernel's plan.
struct Gather {
  const void* source;
  void* target;
  double byte_bias;
  Bands bands;  // In memory order, except that a band with no table comes first.
  int64_t tap_strides[kMaxAxes];
  Walk<uint64_t> positions;

  // A position's repeats are `repeat_step` indices apart, while they are within `repeat_length`.
  int64_t repeat_step, repeat_length, repeat_source_stride, repeat_target_stride;

  // How a thread's index is split. From the lowest bit: `adjacent_bits` of its position; its place
  // in the team along each axis, innermost first (`team_bits` in all); the rest of its position.
  int adjacent_bits, axis_bits[kMaxAxes], team_bits;

  bool fills_tables;  // Whether each block fills its own tables, in shared memory.
  int tables_offset, shared_bytes;
  int64_t blocks;

  double cycles;      // An estimate, for choosing between kernels.
  bool launch_bound;  // It takes one launch, and ends before the host could make a second.
};

Gather plan_gather(const Problem& problem, const Summation& summation, const Context& context);

void launch_gather(const Problem& problem, const Gather& gather, const Context& context);

void list_gather(std::vector<Work>& all);

}  // namespace interp_ext::cuda
