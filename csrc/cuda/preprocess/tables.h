// The kernel that stores a batch's jobs on the device, and writes out their taps.
#pragma once

#include "cuda/context.h"
#include "cuda/preprocess/plan.h"

namespace interp_ext::cuda::preprocessing {

// By whose weights, and whether they are nearest's.
inline const Work kTablesWork{
    "preprocess tables",
    {"of torch's filters", "of torch's nearest", "of Pillow's filters", "of Pillow's nearest"}};

void launch_tables(const Plan& plan, const Workspace& workspace, const Context& context);

}  // namespace interp_ext::cuda::preprocessing
