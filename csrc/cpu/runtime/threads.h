// The threads that the caller lends to an engine.
#pragma once

#include <c10/util/FunctionRef.h>

#include <algorithm>
#include <cstdint>

namespace interp_ext::cpu {

struct Threads {
  using Work = c10::function_ref<void(int64_t first, int64_t end)>;

  int count;
  // Splits the items 0 <= i < `items` between the threads, and returns when all are done.
  void (*share)(int64_t items, Work work);
  double fewest_shares;  // Less work than this is done sooner than the threads are woken.

  // How many threads to use. A share is the least work that is worth one: about three microseconds.
  int worth(double shares) const {
    return shares < fewest_shares ? 1 : std::min<double>(shares, count);
  }

  Threads alone() const { return {1, share, fewest_shares}; }

  bool operator==(const Threads&) const = default;
};

}  // namespace interp_ext::cpu
