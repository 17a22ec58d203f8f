// Resizing by ordinary torch operations, for the devices that have no kernels here.
#pragma once

#include "ops/pass.h"

namespace interp_ext {

void run_with_torch_ops(const Pass& pass);

}  // namespace interp_ext
