// A CUDA device on the CPU, for tests. Blocks run one after another, and a block's threads are
// fibers that each run until they must wait. Whatever a real device forbids ends the process.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace emulator {

constexpr int kWarp = 32;
// Fills memory that must be written before it is read. All ones is a NaN in every floating type,
// and an index out of every range.
constexpr int kPoison = 0xff;

struct Index {
  unsigned x;
};

// Faults that a test can inject into the real kernels, to show that the tests would notice them.
struct Faults {
  std::string skipped_barrier;
  int extra_shared_bytes = 0, workspace_shift = 0;
  int loading_error = 0;  // What loading a kernel's code fails with.
};
extern Faults faults;

// What the device says of itself, in the order of cudaDeviceAttr.
extern std::array<int, 7> attributes;

// CUDA's threadIdx, blockIdx and gridDim, for the thread that is running.
extern Index thread_index, block_index, grid_size;

// False, with nothing run, if the launch is beyond what a device accepts. Each launch takes its
// blocks and threads in another order: ascending, descending or shuffled.
bool run_grid(unsigned blocks, unsigned threads, size_t shared_bytes,
              const std::function<void()>& kernel);

// __syncthreads. Every thread of the block must reach the same `place`, a string literal.
void sync_block(const char* place);

// A warp shuffle: offers `value`, waits for the whole warp, and returns what `lane` offered.
uint64_t exchange(uint64_t value, int lane);

bool is_shared(const void* address);

[[noreturn]] void fail(const char* what);

}  // namespace emulator
