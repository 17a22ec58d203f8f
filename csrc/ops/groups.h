// Resizes more axes than a device takes at once, in groups, and rounds only at the end.
#pragma once

#include "ops/pass.h"

namespace interp_ext {

void run_in_groups(const Pass& pass, RunPass* run);

}  // namespace interp_ext
