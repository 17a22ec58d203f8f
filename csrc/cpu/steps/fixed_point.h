// The vertical and the horizontal step from uint8 to uint8, by the recipe in core/fixed_point.h.
#pragma once

#include "cpu/steps/step.h"

namespace interp_ext::cpu {

StepPointer make_fixed_point_vertical(const Table& table, int slot, int fraction_bits);
StepPointer make_fixed_point_horizontal(const Table& table, int slot, int fraction_bits);

}  // namespace interp_ext::cpu
