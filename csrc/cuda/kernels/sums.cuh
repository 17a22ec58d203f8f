// The ways of summing that kernels are instantiated for. Each has the type of a stored Element, the
// type of a running sum (Value), and `widen` and `narrow` to convert between them. `takes` tells
// whether it is the one for a problem. Its samplers are of no later kind than kLastKind.
#pragma once

#include "cuda/halves.cuh"
#include "cuda/kernels/conversion.h"
#include "cuda/tables/weights.cuh"

namespace interp_ext::cuda {

// For nearest: the one tap is copied bit for bit.
template <class Word>
struct CopySum {
  using Element = Word;
  using Value = uint32_t;
  static constexpr bool kWeighs = false, kHasAdjoint = false;
  static constexpr Kind kLastKind = Kind::nearest;

  static std::string name() { return "copy of " + std::to_string(sizeof(Word)); }
  static bool takes(const Problem& problem, Method method) {
    return method == Method::copy && problem.element_size == sizeof(Word);
  }

  __device__ CopySum(const Bands&, const Conversion&) {}
  __device__ static Value widen(Element element) { return element; }
  __device__ Value weight(double) const { return 1; }
  __device__ static Value add(Value, Value, Value value) { return value; }
  __device__ Element narrow(Value sum) const { return Element(sum); }
};

// For one resized axis at a time, since bytes are rounded after each.
struct FixedPointSum {
  using Element = uint8_t;
  using Value = int32_t;
  static constexpr bool kWeighs = true, kHasAdjoint = false;
  static constexpr Kind kLastKind = Kind::identity;

  static std::string name() { return "fixed point"; }
  static bool takes(const Problem&, Method method) { return method == Method::fixed_point; }

  int bits = 0;

  __device__ FixedPointSum(const Bands& bands, const Conversion&) {
    for (const Band& band : bands.of) bits += fraction_bits(band, bands.memory);
  }
  __device__ static Value widen(Element element) { return element; }
  __device__ Value weight(double real) const { return quantize(real, bits); }
  __device__ static Value add(Value sum, Value weight, Value value) { return sum + weight * value; }
  __device__ Element narrow(Value sum) const { return to_byte(sum + rounding_half(bits), bits); }
};

// For a mean of bytes, whose exact sum the kernel divides at the end.
struct ByteMean {
  using Element = uint8_t;
  using Value = uint32_t;
  static constexpr bool kWeighs = true, kHasAdjoint = false;

  static std::string name() { return "uint8"; }
  static bool takes(const Problem& problem, Method) { return problem.type == Scalar::uint8; }

  __device__ ByteMean(const Bands&, const Conversion&) {}
  __device__ static Value widen(Element element) { return element; }
  __device__ static Value add(Value sum, Value, Value value) { return sum + value; }
};

// Floating-point sums. 16-bit elements are stored as their bits.
template <Scalar type, class Stored, class Real>
struct RealSum {
  using Element = Stored;
  using Value = Real;
  static constexpr bool kWeighs = true, kHasAdjoint = type != Scalar::uint8;
  static constexpr Kind kLastKind = type == Scalar::uint8 ? Kind::pool : Kind::stretched;
  static constexpr bool kDouble = std::is_same_v<Real, double>;

  static std::string name() {
    const char* const names[] = {"float64", "float32", "float16", "bfloat16",
                                 kDouble ? "uint8 in float64" : "uint8 in float32"};
    return names[int(type)];
  }
  static bool takes(const Problem& problem, Method method) {
    return problem.type == type && method == (kDouble ? Method::float64 : Method::float32);
  }

  Real byte_bias;

  __device__ RealSum(const Bands&, const Conversion& conversion)
      : byte_bias(Real(conversion.byte_bias)) {}

  __device__ static Value widen(Element element) {
    if constexpr (sizeof(Element) == 2) {
      return Half<type>::widen(element);
    } else {
      return element;
    }
  }

  __device__ Value weight(Value real) const { return real; }

  __device__ static Value add(Value sum, Value weight, Value value) {
    return std::fma(weight, value, sum);
  }

