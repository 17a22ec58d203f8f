// The interface of the CUDA kernels. It needs neither torch's headers nor CUDA's.
#pragma once

#include <cstddef>
#include <functional>

#include "core/problem.h"

namespace interp_ext::cuda {

// Which kernels to prefer. Anything but `fastest` is for tests and tuning.
enum class Route : uint8_t { fastest, tiled, gathered, untabulated };

struct Context {
  void* stream;
  int multiprocessors;
  Route route;
  // Device memory, aligned to 16 bytes, that is safe to use on `stream` until `resize` returns.
  std::function<std::byte*(int64_t bytes)> allocate;
};

// Enqueues the work on the current device and never waits for it. Throws if a launch fails.
void resize(Problem problem, const Context& context);

}  // namespace interp_ext::cuda
