// Chooses the steps that turn source into target, and their order.
#pragma once

#include <c10/util/SmallVector.h>

#include "cpu/plan/slots.h"
#include "cpu/steps/step.h"

namespace interp_ext::cpu {

struct Stage {
  StepPointer step;
  int slot;  // The one that it filters, or -1.
  int source_element_size;
  double cycles;         // Estimated, for all slots in full.
  int rows_at_once = 1;  // How many lines it wants in a call.

  bool transposes_rows = false;
  bool streams = false;  // It then prefetches its own source, and wants tall tiles.
};

// At most: pick, convert, a filter for each axis, convert, pick.
constexpr int kMaxStages = kMaxAxes + 4;

struct Chain {
  c10::SmallVector<Stage, kMaxStages> stages;
  int row_slot = 0;  // The innermost resized one.
  // Set when a step treats a row as one piece of memory. Tiles must then leave its pixels whole,
  // and start at multiples of this many.
  int row_granule = 0;
  bool transposes = false;  // The source is strided along the innermost slot.
  double traffic = 0;       // The bytes of the whole source and target.
  double growth = 1;        // The target's over the source's.
  bool fixed_point = false;
  bool skips = false;  // Whole runs of the source are never read.
  int64_t scratch_budget = 32 << 10;
};

// May rewrite the slots' tables and source lengths to skip what is not read.
Chain make_chain(Slots& slots, const Problem& problem, Summation summation, SumOrder order);

}  // namespace interp_ext::cpu
