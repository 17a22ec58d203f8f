#include "ops/devices/huge_pages.h"

#include <c10/core/CPUAllocator.h>

#ifdef __linux__
#include <pthread.h>
#include <sys/mman.h>

#include <mutex>
#include <unordered_map>
#include <utility>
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

// Whole huge pages: a mapping, or a part of one.
struct Block {
  char* data = nullptr;
  size_t bytes = 0;
  int64_t mapping = 0;  // Mappings are numbered in the order that they were made.
};

void unmap(Block block) {
  if (block.bytes > 0) munmap(block.data, block.bytes);
}

// Keeps one freed block for later outputs. New huge pages must be zeroed, and that is twenty times
// as slow in a virtual machine that returns free memory to its host.
//
// A smaller output takes only the front of the block, and joins the rest again when it is freed. So
// outputs of changing sizes all find their pages there, and none holds more than it needs.
class Blocks {
 public:
  void* acquire(size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (spare_.bytes < bytes) {
      unmap(std::exchange(spare_, {}));
      spare_ = map(bytes);
      if (spare_.bytes == 0) return nullptr;
    }
    live_[spare_.data] = {spare_.data, bytes, spare_.mapping};
    spare_.bytes -= bytes;
    return std::exchange(spare_.data, spare_.data + bytes);
  }

  void release(void* data) {
    const std::lock_guard lock(mutex_);
    Block block = live_.extract(data).mapped();
    if (block.mapping <= last_before_fork_ || block.bytes > kLargestSpare) return unmap(block);
    const bool touches =
        block.data + block.bytes == spare_.data || spare_.data + spare_.bytes == block.data;
    if (touches && block.mapping == spare_.mapping) {
      block = {std::min(block.data, spare_.data), block.bytes + spare_.bytes, block.mapping};
      spare_ = {};
    }
    // Pages past kHeldBytes are marked, so that the system can take them back. The others are not,
    // because marking a page interrupts every thread and costs a tenth as much as writing it.
    const bool is_kept =
        block.bytes >= spare_.bytes &&
        (block.bytes <= kHeldBytes ||
         madvise(block.data + kHeldBytes, block.bytes - kHeldBytes, MADV_FREE) == 0);
    unmap(is_kept ? std::exchange(spare_, block) : block);
  }

  void release_spare() {
    const std::lock_guard lock(mutex_);
    unmap(std::exchange(spare_, {}));
  }

  // A fork makes a block copy-on-write, and the next write splits its huge pages for good. So no
  // block from before a fork is reused.
  void before_fork() {
    mutex_.lock();
    last_before_fork_ = mappings_;
    unmap(std::exchange(spare_, {}));
  }

  void after_fork() { mutex_.unlock(); }

 private:
  // Returns an empty block if there is no room.
  Block map(size_t bytes) {
    void* start = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return {};
    const size_t skipped = next_huge_page(uintptr_t(start)) - uintptr_t(start);
    char* data = static_cast<char*>(start) + skipped;
    unmap({data - skipped, skipped});
    unmap({data + bytes, kHugePage - skipped});
    madvise(data, bytes, MADV_HUGEPAGE);
    return {data, bytes, ++mappings_};
  }

  std::mutex mutex_;
  std::unordered_map<void*, Block> live_;
  Block spare_;
  int64_t mappings_ = 0, last_before_fork_ = 0;
};

Blocks& blocks = *new Blocks;  // Never freed: tensors outlive statics.

void release(void* data) {
  c10::profiledCPUMemoryReporter().Delete(data);
  blocks.release(data);
}

[[maybe_unused]] const int fork_handler = pthread_atfork(
    [] { blocks.before_fork(); }, [] { blocks.after_fork(); }, [] { blocks.after_fork(); });

class HugePageAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    c10::Allocator* usual = c10::GetCPUAllocator();
    if (bytes >= kOwnMapping && usual == c10::GetDefaultCPUAllocator()) {
      if (void* data = blocks.acquire(next_huge_page(bytes))) {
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

void release_spare_output() { blocks.release_spare(); }

#else

c10::Allocator* output_allocator() { return c10::GetCPUAllocator(); }

void release_spare_output() {}

#endif

}  // namespace interp_ext
