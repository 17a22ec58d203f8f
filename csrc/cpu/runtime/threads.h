// The threads that the caller lends to an engine.
#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>

namespace interp_ext::cpu {

struct Threads {
  using Work = c10::function_ref<void(int64_t first, int64_t end)>;

  int count;
  // Splits the items 0 <= i < `items` between the threads, and returns when all are done.
  void (*share)(int64_t items, Work work);
};

}  // namespace interp_ext::cpu
