// Mean pooling over long windows, up to a whole plane, and repeating one value along a long axis.
// These and their gradients need neither weights nor a plan.
#pragma once

#include "core/problem.h"
#include "cpu/runtime/threads.h"

namespace interp_ext::cpu {

// Returns false, having done nothing, for any other kind of problem.
bool try_mean_pool(const Problem& problem, const Threads& threads);

}  // namespace interp_ext::cpu
