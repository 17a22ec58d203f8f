// Transposes a block of rows, 16 bytes of each at a time. Each row has a pointer of its own.
#pragma once

#include "cpu/simd/simd.h"

namespace interp_ext::cpu {

// For elements of kSize bytes. A column is one vector, with an element of each row.
template <int kSize>
struct Transposer {
  static constexpr int kRows = sizeof(RawVector) / kSize, kColumns = 16 / kSize;

  // `x` is in bytes from the start of each row.
  static void load_columns(const char* const* rows, int64_t x, RawVector* columns) {
    RawVector vectors[kColumns];
    for (int i = 0; i < kColumns; ++i) vectors[i] = load_pieces<kColumns>(rows + i, x);
    transpose_squares(vectors);
    for (int i = 0; i < kColumns; ++i) columns[i] = vectors[i];
  }

  static void store_columns(const RawVector* columns, char* const* rows, int64_t x) {
    RawVector vectors[kColumns];
    for (int i = 0; i < kColumns; ++i) vectors[i] = columns[i];
    transpose_squares(vectors);
    for (int i = 0; i < kColumns; ++i) store_pieces<kColumns>(rows + i, x, vectors[i]);
  }

  // Each 16-byte part, taken from all the vectors, is a square matrix. This transposes every one.
  INTERP_INLINE static void transpose_squares(RawVector (&vectors)[kColumns]) {
#pragma GCC unroll 4
    for (int side = 1; side < kColumns; side *= 2) {
      RawVector zipped[kColumns];
      for (int i = 0; i < kColumns / 2; ++i) {
        zipped[2 * i] = zip_low<kSize>(vectors[i], vectors[i + kColumns / 2]);
        zipped[2 * i + 1] = zip_high<kSize>(vectors[i], vectors[i + kColumns / 2]);
      }
      for (int i = 0; i < kColumns; ++i) vectors[i] = zipped[i];
    }
  }
};

}  // namespace interp_ext::cpu
