// The dimensions that a plan works on, each with its lengths, strides and taps.
#pragma once

#include "core/problem.h"
#include "core/table.h"
#include "cpu/runtime/view.h"

namespace interp_ext::cpu {

struct Slot {
  int64_t source_length = 1, target_length = 1;
  int64_t source_stride = 0, target_stride = 0;  // In bytes.
  int axis = kUnchanged;
  // A resized slot has `indices` for Method::copy, and otherwise a `table`.
  Table table;
  std::vector<int64_t> indices;
  int fraction_bits = 0;

  bool resized() const { return axis != kUnchanged; }
};
using Slots = std::array<Slot, kSlots>;

using Lengths = std::array<int64_t, kSlots>;

inline double product(const Lengths& lengths, int first = 0, int end = kSlots) {
  double result = 1;
  for (int s = first; s < end; ++s) result *= lengths[s];
  return result;
}

}  // namespace interp_ext::cpu
