// The gradient of shrinking so far that no two windows overlap. The target is mostly zeros, and
// each of its other elements comes from a single source. Nothing is summed, so it needs no plan.
#pragma once

#include "core/problem.h"
#include "cpu/runtime/threads.h"

namespace interp_ext::cpu {

// Returns false, having done nothing, for any other kind of problem, or if a plan is faster.
bool try_sparse_backward(const Problem& problem, const Threads& threads);

}  // namespace interp_ext::cpu
