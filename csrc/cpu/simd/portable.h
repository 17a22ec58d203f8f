// The primitives of simd.h as plain loops, for the compiler to vectorise as it can.
#pragma once

#include <utility>

#include "core/fixed_point.h"

namespace interp_ext::cpu {

template <class Sum, class T>
INTERP_INLINE Vec<Sum> load(const T* from, int64_t count = Vec<Sum>::size()) {
  Sum lanes[Vec<Sum>::size()] = {};
  for (int i = 0; i < Vec<Sum>::size() && i < count; ++i) lanes[i] = from[i];
  return Vec<Sum>::loadu(lanes);
}

template <class T, class Sum>
INTERP_INLINE void store(T* to, Vec<Sum> v, int64_t count = Vec<Sum>::size()) {
  Sum lanes[Vec<Sum>::size()];
  v.store(lanes);
  for (int i = 0; i < Vec<Sum>::size() && i < count; ++i) to[i] = lanes[i];
}

template <class T, class Sum>
INTERP_INLINE void store(T* to, Vec<Sum> first, Vec<Sum> second) {
  store(to, first);
  store(to + Vec<Sum>::size(), second);
}

using RawVector = uint8_t __attribute__((vector_size(16)));

template <class T>
INTERP_INLINE RawVector add_lanes(RawVector sum, T weight, RawVector value) {
  typedef T Lanes __attribute__((vector_size(sizeof(RawVector))));
  Lanes sums = Lanes(sum);
#ifdef INTERP_HAS_FMA
  for (size_t i = 0; i < sizeof(RawVector) / sizeof(T); ++i)
    sums[i] = std::fma(weight, Lanes(value)[i], sums[i]);
#else
  sums += weight * Lanes(value);
#endif
  return RawVector(sums);
}

INTERP_INLINE RawVector load_bytes(const void* from) {
  RawVector v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

INTERP_INLINE RawVector load_bytes(const void* from, int64_t count) {
  RawVector v[2] = {};
  copy_short(v, from, count);
  return v[0];
}

INTERP_INLINE void store_bytes(void* to, RawVector v, int64_t count = sizeof(RawVector)) {
  copy_short(to, &v, count);
}

template <int kApart>
INTERP_INLINE RawVector load_pieces(const char* const* rows, int64_t x) {
  return load_bytes(*rows + x);
}
template <int kApart>
INTERP_INLINE void store_pieces(char* const* rows, int64_t x, RawVector v) {
  store_bytes(*rows + x, v);
}

// Interleaves the kSize-byte elements of `a` and `b`, from byte kFirst of each.
template <int kSize, int kFirst>
INTERP_INLINE RawVector zip(RawVector a, RawVector b) {
  return [&]<int... i>(std::integer_sequence<int, i...>) INTERP_LAMBDA {
    return RawVector{(i / kSize % 2 ? b : a)[kFirst + i / (2 * kSize) * kSize + i % kSize]...};
  }(std::make_integer_sequence<int, 16>());
}

template <int kSize>
INTERP_INLINE RawVector zip_low(RawVector a, RawVector b) {
  return zip<kSize, 0>(a, b);
}

template <int kSize>
INTERP_INLINE RawVector zip_high(RawVector a, RawVector b) {
  return zip<kSize, 8>(a, b);
}

INTERP_INLINE RawVector shuffle(RawVector v, RawVector index) {
  RawVector picked;
  for (int i = 0; i < 16; ++i) picked[i] = v[index[i] & 15];
  return picked & RawVector(index < 16);
}

using Sums = int32_t __attribute__((vector_size(sizeof(RawVector))));
using Words = uint16_t __attribute__((vector_size(sizeof(RawVector))));

INTERP_INLINE void add_pair_products(Sums& sums, RawVector words, const int16_t* weights) {
  sums += (Sums(words) & 0xffff) * weights[0] + (Sums(words) >> 16) * weights[1];
}

INTERP_INLINE RawVector shift_sums(Sums sums, int bits) { return RawVector(sums >> bits); }

INTERP_INLINE RawVector pack_dwords(const RawVector* four, int stride = 1) {
  int32_t dwords[16];
  for (int i = 0; i < 4; ++i) store_bytes(dwords + 4 * i, four[i * stride]);
  uint8_t bytes[16];
#pragma GCC unroll 1
  for (int i = 0; i < 16; ++i) bytes[i] = to_byte(dwords[i], 0);
  return load_bytes(bytes);
}

class FixedPointSums {
 public:
  INTERP_INLINE explicit FixedPointSums(int32_t start) { std::fill_n(sums_, 16, start); }

  // Adds weights[0] * a + weights[1] * b.
  INTERP_INLINE void add(RawVector a, RawVector b, const int16_t* weights) {
    uint8_t first[16], second[16];
    store_bytes(first, a);
    store_bytes(second, b);
#pragma GCC unroll 1
    for (int i = 0; i < 16; ++i) {
      sums_[i] += int16_t(first[i]) * weights[0] + int16_t(second[i]) * weights[1];
    }
  }

  INTERP_INLINE void add_shifted(const FixedPointSums& other, int bits) {
    for (int i = 0; i < 16; ++i) sums_[i] += uint32_t(other.sums_[i]) << bits;
  }

  INTERP_INLINE RawVector to_bytes(int bits) const {
    uint8_t bytes[16];
#pragma GCC unroll 1
    for (int i = 0; i < 16; ++i) bytes[i] = to_byte(sums_[i], bits);
    return load_bytes(bytes);
  }

 private:
  int32_t sums_[16];
};

}  // namespace interp_ext::cpu
