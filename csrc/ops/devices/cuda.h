// What an op needs to run CUDA kernels on torch's tensors. Only a build with the kernels defines
// these, but the header needs none of CUDA's.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <optional>
#include <string>

#include "cuda/context.h"

namespace interp_ext {

// An uninitialised tensor beside `input`. at::empty would fill it in deterministic mode.
at::Tensor allocate_on_gpu(const at::Tensor& input, c10::IntArrayRef sizes, at::ScalarType dtype,
                           c10::MemoryFormat format);

// Calls `launch` with that device current, and with its current stream and torch's allocator.
// Ask has_cuda_kernels first.
void launch_on(c10::Device device, c10::function_ref<void(const cuda::Context&)> launch);

// Why the build's code does not fit a GPU, and that GPU's compute capability.
struct Misfit {
  std::string reason;
  int major, minor;
};

std::optional<Misfit> find_misfit(c10::DeviceIndex device);

}  // namespace interp_ext
