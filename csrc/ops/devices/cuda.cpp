// Hands CUDA tensors to the kernels, with their device's current stream and torch's allocator.
#include "ops/devices/cuda.h"

#include <ATen/cuda/EmptyTensor.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <array>
#include <mutex>

#include "cuda/controls.h"
#include "cuda/preprocess/preprocess.h"
#include "cuda/resize.h"
#include "ops/backend.h"
#include "ops/devices/fallback.h"
#include "ops/devices/gpus.h"
#include "ops/preprocess/backend.h"

namespace interp_ext {
namespace {

// The device must be the current one.
const cuda::Device& description_of(c10::DeviceIndex device) {
  static std::array<std::optional<cuda::Device>, C10_COMPILE_TIME_MAX_GPUS> descriptions;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  auto& description = descriptions.at(device);
  if (!description) description = cuda::describe_current_device();
  return *description;
}

// Raises the kernels' errors as torch raises its own. `interpolate` could take a plain RuntimeError
// for a refusal, and hand the call to torch.
auto with_torchs_errors(auto call) {
  try {
    return call();
  } catch (const std::runtime_error& error) {
    throw c10::AcceleratorError({__func__, __FILE__, __LINE__}, cudaErrorUnknown, error.what());
  }
}

at::Tensor allocate(const at::Tensor& input, c10::IntArrayRef sizes, c10::MemoryFormat format) {
  return allocate_on_gpu(input, sizes, input.scalar_type(), format);
}

void run(const Pass& pass) {
  const c10::Device device = pass.source.device();
  if (!has_cuda_kernels(device.index())) return run_with_torch_ops(pass);
  launch_on(device, [&](const auto& context) { cuda::resize(describe_problem(pass), context); });
}

void run_preprocess(c10::Device device, const PreprocessProblem& problem) {
  launch_on(device, [&](const auto& context) { cuda::preprocess(problem, context); });
}

bool serves(c10::Device device) { return has_cuda_kernels(device.index()); }

}  // namespace

at::Tensor allocate_on_gpu(const at::Tensor& input, c10::IntArrayRef sizes, at::ScalarType dtype,
                           c10::MemoryFormat format) {
  return at::detail::empty_cuda(sizes, dtype, input.device(), format);
}

void launch_on(c10::Device device, c10::function_ref<void(const cuda::Context&)> launch) {
  const c10::cuda::CUDAGuard guard(device);
  // This is freed while the kernels may still be running. That is safe, because the allocator hands
  // it out again only to later work on the same stream.
  c10::SmallVector<c10::DataPtr, 4> workspace;
  const auto reserve = [&](int64_t bytes) {
    workspace.push_back(c10::cuda::CUDACachingAllocator::get()->allocate(bytes));
    return static_cast<std::byte*>(workspace.back().get());
  };
  void* stream = c10::cuda::getCurrentCUDAStream(device.index()).stream();
  with_torchs_errors(
      [&] { launch(cuda::make_context(stream, description_of(device.index()), reserve)); });
}

std::optional<Misfit> find_misfit(c10::DeviceIndex device) {
  // A fake tensor may name a GPU that is not here. What is traced with it may run on any.
  if (device >= c10::cuda::device_count()) return std::nullopt;
  const c10::cuda::CUDAGuard guard(device);
  Misfit misfit{with_torchs_errors(cuda::why_kernels_cannot_run)};
  if (misfit.reason.empty()) return std::nullopt;
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&misfit.major, cudaDevAttrComputeCapabilityMajor, device));
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&misfit.minor, cudaDevAttrComputeCapabilityMinor, device));
  return misfit;
}

TORCH_LIBRARY_IMPL(interp_ext, CUDA, library) {
  register_backend<allocate, run>(library);
  register_preprocess_backend(library, {allocate_on_gpu, run_preprocess, serves});
}

}  // namespace interp_ext
