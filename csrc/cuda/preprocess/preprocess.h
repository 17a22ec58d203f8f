// The interface of the CUDA preprocessing kernels. It needs neither torch's headers nor CUDA's.
#pragma once

#include "core/preprocess.h"
#include "cuda/context.h"

namespace interp_ext::cuda {

// Enqueues the work on the current device and never waits for it. Throws if a launch fails.
void preprocess(const PreprocessProblem& problem, const Context& context);

// Every variant that `preprocess` can launch, as `variants_of` names them.
std::vector<std::string> all_preprocess_variants();

}  // namespace interp_ext::cuda
