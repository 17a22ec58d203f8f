// Changes the type of the elements, where a filter cannot do so as it loads or stores.
#pragma once

#include "cpu/steps/step.h"

namespace interp_ext::cpu {

// A uint8 result is the value plus `byte_bias`, clamped and truncated.
StepPointer make_convert(Scalar from, Scalar to, double byte_bias);

}  // namespace interp_ext::cpu
