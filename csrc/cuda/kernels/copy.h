// A plain copy, for a contiguous tensor that the call does not change.
#pragma once

#include "cuda/context.h"

namespace interp_ext::cuda {

inline const Work kCopyWork{"copy"};

void copy_bytes(const void* source, void* target, int64_t bytes, const Context& context);

}  // namespace interp_ext::cuda
