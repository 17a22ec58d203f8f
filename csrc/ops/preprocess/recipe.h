// The arguments of `preprocess`, and its images, without tensors. All of it is borrowed.
#pragma once

#include <c10/core/ScalarType.h>
#include <c10/core/SymIntArrayRef.h>

#include <optional>
#include <span>
#include <string_view>

namespace interp_ext {

// `size`, `crop`, `offset` and `flip` each hold nothing, the numbers for all images, or those of
// each image in turn.
struct Recipe {
  c10::SymIntArrayRef size;  // Height and width, or with `shorter_side` one length.
  bool shorter_side;
  c10::SymIntArrayRef crop;    // Top, left, height and width.
  c10::SymIntArrayRef canvas;  // Height and width, or nothing for the largest size.
  c10::SymIntArrayRef offset;  // Top and left.
  bool center;                 // Instead of `offset`.
  c10::SymIntArrayRef flip;
  // One value or one for each channel, as `mean` and `std`. Without it, the fill is the mean.
  std::optional<c10::ArrayRef<double>> fill;
  std::string_view mode;
  bool antialias;
  std::optional<std::string_view> like;
  int64_t pillow_release;  // 100 * major + minor. It decides which axis Pillow filters first.
  c10::ArrayRef<double> mean, std;
  c10::ScalarType dtype;
};

// One image, before its crop. Strides are in bytes, and may be 0 or negative.
struct Source {
  // What an image is, if it is a PIL image. An array of 2 or 4 channels is taken to have alpha.
  enum class Kind : uint8_t { array, pil, pil_with_alpha };

  const uint8_t* data;
  int64_t channels, height, width;
  int64_t channel_stride, row_stride, pixel_stride;
  Kind kind = Kind::array;
  // If set, where each row starts, instead of `data` and `row_stride`.
  const uint8_t* const* rows = nullptr;
};

using Sources = std::span<const Source>;

}  // namespace interp_ext
