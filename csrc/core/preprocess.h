// A batch of byte images to resize, place on a canvas, mirror and normalise, as a backend sees it.
#pragma once

#include <optional>
#include <span>

#include "core/fixed_point.h"
#include "core/taps.h"

namespace interp_ext {

// Whose bytes a resize gives. Pillow's weights always have kMostFractionBits.
enum class Library : uint8_t { torch, pillow };

// The height or the width of one image, after its crop.
struct ImageAxis {
  int64_t in, out;           // Before and after the resize. Neither is 0.
  int64_t stride;            // In bytes. May be 0 or negative.
  int64_t offset;            // Where output 0 lies on the canvas. May be outside it.
  std::optional<Axis> axis;  // Nothing if the axis is left as it is.

  // The outputs that lie on a canvas of that length. The size is not positive if none does.
  Span visible(int64_t canvas) const {
    return {std::max<int64_t>(0, -offset), std::min(out, canvas - offset)};
  }
};

struct Image {
  const uint8_t* data;     // Channel 0 of the crop's first pixel.
  int64_t channel_stride;  // May be 0 or negative.
  ImageAxis height, width;
  Library library;
  bool height_first;  // The order of the two filters. Each rounds to bytes.
  // The last of 2 or 4 channels is alpha, and the others are multiplied by it while filtered.
  bool premultiplies;
  bool flips;  // Whether the whole canvas is mirrored from left to right.
  // On the CPU only: where each row of the crop starts, if they are not evenly spaced. The height's
  // stride is then 0. Pillow keeps a large image in several blocks.
  const uint8_t* const* rows = nullptr;
};

// A byte of this channel becomes fma(byte, gain, bias): in float64 if the target has that type, and
// otherwise in float32. The portable engine may round the product first. A uint8 target takes the
// byte as it is.
struct Channel {
  double gain, bias;
  double fill;  // What the target holds where no image covers it.
};

// The target is not empty, and overlaps neither itself nor an image.
struct PreprocessProblem {
  std::span<const Image> images;
  std::span<const Channel> channels;
  void* target;
  Scalar type;                                                     // Floating, or uint8.
  int64_t height, width;                                           // Of the canvas.
  int64_t image_stride, channel_stride, row_stride, pixel_stride;  // In elements.
};

// Pillow's nearest adds up its coordinate from one output to the next, rounding each time. Calls
// visit(output, input) for the first `count` outputs.
template <class Visit>
INTERP_HOST_DEVICE void for_each_pillow_nearest(int64_t in, int64_t out, int64_t count,
                                                Visit visit) {
  const double step = double(float(in)) / out;
  double x = step / 2;
  for (int64_t d = 0; d < count; ++d, x += step) visit(d, clamped<int64_t>(int64_t(x), 0, in - 1));
}

// Pillow's conversions from RGBA to RGBa, and back.
INTERP_HOST_DEVICE uint8_t premultiplied(int colour, int alpha) {
  const int product = colour * alpha + 128;
  return (product + (product >> 8)) >> 8;
}

INTERP_HOST_DEVICE uint8_t unpremultiplied(int colour, int alpha) {
  return alpha == 0 ? colour : clamped(255 * colour / alpha, 0, 255);
}

}  // namespace interp_ext
