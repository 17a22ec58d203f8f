// Resizes height and width in one step for channels-last data, without changing the dtype. This is
// bilinear, which has so little arithmetic that an intermediate would cost more than it saves.
#pragma once

#include "cpu/steps/step.h"

namespace interp_ext::cpu {

// `rows` and `columns` are for the two slots outside the innermost, and the sums are in float32.
// Returns null unless every target has one or two taps, and the step would pay.
StepPointer make_two_tap_2d(const Table& rows, const Table& columns, int64_t channels, Scalar type);

}  // namespace interp_ext::cpu
