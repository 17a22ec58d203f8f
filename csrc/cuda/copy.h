// A plain copy, for a contiguous tensor that the call does not change.
#pragma once

#include "cuda/resize.h"

namespace interp_ext::cuda {

void copy_bytes(const void* source, void* target, int64_t bytes, const Context& context);

}  // namespace interp_ext::cuda
