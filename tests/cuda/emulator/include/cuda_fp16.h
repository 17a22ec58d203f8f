// CUDA's float16, by way of torch's.
#pragma once

#include <c10/util/Half.h>

using __half = c10::Half;
struct __half2 {
  __half x, y;
};

inline __half __ushort_as_half(uint16_t bits) { return {bits, __half::from_bits()}; }
inline uint16_t __half_as_ushort(__half value) { return value.x; }
inline float __half2float(__half value) { return value; }
inline __half __float2half_rn(float value) { return value; }
inline __half __double2half(double value) { return float(value); }
inline __half2 __floats2half2_rn(float x, float y) { return {x, y}; }
