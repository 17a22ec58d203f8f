// Resizes height and width in one step for channels-last float32 data. This is bilinear, which has
// so little arithmetic that an intermediate would cost more than it saves.
#pragma once

#include "cpu/steps/step.h"

namespace interp_ext::cpu {

// `rows` and `columns` are for the two slots outside the innermost. Returns null unless every
// target has one or two taps, and there are enough channels for the step to pay.
StepPointer make_two_tap_2d(const Table& rows, const Table& columns, int64_t channels);

}  // namespace interp_ext::cpu