  __device__ Element narrow(Value sum) const {
    if constexpr (sizeof(Element) == 2) {
      return Half<type>::narrow(sum);
    } else if constexpr (type == Scalar::uint8) {
      return Element(clamped(int(sum + byte_bias), 0, 255));
    } else {
      return Element(sum);
    }
  }
};

using Float16Sum = RealSum<Scalar::float16, uint16_t, float>;
using BFloat16Sum = RealSum<Scalar::bfloat16, uint16_t, float>;
using Float32Sum = RealSum<Scalar::float32, float, float>;
using Float64Sum = RealSum<Scalar::float64, double, double>;
template <class Real>
using ByteSum = RealSum<Scalar::uint8, uint8_t, Real>;

// int16 and uint16, summed in float32. Instructions that convert to or from integers run at a
// quarter of the rate of additions, or less, so it converts by adding.
struct SaturatingSum {
  using Element = uint16_t;
  using Value = float;
  static constexpr bool kWeighs = true, kHasAdjoint = false;
  static constexpr Kind kLastKind = Kind::stretched;

  static std::string name() { return "16-bit integers"; }
  static bool takes(const Problem& problem, Method method) {
    return (problem.type == Scalar::int16 || problem.type == Scalar::uint16) &&
           method == Method::float32;
  }

  const Conversion& conversion;

  __device__ SaturatingSum(const Bands&, const Conversion& conversion) : conversion(conversion) {}

  __device__ Value widen(Element element) const {
    return __uint_as_float(__float_as_uint(conversion.origin) ^ element) - conversion.origin;
  }

  __device__ Value weight(Value real) const { return real; }

  __device__ static Value add(Value sum, Value weight, Value value) {
    return std::fma(weight, value, sum);
  }

  // The addition rounds to a whole number, ties to even, and leaves it in the low bits.
  __device__ Element narrow(Value sum) const {
    const float within = std::fmin(std::fmax(sum, conversion.lowest), conversion.highest);
    return Element(__float_as_uint(within + 0x1.8p23f));
  }
};

// Narrows sums into a packet. Two 16-bit values are rounded and packed by one instruction.
template <class Sum, int length>
__device__ __forceinline__ auto narrow_packet(const Sum& sum,
                                              const typename Sum::Value (&values)[length]) {
  Packet<typename Sum::Element, length> packet{};
#pragma unroll
  for (int i = 0; i < length; i += 2) {
    if constexpr (std::is_same_v<Sum, Float16Sum>) {
      const __half2 pair = __floats2half2_rn(values[i], values[i + 1]);
      memcpy(&packet.words[i / 2], &pair, sizeof(pair));
    } else if constexpr (std::is_same_v<Sum, BFloat16Sum>) {
      const __nv_bfloat162 pair = __floats2bfloat162_rn(values[i], values[i + 1]);
      memcpy(&packet.words[i / 2], &pair, sizeof(pair));
    } else {
      packet.set(i, sum.narrow(values[i]));
      packet.set(i + 1, sum.narrow(values[i + 1]));
    }
  }
  return packet;
}

// The sums that a kernel is instantiated for.
template <class... Sums>
struct SumList {
  template <class... Others>
  SumList<Sums..., Others...> operator+(SumList<Others...>);

  // Calls `use(std::type_identity<Sum>())` with each.
  template <class Use>
  static void for_each(Use use) {
    (use(std::type_identity<Sums>()), ...);
  }

  // The same, with only the one that takes the problem.
  template <class Use>
  static void choose(const Problem& problem, Method method, Use use) {
    if (!((Sums::takes(problem, method) && (use(std::type_identity<Sums>()), true)) || ...)) {
      throw std::logic_error("interp_ext: a CUDA kernel was planned for a sum that it lacks");
    }
  }
};

template <class First, class Second>
using Join = decltype(First() + Second());

using CopySums = SumList<CopySum<uint8_t>, CopySum<uint16_t>, CopySum<uint32_t>>;
// Every kernel that filters floats has these.
using CommonSums = SumList<Float32Sum, Float16Sum, BFloat16Sum, Float64Sum, SaturatingSum>;

}  // namespace interp_ext::cuda
