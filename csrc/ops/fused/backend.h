// Builds the fused ops for a device from two functions: one allocates, and one runs a problem.
#pragma once

#include <torch/library.h>

#include "core/fused.h"

namespace interp_ext {

struct FusedBackend {
  // An uninitialised tensor on the device of `input`.
  at::Tensor (*allocate)(const at::Tensor& input, c10::IntArrayRef sizes, at::ScalarType dtype,
                         c10::MemoryFormat format);
  // Throws std::out_of_range for a target or label that is no class, and std::invalid_argument for
  // a box that holds NaN. A GPU asserts instead.
  void (*run)(const at::Tensor& input, const FusedProblem& problem);
  // Whether the kernels can run on the device of `input`. If not, a call goes to the op's plain
  // definition, which Python registers. Null means that they always can.
  bool (*serves)(const at::Tensor& input) = nullptr;
};

void register_fused_backend(torch::Library& library, FusedBackend backend);

}  // namespace interp_ext
