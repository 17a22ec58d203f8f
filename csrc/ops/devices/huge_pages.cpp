#include "ops/devices/huge_pages.h"

#include <c10/core/CPUAllocator.h>

#ifdef __linux__
#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#endif

namespace interp_ext {

#ifdef __linux__

namespace {

constexpr size_t kHugePage = 2 << 20;
// From kOwnMapping up, glibc would also map each block anew, but with small pages at both ends.
constexpr size_t kOwnMapping = 32 << 20, kLargestSpare = 256 << 20;
// This much of the spare block stays resident. glibc itself keeps as much freed memory.
constexpr size_t kHeldBytes = 64 << 20;

uintptr_t next_huge_page(uintptr_t n) { return (n + kHugePage - 1) & -kHugePage; }

std::atomic<int64_t> forks;

// The header that lies just before the data of a block with its own mapping.
struct Mapping {
  void* start;
  size_t data_bytes;
  int64_t forks_before;

  static Mapping& of(void* data) { return static_cast<Mapping*>(data)[-1]; }
};

void* map(size_t bytes) {
  void* start =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  void* data = reinterpret_cast<void*>(next_huge_page(uintptr_t(start) + sizeof(Mapping)));
  madvise(data, bytes, MADV_HUGEPAGE);
  Mapping::of(data) = {start, bytes, forks};
  return data;
}

void unmap(void* data) {
  if (data) munmap(Mapping::of(data).start, Mapping::of(data).data_bytes + kHugePage);
}

// The last such block that was freed, kept for the next output. New huge pages must be zeroed, and
// that is twenty times as slow in a virtual machine that returns free memory to its host.
//
// Pages past kHeldBytes are marked MADV_FREE, so the system can take them back. The others are not,
// because marking a page interrupts every thread and costs a tenth as much as writing it.
std::atomic<void*> spare;

void* acquire(size_t bytes) {
  void* data = spare.exchange(nullptr);
  const size_t size = data ? Mapping::of(data).data_bytes : 0;
  if (size >= bytes && size <= bytes + bytes / 8) return data;
  unmap(data);
  return map(bytes);
}

void release(void* data) {
  c10::profiledCPUMemoryReporter().Delete(data);
  if (Mapping::of(data).forks_before != forks) return unmap(data);
  const size_t size = Mapping::of(data).data_bytes;
  const bool kept =
      size <= kHeldBytes || (size <= kLargestSpare && madvise(static_cast<char*>(data) + kHeldBytes,
                                                              size - kHeldBytes, MADV_FREE) == 0);
  unmap(kept ? spare.exchange(data) : data);
}

// A fork makes a block copy-on-write, and the next write splits its huge pages for good. So no
// block from before a fork is reused.
void before_fork() {
  ++forks;
  release_spare_output();
}

[[maybe_unused]] const int fork_handler = pthread_atfork(before_fork, nullptr, nullptr);

class HugePageAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    c10::Allocator* usual = c10::GetCPUAllocator();
    if (bytes >= kOwnMapping && usual == c10::GetDefaultCPUAllocator()) {
      if (void* data = acquire(next_huge_page(bytes))) {
        c10::profiledCPUMemoryReporter().New(data, bytes);
        return {data, data, release, c10::kCPU};
      }
    }
    return usual->allocate(bytes);
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

c10::Allocator* output_allocator() {
  static auto* allocator = new HugePageAllocator;  // Never freed: tensors outlive statics.
  return allocator;
}

void release_spare_output() { unmap(spare.exchange(nullptr)); }

#else

c10::Allocator* output_allocator() { return c10::GetCPUAllocator(); }

void release_spare_output() {}

#endif

}  // namespace interp_ext
