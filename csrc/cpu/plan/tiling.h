// Cuts the target into tiles whose intermediates stay in cache, enough of them to fill the threads.
#pragma once

#include "cpu/plan/chain.h"
#include "cpu/runtime/threads.h"

namespace interp_ext::cpu {

struct Tiling {
  // One slot, cut evenly at multiples of `granule`.
  struct Cuts {
    int64_t length = 1, granule = 1, count = 1;

    int64_t granules() const { return ceil_div(length, granule); }
    Span piece(int64_t i) const {
      if (count == 1) return {0, length};
      const int64_t each = granules() / count, spare = granules() % count;
      const auto start = [&](int64_t n) { return (n * each + n * spare / count) * granule; };
      return {start(i), std::min(length, start(i + 1))};
    }
  };

  std::array<Cuts, kSlots> cuts;
  int64_t tiles = 1;  // The total, including the dimensions outside the slots.
  int threads = 1;
  bool prefetches = false;  // Whether each tile prefetches the next.
};

// `repeats` is the size of the dimensions outside the slots.
Tiling make_tiling(const Slots& slots, const Chain& chain, int64_t repeats, const Threads& threads);

}  // namespace interp_ext::cpu
