// Everything about a call that does not depend on its data: a chain of steps, and the tiles of the
// target that the chain is run on. Neither tiles nor threads change the order of any sum.
#pragma once

#include <optional>

#include "core/problem.h"
#include "cpu/plan/chain.h"
#include "cpu/plan/tiling.h"
#include "cpu/runtime/threads.h"

namespace interp_ext::cpu {

// A part of an axis that is too long to have one table.
struct Segment {
  int axis;
  Span targets;
  int fraction_bits;  // For fixed point. Computed from the whole axis, not from this part.
};

class Plan {
 public:
  Plan(const Problem& problem, const Threads& threads, SumOrder order,
       std::optional<Segment> segment = std::nullopt);

  void run(const void* source, void* target, const Threads& threads) const;
  int64_t table_bytes() const;

 private:
  Slots assign_slots(const Problem& problem, bool follow_source);

  std::vector<Dim> outer_;  // The dimensions that got no slot, innermost first, strides in bytes.
  View source_{}, target_{};
  int64_t source_offset_ = 0, target_offset_ = 0, source_bytes_ = 0;
  Chain chain_;
  Tiling tiling_;
};

}  // namespace interp_ext::cpu
