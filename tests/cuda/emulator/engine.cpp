// Wraps the CUDA kernels as one more engine for CPU tensors, so that the tests of values run on
// them unchanged. tests/support/emulation.py calls the functions at the end.
#include "cpu/engine.h"

#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "core/export.h"
#include "cuda/resize.h"
#include "cuda/walk.h"
#include "device.h"

namespace {

using namespace interp_ext;
using namespace interp_ext::cuda;

Route route;
Tuning tuning;
bool recording, dry_run;
std::vector<Launch> record;

// For Python, which copies the text before it calls again.
const char* kept(std::string text) {
  static std::string last;
  return (last = std::move(text)).c_str();
}

std::string joined(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ";") + name;
  return text;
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

void run(const Problem& problem, const cpu::Threads&) {
  static std::mutex one_device;
  const std::lock_guard lock(one_device);

  std::vector<std::unique_ptr<std::byte[]>> workspace;
  const auto allocate = [&](int64_t bytes) -> std::byte* {
    if (dry_run) return nullptr;
    const int shift = emulator::faults.workspace_shift;
    std::byte* memory = workspace.emplace_back(new std::byte[shift + bytes]).get() + shift;
    return static_cast<std::byte*>(std::memset(memory, emulator::kPoison, bytes));
  };
  if (!dry_run) {
    Problem ordered = problem;
    order_dims(ordered, &Dim::target_stride);
    poison(static_cast<std::byte*>(problem.target), dims_of(ordered), problem.element_size);
  }
  resize(problem, {nullptr, describe_current_device(), route, tuning, allocate,
                   recording ? &record : nullptr, dry_run});
}

}  // namespace

INTERP_EXPORT const cpu::Engine* emulated_engine(int new_route, const int* device) {
  route = Route(new_route);
  std::copy_n(device, emulator::attributes.size(), emulator::attributes.begin());
  static constexpr cpu::Engine kEngine{run, [] {}};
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

// A line for each constant: its name, and its default, least and greatest values.
INTERP_EXPORT const char* constants() {
  std::string lines;
  for (const auto& [name, field, least, most] : tuning_constants()) {
    lines += joined({std::string(name), std::to_string(Tuning{}.*field), std::to_string(least),
                     std::to_string(most)}) +
             "\n";
  }
  return kept(lines);
}

// Returns the complaint, if there is one.
INTERP_EXPORT const char* tune(const char* name, int64_t value) {
  try {
    return set_constant(tuning, name, value), "";
  } catch (const std::invalid_argument& error) {
    return kept(error.what());
  }
}

INTERP_EXPORT const char* variants() { return kept(joined(all_variants())); }

INTERP_EXPORT void start_record(bool is_dry_run) { recording = true, dry_run = is_dry_run; }

// A line for each launch: its kernel, blocks, threads, shared bytes, longest loop and variants.
INTERP_EXPORT const char* finish_record() {
  recording = dry_run = false;
  std::string lines;
  for (const auto& [work, blocks, threads, shared_bytes] : std::exchange(record, {})) {
    lines += joined({work.kernel, std::to_string(blocks), std::to_string(threads),
                     std::to_string(shared_bytes), std::to_string(work.longest_loop),
                     joined(variants_of(work))}) +
             "\n";
  }
  return kept(lines);
}
