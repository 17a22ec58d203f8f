// What the instruction set that is being compiled for can do. Unlike simd.h it is quick to include.
#pragma once

#include <cstdint>

// Defined where a vector's lanes can be permuted by indices that are only known at run time.
#if defined(CPU_CAPABILITY_AVX512) || defined(CPU_CAPABILITY_AVX2)
#define INTERP_CAN_PERMUTE
#endif

// Defined where std::fma is one instruction. Clang does not define GCC's macro for that.
#if defined(__FP_FAST_FMA) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define INTERP_HAS_FMA
#endif

// The x86 intrinsic of that name, at the width of the vectors.
#ifdef CPU_CAPABILITY_AVX512
#define INTERP_X86(name) _mm512_##name
#else
#define INTERP_X86(name) _mm256_##name
#endif

#define INTERP_INLINE inline __attribute__((always_inline))
#define INTERP_LAMBDA __attribute__((always_inline))

namespace interp_ext::cpu {

#ifdef CPU_CAPABILITY_AVX512
constexpr int kVectorBytes = 64;
#else
constexpr int kVectorBytes = 32;
#endif

#ifdef INTERP_CAN_PERMUTE
constexpr bool kCanPermute = true;
#else
constexpr bool kCanPermute = false;
#endif

// Calls body(x) for x = first, first + kWidth, ... in a run of at least kWidth elements. The last
// call is moved back to end with the run: repeating a few elements costs less than a mask.
template <int kWidth, class Body>
INTERP_INLINE void for_each_vector(int64_t first, int64_t run, Body body) {
  for (int64_t x = first; x < run - kWidth; x += kWidth) body(x);
  body(run - kWidth);
}

}  // namespace interp_ext::cpu
