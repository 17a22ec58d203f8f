// The primitives of simd.h for AVX2 and AVX-512, which differ mostly in width.
#pragma once

#ifdef CPU_CAPABILITY_AVX512
#include "cpu/simd/avx512.h"
#else
#include "cpu/simd/avx2.h"
#endif

namespace interp_ext::cpu {

template <class Register = RawVector>
INTERP_INLINE Register load_bytes(const void* from) {
  Register v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class Register>
INTERP_INLINE void store_bytes(void* to, Register v) {
  std::memcpy(to, &v, sizeof v);
}

// Converts the first elements of `v`, which have type T, to a vector of Sum.
template <class Sum, class T>
INTERP_INLINE Vec<Sum> widen(RawVector v) {
  if constexpr (std::is_same_v<T, Half>) {
    return INTERP_X86(cvtph_ps)(low_half(v));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return widen<float, float>(INTERP_X86(slli_epi32)(INTERP_X86(cvtepu16_epi32)(low_half(v)), 16));
  } else if constexpr (std::is_same_v<T, Int16>) {
    return INTERP_X86(cvtepi32_ps)(INTERP_X86(cvtepi16_epi32)(low_half(v)));
  } else if constexpr (std::is_same_v<T, UInt16>) {
    return INTERP_X86(cvtepi32_ps)(INTERP_X86(cvtepu16_epi32)(low_half(v)));
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return INTERP_X86(cvtepi32_ps)(INTERP_X86(cvtepu8_epi32)(first_16_bytes(v)));
  } else if constexpr (sizeof(T) < sizeof(Sum)) {
    typedef float Floats __attribute__((vector_size(sizeof(HalfRawVector))));
    return INTERP_X86(cvtps_pd)(Floats(low_half(v)));
  } else {
    return at::vec::cast<Sum>(Vec<int32_t>(v));
  }
}

INTERP_INLINE RawVector bits_of(Vec<float> v) {
  return RawVector(decltype(INTERP_X86(setzero_ps)())(v));
}
INTERP_INLINE RawVector bits_of(Vec<double> v) {
  return RawVector(decltype(INTERP_X86(setzero_pd)())(v));
}

// Rounds each float to bfloat16, ties to even, in its upper 16 bits. Unlike at::vec this has no
// special case for NaN: a NaN that came from bfloat16 has no low bits, so rounding cannot change
// it.
INTERP_INLINE RawVector round_high_words(Vec<float> v) {
  const RawVector odd = INTERP_X86(srli_epi32)(bits_of(v), 16) & INTERP_X86(set1_epi32)(1);
  const RawVector half = INTERP_X86(add_epi32)(odd, INTERP_X86(set1_epi32)(0x7fff));
  return INTERP_X86(add_epi32)(bits_of(v), half);
}

// Two vectors as one of T, which is bfloat16 or a 16-bit integer.
template <class T>
INTERP_INLINE RawVector narrow(Vec<float> first, Vec<float> second) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return high_words(round_high_words(first), round_high_words(second));
  } else {
    // A sum past the range of int32 converts to its lowest value, which is wrong only at the top.
    const auto rounded = [](Vec<float> v) INTERP_LAMBDA {
      return INTERP_X86(cvtps_epi32)(at::vec::clamp_max(v, Vec<float>(T::kHighest)));
    };
    const RawVector a = rounded(first), b = rounded(second);
    return unzip_qwords(T::kLowest < 0 ? INTERP_X86(packs_epi32)(a, b)
                                       : INTERP_X86(packus_epi32)(a, b));
  }
}

template <class T, class Sum>
INTERP_INLINE RawVector narrow(Vec<Sum> v) {
  if constexpr (std::is_same_v<T, Half>) {
    return as_low_half(INTERP_X86(cvtps_ph)(v, _MM_FROUND_TO_NEAREST_INT));
  } else if constexpr (sizeof(T) == 2) {
    return narrow<T>(v, v);
  } else {
    return bits_of(v);
  }
}

template <class Sum, class T>
INTERP_INLINE Vec<Sum> load(const T* from) {
  if constexpr (sizeof(T) == sizeof(Sum)) {
    return Vec<Sum>::loadu(from);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return widen<float, float>(load_as_high_words(from));
  } else if constexpr (2 * sizeof(T) == sizeof(Sum)) {
    return widen<Sum, T>(as_low_half(load_bytes<HalfRawVector>(from)));
  } else {
    const __m128i v = sizeof(RawVector) == 64 ? load_bytes<__m128i>(from) : _mm_loadu_si64(from);
    return INTERP_X86(cvtepi32_ps)(INTERP_X86(cvtepu8_epi32)(v));
  }
}

template <class Sum, class T>
INTERP_INLINE Vec<Sum> load(const T* from, int64_t count) {
  return widen<Sum, T>(load_bytes(from, count * sizeof(T)));
}

template <class T, class Sum>
INTERP_INLINE void store(T* to, Vec<Sum> v) {
  if constexpr (sizeof(T) == sizeof(Sum)) {
    v.store(to);
  } else {
    store_bytes(to, low_half(narrow<T>(v)));
  }
}

template <class T, class Sum>
INTERP_INLINE void store(T* to, Vec<Sum> v, int64_t count) {
  store_bytes(to, narrow<T>(v), count * sizeof(T));
}

template <class T, class Sum>
INTERP_INLINE void store(T* to, Vec<Sum> first, Vec<Sum> second) {
  if constexpr (std::is_same_v<T, BFloat16> || kSaturates<T>) {
    store_bytes(to, narrow<T>(first, second));
  } else {
    store(to, first);
    store(to + Vec<Sum>::size(), second);
  }
}

