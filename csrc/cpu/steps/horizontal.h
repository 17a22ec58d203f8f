// Filters along a dense row whose pixels have only a few channels, so that neighbouring lanes of a
// vector belong to different pixels. These steps read and write the type of the sums.
#pragma once

#include "cpu/steps/step.h"

namespace interp_ext::cpu {

// What the choice of a row kernel depends on, besides the table.
struct RowFormat {
  int64_t channels;
  double rows;  // How many rows a step can count on getting in one call.
  Scalar sum;   // The type of the sums: uint8 for fixed point.
  SumOrder order;
  // False if making a table for every channel would cost more than it saves.
  bool may_permute = true;
};

// Each `*_cycles` is the estimated cost of one row.

// How many rows horizontal_permute filters at once, sharing each load of the weights.
constexpr int kPermutedRows = 4;
// Permutes loaded vectors. Returns null if the taps lie too far apart to beat `most_cycles`.
StepPointer make_horizontal_permute(const Table& table, int slot, const RowFormat& format,
                                    double most_cycles);
double horizontal_permute_cycles(const Table& table, const RowFormat& format);

// Transposes transposed_rows() rows at a time.
StepPointer make_horizontal_transpose(const Table& table, int slot, Scalar sum);
double horizontal_transpose_cycles(const Table& table, const RowFormat& format);
int transposed_rows(Scalar sum);

}  // namespace interp_ext::cpu
