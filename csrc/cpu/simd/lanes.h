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

// a < b ? a : b, likewise.
template <class V>
INTERP_INLINE V smaller(V a, V b) {
#ifdef INTERP_CAN_PERMUTE
  INTERP_X86_FLOATING(min, V, a, b)
#else
  return a < b ? a : b;
#endif
}

// Whether a comparison held in any lane.
template <class Mask>
INTERP_INLINE bool any_lane(Mask mask) {
#if defined(CPU_CAPABILITY_AVX512)
  return _mm512_test_epi32_mask(__m512i(mask), __m512i(mask));
#elif defined(CPU_CAPABILITY_AVX2)
  return _mm256_movemask_epi8(__m256i(mask));
#else
  const auto halves = Lanes<int64_t>(mask);
  return halves[0] | halves[1];
#endif
}

template <class V>
INTERP_INLINE double sum_of_lanes(V lanes) {
  double sum = 0;
  for (size_t i = 0; i < sizeof lanes / sizeof lanes[0]; ++i) sum += lanes[i];
  return sum;
}

// Stores the sign bit of each lane of four vectors, or its opposite, as a bool.
template <class V>
INTERP_INLINE void store_signs(bool* to, const V (&vectors)[4], bool inverted) {
  using T = std::remove_cvref_t<decltype(vectors[0][0])>;
#ifdef INTERP_CAN_PERMUTE
  if constexpr (sizeof(T) == 4) {
    // Packing keeps signs. It works within each 16 bytes, so groups of four bytes come out
    // shuffled.
    using Raw = decltype(INTERP_X86(set1_epi8)(0));
    const Raw bytes =
        INTERP_X86(packs_epi16)(INTERP_X86(packs_epi32)(Raw(vectors[0]), Raw(vectors[1])),
                                INTERP_X86(packs_epi32)(Raw(vectors[2]), Raw(vectors[3])));
    const Raw ones = INTERP_X86(set1_epi8)(1);
    const Raw flags = (INTERP_X86(srli_epi32)(bytes, 7) & ones) ^ INTERP_X86(set1_epi8)(inverted);
#ifdef CPU_CAPABILITY_AVX512
    const Raw order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return _mm512_storeu_si512(to, _mm512_permutexvar_epi32(order, flags));
#else
    const Raw order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    return _mm256_storeu_si256((Raw*)to, _mm256_permutevar8x32_epi32(flags, order));
#endif
  }
#endif
  for (int i = 0; i < 4; ++i) {
    const Lanes<IntegerAs<T>> flags = ((Lanes<IntegerAs<T>>(vectors[i]) < 0) & 1) ^ int(inverted);
    const auto bytes =
        __builtin_convertvector(flags, typename VectorOf<int8_t, kLaneCount<T>>::type);
    std::memcpy(to + i * sizeof bytes, &bytes, sizeof bytes);
  }
}

}  // namespace interp_ext::cpu
