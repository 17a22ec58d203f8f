// Resizes a group of axes at a time, where there are more than kMaxAxes or that is much faster.
// Intermediates keep the type of the sums, so the result is rounded to its dtype only once.
#pragma once

#include "ops/pass.h"

namespace interp_ext {

void run_in_groups(const Pass& pass, RunPass* run);

}  // namespace interp_ext
