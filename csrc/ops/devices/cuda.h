#pragma once

#include "cuda/resize.h"

namespace interp_ext {

// CUDA tensors take `route` from now on.
void use_cuda_route(cuda::Route route);

}  // namespace interp_ext
