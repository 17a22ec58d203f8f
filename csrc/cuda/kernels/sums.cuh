// The ways of summing that kernels are instantiated for. Each has the type of a stored Element, the
// type of a running sum (Value), and `widen` and `narrow` to convert between them.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <tuple>

#include "cuda/tables/weights.cuh"

namespace interp_ext::cuda {

// For nearest: the one tap is copied bit for bit.
template <class Word>
struct CopySum {
  using Element = Word;
  using Value = uint32_t;
  static constexpr bool kWeighs = false;

  __device__ CopySum(const Bands&, double) {}
  __device__ static Value widen(Element element) { return element; }
  __device__ Value weight(double) const { return 1; }
  __device__ static Value add(Value, Value, Value value) { return value; }
  __device__ Element narrow(Value sum) const { return Element(sum); }
};

// For one resized axis at a time, since bytes are rounded after each.
struct FixedPointSum {
  using Element = uint8_t;
  using Value = int32_t;
  static constexpr bool kWeighs = true;

  int bits = 0;

  __device__ FixedPointSum(const Bands& bands, double) {
    for (const Band& band : bands.of) bits += fraction_bits(band, bands.memory);
  }
  __device__ static Value widen(Element element) { return element; }
  __device__ Value weight(double real) const { return quantize(real, bits); }
  __device__ static Value add(Value sum, Value weight, Value value) { return sum + weight * value; }
  __device__ Element narrow(Value sum) const { return to_byte(sum + rounding_half(bits), bits); }
};

// Floating-point sums. 16-bit elements are stored as their bits.
template <Scalar type, class Stored, class Real>
struct RealSum {
  using Element = Stored;
  using Value = Real;
  static constexpr bool kWeighs = true;
  static constexpr Scalar kType = type;
  static constexpr bool kDouble = std::is_same_v<Real, double>;

  double byte_bias;

  __device__ RealSum(const Bands&, double byte_bias) : byte_bias(byte_bias) {}

  __device__ static Value widen(Element element) {
    if constexpr (type == Scalar::float16) {
      return __half2float(__ushort_as_half(element));
    } else if constexpr (type == Scalar::bfloat16) {
      return __uint_as_float(uint32_t(element) << 16);
    } else {
      return element;
    }
  }

  __device__ Value weight(Value real) const { return real; }

  __device__ static Value add(Value sum, Value weight, Value value) {
    return std::fma(weight, value, sum);
  }

  __device__ Element narrow(Value sum) const {
    if constexpr (type == Scalar::float16) {
      return __half_as_ushort(kDouble ? __double2half(sum) : __float2half_rn(sum));
    } else if constexpr (type == Scalar::bfloat16) {
      return __bfloat16_as_ushort(kDouble ? __double2bfloat16(sum) : __float2bfloat16_rn(sum));
    } else if constexpr (type == Scalar::uint8) {
      return Element(clamped(int(sum + byte_bias), 0, 255));
    } else {
      return Element(sum);
    }
  }
};

template <class Real>
using Float16Sum = RealSum<Scalar::float16, uint16_t, Real>;
template <class Real>
using BFloat16Sum = RealSum<Scalar::bfloat16, uint16_t, Real>;
template <class Real>
using Float32Sum = RealSum<Scalar::float32, float, Real>;
using Float64Sum = RealSum<Scalar::float64, double, double>;
using ByteSum = RealSum<Scalar::uint8, uint8_t, double>;

// Whether the sum needs few registers. Kernels for the others run fewer blocks at once, or they
// would spill.
template <class Sum>
constexpr bool kFewRegisters = !Sum::kWeighs || std::is_same_v<typename Sum::Value, float>;

// Narrows sums into a packet. Two 16-bit values are rounded and packed by one instruction.
template <class Sum, int length>
__device__ __forceinline__ auto narrow_packet(const Sum& sum,
                                              const typename Sum::Value (&values)[length]) {
  Packet<typename Sum::Element, length> packet{};
#pragma unroll
  for (int i = 0; i < length; i += 2) {
    if constexpr (std::is_same_v<Sum, Float16Sum<float>>) {
      const __half2 pair = __floats2half2_rn(values[i], values[i + 1]);
      memcpy(&packet.words[i / 2], &pair, sizeof(pair));
    } else if constexpr (std::is_same_v<Sum, BFloat16Sum<float>>) {
      const __nv_bfloat162 pair = __floats2bfloat162_rn(values[i], values[i + 1]);
      memcpy(&packet.words[i / 2], &pair, sizeof(pair));
    } else {
      packet.set(i, sum.narrow(values[i]));
      packet.set(i + 1, sum.narrow(values[i + 1]));
    }
  }
  return packet;
}

template <class Sum>
std::string name_of() {
  if constexpr (!Sum::kWeighs) {
    return "copy of " + std::to_string(sizeof(typename Sum::Element));
  } else if constexpr (std::is_same_v<Sum, FixedPointSum>) {
    return "fixed point";
  } else {
    const std::string types[] = {"float64", "float32", "float16", "bfloat16", "uint8"};
    return types[int(Sum::kType)] +
           (Sum::kDouble && Sum::kType != Scalar::float64 ? " in float64" : "");
  }
}

// Calls `use(std::type_identity<Sum>())` with every sum that `with_sum` can choose.
template <bool long_sums, class Use>
void for_each_sum(Use use) {
  const auto each = [&]<class... Sums>(std::tuple<Sums...>*) {
    (use(std::type_identity<Sums>()), ...);
  };
  each((std::tuple<CopySum<uint8_t>, CopySum<uint16_t>, CopySum<uint32_t>, FixedPointSum, ByteSum,
                   Float64Sum, Float32Sum<float>, Float16Sum<float>, BFloat16Sum<float>>*)nullptr);
  if constexpr (long_sums)
    each((std::tuple<Float32Sum<double>, Float16Sum<double>, BFloat16Sum<double>>*)nullptr);
}

// Calls `use(std::type_identity<Sum>())` with the sum for this problem. Types narrower than float64
// are summed in double only over very many taps. A kernel that never gets such sums passes
// `long_sums` = false, and is not instantiated for them.
template <bool long_sums, class Use>
void with_sum(const Problem& problem, Method method, Use use) {
  using std::type_identity;
  const auto with_narrow_float = [&](auto real) {
    using Real = decltype(real);
    if (problem.type == Scalar::float32) return use(type_identity<Float32Sum<Real>>());
    if (problem.type == Scalar::float16) return use(type_identity<Float16Sum<Real>>());
    return use(type_identity<BFloat16Sum<Real>>());
  };
  if (method == Method::copy) {
    if (problem.element_size == 1) return use(type_identity<CopySum<uint8_t>>());
    if (problem.element_size == 2) return use(type_identity<CopySum<uint16_t>>());
    return use(type_identity<CopySum<uint32_t>>());
  }
  if (method == Method::fixed_point) return use(type_identity<FixedPointSum>());
  if (problem.type == Scalar::uint8) return use(type_identity<ByteSum>());
  if (problem.type == Scalar::float64) return use(type_identity<Float64Sum>());
  if constexpr (long_sums) {
    if (method == Method::float64) return with_narrow_float(double());
  }
  return with_narrow_float(float());
}

}  // namespace interp_ext::cuda
