// Chooses the kernel for the row, which is the innermost resized slot. The others are all vertical.
#pragma once

#include "cpu/plan/slots.h"
#include "cpu/steps/horizontal.h"

namespace interp_ext::cpu {

enum class RowKernel { vertical, horizontal_permute, horizontal_transpose };

struct RowChoice {
  RowKernel kernel;
  double cycles;  // Estimated, for one row.

  bool is_horizontal() const { return kernel != RowKernel::vertical; }
};

// Only estimates, and builds no step, so it is cheap enough for tables that may not be used.
RowChoice estimate_row_kernel(const Table& table, const RowFormat& format);

struct RowStep {
  RowChoice choice;
  StepPointer step;  // Null for `vertical`, whose types depend on its place in the chain.
};

// The final choice. It differs from the estimate if the taps turn out too far apart to permute.
RowStep make_row_step(const Slots& slots, int slot, const RowFormat& format);

}  // namespace interp_ext::cpu
