// Runs work on torch's own threads, without compiling against a threading runtime.
#pragma once

#include "cpu/runtime/threads.h"

namespace interp_ext {

// The threads that a call from this thread may use.
cpu::Threads torch_threads();

}  // namespace interp_ext
