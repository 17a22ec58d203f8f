// The gradient of shrinking by nearest. The target is all zeros, except that each source is copied
// to an element of its own. Nothing is summed, so it needs neither weights nor a plan.
#pragma once

#include "core/problem.h"
#include "cpu/runtime/threads.h"

namespace interp_ext::cpu {

// Returns false, having done nothing, for any other kind of problem, or if a plan is faster.
bool try_nearest_backward(const Problem& problem, const Threads& threads);

}  // namespace interp_ext::cpu
