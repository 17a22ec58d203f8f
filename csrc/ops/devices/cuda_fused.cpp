// Hands the fused ops' CUDA tensors to their kernels, or to the ops' plain definitions.
#include "cuda/fused/fused.h"
#include "ops/devices/cuda.h"
#include "ops/devices/gpus.h"
#include "ops/fused/backend.h"

namespace interp_ext {
namespace {

void run(const at::Tensor& input, const FusedProblem& problem) {
  launch_on(input.device(), [&](const auto& context) { cuda::run_fused(problem, context); });
}

bool serves(const at::Tensor& input) { return has_cuda_kernels(input.device().index()); }

}  // namespace

TORCH_LIBRARY_IMPL(interp_ext, CUDA, library) {
  register_fused_backend(library, {allocate_on_gpu, run, serves});
}

}  // namespace interp_ext
