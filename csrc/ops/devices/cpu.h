#pragma once

#include "cpu/engine.h"

namespace interp_ext {

// CPU tensors go to `engine` from now on; with none, they go the way of devices without kernels.
void use_cpu_engine(const cpu::Engine* engine);

// Frees the output that is kept for reuse, and the calling thread's plans.
void empty_cpu_cache();

}  // namespace interp_ext
