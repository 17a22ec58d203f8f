#include <algorithm>

#include "cuda/kernels/bytes.h"

namespace interp_ext::cuda {
namespace {

// Registers limit an H100's multiprocessor to four blocks, whose shared memory leaves 90 KiB of L1.
constexpr int64_t kStagedBytes = 16 << 10, kFilteredBytes = 22 << 10;
constexpr int64_t kWidestTarget = 256;
constexpr int64_t kMostChannels = 16;
// A block never spans planes, so it would be nearly idle on a plane smaller than this.
constexpr double kLeastPlaneBytes = 2048;

// Whether the channels of all pixels in a row are evenly spaced, so they can be treated as columns.
bool interleaved(const Dim& pixel, const Dim& channel) {
  return channel.axis == kUnchanged && channel.target_length <= kMostChannels &&
         pixel.source_stride == channel.source_stride * channel.source_length &&
         pixel.target_stride == channel.target_stride * channel.target_length;
}

}  // namespace

std::optional<Bytes> plan_bytes(const Problem& problem, const Context& context) {
  const Dim* end = problem.dims + problem.rank;
  const Dim* row = std::find_if(problem.dims, end, [](const Dim& dim) { return dim.axis == 0; });
  const Dim* pixel = std::find_if(row, end, [](const Dim& dim) { return dim.axis == 1; });
  const bool planar = pixel == end - 1;
  if (!planar && (pixel != end - 2 || !interleaved(*pixel, end[-1]))) return std::nullopt;
  const Dim* column = end - 1;
  const int64_t channels = planar ? 1 : column->target_length;
  const double widest =
      std::max(double(pixel->source_length) * std::max<int64_t>(pixel->source_stride, channels),
               double(pixel->target_length) * std::max<int64_t>(pixel->target_stride, channels));
  if (widest > kMaxIndex) return std::nullopt;

  Bytes bytes{static_cast<const uint8_t*>(problem.source), static_cast<uint8_t*>(problem.target)};
  for (int d = pixel - problem.dims - 1; d >= 0; --d) {
    if (&problem.dims[d] == row) continue;
    if (problem.dims[d].target_length > kMaxInt32 / bytes.planes.size) return std::nullopt;
    bytes.planes.add_outside(problem.dims[d], kNoLabel);
  }
  const int64_t wanted_blocks = context.tuning.bytes_blocks * context.device.multiprocessors;
  const double plane = double(row->source_length) * pixel->source_length +
                       double(row->target_length) * pixel->target_length;
  if (plane * channels < kLeastPlaneBytes && bytes.planes.size > wanted_blocks) return std::nullopt;
  const auto bands = tabulate(problem, {&kUnitDim, row, pixel}, Method::fixed_point, context);
  if (!bands) return std::nullopt;
  bytes.bands = *bands;
  const auto side = [&](int64_t Dim::* stride, int64_t Dim::* length) {
    return Bytes::Side{row->*stride, int(column->*stride),
                       column->*stride == 1 && pixel->*length * channels % kWordBytes == 0 &&
                           stays_aligned(problem, stride, kWordBytes, pixel, column)};
  };
  bytes.from = side(&Dim::source_stride, &Dim::source_length);
  bytes.to = side(&Dim::target_stride, &Dim::target_length);
  bytes.channels = Divider<uint32_t>::by(channels);

  // A tile starts at a multiple of four pixels, and its source at a word, up to three bytes early.
  const Band &vertical = bytes.bands.of[kVerticalBand],
             &horizontal = bytes.bands.of[kHorizontalBand];
  const int64_t capacity = kStagedBytes / kStripRows / padded_strip(16) * 16 - (kWordBytes - 1);
  // Leaves room for two windows of rows, or tiles would mostly filter rows that they share.
  const int64_t wanted_rows = std::min(2 * vertical.width, vertical.axis.in) + kStripRows;
  const int64_t widest_filtered = std::min(kWidestTarget, kFilteredBytes / wanted_rows);
  int64_t pixels =
      std::min(targets_within(horizontal, capacity / channels), widest_filtered / channels);
  if (pixels < horizontal.length) {
    if (pixels < kWordBytes) return std::nullopt;
    pixels = even_piece(horizontal.length, pixels / kWordBytes * kWordBytes, kWordBytes);
  }
  const int64_t source_words =
      ceil_div(span_bound(horizontal, pixels) * channels + kWordBytes - 1, kWordBytes);
  const int64_t target_words = ceil_div(pixels * channels, kWordBytes);
  const int64_t pixel_tiles = ceil_div(horizontal.length, pixels);

  const int64_t filtered_rows =
      kFilteredBytes / (target_words * kWordBytes) / kStripRows * kStripRows;
  const int64_t plenty = vertical.length / ceil_div(wanted_blocks, pixel_tiles * bytes.planes.size);
  const int64_t most_rows = std::min(targets_within(vertical, filtered_rows),
                                     std::clamp<int64_t>(plenty, kStripRows, 128));
  if (most_rows == 0) return std::nullopt;
  bytes.pixels = pixels;
  bytes.rows = even_piece(vertical.length, most_rows, 1);
  const int64_t row_tiles = ceil_div(vertical.length, bytes.rows);
  if (double(pixel_tiles) * row_tiles * bytes.planes.size > kMaxInt32) return std::nullopt;
  bytes.pixel_tiles = Divider<uint32_t>::by(pixel_tiles);
  bytes.row_tiles = Divider<uint32_t>::by(row_tiles);
  bytes.blocks = pixel_tiles * row_tiles * bytes.planes.size;

  const int64_t all_strips = ceil_div(span_bound(vertical, bytes.rows), kStripRows);
  const int64_t strips_that_fit = (capacity + kWordBytes - 1) / (source_words * kWordBytes);
  bytes.strips = even_piece(all_strips, strips_that_fit, 1);
  bytes.source_words = Divider<uint32_t>::by(source_words);
  bytes.target_columns = Divider<uint32_t>::by(pixels * channels);
  bytes.target_words = Divider<uint32_t>::by(target_words);
  bytes.filtered_offset = padded_strip(bytes.strips * source_words * kWordBytes) * kStripRows;
  bytes.shared_bytes = bytes.filtered_offset + all_strips * kStripRows * target_words * kWordBytes;
  return bytes;
}

}  // namespace interp_ext::cuda
