#include "cuda/tuning.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace interp_ext::cuda {

std::span<const Constant> tuning_constants() {
  static constexpr Constant kConstants[] = {
      {"fused_tiles", &Tuning::fused_tiles, 0, 1 << 10},
      {"fused_blocks", &Tuning::fused_blocks, 1, 1 << 10},
      {"launch_cycles", &Tuning::launch_cycles, 0, 1 << 20},
      {"load_cycles", &Tuning::load_cycles, 1, 1 << 14},
      {"resident_threads", &Tuning::resident_threads, 64, 1 << 13},
      {"waves", &Tuning::waves, 1, 64},
      {"shared_percent", &Tuning::shared_percent, 20, 100},
      {"small_call_bytes", &Tuning::small_call_bytes, 0, int64_t{1} << 40},
      {"sliding_row_threads", &Tuning::sliding_row_threads, 8, 128},
      {"sliding_short_strip", &Tuning::sliding_short_strip, 1, 256},
      {"sliding_long_strip", &Tuning::sliding_long_strip, 1, 256},
      {"staged_most_targets", &Tuning::staged_most_targets, 1 << 10, 1 << 18},
      {"gather_most_taps", &Tuning::gather_most_taps, 8, 512},
      {"bytes_blocks", &Tuning::bytes_blocks, 1, 1 << 10},
  };
  static_assert(std::size(kConstants) == sizeof(Tuning) / sizeof(int64_t));
  return kConstants;
}

void set_constant(Tuning& tuning, std::string_view name, int64_t value) {
  const auto constants = tuning_constants();
  const auto found = std::ranges::find(constants, name, &Constant::name);
  if (found == constants.end()) {
    throw std::invalid_argument("the CUDA planners have no constant " + std::string(name));
  }
  if (value < found->least || value > found->most) {
    throw std::invalid_argument(std::string(name) + " must be from " +
                                std::to_string(found->least) + " to " +
                                std::to_string(found->most) + ", not " + std::to_string(value));
  }
  tuning.*found->field = value;
}

}  // namespace interp_ext::cuda
