// What a kernel needs to turn integers into floating-point sums and back. It is part of the plan,
// so that one kernel serves both int16 and uint16, and holds none of it in registers.
#pragma once

#include "core/problem.h"
#include "core/saturating.h"

namespace interp_ext::cuda {

struct Conversion {
  double byte_bias;  // As in Summation.

  // For 16-bit integers.
  float lowest, highest;
  // A float whose last place is 1, and whose low 16 bits are the offset from `lowest` to 0. Xor
  // with an element's bits adds that element to it.
  float origin;
};

inline Conversion describe_conversion(Scalar type, const Summation& summation) {
  const float lowest = type == Scalar::int16 ? Int16::kLowest : UInt16::kLowest;
  const float highest = type == Scalar::int16 ? Int16::kHighest : UInt16::kHighest;
  return {summation.byte_bias, lowest, highest, 0x1p23f - lowest};
}

}  // namespace interp_ext::cuda
