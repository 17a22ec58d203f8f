// Pooling whose windows are long stretches of memory, up to the mean of a whole plane, and
// repeating one value over such a stretch. They and their gradients need neither weights nor a
// plan.
#pragma once

#include "core/problem.h"
#include "cpu/runtime/threads.h"

namespace interp_ext::cpu {

// Returns false, having done nothing, for any other kind of problem.
bool try_mean_pool(const Problem& problem, const Threads& threads);

}  // namespace interp_ext::cpu
