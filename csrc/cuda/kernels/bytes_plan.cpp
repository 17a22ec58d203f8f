#include <algorithm>

#include "cuda/kernels/bytes.h"

namespace interp_ext::cuda {
namespace {

// Of a tile, in columns.
constexpr int64_t kNarrowestTarget = 32, kWidestTarget = 256;
constexpr int64_t kLeastPixels = 16;  // Narrower tiles would mostly load pixels that they share.
constexpr int64_t kMostChannels = 16;
// A block never spans planes, so it would be nearly idle on a plane smaller than this.
constexpr double kLeastPlaneBytes = 2048;

// Whether the channels of all pixels in a row are evenly spaced, so they can be treated as columns.
bool interleaved(const Dim& pixel, const Dim& channel) {
  return channel.axis == kUnchanged && channel.target_length <= kMostChannels &&
         pixel.source_stride == channel.source_stride * channel.source_length &&
         pixel.target_stride == channel.target_stride * channel.target_length;
}

int64_t wanted_blocks(const Context& context) {
  return context.tuning.bytes_blocks * context.device.multiprocessors;
}

// Chooses the size of a tile. False if none fits that many times in a multiprocessor.
bool cut_tiles(Bytes& bytes, int resident_blocks, const Context& context) {
  const int64_t shared_bytes = shared_budget(context, resident_blocks);
  const Band &vertical = bytes.bands.of[kVerticalBand],
             &horizontal = bytes.bands.of[kHorizontalBand];
  const int64_t channels = bytes.channels.divisor;
  const int64_t staged_bytes = shared_bytes * 2 / 5, filtered_bytes = shared_bytes - staged_bytes;
  // A tile starts at a multiple of four pixels, and its source at a word, up to three bytes early.
  const int64_t capacity = staged_bytes / kStripRows / padded_strip(16) * 16 - (kWordBytes - 1);
  // Leaves room for two windows of rows, or tiles would mostly filter rows that they share.
  const int64_t wanted_rows = std::min(2 * vertical.width, vertical.axis.in) + kStripRows;
  const int64_t widest_filtered = std::min(kWidestTarget, filtered_bytes / wanted_rows);
  // Where tiles are few, narrow ones are better than flat ones: a thread has fewer strips to go
  // through.
  const double flattest = double(bytes.planes.size) * ceil_div(vertical.length, kStripRows);
  const double enough = std::max<double>(horizontal.length * flattest / wanted_blocks(context),
                                         kNarrowestTarget / channels);
  int64_t pixels = std::min<double>(
      std::min(targets_within(horizontal, capacity / channels), widest_filtered / channels),
      std::max<double>(enough, kLeastPixels));
  if (pixels < horizontal.length) {
    if (pixels < kWordBytes) return false;
    pixels = even_piece(horizontal.length, pixels / kWordBytes * kWordBytes, kWordBytes);
  }
  pixels = std::min(pixels, horizontal.length);
  const int64_t source_words =
      ceil_div(span_bound(horizontal, pixels) * channels + kWordBytes - 1, kWordBytes);
  const int64_t target_words = ceil_div(pixels * channels, kWordBytes);
  const int64_t pixel_tiles = ceil_div(horizontal.length, pixels);

  const int64_t filtered_rows =
      filtered_bytes / (target_words * kWordBytes) / kStripRows * kStripRows;
  const int64_t plenty =
      vertical.length / ceil_div(wanted_blocks(context), pixel_tiles * bytes.planes.size);
  const int64_t most_rows = std::min(targets_within(vertical, filtered_rows),
                                     std::clamp<int64_t>(plenty, kStripRows, 128));
  // A tiny tile would mostly filter what its neighbours do too, so first try with more memory.
  const bool tiny = most_rows < std::min<int64_t>(kStripRows, vertical.length) ||
                    2 * pixels < std::min(kLeastPixels, horizontal.length);
  if (most_rows == 0 || (tiny && resident_blocks > 1)) return false;
  bytes.pixels = pixels;
  bytes.rows = even_piece(vertical.length, most_rows, 1);
  const int64_t row_tiles = ceil_div(vertical.length, bytes.rows);
  if (double(pixel_tiles) * row_tiles * bytes.planes.size > kMaxInt32) return false;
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

  const auto rounds = [](int64_t items) { return ceil_div(items, kByteThreads); };
  bytes.longest_loop = std::max(ceil_div(all_strips, bytes.strips) *
                                    rounds(bytes.strips * pixels * channels) * horizontal.width,
                                rounds(bytes.rows * target_words) * vertical.width);
  return true;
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
  const double plane = double(row->source_length) * pixel->source_length +
                       double(row->target_length) * pixel->target_length;
  if (plane * channels < kLeastPlaneBytes && bytes.planes.size > wanted_blocks(context))
    return std::nullopt;
  const auto bands =
      tabulate(problem, {&kUnitDim, row, pixel}, Method::fixed_point, Sampling::none, context);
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

  // A long window may need the shared memory of several blocks.
  for (int blocks = resident_blocks(context, kByteThreads, kByteRegisters); blocks > 0; --blocks) {
    if (cut_tiles(bytes, blocks, context)) return bytes;
  }
  return std::nullopt;
}

}  // namespace interp_ext::cuda
