// Estimates, in cycles, what the ways of filtering some slots would cost.
#pragma once

#include <c10/util/SmallVector.h>

#include "cpu/plan/slots.h"
#include "cpu/steps/horizontal.h"

namespace interp_ext::cpu {

using Order = c10::SmallVector<int, kMaxAxes>;

// Shrinking without antialiasing reads few sources. This is how many a slot would keep if those
// were picked out first.
int64_t selected_length(const Slot& slot);

// Below, `lengths` are those of the data as a step finds it.
class Costs {
 public:
  struct Choice {
    Order order;
    double cycles;
  };

  struct RowCycles {
    double across, columns, blend;
  };

  Costs(const Slots& slots, int row_slot, double traffic, Scalar type, const RowFormat& format);

  const RowCycles& row_cycles() const { return row_; }
  bool streams(const Lengths& lengths, int slot) const;
  double filtering(const Lengths& lengths, int slot) const;
  double converting(const Lengths& lengths) const;

  Choice best_order(const Lengths& lengths, bool reads_source) const;
  bool selecting_pays(const Lengths& lengths) const;

 private:
  // Whether a step that takes whole rows beats blending.
  bool takes_rows(int slot) const;
  RowCycles cycles_of_row(const Table& table) const;
  double reading(const Lengths& lengths, int slot) const;
  double in_order(Lengths lengths, const Order& order) const;

  const Slots& slots_;
  const int row_slot_;
  const double traffic_;
  const Scalar type_;
  const RowFormat format_;
  RowCycles row_;
};

}  // namespace interp_ext::cpu
