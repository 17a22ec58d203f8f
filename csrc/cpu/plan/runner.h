// Runs a chain on a range of tiles, on one thread.
#pragma once

#include <span>

#include "cpu/plan/chain.h"
#include "cpu/plan/tiling.h"

namespace interp_ext::cpu {

struct Job {
  const Chain& chain;
  const Tiling& tiling;
  std::span<const Dim> outer;   // The dimensions that got no slot, innermost first, in bytes.
  const View &source, &target;  // Each points at its first element, and has an empty box.
};

void run_tiles(const Job& job, Span tiles);

}  // namespace interp_ext::cpu