// sum + weight * value, in lanes of type T.
template <class T>
INTERP_INLINE RawVector add_lanes(RawVector sum, T weight, RawVector value) {
  return bits_of(at::vec::fmadd(Vec<T>(weight), widen<T, T>(value), widen<T, T>(sum)));
}

// Turns zero weights into -0, for add_weighted. On AVX2 that adds weight * 0 in a skipped lane, and
// only adding -0 leaves every sum as it is, even a sum of -0.
template <class T>
void mark_unused(T* weights, int64_t count) {
  for (int64_t i = 0; i < count; ++i) weights[i] = weights[i] == 0 ? T(-0.0) : weights[i];
}

// For each dword of a result, the index of the loaded dword that it is taken from.
using Selector = RawVector;

INTERP_INLINE Selector load_selector(const int32_t* dwords, int offset) {
  return INTERP_X86(add_epi32)(load_bytes(dwords), INTERP_X86(set1_epi32)(offset));
}

// One or two consecutive vectors of memory, held in registers to select lanes from.
template <int kVectors>
class LoadedVectors {
 public:
  INTERP_INLINE explicit LoadedVectors(const void* from) {
    for (int i = 0; i < kVectors; ++i) {
      vectors_[i] = load_bytes(static_cast<const char*>(from) + i * sizeof(RawVector));
      asm("" : "+v"(vectors_[i]));  // Without this, GCC loads it again for each use.
    }
  }

  INTERP_INLINE RawVector dwords(Selector index) const {
    if constexpr (kVectors == 1) return select_dwords(vectors_[0], index);
    return select_dwords(vectors_[0], vectors_[kVectors - 1], index);
  }

 private:
  RawVector vectors_[kVectors];
};

template <class T, int kVectors>
INTERP_INLINE Vec<T> select(const LoadedVectors<kVectors>& loaded, Selector index) {
  return widen<T, T>(loaded.dwords(index));
}

// The next three work within each 16 bytes of a vector separately, as the instructions do.
INTERP_INLINE RawVector shuffle(RawVector v, RawVector index) {
  return INTERP_X86(shuffle_epi8)(v, index);
}

template <int kSize = 1>
INTERP_INLINE RawVector zip_low(RawVector a, RawVector b) {
  if constexpr (kSize == 1) return INTERP_X86(unpacklo_epi8)(a, b);
  if constexpr (kSize == 2) return INTERP_X86(unpacklo_epi16)(a, b);
  return kSize == 4 ? INTERP_X86(unpacklo_epi32)(a, b) : INTERP_X86(unpacklo_epi64)(a, b);
}

template <int kSize = 1>
INTERP_INLINE RawVector zip_high(RawVector a, RawVector b) {
  if constexpr (kSize == 1) return INTERP_X86(unpackhi_epi8)(a, b);
  if constexpr (kSize == 2) return INTERP_X86(unpackhi_epi16)(a, b);
  return kSize == 4 ? INTERP_X86(unpackhi_epi32)(a, b) : INTERP_X86(unpackhi_epi64)(a, b);
}

using Sums = int32_t __attribute__((vector_size(sizeof(RawVector))));
using Words = uint16_t __attribute__((vector_size(sizeof(RawVector))));

// Adds weights[0] times the low word of each dword of `words`, and weights[1] times the high word.
INTERP_INLINE void add_pair_products(Sums& sums, RawVector words, const int16_t* weights) {
  sums += Sums(INTERP_X86(madd_epi16)(words, INTERP_X86(set1_epi32)(load_bytes<int32_t>(weights))));
  asm("" : "+v"(sums));  // Without this, GCC reorders the additions and runs out of registers.
}

// A count for each lane is one operation on Intel's CPUs, where a count for all is two.
INTERP_INLINE RawVector shift_sums(Sums sums, int bits) {
  return INTERP_X86(srav_epi32)(RawVector(sums), INTERP_X86(set1_epi32)(bits));
}

// In each 16 bytes, the dwords of four vectors in turn, clamped to bytes.
INTERP_INLINE RawVector pack_dwords(const RawVector* four, int stride = 1) {
  return INTERP_X86(packus_epi16)(INTERP_X86(packs_epi32)(four[0], four[stride]),
                                  INTERP_X86(packs_epi32)(four[2 * stride], four[3 * stride]));
}

class FixedPointSums {
 public:
  INTERP_INLINE explicit FixedPointSums(int32_t start) {
    for (Sums& sum : sums_) sum = Sums{} + start;
  }

  // Adds weights[0] * a + weights[1] * b.
  INTERP_INLINE void add(RawVector a, RawVector b, const int16_t* weights) {
    const RawVector low = zip_low(a, b), high = zip_high(a, b), zero{};
    const RawVector words[] = {zip_low(low, zero), zip_high(low, zero), zip_low(high, zero),
                               zip_high(high, zero)};
    for (int i = 0; i < 4; ++i) add_pair_products(sums_[i], words[i], weights);
  }

  INTERP_INLINE void add_shifted(const FixedPointSums& other, int bits) {
    for (int i = 0; i < 4; ++i) sums_[i] += other.sums_[i] << bits;
  }

  INTERP_INLINE RawVector to_bytes(int bits) const {
    RawVector values[4];
    for (int i = 0; i < 4; ++i) values[i] = shift_sums(sums_[i], bits);
    return pack_dwords(values);
  }

 private:
  Sums sums_[4];
};

}  // namespace interp_ext::cpu
