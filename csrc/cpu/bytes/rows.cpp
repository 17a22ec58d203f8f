#include "cpu/bytes/rows.h"

#include <bit>

#include "core/integers.h"

namespace interp_ext::cpu {

Rows::Rows(Buffer& memory, int64_t kept, PixelFormat format, int64_t width, Span span)
    : format_(format), width_(width), span_(span), made_(span.first) {
  // WidthFilter writes up to a block past either end of a row, so the rows are that far apart. An
  // odd number of cache lines spreads them over the cache.
  static_assert(4 * WidthFilter::kBlock <= kCacheLine);
  const int64_t pitch = round_up(width * format.bytes + kCacheLine, kCacheLine) | kCacheLine;
  const int64_t count = std::bit_ceil(uint64_t(std::min(kept, span.size())));
  const int64_t bytes = kCacheLine + count * format.planes() * pitch;
  char* data = memory.reserve<char>(bytes);
  layout_ = {data + kCacheLine, format.planes() * pitch, pitch, data + bytes, nullptr, count - 1};
}

WidthFiltered::WidthFiltered(Rows& source, const WidthFilter& filter, int64_t reach,
                             StageMemory& memory)
    : Rows(memory.rows, reach + filter.batch_rows() - 1, filter.format().target(), filter.targets(),
           source.span()),
      source_(source),
      filter_(filter),
      memory_(memory) {}

int64_t WidthFiltered::make(int64_t y) {
  const int rows = filter_.batch_rows();
  const int64_t count = std::min<int64_t>(rows, span().end - y);
  source_.make_until(y + count);
  WidthFilter::Batch batch;
  const int planes = source_.format().planes();
  const int64_t bytes = filter_.bytes_read();
  for (int r = 0; r < rows; ++r) {
    // Spare lanes repeat the last row.
    const int64_t number = y + std::min<int64_t>(r, count - 1);
    const char* from = source_.row(number);
    for (int plane = 0; plane < planes; ++plane, from += source_.layout().plane_stride) {
      const int lane = plane * rows + r;
      batch.from[lane] = r < count ? from : batch.from[lane - 1];
      // A row that ends too near to the limit is read from a padded copy.
      if (const int64_t left = source_.limit_of(number) - from; left < bytes && r < count) {
        char* copies = memory_.copies.reserve<char>(planes * rows * bytes);
        batch.from[lane] = static_cast<char*>(std::memcpy(copies + lane * bytes, from, left));
      }
    }
    char* to = row(number);
    for (int plane = 0; plane < format().planes(); ++plane)
      batch.to[plane * rows + r] = to + plane * layout().plane_stride;
  }
  batch.next = y + rows < span().end ? source_.row(y + rows) - source_.row(y) : 0;
  filter_.filter(batch, memory_.scratch);
  return count;
}

HeightFiltered::HeightFiltered(Rows& source, const HeightFilter& filter, Span targets,
                               int64_t reach, StageMemory& memory)
    : Rows(memory.rows, reach, source.format(), source.width(), targets),
      source_(source),
      filter_(filter),
      window_(memory.scratch.reserve<const char*>(filter.longest_window() + 1)) {
  // The last pixel of a row may end before its unused byte.
  const PixelFormat pixel = format();
  const int used = pixel.is_planar() ? 1
                                     : 1 + *std::max_element(pixel.order.begin(),
                                                             pixel.order.begin() + pixel.channels);
  run_ = (width() - 1) * pixel.bytes + used;
}

void HeightFiltered::write(int64_t y, char* to, int64_t plane_stride) {
  const Span window = filter_.window(y);
  source_.make_until(window.end);
  for (int64_t k = 0; k < window.size(); ++k) window_[k] = source_.row(window.first + k);
  window_[window.size()] = window_[0];
  filter_.filter(y, window_, {format().planes(), run_, source_.layout().plane_stride, plane_stride},
                 to);
}

int64_t HeightFiltered::make(int64_t y) {
  write(y, row(y), layout().plane_stride);
  return 1;
}

}  // namespace interp_ext::cpu
