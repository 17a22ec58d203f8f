// The boundary of a CPU engine. The engine is built once for each instruction set, each as a
// library of its own, so the linker can never merge one set's inline functions into another's.
#pragma once

#include <c10/util/FunctionRef.h>

#include "core/problem.h"

namespace interp_ext::cpu {

struct Threads {
  using Work = c10::function_ref<void(int64_t first, int64_t end)>;

  int count;
  // Shares out the items 0 <= i < `items`, and returns when all are done.
  void (*share)(int64_t items, Work work);
};

struct Engine {
  void (*resize)(const Problem&, const Threads&);
  void (*forget_plans)();  // Those of the calling thread.
};

// An engine's Python module holds one capsule, `engine`, of this name.
constexpr char kEngineCapsule[] = "interp_ext.cpu.Engine";

}  // namespace interp_ext::cpu
