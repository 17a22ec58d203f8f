#include "cpu/plan/row_kernel.h"

#include "cpu/steps/fixed_point.h"
#include "cpu/steps/vertical.h"

namespace interp_ext::cpu {
namespace {

// Unlike horizontal_permute, these two kernels work for any table.
RowChoice best_without_permuting(const Table& table, const RowFormat& format) {
  const RowChoice vertical{RowKernel::vertical,
                           vertical_cycles(table, format.channels, format.sum)};
  const RowChoice transpose{RowKernel::horizontal_transpose,
                            horizontal_transpose_cycles(table, format)};
  return vertical.cycles <= transpose.cycles ? vertical : transpose;
}

}  // namespace

RowChoice estimate_row_kernel(const Table& table, const RowFormat& format) {
  const RowChoice permute{RowKernel::horizontal_permute, horizontal_permute_cycles(table, format)};
  const RowChoice other = best_without_permuting(table, format);
  return permute.cycles < other.cycles ? permute : other;
}

RowStep make_row_step(const Slots& slots, int slot, const RowFormat& format) {
  const Table& table = slots[slot].table;
  const RowChoice other = best_without_permuting(table, format);
  if (StepPointer step = make_horizontal_permute(table, slot, format, other.cycles)) {
    return {estimate_row_kernel(table, format), std::move(step)};
  }
  if (!other.is_horizontal()) return {other, nullptr};
  return {other, format.sum == Scalar::uint8
                     ? make_fixed_point_horizontal(table, slot, slots[slot].fraction_bits)
                     : make_horizontal_transpose(table, slot, format.sum)};
}

}  // namespace interp_ext::cpu
