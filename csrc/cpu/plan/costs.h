// Estimates, in cycles, what the ways of filtering a problem's slots would cost.
#pragma once

#include <c10/util/SmallVector.h>

#include "cpu/plan/row_kernel.h"

namespace interp_ext::cpu {

// Resized slots, in the order that they are filtered.
using Order = c10::SmallVector<int, kMaxAxes>;

// What the estimates need to know of a problem.
struct Workload {
  const Slots& slots;
  int row_slot;    // The innermost resized slot.
  double traffic;  // The bytes of the whole source and target.
  Scalar type;
  RowFormat format;
};

// Below, `lengths` are those of the data as it reaches a step.
class Costs {
 public:
  struct Choice {
    Order order;
    double cycles;
  };

  Costs(const Workload& work, RowChoice row) : work_(work), row_(row) {}

  bool is_horizontal(int slot) const { return slot == work_.row_slot && row_.is_horizontal(); }
  // Whether a vertical step should take its streaming form.
  bool streams(const Lengths& lengths, int slot) const;

  double filtering(const Lengths& lengths, int slot) const;
  double converting(const Lengths& lengths) const;
  // The cost of fetching the source from memory, if the first step resizes `slot`.
  double reading(const Lengths& lengths, int slot) const;

  // `reads_source` is false if an earlier step has already brought the data into the cache.
  Choice best_order(const Lengths& lengths, bool reads_source) const;

 private:
  double in_order(Lengths lengths, const Order& order) const;

  const Workload& work_;
  const RowChoice row_;
};

// Shrinking without antialiasing reads few of its sources. This is the slot's length if an
// index_select first copied out only those.
int64_t selected_length(const Slot& slot);

// Whether that copy saves more than it costs.
bool selecting_pays(const Workload& work, const Lengths& lengths);

}  // namespace interp_ext::cpu
