// Vectors of the compiler's own kind, for kernels that compare lanes and choose between them.
// `a > b ? x : y` works on these lane by lane, with AVX-512's mask registers and with NEON, whereas
// at::vec turns a comparison into a vector of floats, and without AVX2 into a loop.
#pragma once

#include <cstring>
#include <type_traits>

#include "cpu/simd/target.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace interp_ext::cpu {

constexpr int kLanesBytes = kCanPermute ? kVectorBytes : 16;

template <class T>
constexpr int kLaneCount = kLanesBytes / sizeof(T);

template <class T, int kCount>
struct VectorOf {
  typedef T type __attribute__((vector_size(kCount * sizeof(T))));
};

template <class T>
using Lanes = typename VectorOf<T, kLaneCount<T>>::type;

// The integer as wide as T. Comparing Lanes<T> gives lanes of it, which are -1 or 0.
template <class T>
using IntegerAs = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

template <class T>
INTERP_INLINE Lanes<T> broadcast(T value) {
  return value - Lanes<T>{};  // Adding 0 would turn -0 into +0, so it would not be optimised away.
}

template <class T>
INTERP_INLINE Lanes<T> load_lanes(const T* from) {
  Lanes<T> lanes;
  std::memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

template <class T>
INTERP_INLINE void store_lanes(T* to, Lanes<T> lanes) {
  std::memcpy(to, &lanes, sizeof lanes);
}

// Returns the instruction `name` on lanes of the type V, which are floats or doubles.
#define INTERP_X86_FLOATING(name, V, ...)      \
  if constexpr (sizeof(V{}[0]) == 4) {         \
    return INTERP_X86(name##_ps)(__VA_ARGS__); \
  } else {                                     \
    return INTERP_X86(name##_pd)(__VA_ARGS__); \
  }

// a * b + c, rounded once on x86 with AVX2.
template <class V>
INTERP_INLINE V multiply_add_lanes(V a, V b, V c) {
#ifdef INTERP_CAN_PERMUTE
  INTERP_X86_FLOATING(fmadd, V, a, b, c)
#else
  return a * b + c;
#endif
}

// a > b ? a : b, which is b if either is NaN.
template <class V>
INTERP_INLINE V larger(V a, V b) {
#ifdef INTERP_CAN_PERMUTE
  INTERP_X86_FLOATING(max, V, a, b)
#else
  return a > b ? a : b;
#endif
}

template <class V>
INTERP_INLINE double sum_of_lanes(V lanes) {
  double sum = 0;
  for (size_t i = 0; i < sizeof lanes / sizeof lanes[0]; ++i) sum += lanes[i];
  return sum;
}

// Stores the results of four comparisons, one after another, as a bool for each lane.
template <class Mask>
INTERP_INLINE void store_flags(bool* to, const Mask (&masks)[4]) {
  constexpr int kCount = sizeof(Mask) / sizeof(masks[0][0]);
#if defined(CPU_CAPABILITY_AVX2)
  if constexpr (kCount == 8) {
    // Packing works within each half of a vector, so the groups of four bytes come out shuffled.
    const __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(__m256i(masks[0]), __m256i(masks[1])),
                           _mm256_packs_epi32(__m256i(masks[2]), __m256i(masks[3])));
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    return _mm256_storeu_si256((__m256i*)to,
                               _mm256_abs_epi8(_mm256_permutevar8x32_epi32(bytes, order)));
  }
#endif
  for (int i = 0; i < 4; ++i) {
    const auto flags =
        __builtin_convertvector(masks[i] & 1, typename VectorOf<int8_t, kCount>::type);
    std::memcpy(to + i * kCount, &flags, kCount);
  }
}

}  // namespace interp_ext::cpu
