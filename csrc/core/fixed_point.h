// torch's recipe for filtering uint8: int16 weights, int32 sums, rounded to bytes after each axis.
#pragma once

#include "core/rules.h"

namespace interp_ext {

constexpr int kMostFractionBits = 22;

// The most fraction bits with which the largest weight of an axis still fits an int16.
INTERP_HOST_DEVICE int fraction_bits(double largest_weight) {
  int bits = 0;
  while (bits < kMostFractionBits && int(largest_weight * (1 << (bits + 1)) + 0.5) < (1 << 15))
    ++bits;
  return bits;
}

template <class Integer = int16_t>
INTERP_HOST_DEVICE Integer quantize(double weight, int bits) {
  return Integer(int(weight * (1 << bits) + (weight < 0 ? -0.5 : 0.5)));
}

// Half of the result's last place. Added to a sum, it makes the shift in to_byte round to nearest.
INTERP_HOST_DEVICE int32_t rounding_half(int bits) { return (1 << bits) >> 1; }

INTERP_HOST_DEVICE uint8_t to_byte(int32_t sum, int bits) {
  const int32_t value = sum >> bits;
  return uint8_t(value < 0 ? 0 : value > 255 ? 255 : value);
}

}  // namespace interp_ext
