// What a resize means, apart from any size: the op's arguments as plain values.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define INTERP_HOST_DEVICE __host__ __device__ inline
#else
#define INTERP_HOST_DEVICE inline
#endif

namespace interp_ext {

// The order matters: several checks compare filters with < and >=.
enum class Filter : uint8_t {
  nearest_floor,
  nearest_ceil,
  nearest_half_down,
  nearest_half_up,
  linear,
  cubic,
  lanczos,
  pool,  // The mean of every pixel that an output touches.
  area,  // The same, weighted by overlap.
  // OpenCV's INTER_AREA: `area`, except that it ignores overlaps of up to a thousandth of a pixel.
  inter_area,
  // What inter_area becomes on every axis if any axis is enlarged. The op has no name for it.
  inter_area_two_tap,
};

// Where output d samples the input, with r the step and pixel centres at whole numbers.
enum class Coordinates : uint8_t {
  half_pixel,     // r (d + 1/2) - 1/2
  asymmetric,     // r d
  align_corners,  // r d, with the r that takes the last output to the last input.
  // half_pixel with align_corners' r: torch's antialias with align_corners.
  half_pixel_corner_step,
  half_pixel_symmetric,  // half_pixel, centred if in * scale is not a whole number.
  half_pixel_or_first,   // half_pixel, but a lone output samples 0.
  half_pixel_or_edge,    // half_pixel, but a lone output samples -1/2.
  corners_or_centre,     // align_corners, but a lone output samples the centre.
  half_pixel_output,     // r (d + 1/2)
  half_pixel_input,      // r d - 1/2
};

// A tap past the edge moves to the edge pixel, or is left out.
enum class Border : uint8_t { clamp, drop };

// How coordinates and uint8 results are rounded. The float32 kinds imitate Paddle, Ascend and ONNX
// Runtime. They truncate the uint8 results of linear without antialiasing, and copy the input
// whenever no length changes and no axis is cropped, whatever the scale.
enum class Arithmetic : uint8_t {
  exact,
  torch,             // Also copies where torch does, and gives torch's memory layouts.
  float32_product,   // Multiplies by the step.
  float32_step,      // Multiplies by a float32 step, but in float64.
  float32_quotient,  // Divides by the scale, which also sets the width of antialiasing.
};

struct Rules {
  Filter filter;
  Coordinates coordinates;
  bool antialias;
  double cubic_a;
  Border border;
  Arithmetic arithmetic;
};

// A part of an axis, in fractions of its length. It may run backwards, or past either end.
struct Region {
  double start = 0, end = 1;

  bool operator==(const Region&) const = default;
};

INTERP_HOST_DEVICE bool is_nearest(Filter filter) { return filter <= Filter::nearest_half_up; }

INTERP_HOST_DEVICE bool is_inter_area(Filter filter) { return filter >= Filter::inter_area; }

inline bool is_float32(Arithmetic arithmetic) { return arithmetic >= Arithmetic::float32_product; }

inline bool spans_corners(Coordinates coordinates) {
  return coordinates == Coordinates::align_corners || coordinates == Coordinates::corners_or_centre;
}

// `opaque` stands for every dtype that can only be copied.
enum class Scalar : uint8_t { float64, float32, float16, bfloat16, uint8, int16, uint16, opaque };

constexpr bool is_floating(Scalar type) { return type < Scalar::uint8; }

// In bytes. Not for `opaque`, whose size is in Problem::element_size.
constexpr int size_of(Scalar type) {
  return type == Scalar::float64 ? 8 : type == Scalar::float32 ? 4 : type == Scalar::uint8 ? 1 : 2;
}

}  // namespace interp_ext
