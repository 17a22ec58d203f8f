// Steers and records the kernels, for tests, the self-check and tuning. The controls are C
// functions, which interp_ext/_cuda/controls.py calls. Only one thread may launch while they are
// in use.
#pragma once

#include "cuda/context.h"

namespace interp_ext::cuda {

// A call's context, as the controls have set it.
Context make_context(void* stream, const Device& device,
                     std::function<std::byte*(int64_t bytes)> allocate);

bool is_dry_run();

}  // namespace interp_ext::cuda
