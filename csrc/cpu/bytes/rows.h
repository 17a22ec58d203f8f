// Streams an image of bytes through its filters. Each stage makes rows when the next asks for them,
// and holds only those that are still needed.
#pragma once

#include "cpu/bytes/height.h"
#include "cpu/bytes/width.h"

namespace interp_ext::cpu {

// A stream of rows, asked for in ascending order.
class Rows {
 public:
  // Where the rows lie. Row y is at position `numbers[y]` if there is such a list, or else at y.
  struct Layout {
    char* data;
    int64_t row_stride, plane_stride;
    const char* limit;  // Nothing may be read at or past it.
    const int64_t* numbers = nullptr;
    int64_t mask = -1;  // Less than all bits in a ring buffer.
    // Whether each row has a limit of its own, as far from its start as `limit` is from `data`.
    bool are_apart = false;
  };

  // Rows that exist already. `width` is in pixels.
  Rows(Layout layout, PixelFormat format, int64_t width, Span span)
      : layout_(layout), format_(format), width_(width), span_(span), made_(span.end) {}
  virtual ~Rows() = default;

  char* row(int64_t y) const {
    return layout_.data +
           (layout_.numbers ? layout_.numbers[y] : y & layout_.mask) * layout_.row_stride;
  }

  const char* limit_of(int64_t y) const {
    return layout_.are_apart ? row(y) + (layout_.limit - layout_.data) : layout_.limit;
  }

  void make_until(int64_t end) {
    while (made_ < end) made_ += make(made_);
  }

  const Layout& layout() const { return layout_; }
  PixelFormat format() const { return format_; }
  int64_t width() const { return width_; }
  Span span() const { return span_; }

 protected:
  // Rows to be made in `memory`, of which the last `kept` stay there.
  Rows(Buffer& memory, int64_t kept, PixelFormat format, int64_t width, Span span);

  // Makes row y and perhaps some after it. Returns how many. Rows that exist never get here.
  virtual int64_t make(int64_t y) { __builtin_unreachable(); }  // Unused.

 private:
  Layout layout_;
  const PixelFormat format_;
  const int64_t width_;
  const Span span_;
  int64_t made_;
};

// The memory of one stage, which can serve one image after another.
struct StageMemory {
  Buffer rows, scratch, copies;
};

// In the next two, `reach` is how many rows the reader needs at once.

class WidthFiltered final : public Rows {
 public:
  WidthFiltered(Rows& source, const WidthFilter& filter, int64_t reach, StageMemory& memory);

 private:
  int64_t make(int64_t y) override;

  Rows& source_;
  const WidthFilter& filter_;
  StageMemory& memory_;
};

class HeightFiltered final : public Rows {
 public:
  HeightFiltered(Rows& source, const HeightFilter& filter, Span targets, int64_t reach,
                 StageMemory& memory);

  // Writes row y straight to its final place.
  void write(int64_t y, char* to, int64_t plane_stride);

 private:
  int64_t make(int64_t y) override;

  Rows& source_;
  const HeightFilter& filter_;
  const char** const window_;
  int64_t run_;
};

}  // namespace interp_ext::cpu
