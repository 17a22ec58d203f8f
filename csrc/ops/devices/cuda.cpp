// Hands CUDA tensors to the kernels, with their device's current stream and torch's allocator.
#include <ATen/cuda/EmptyTensor.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <atomic>

#include "core/export.h"
#include "cuda/resize.h"
#include "ops/backend.h"

namespace interp_ext {
namespace {

std::atomic<cuda::Route> chosen_route = cuda::Route::fastest;

at::Tensor allocate(const at::Tensor& input, c10::IntArrayRef sizes, c10::MemoryFormat format) {
  // Not at::empty, which fills the memory in deterministic mode.
  return at::detail::empty_cuda(sizes, input.scalar_type(), input.device(), format);
}

void run(const Pass& pass) {
  const c10::cuda::CUDAGuard guard(pass.source.device());
  const c10::DeviceIndex device = pass.source.device().index();

  // This is freed while the kernels may still be running. That is safe, because the allocator hands
  // it out again only to later work on the same stream.
  c10::SmallVector<c10::DataPtr, 4> workspace;
  const auto reserve = [&](int64_t bytes) {
    workspace.push_back(c10::cuda::CUDACachingAllocator::get()->allocate(bytes));
    return static_cast<std::byte*>(workspace.back().get());
  };
  cuda::resize(describe_problem(pass),
               {c10::cuda::getCurrentCUDAStream(device).stream(), cuda::describe_current_device(),
                chosen_route, cuda::Tuning{}, reserve});
}

}  // namespace

// For tests and tuning.
INTERP_EXPORT void interp_ext_use_cuda_route(cuda::Route route) { chosen_route = route; }

TORCH_LIBRARY_IMPL(interp_ext, CUDA, library) { register_backend<allocate, run>(library); }

}  // namespace interp_ext
