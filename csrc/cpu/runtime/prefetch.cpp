#include "cpu/runtime/prefetch.h"

namespace interp_ext::cpu {

void PrefetchList::add(const View& now, const View& next) {
  // Inner slots are joined into one range for as long as the gaps in it stay small.
  const char* first = next.data;
  int64_t length = next.element_size, count = 1, repeats[kSlots];
#pragma GCC unroll 5
  for (int s = kSlots - 1; s >= 0; --s) {
    const Span span = next.box[s];
    const int64_t stride = next.stride[s], seen = now.box[s].end;
    const int64_t skipped = span.first < seen && seen < span.end ? seen - span.first : 0;
    const int64_t size = span.size() - skipped;
    const bool joins = stride <= length + (length >> 2);
    first += skipped * stride;
    length += joins ? (size - 1) * stride : 0;
    count *= repeats[s] = joins ? 1 : size;
    if (size == 0) return;
  }
  if (length < kBurst * kCacheLine / 2 || count > ranges_ + kMostRanges - end_ ||
      count * length > caches.level2 / 2) {
    return;
  }

  // Adds the first range, and repeats it along each slot that was not joined.
  const Range* start = end_;
  *end_++ = {first, first + length};
  for (int s = kSlots - 1; end_ < start + count; --s) {
    const Range* last = start + (end_ - start) * (repeats[s] - 1);
    for (const Range* inner = start; inner < last; ++inner) {
      *end_++ = {inner->first + next.stride[s], inner->end + next.stride[s]};
    }
  }
  end_->first = nullptr;
  bursts_ += count * ceil_div(length, kBurst * kCacheLine);
}

}  // namespace interp_ext::cpu
