// The interface of a CPU engine. The engine is built once for each instruction set, each as a
// library of its own, so the linker can never merge one set's inline functions into another's.
#pragma once

#include "core/fused.h"
#include "core/preprocess.h"
#include "core/problem.h"
#include "cpu/runtime/caches.h"
#include "cpu/runtime/threads.h"

namespace interp_ext::cpu {

struct Engine {
  void (*resize)(const Problem&, const Threads&);
  void (*forget_plans)();  // Frees the calling thread's cached plans.
  void (*fused)(const FusedProblem&, const Threads&);
  void (*preprocess)(const PreprocessProblem&, const Threads&);
};

// Each engine's library exports one function, of this name and type.
constexpr char kEngineSymbol[] = "interp_ext_cpu_engine";
using GetEngine = const Engine*(const Caches&);

}  // namespace interp_ext::cpu
