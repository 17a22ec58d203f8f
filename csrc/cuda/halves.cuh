// float16 and bfloat16, held as their bits. torch's build turns off the types' own conversions.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <bit>

#include "core/rules.h"

namespace interp_ext::cuda {

template <Scalar type>
struct Half {
  static_assert(type == Scalar::float16 || type == Scalar::bfloat16);

  __device__ __forceinline__ static float widen(uint16_t bits) {
    if constexpr (type == Scalar::float16) return __half2float(__ushort_as_half(bits));
    return __uint_as_float(uint32_t(bits) << 16);
  }

  __device__ __forceinline__ static uint16_t narrow(float value) {
    if constexpr (type == Scalar::float16) return __half_as_ushort(__float2half_rn(value));
    // CUDA 12.0 has no __bfloat16_as_ushort for GPUs before sm_80.
    return std::bit_cast<uint16_t>(__float2bfloat16_rn(value));
  }
};

}  // namespace interp_ext::cuda
