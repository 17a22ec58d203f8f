// Resizes a few lines along one axis, such as audio. Repacking the taps for vectors would cost more
// than it saves, so they are computed a chunk at a time and used as they are.
#pragma once

#include "core/problem.h"
#include "cpu/runtime/threads.h"

namespace interp_ext::cpu {

constexpr int kFewLines = 8;

bool has_few_lines(const Problem& problem);

// Whether those lines repeat each source so often that a plan would be no faster.
bool has_long_repeats(const Problem& problem);

// Adds each target's taps one at a time, in order. A plan with SumOrder::by_tap gives the same
// bits.
void resize_few_lines(const Problem& problem, const Threads& threads);

}  // namespace interp_ext::cpu
