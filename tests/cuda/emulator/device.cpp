// The emulated device's scheduler. It is built without instrumentation, because the sanitizers do
// not know that it switches stacks.
#include "device.h"

#include <cuda_runtime.h>
#include <sanitizer/asan_interface.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <span>
#include <vector>

namespace {
constexpr size_t kMaxThreads = 1024, kMaxBlocks = INT32_MAX, kMaxSharedBytes = 48 << 10;
constexpr size_t kStackBytes = 256 << 10;
}  // namespace

// Twice the limit, so that an overrun of the largest block is still in poisoned memory.
namespace interp_ext::cuda {
uint4 block_memory[2 * kMaxSharedBytes / sizeof(uint4)];
}

namespace emulator {

Faults faults;
std::array<int, 7> attributes;
Index thread_index, block_index, grid_size;

namespace {

using interp_ext::cuda::block_memory;

// swapcontext makes a system call, so contexts only start fibers. These jumps switch between them.
using Jump = void* [5];

[[gnu::noinline]] void jump_to(Jump to) { __builtin_longjmp(to, 1); }

[[gnu::noinline]] void switch_fiber(Jump from, Jump to) {
  if (!__builtin_setjmp(from)) jump_to(to);
}

struct Fiber {
  Jump resume;
  // Two, because a lane may offer its next value before the others have read its last.
  uint64_t offers[2];
  int exchanges;
};

Fiber fibers[kMaxThreads];
unsigned started_fibers;
Jump scheduler;

const std::function<void()>* running_kernel;
unsigned block_threads, finished_threads;
const char* barrier_place;
// `ready` is a stack, so one warp gets through all its shuffles while the others are still behind.
std::vector<unsigned> ready, at_barrier, at_exchange[kMaxThreads / kWarp];

void yield() { switch_fiber(fibers[thread_index.x].resume, scheduler); }

void fiber_main() {
  while (true) {
    yield();
    (*running_kernel)();
    ++finished_threads;
  }
}

[[gnu::noinline]] void start_fiber(unsigned thread) {
  ucontext_t context;
  getcontext(&context);
  // Unequal sizes keep the tops of the stacks out of each other's cache sets.
  const size_t bytes = kStackBytes + thread % 64 * 64;
  context.uc_stack = {std::malloc(bytes), 0, bytes};
  makecontext(&context, fiber_main, 0);
  thread_index.x = thread;
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

void wait_with(std::vector<unsigned>& waiting, size_t expected) {
  waiting.push_back(thread_index.x);
  if (waiting.size() == expected) {
    ready.insert(ready.end(), waiting.rbegin(), waiting.rend());
    waiting.clear();
  }
  yield();
}

std::vector<unsigned> in_order(unsigned count, unsigned launch) {
  std::vector<unsigned> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  if (launch % 3 == 1) std::ranges::reverse(indices);
  if (launch % 3 == 2) std::ranges::shuffle(indices, std::minstd_rand(launch));
  return indices;
}

}  // namespace

bool run_grid(unsigned blocks, unsigned threads, size_t shared_bytes,
              const std::function<void()>& kernel) {
  if (shared_bytes > 0) shared_bytes += faults.extra_shared_bytes;
  if (blocks == 0 || blocks > kMaxBlocks || threads == 0 || threads > kMaxThreads ||
      shared_bytes > kMaxSharedBytes) {
    return false;
  }
  while (started_fibers < threads) start_fiber(started_fibers++);
  ASAN_POISON_MEMORY_REGION(block_memory, sizeof(block_memory));
  ASAN_UNPOISON_MEMORY_REGION(block_memory, shared_bytes);
  running_kernel = &kernel;
  grid_size.x = blocks;
  block_threads = threads;

  static unsigned launches;
  const std::vector<unsigned> orders[] = {in_order(threads, 0), in_order(threads, 1),
                                          in_order(threads, 3 * ++launches + 2)};
  for (const unsigned block : in_order(blocks, launches)) {
    block_index.x = block;
    std::memset(block_memory, kPoison, shared_bytes);
    finished_threads = 0;
    for (ready = orders[(launches + block) % 3]; !ready.empty();) {
      thread_index.x = ready.back();
      ready.pop_back();
      switch_fiber(scheduler, fibers[thread_index.x].resume);
    }
    if (finished_threads < threads) fail("threads wait for others that never come");
    for (Fiber& fiber : std::span(fibers, threads)) fiber.exchanges = 0;
  }
  return true;
}

void sync_block(const char* place) {
  if (!faults.skipped_barrier.empty() && faults.skipped_barrier == place) return;
  if (!at_barrier.empty() && place != barrier_place) fail("threads wait at different barriers");
  barrier_place = place;
  wait_with(at_barrier, block_threads);
}

uint64_t exchange(uint64_t value, int lane) {
  const unsigned thread = thread_index.x, warp = thread / kWarp;
  const int side = fibers[thread].exchanges++ % 2;
  fibers[thread].offers[side] = value;
  wait_with(at_exchange[warp], kWarp);
  return fibers[warp * kWarp + lane].offers[side];
}

bool is_shared(const void* address) {
  return uintptr_t(address) - uintptr_t(block_memory) < sizeof(block_memory);
}

void fail(const char* what) {
  std::fprintf(stderr, "emulated CUDA device: %s, in block %u\n", what, block_index.x);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace emulator
