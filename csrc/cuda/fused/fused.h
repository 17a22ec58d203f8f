// The interface of the fused CUDA kernels. It needs neither torch's headers nor CUDA's.
#pragma once

#include "core/fused.h"
#include "cuda/context.h"

namespace interp_ext::cuda {

// Enqueues the work on the current device and never waits for it. Throws if a launch fails. A bad
// target, label or box fails an assertion on the device.
void run_fused(const FusedProblem& problem, const Context& context);

// Every variant that `run_fused` can launch, as `variants_of` names them.
std::vector<std::string> all_fused_variants();

}  // namespace interp_ext::cuda
