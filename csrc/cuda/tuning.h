// The planners' constants. They can be set at run time, so that one build can try many values.
// Any values within their ranges give right results.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace interp_ext::cuda {

struct Tuning {
  // For each multiprocessor: the fewest tiles of a fused call, below which they are cut smaller,
  // and how many of its blocks run at once.
  int64_t fused_tiles = 2, fused_blocks = 4;

  // The host's time for a launch, in device cycles. A call that is over sooner should make only
  // one.
  int64_t launch_cycles = 12000;
  // How long a thread waits for a load from global memory.
  int64_t load_cycles = 450;

  // The percentage of a multiprocessor's shared memory that its blocks use. The rest is L1 cache.
  int64_t shared_percent = 80;
  int64_t tile_most_targets = 16 << 10;
  // Blocks for each multiprocessor. With fewer, the last wave leaves much of the device idle.
  int64_t tile_blocks = 24;
  int64_t bytes_blocks = 8;
};

struct Constant {
  std::string_view name;
  int64_t Tuning::* field;  // The default is Tuning{}.*field.
  int64_t least, most;
};

std::span<const Constant> tuning_constants();

// Throws std::invalid_argument for an unknown name, or a value out of range.
void set_constant(Tuning& tuning, std::string_view name, int64_t value);

}  // namespace interp_ext::cuda
