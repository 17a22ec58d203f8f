// Builds both preprocessing ops for a device from two functions: one allocates, and one runs.
#pragma once

#include <torch/library.h>

#include "core/preprocess.h"
#include "ops/preprocess/recipe.h"

namespace interp_ext {

struct PreprocessBackend {
  // An uninitialised tensor on the device of `image`.
  at::Tensor (*allocate)(const at::Tensor& image, c10::IntArrayRef sizes, at::ScalarType dtype,
                         c10::MemoryFormat format);
  void (*run)(c10::Device, const PreprocessProblem&);
  // Whether the kernels can run on that device. If not, the images are copied to the CPU, and the
  // result is copied back. Null means that they always can.
  bool (*serves)(c10::Device) = nullptr;
};

void register_preprocess_backend(torch::Library& library, PreprocessBackend backend);

// The ops' work, for images that lie on the device of `image`. That may be undefined for the CPU.
// Returns `out`, if there is one.
at::Tensor preprocess_sources(const PreprocessBackend& backend, const at::Tensor& image,
                              Sources sources, const Recipe& recipe, c10::MemoryFormat format,
                              const at::Tensor* out);

}  // namespace interp_ext
