// What the kernels are told about the device and the call's surroundings, and what they report.
// It needs neither torch's headers nor CUDA's.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "cuda/tuning.h"

namespace interp_ext::cuda {

// All that the planners know of a GPU.
struct Device {
  int multiprocessors;
  // What one multiprocessor can hold at once.
  int threads, blocks, registers, shared_bytes;
  int block_shared_bytes;     // The most that one block may ask for.
  int reserved_shared_bytes;  // What the system takes for each block, on top of that.
};

// Both ask the runtime about the current device. Neither enqueues or waits for any work, so they
// are safe while a graph is being captured.
Device describe_current_device();
// Empty if this build's kernels can run. Throws on an error that is not the build's, such as an
// earlier kernel's fault.
std::string why_kernels_cannot_run();

// Which kernels to prefer. Anything but `fastest` is for tests and tuning.
enum class Route : uint8_t { fastest, sliding, staged, tabulated, gathered, untabulated };

// What a launch runs.
struct Work {
  std::string kernel;                 // With its template arguments, such as "tiles<float32>".
  std::vector<std::string> branches;  // The paths that it takes, such as "from packets".
  int64_t longest_loop = 1;           // The most rounds of loads that one thread does in turn.
};

struct Launch {
  Work work;
  int64_t blocks;
  int threads;
  int64_t shared_bytes;
};

// A variant is a kernel with one of its branches, such as "tiles<float32> from packets".
inline std::vector<std::string> variants_of(const Work& work) {
  std::vector<std::string> variants;
  for (const std::string& branch : work.branches) variants.push_back(work.kernel + " " + branch);
  return variants.empty() ? std::vector{work.kernel} : variants;
}

struct Context {
  void* stream;
  Device device;
  Route route;
  const Tuning& tuning;
  // Device memory, aligned to 16 bytes, that is safe to use on `stream` until the call returns.
  std::function<std::byte*(int64_t bytes)> allocate;
  std::vector<Launch>* record = nullptr;  // If set, each launch is appended.
  // Plans and records, but never calls the runtime and touches no data. `allocate` may return null.
  bool dry_run = false;
};

// About how many instructions a multiprocessor's threads execute in a cycle, between them.
constexpr double kInstructionsPerCycle = 80;

// About how many threads keep the device busy.
inline int64_t resident_threads(const Context& context) {
  const Device& device = context.device;
  return std::min<int64_t>(context.tuning.resident_threads, device.threads) *
         device.multiprocessors;
}

// How many blocks a multiprocessor can hold, by their threads and each thread's registers.
inline int resident_blocks(const Context& context, int threads, int registers) {
  const Device& device = context.device;
  return std::min(
      {device.blocks, device.threads / threads, device.registers / (threads * registers)});
}

// The shared memory that a block may use, if a multiprocessor is to hold `blocks` of them.
inline int64_t shared_budget(const Context& context, int blocks) {
  const Device& device = context.device;
  const int64_t share = device.shared_bytes * context.tuning.shared_percent / 100 / blocks;
  return std::min<int64_t>(share - device.reserved_shared_bytes, device.block_shared_bytes);
}

}  // namespace interp_ext::cuda
