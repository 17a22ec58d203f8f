// Chooses the steps that turn source into target, and their order.
#pragma once

#include <c10/util/SmallVector.h>

#include "cpu/plan/slots.h"
#include "cpu/steps/step.h"

namespace interp_ext::cpu {

struct Stage {
  StepPointer step;
  int slot;  // The slot that it filters, or -1 if it does not filter exactly one.
  int source_element_size;
  double cycles;         // The estimated cost, if all five slots were one tile.
  int rows_at_once = 1;  // How many rows the step filters together.

  bool transposes_rows = false;
  bool streams = false;  // Is vertical_streaming, which prefetches for itself and wants tall tiles.
};

// At most: index_select, convert, a filter for each axis, convert, index_select.
constexpr int kMaxStages = kMaxAxes + 4;

struct Chain {
  c10::SmallVector<Stage, kMaxStages> stages;
  int row_slot = 0;  // The innermost resized slot.
  // Not 0 if a step treats a row as one piece of memory. Tiles must then keep its pixels whole, and
  // start at a multiple of this many pixels.
  int row_granule = 0;
  bool source_is_transposed = false;  // The source is strided along the innermost slot.
  double traffic = 0;                 // The bytes of the whole source and target.
  double growth = 1;                  // The target's size divided by the source's.
  bool fixed_point = false;
  bool skips_sources = false;         // Some filter leaves over a fifth of its sources unread.
  int64_t scratch_budget = 32 << 10;  // The bytes that a tile's intermediates should fit in.
};

// May rewrite the slots' tables and source lengths to skip what is not read. A chain that
// `is_kept` serves later calls too.
Chain make_chain(Slots& slots, const Problem& problem, Summation summation, SumOrder order,
                 bool is_kept);

}  // namespace interp_ext::cpu
