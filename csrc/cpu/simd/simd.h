// Vector operations. Most come from at::vec, and x86.h or portable.h adds what that lacks:
//   load, store     convert from or to a narrower type; with a count, only the first lanes
//   RawVector       a vector of untyped bytes, with loads, stores and zips for transposing
//   add_lanes       sum + weight * value on RawVector, with one weight for all lanes
//   FixedPointSums  an int32 sum for each byte of a RawVector
//   shuffle, add_pair_products, pack_dwords   the pieces of fixed-point sums, for any order of
//   lanes
//
// Only on x86, where INTERP_CAN_PERMUTE is defined:
//   select          lanes chosen by 32-bit indices from one or two loaded vectors
//   add_weighted    sum + weight * value, skipping lanes of weight 0, whose value may be NaN
#pragma once

#include <ATen/cpu/vec/vec.h>

#include <cstring>

#include "core/saturating.h"
#include "core/taps.h"
#include "cpu/simd/target.h"

namespace interp_ext::cpu {

using c10::BFloat16;
using c10::Half;
template <class T>
using Vec = at::vec::Vectorized<T>;

template <class T>
constexpr bool kSaturates = std::is_same_v<T, Int16> || std::is_same_v<T, UInt16>;

// Calls make(T{}) with the C++ type for `type`.
template <class Make>
auto with_16_bit_type(Scalar type, Make make) {
  if (type == Scalar::float16) return make(Half{});
  if (type == Scalar::bfloat16) return make(BFloat16{});
  return type == Scalar::int16 ? make(Int16{}) : make(UInt16{});
}

// The same for any type but float64 and opaque.
template <class Make>
auto with_type(Scalar type, Make make) {
  if (size_of(type) == 2) return with_16_bit_type(type, make);
  return type == Scalar::uint8 ? make(uint8_t{}) : make(float{});
}

// a * b + c, fused only where at::vec::fmadd is, so that scalar and vector code give the same bits.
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

}  // namespace interp_ext::cpu

#ifdef INTERP_CAN_PERMUTE
#include "cpu/simd/x86.h"
#else
#include "cpu/simd/portable.h"
#endif
