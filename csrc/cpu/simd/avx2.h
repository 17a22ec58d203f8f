// The AVX2 instructions that x86.h is written in.
#pragma once

#include <immintrin.h>

namespace interp_ext::cpu {

using RawVector = __m256i;
using HalfRawVector = __m128i;

INTERP_INLINE HalfRawVector low_half(RawVector v) { return _mm256_castsi256_si128(v); }
INTERP_INLINE RawVector as_low_half(HalfRawVector v) { return _mm256_castsi128_si256(v); }
INTERP_INLINE __m128i first_16_bytes(RawVector v) { return low_half(v); }

// Loads `count` bytes and reads nothing past them. The masked load takes only whole dwords.
INTERP_INLINE RawVector load_bytes(const void* from, int64_t count) {
  const RawVector lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  const RawVector whole = _mm256_set1_epi32(count / 4);
  const RawVector v = _mm256_maskload_epi32((const int*)from, _mm256_cmpgt_epi32(whole, lanes));
  if (count % 4 == 0) return v;
  const auto* rest = static_cast<const uint8_t*>(from) + (count & ~3);
  int last = rest[0];
  if (count % 4 > 1) last |= rest[1] << 8;
  if (count % 4 > 2) last |= rest[2] << 16;
  return v | (_mm256_set1_epi32(last) & _mm256_cmpeq_epi32(whole, lanes));
}

// AVX2's masked store is very slow on AMD, and has no form for bytes.
INTERP_INLINE void store_bytes(void* to, RawVector v, int64_t count) { copy_short(to, &v, count); }

// The even qwords and then the odd ones, which puts the result of a packing instruction in order.
INTERP_INLINE RawVector unzip_qwords(RawVector v) {
  return _mm256_permute4x64_epi64(v, 0b11011000);
}

// Loads eight words into the upper halves of the dwords. Widening and shifting is one step more.
INTERP_INLINE RawVector load_as_high_words(const void* from) {
  const RawVector places = _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706, -1, 0x908,
                                             -1, 0xb0a, -1, 0xd0c, -1, 0xf0e);
  return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i*)from)),
                             places);
}

// The upper 16 bits of each dword of `first`, and then of `second`.
INTERP_INLINE RawVector high_words(RawVector first, RawVector second) {
  return unzip_qwords(
      _mm256_packus_epi32(_mm256_srli_epi32(first, 16), _mm256_srli_epi32(second, 16)));
}

INTERP_INLINE RawVector select_dwords(RawVector v, RawVector index) {
  return _mm256_permutevar8x32_epi32(v, index);
}

INTERP_INLINE RawVector select_dwords(RawVector low, RawVector high, RawVector index) {
  return RawVector(_mm256_blendv_ps(__m256(select_dwords(low, index)),
                                    __m256(select_dwords(high, index)),
                                    __m256(_mm256_slli_epi32(index, 28))));
}

template <class T>
INTERP_INLINE Vec<T> add_weighted(Vec<T> sum, Vec<T> weight, Vec<T> value) {
  return at::vec::fmadd(weight, value & (weight != Vec<T>(0)), sum);
}

// Loads 16 bytes each from rows[0] and rows[kApart] into one vector. store_pieces is the reverse.
template <int kApart>
INTERP_INLINE RawVector load_pieces(const char* const* rows, int64_t x) {
  return _mm256_loadu2_m128i((const __m128i*)(rows[kApart] + x), (const __m128i*)(rows[0] + x));
}

template <int kApart>
INTERP_INLINE void store_pieces(char* const* rows, int64_t x, RawVector v) {
  _mm256_storeu2_m128i((__m128i*)(rows[kApart] + x), (__m128i*)(rows[0] + x), v);
}

}  // namespace interp_ext::cpu
