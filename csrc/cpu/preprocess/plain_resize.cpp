// Describes a plain resize of uint8 images as preprocessing.
#include <c10/util/SmallVector.h>

#include "cpu/preprocess/preprocess.h"
#include "cpu/runtime/caches.h"
#include "cpu/simd/target.h"

namespace interp_ext::cpu {
namespace {

constexpr Dim kAbsent{1, 1, 0, 0, kUnchanged};
// With fewer rows, most lanes of a batch would be idle. A plan fills them from other images.
constexpr int64_t kFewestRows = kVectorBytes / 4;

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
  if (!is_fast || !is_dense || height.source_length < kFewestRows) return false;

  // The rows of a window are held whole. If they overflow the cache, a plan's tiles are better.
  const double window = height.axis == kUnchanged ? 1 : window_bound(problem.axes[height.axis]);
  if (window * width.target_length * std::min<int64_t>(count, 4) > caches.level2) return false;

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
