// Software prefetching. Without it, some steps of a tile wait for memory while others only compute.
// To overlap the two, the floating-point filters fetch a little of the next tile as they work.
#pragma once

#include <limits>

#include "cpu/runtime/buffer.h"
#include "cpu/runtime/view.h"

namespace interp_ext::cpu {

// The ranges of memory to prefetch, in order, and how much of them has been fetched.
class PrefetchList {
 public:
  void clear() {
    ranges_[0].first = nullptr;
    at_ = end_ = ranges_;
    bursts_ = granted_ = 0;
  }

  // Adds the memory that `next` covers and `now` does not. Adds nothing if that is too large, or
  // lies in too many or too short ranges.
  void add(const View& now, const View& next);

  // Paces the fetching so that it ends after `work` units. With 0, one cache line is fetched for
  // each unit of work.
  void spread_over(int64_t work) { interval_ = work && bursts_ ? work / bursts_ : kBurst; }

 private:
  friend struct Prefetcher;

  static constexpr int kBurst = 8, kMostRanges = 256;
  static constexpr int64_t kEndless = std::numeric_limits<int64_t>::max() / 2;

  struct Range {
    const char *first, *end;
  };

  // Fetches kBurst cache lines. Returns how much work to do before the next call.
  __attribute__((always_inline)) int64_t fetch_some() {
    const char* first = at_->first;
    const int64_t work = first ? interval_ : kEndless;
    granted_ += work;
    if (!first) return work;
    for (int i = 0; i < kBurst; ++i) __builtin_prefetch(first + i * kCacheLine);
    at_->first = first += kBurst * kCacheLine;
    at_ += first >= at_->end;
    return work;
  }

  Range *at_, *end_;
  int64_t bursts_, interval_, granted_;
  Range ranges_[kMostRanges + 1];  // The one at `end_` is null.
};

// Counts a kernel's work, and fetches from the list whenever enough has been done. Kernels take it
// by value, which keeps it in registers.
struct Prefetcher {
  PrefetchList* prefetch_list = nullptr;
  int64_t credit = 0;

  // A unit of work is about one vector loaded and used.
  __attribute__((always_inline)) void tick(int64_t work) {
    if ((credit -= work) < 0) [[unlikely]]
      credit += prefetch_list->fetch_some();
  }

  int64_t work_done() const { return prefetch_list->granted_ - credit; }
};

}  // namespace interp_ext::cpu
