// The AVX-512 instructions that x86.h is written in.
#pragma once

#include <immintrin.h>

namespace interp_ext::cpu {

using RawVector = __m512i;
using HalfRawVector = __m256i;

INTERP_INLINE HalfRawVector low_half(RawVector v) { return _mm512_castsi512_si256(v); }
INTERP_INLINE RawVector as_low_half(HalfRawVector v) { return _mm512_castsi256_si512(v); }
INTERP_INLINE __m128i first_16_bytes(RawVector v) { return _mm512_castsi512_si128(v); }

// The mask of the first `count` bytes, up to all 64. Avoids BMI2, which torch does not check for.
INTERP_INLINE __mmask64 first_bytes(int64_t count) {
  return count < 64 ? (uint64_t{1} << count) - 1 : ~uint64_t{0};
}

INTERP_INLINE RawVector load_bytes(const void* from, int64_t count) {
  return _mm512_maskz_loadu_epi8(first_bytes(count), from);
}

INTERP_INLINE void store_bytes(void* to, RawVector v, int64_t count) {
  _mm512_mask_storeu_epi8(to, first_bytes(count), v);
}

// The even qwords and then the odd ones, which puts the result of a packing instruction in order.
INTERP_INLINE RawVector unzip_qwords(RawVector v) {
  return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), v);
}

// Loads 16 words into the upper halves of the dwords.
INTERP_INLINE RawVector load_as_high_words(const void* from) {
  return _mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i*)from)), 16);
}

// The upper 16 bits of each dword of `first`, and then of `second`.
INTERP_INLINE RawVector high_words(RawVector first, RawVector second) {
  const RawVector odd =
      _mm512_set_epi16(63, 61, 59, 57, 55, 53, 51, 49, 47, 45, 43, 41, 39, 37, 35, 33, 31, 29, 27,
                       25, 23, 21, 19, 17, 15, 13, 11, 9, 7, 5, 3, 1);
  return _mm512_permutex2var_epi16(first, odd, second);
}

INTERP_INLINE RawVector select_dwords(RawVector v, RawVector index) {
  return _mm512_permutexvar_epi32(index, v);
}

INTERP_INLINE RawVector select_dwords(RawVector low, RawVector high, RawVector index) {
  return _mm512_permutex2var_epi32(low, index, high);
}

INTERP_INLINE Vec<float> add_weighted(Vec<float> sum, Vec<float> weight, Vec<float> value) {
  const __mmask16 used = _mm512_cmp_ps_mask(weight, _mm512_setzero_ps(), _CMP_NEQ_UQ);
  return _mm512_mask3_fmadd_ps(weight, value, sum, used);
}

INTERP_INLINE Vec<double> add_weighted(Vec<double> sum, Vec<double> weight, Vec<double> value) {
  const __mmask8 used = _mm512_cmp_pd_mask(weight, _mm512_setzero_pd(), _CMP_NEQ_UQ);
  return _mm512_mask3_fmadd_pd(weight, value, sum, used);
}

// Loads 16 bytes each from rows[0], rows[kApart], ... into one vector. store_pieces is the reverse.
template <int kApart>
INTERP_INLINE RawVector load_pieces(const char* const* rows, int64_t x) {
  const auto piece = [&](int i) { return _mm_loadu_si128((const __m128i*)(rows[kApart * i] + x)); };
  RawVector v = _mm512_broadcast_i32x4(piece(0));
  v = _mm512_mask_broadcast_i32x4(v, 0x00f0, piece(1));
  v = _mm512_mask_broadcast_i32x4(v, 0x0f00, piece(2));
  return _mm512_mask_broadcast_i32x4(v, 0xf000, piece(3));
}

template <int kApart>
INTERP_INLINE void store_pieces(char* const* rows, int64_t x, RawVector v) {
  _mm_storeu_si128((__m128i*)(rows[0] + x), first_16_bytes(v));
  _mm_storeu_si128((__m128i*)(rows[kApart] + x), _mm512_extracti32x4_epi32(v, 1));
  _mm_storeu_si128((__m128i*)(rows[2 * kApart] + x), _mm512_extracti32x4_epi32(v, 2));
  _mm_storeu_si128((__m128i*)(rows[3 * kApart] + x), _mm512_extracti32x4_epi32(v, 3));
}

}  // namespace interp_ext::cpu
