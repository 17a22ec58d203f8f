// Vectors come from at::vec. Each simd_<set>.h adds what that lacks:
//   load, store            narrower types as sums; with a count, only the first lanes
//   add_lanes              sum + weight * value on Bytes, with one weight for all lanes
//   Bytes, ByteSums        fixed-point sums, and the pieces of a transposition
// and on x86, where INTERP_X86 is defined:
//   select                 lanes chosen by 32-bit indices from a window of one or two vectors
//   add_weighted           sum + weight * value, except in lanes of weight 0, which may hold NaN
#pragma once

#include <ATen/cpu/vec/vec.h>

#include <cstring>

#include "cpu/step.h"

// Whether std::fma is one instruction. Clang does not define GCC's name for that.
#if defined(__FP_FAST_FMA) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define INTERP_HAS_FMA
#endif

#define INTERP_INLINE inline __attribute__((always_inline))
#define INTERP_LAMBDA __attribute__((always_inline))

namespace interp_ext::cpu {

using c10::BFloat16;
using c10::Half;
template <class T>
using Vec = at::vec::Vectorized<T>;

// Calls make(T{}) with the C++ type of anything narrower than float64.
template <class Make>
StepPointer with_type(Scalar type, Make make) {
  if (type == Scalar::float16) return make(Half{});
  if (type == Scalar::bfloat16) return make(BFloat16{});
  return type == Scalar::uint8 ? make(uint8_t{}) : make(float{});
}

// Rounds as the vector form does.
template <class T>
INTERP_INLINE T multiply_add(T a, T b, T c) {
#ifdef INTERP_HAS_FMA
  return std::fma(a, b, c);
#else
  return a * b + c;
#endif
}

// Copies N to 2N bytes as two moves that may overlap.
template <int N>
INTERP_INLINE void copy_ends(char* to, const char* from, int64_t bytes) {
  std::memcpy(to, from, N);
  std::memcpy(to + bytes - N, from + bytes - N, N);
}

// Copies 1 to 32 bytes without calling memcpy.
INTERP_INLINE void copy_short(void* target, const void* source, int64_t bytes) {
  auto* to = static_cast<char*>(target);
  auto* from = static_cast<const char*>(source);
  if (bytes >= 16) return copy_ends<16>(to, from, bytes);
  if (bytes >= 8) return copy_ends<8>(to, from, bytes);
  if (bytes >= 4) return copy_ends<4>(to, from, bytes);
  if (bytes >= 2) return copy_ends<2>(to, from, bytes);
  *to = *from;
}

// Calls body(x) at every `width` of a run that is at least that long. The last call steps back to
// end with the run, which costs less than a mask.
template <int kWidth, class Body>
INTERP_INLINE void for_each_vector(int64_t first, int64_t run, Body body) {
  for (int64_t x = first; x < run - kWidth; x += kWidth) body(x);
  body(run - kWidth);
}

}  // namespace interp_ext::cpu

#if defined(CPU_CAPABILITY_AVX512) || defined(CPU_CAPABILITY_AVX2)
#include "cpu/simd_x86.h"
#else
#include "cpu/simd_portable.h"
#endif
