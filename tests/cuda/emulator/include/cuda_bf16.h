// CUDA's bfloat16, by way of torch's.
#pragma once

#include <c10/util/BFloat16.h>

using __nv_bfloat16 = c10::BFloat16;
struct __nv_bfloat162 {
  __nv_bfloat16 x, y;
};

inline __nv_bfloat16 __float2bfloat16_rn(float value) { return value; }
inline __nv_bfloat16 __double2bfloat16(double value) { return float(value); }
inline __nv_bfloat162 __floats2bfloat162_rn(float x, float y) { return {x, y}; }
