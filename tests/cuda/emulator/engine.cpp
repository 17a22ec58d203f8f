// Wraps the CUDA kernels as one more engine for CPU tensors, so that the tests of values run on
// them unchanged. tests/support/emulation.py calls the functions at the end.
#include "cpu/engine.h"

#include <cuda_runtime.h>

#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "core/export.h"
#include "cuda/controls.h"
#include "cuda/fused/fused.h"
#include "cuda/preprocess/preprocess.h"
#include "cuda/resize.h"
#include "cuda/walk.h"
#include "device.h"
#include "fused_results.h"

namespace {

using namespace interp_ext;
using namespace interp_ext::cuda;

// For Python, which copies the text before it calls again.
const char* kept(std::string text) {
  static std::string last;
  return (last = std::move(text)).c_str();
}

void poison(std::byte* target, std::span<const Dim> dims, int element_size) {
  if (dims.empty() || (dims.size() == 1 && dims[0].target_stride == 1)) {
    std::memset(target, emulator::kPoison,
                element_size * (dims.empty() ? 1 : dims[0].target_length));
    return;
  }
  for (int64_t i = 0; i < dims[0].target_length; ++i) {
    poison(target + i * dims[0].target_stride * element_size, dims.subspan(1), element_size);
  }
}

std::mutex one_device;

void on_device(auto launch) {
  const std::lock_guard lock(one_device);
  std::vector<std::unique_ptr<std::byte[]>> workspace;
  const auto allocate = [&](int64_t bytes) -> std::byte* {
    if (is_dry_run()) return nullptr;
    const int shift = emulator::faults.workspace_shift;
    std::byte* memory = workspace.emplace_back(new std::byte[shift + bytes]).get() + shift;
    return static_cast<std::byte*>(std::memset(memory, emulator::kPoison, bytes));
  };
  launch(make_context(nullptr, describe_current_device(), allocate));
}

void run(const Problem& problem, const cpu::Threads&) {
  if (!is_dry_run()) {
    Problem ordered = problem;
    order_dims(ordered, &Dim::target_stride);
    poison(static_cast<std::byte*>(problem.target), dims_of(ordered), problem.element_size);
  }
  on_device([&](const Context& context) { resize(problem, context); });
}

void run(const FusedProblem& problem, const cpu::Threads&) {
  if (!is_dry_run()) emulator::poison_results(problem);
  on_device([&](const Context& context) {
    run_fused(problem, context);
    const char* assertion = std::exchange(failed_assertion, nullptr);
    if (!assertion) return;
    if (std::holds_alternative<ThresholdProblem>(problem)) throw std::invalid_argument(assertion);
    throw std::out_of_range(assertion);
  });
}

void run(const PreprocessProblem& problem, const cpu::Threads&) {
  const auto dim = [](int64_t length, int64_t stride) { return Dim{length, length, 0, stride}; };
  const Dim dims[] = {dim(problem.images.size(), problem.image_stride),
                      dim(problem.channels.size(), problem.channel_stride),
                      dim(problem.height, problem.row_stride),
                      dim(problem.width, problem.pixel_stride)};
  if (!is_dry_run()) poison(static_cast<std::byte*>(problem.target), dims, size_of(problem.type));
  on_device([&](const Context& context) { preprocess(problem, context); });
}

}  // namespace

INTERP_EXPORT const cpu::Engine* emulated_engine(const int* device) {
  std::copy_n(device, emulator::attributes.size(), emulator::attributes.begin());
  static constexpr cpu::Engine kEngine{run, [] {}, run, run};
  return &kEngine;
}

INTERP_EXPORT void plant_faults(const char* skipped_barrier, int extra_shared_bytes,
                                int workspace_shift, int loading_error) {
  emulator::faults = {skipped_barrier, extra_shared_bytes, workspace_shift, loading_error};
}

INTERP_EXPORT const char* refusal() {
  try {
    return kept(why_kernels_cannot_run());
  } catch (const std::runtime_error& error) {
    return kept(std::string("throws ") + error.what());
  }
}
