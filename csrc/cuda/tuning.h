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

  // What one more launch adds to a call, in device cycles.
  int64_t launch_cycles = 6000;
  // How long a thread waits for a load from global memory.
  int64_t load_cycles = 450;
  // The threads that keep one multiprocessor busy, and how many times over a large call should fill
  // it. With few waves, the last leaves much of the device idle.
  int64_t resident_threads = 768, waves = 4;
  // The percentage of a multiprocessor's shared memory that its blocks use. The rest is L1 cache.
  int64_t shared_percent = 80;
  // Up to this many bytes of source and target, a call waits on latency more than on bandwidth.
  int64_t small_call_bytes = 8 << 20;

  int64_t sliding_row_threads = 32;
  int64_t sliding_short_strip = 8, sliding_long_strip = 32;  // In rows.
  int64_t staged_most_targets = 16 << 10;                    // Of a tile.
  // Of one thread, along one axis. Past 512, a float32 mean would drift.
  int64_t gather_most_taps = 256;
  int64_t bytes_blocks = 8;  // For each multiprocessor.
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
