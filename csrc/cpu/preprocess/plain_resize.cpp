// Describes a plain resize of uint8 images as preprocessing.
#include <c10/util/SmallVector.h>

#include "cpu/bytes/width.h"
#include "cpu/preprocess/preprocess.h"

namespace interp_ext::cpu {
namespace {

constexpr Dim kAbsent{1, 1, 0, 0, kUnchanged};

bool suits_a_plan(const Problem& problem, const Dim& batch, int64_t channels, const Dim& height,
                  const Dim& width) {
  // Most lanes of a batch would be idle, or most targets of a block. A plan fills its lanes from
  // other images, and has no blocks.
  if (height.source_length < WidthFilter::kStrandRows) return true;
  if (width.target_length < WidthFilter::kBlock / 2 &&
      width.source_length > 4 * WidthFilter::kBlock)
    return true;
  // The rows of a window are held whole, and each row and each image takes an entry in a list.
  const double window = height.axis == kUnchanged ? 1 : window_bound(problem.axes[height.axis]);
  return window * width.target_length * std::min<int64_t>(channels, 4) > caches.level2 ||
         8.0 * height.target_length + sizeof(Image) * double(batch.target_length) > caches.level2;
}

ImageAxis image_axis(const Problem& problem, const Dim& dim) {
  ImageAxis axis{dim.source_length, dim.target_length, dim.source_stride, 0};
  if (dim.axis != kUnchanged) axis.axis = problem.axes[dim.axis];
  return axis;
}

}  // namespace

bool try_byte_images(const Problem& problem, const Threads& threads) {
  if (!kCanPermute || problem.type != Scalar::uint8 || problem.axis_count > 2) return false;
  if (choose_summation(problem).method != Method::fixed_point) return false;

  // From the inside out: interleaved channels if any, the width, the height, planes and images.
  Problem ordered = with_ordered_dims(problem, &Dim::source_stride);
  const auto take = [&] { return ordered.rank > 0 ? ordered.dims[--ordered.rank] : kAbsent; };
  const bool interleaved = ordered.dims[ordered.rank - 1].axis == kUnchanged;
  Dim channels = interleaved ? take() : kAbsent;
  const Dim width = take(), height = take();
  if (!interleaved) channels = take();
  const Dim batch = take();
  if (ordered.rank > 0 || width.axis != problem.axis_count - 1 || batch.axis != kUnchanged ||
      channels.axis != kUnchanged)
    return false;
  const int64_t count = channels.target_length;
  const bool is_fast = interleaved ? channels.source_stride == 1 && count >= 3 &&
                                         count <= width.source_stride && width.source_stride <= 4
                                   : width.source_stride == 1;
  const bool is_dense = width.target_stride == 1 || (interleaved && width.target_stride == count &&
                                                     channels.target_stride == 1);
  if (!is_fast || !is_dense || suits_a_plan(problem, batch, count, height, width)) return false;

  c10::SmallVector<Image, 1> images;
  for (int64_t i = 0; i < batch.target_length; ++i) {
    images.push_back({.data = static_cast<const uint8_t*>(problem.source) + i * batch.source_stride,
                      .channel_stride = channels.source_stride,
                      .height = image_axis(problem, height),
                      .width = image_axis(problem, width),
                      .library = Library::torch});
  }
  const c10::SmallVector<Channel, 4> unused(count);
  preprocess(
      {images, unused, problem.target, Scalar::uint8, height.target_length, width.target_length,
       batch.target_stride, channels.target_stride, height.target_stride, width.target_stride},
      threads);
  return true;
}

}  // namespace interp_ext::cpu
