// Wraps the CUDA kernels as one more engine for CPU tensors, so that the tests of values run on
// them unchanged. tests/support/emulation.py calls the functions at the end.
#include "cpu/engine.h"

#include <dlfcn.h>

#include <cstring>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/export.h"
#include "cuda/bytes.h"
#include "cuda/gather.h"
#include "cuda/tiles.h"
#include "device.h"

namespace {

using namespace interp_ext;
using namespace interp_ext::cuda;

Route route;
int multiprocessors;
std::set<std::pair<void*, std::string>> reached;

std::vector<std::string> variants(const Tiles& plan) {
  const std::string names[] = {"scattered", "pixels", "channels"};
  return {plan.from.access == Access::scattered ? "from scattered" : "from packets",
          "to " + names[int(plan.to.access)]};
}

std::vector<std::string> variants(const Gather& plan) {
  return {plan.fills_tables ? "fills tables" : "fills none", plan.team_bits == 0  ? "no team"
                                                             : plan.tables_offset ? "block team"
                                                                                  : "warp team"};
}

std::vector<std::string> variants(const Bytes& plan) {
  return {plan.from.in_words ? "from words" : "from bytes",
          plan.to.in_words ? "to words" : "to bytes"};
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

  Problem ordered = problem;
  order_dims(ordered, &Dim::target_stride);
  poison(static_cast<std::byte*>(problem.target), dims_of(ordered), problem.element_size);
  std::vector<std::unique_ptr<std::byte[]>> workspace;
  const auto allocate = [&](int64_t bytes) {
    const int shift = emulator::faults.workspace_shift;
    std::byte* memory = workspace.emplace_back(new std::byte[shift + bytes]).get() + shift;
    return static_cast<std::byte*>(std::memset(memory, emulator::kPoison, bytes));
  };
  resize(problem, {nullptr, multiprocessors, route, allocate});
}

}  // namespace

void emulator::observe_launch(void* kernel, const std::type_info& plan_type, const void* plan) {
  std::vector<std::string> names{"launched"};
  if (plan_type == typeid(Tiles)) names = variants(*static_cast<const Tiles*>(plan));
  if (plan_type == typeid(Gather)) names = variants(*static_cast<const Gather*>(plan));
  if (plan_type == typeid(Bytes)) names = variants(*static_cast<const Bytes*>(plan));
  for (const std::string& name : names) reached.emplace(kernel, name);
}

INTERP_EXPORT const cpu::Engine* emulated_engine(int new_route, int new_multiprocessors) {
  route = Route(new_route);
  multiprocessors = new_multiprocessors;
  static constexpr cpu::Engine kEngine{run, [] {}};
  return &kEngine;
}

INTERP_EXPORT void plant_faults(const char* skipped_barrier, int extra_shared_bytes,
                                int workspace_shift) {
  emulator::faults = {skipped_barrier, extra_shared_bytes, workspace_shift};
}

// A line for each variant reached since the last call: the kernel's address in this library, and
// the variant's name.
INTERP_EXPORT const char* take_reached_variants() {
  static std::string lines;
  lines.clear();
  for (const auto& [kernel, name] : std::exchange(reached, {})) {
    Dl_info library;
    dladdr(kernel, &library);
    lines += std::to_string(uintptr_t(kernel) - uintptr_t(library.dli_fbase)) + " " + name + "\n";
  }
  return lines.c_str();
}
