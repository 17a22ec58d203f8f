// A few lines resized along one axis, such as audio. Packing their taps for vectors would cost more
// than it saves, so they are used as they come, a chunk at a time.
#pragma once

#include "core/problem.h"
#include "cpu/runtime/threads.h"

namespace interp_ext::cpu {

constexpr int kFewLines = 8;

bool has_few_lines(const Problem& problem);

// Whether a signal that comes again is resized faster by a plan.
bool plan_can_pay(const Problem& problem);

// Taps are summed one by one, in order, and a signal's plan must give the same bits.
void resize_few_lines(const Problem& problem, const Threads& threads);

}  // namespace interp_ext::cpu
