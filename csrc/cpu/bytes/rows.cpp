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
    : Rows(memory.rows, reach + filter.batch_rows() - 1, filter.target_format(), filter.targets(),
           source.span()),
      source_(source),
      filter_(filter),
      scratch_(memory.scratch) {}

int64_t WidthFiltered::make(int64_t y) {
  const int rows = filter_.batch_rows();
  const int64_t count = std::min<int64_t>(rows, span().end - y);
  source_.make_until(y + count);
  WidthFilter::Batch batch;
  batch.limit = source_.layout().limit;
  batch.upcoming_count = 0;
  for (int r = 0; r < rows; ++r) {
    // Spare lanes repeat the last row.
    const int64_t row = y + std::min<int64_t>(r, count - 1);
    for (int plane = 0; plane < source_.format().planes(); ++plane) {
      batch.from[plane * rows + r] = source_.row(row) + plane * source_.layout().plane_stride;
    }
    for (int plane = 0; plane < format().planes(); ++plane) {
      batch.to[plane * rows + r] = this->row(row) + plane * layout().plane_stride;
    }
  }
  if (const Layout& given = source_.layout(); given.are_apart) {
    batch.limit = *std::max_element(batch.from, batch.from + rows) + (given.limit - given.data);
  }
  const int64_t upcoming_end = source_.are_given() ? std::min(span().end, y + 2 * rows) : 0;
  for (int plane = 0; plane < source_.format().planes(); ++plane) {
    for (int64_t row = y + rows; row < upcoming_end; ++row) {
      batch.upcoming[batch.upcoming_count++] =
          source_.row(row) + plane * source_.layout().plane_stride;
    }
  }
  filter_.filter(batch, scratch_);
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
  for (int plane = 0; plane < format().planes(); ++plane) {
    filter_.filter(y, window_, plane * source_.layout().plane_stride, run_,
                   to + plane * plane_stride);
  }
}

int64_t HeightFiltered::make(int64_t y) {
  write(y, row(y), layout().plane_stride);
  return 1;
}

}  // namespace interp_ext::cpu
