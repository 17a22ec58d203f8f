// A box of strided memory, and the loops over all but one of its slots.
#pragma once

#include <array>
#include <cstddef>

#include "core/integers.h"
#include "core/taps.h"

namespace interp_ext::cpu {

// A tile has up to five dimensions, its slots, in memory order: the resized ones and the innermost
// of the others.
constexpr int kSlots = 5;
using Box = std::array<Span, kSlots>;

struct View {
  char* data;  // The element at the first index of every span.
  Box box;
  std::array<int64_t, kSlots> stride;  // In bytes.
  int element_size;
  const char* limit;  // Kernels may read past a row for speed, but never past this.

  void crop(int slot, Span span) {
    data += (span.first - box[slot].first) * stride[slot];
    box[slot] = span;
  }
};

// `count` equally spaced lines of a source and of a target. Strides are in bytes.
struct Lines {
  const char* from;
  char* to;
  int64_t count, from_stride, to_stride;
};

// Loops over the lines along `slot` of two views whose boxes differ only in that slot. Inner slots
// that are contiguous in both views are merged into a run, so each item of a line is one run.
class LinesAround {
 public:
  int64_t run = 1;  // The length of a run, in elements.

  // With a slot of -1, each line is a single run.
  LinesAround(const View& from, const View& to, int slot) : from_(from.data), to_(to.data) {
    for (int s = kSlots - 1; s >= 0; --s) {
      const Loop loop{to.box[s].size(), from.stride[s], to.stride[s]};
      if (s == slot || loop.count == 1) continue;
      if (s > slot && depth_ == 0 && loop.continues({run, from.element_size, to.element_size})) {
        run *= loop.count;
      } else if (depth_ > 0 && loop.continues(loops_[depth_ - 1])) {
        loops_[depth_ - 1].count *= loop.count;
      } else {
        loops_[depth_++] = loop;
      }
    }
    if (depth_ == 0) loops_[depth_++] = {1, 0, 0};
  }

  template <class Kernel>
  void for_each(Kernel kernel) const {
    Lines lines{from_, to_, loops_[0].count, loops_[0].from_stride, loops_[0].to_stride};
    int64_t index[kSlots] = {};
    for (int level = 0; level < depth_;) {
      kernel(lines);
      for (level = 1; level < depth_; ++level) {
        const Loop& loop = loops_[level];
        const bool wraps = ++index[level] == loop.count;
        const int64_t move = wraps ? 1 - loop.count : 1;
        lines.from += move * loop.from_stride;
        lines.to += move * loop.to_stride;
        if (!wraps) break;
        index[level] = 0;
      }
    }
  }

 private:
  struct Loop {
    int64_t count, from_stride, to_stride;

    bool continues(const Loop& inner) const {
      return from_stride == inner.count * inner.from_stride &&
             to_stride == inner.count * inner.to_stride;
    }
  };

  const char* from_;
  char* to_;
  Loop loops_[kSlots];  // Innermost first.
  int depth_ = 0;
};

}  // namespace interp_ext::cpu
