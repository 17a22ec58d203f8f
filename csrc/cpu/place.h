// The gradient of shrinking by nearest: zeros, with each source in a place of its own. Nothing is
// summed, so it needs neither weights nor a plan.
#pragma once

#include "core/problem.h"
#include "cpu/engine.h"

namespace interp_ext::cpu {

// Returns false, having done nothing, for any other kind of problem, or if a plan is faster.
bool resize_by_placing(const Problem& problem, const Threads& threads);

}  // namespace interp_ext::cpu
