// The interface of the CUDA kernels. It needs neither torch's headers nor CUDA's.
#pragma once

#include "core/problem.h"
#include "cuda/context.h"

namespace interp_ext::cuda {

// Enqueues the work on the current device and never waits for it. Throws if a launch fails.
void resize(Problem problem, const Context& context);

// Every variant that `resize` can launch, as `variants_of` names them.
std::vector<std::string> all_variants();

}  // namespace interp_ext::cuda
