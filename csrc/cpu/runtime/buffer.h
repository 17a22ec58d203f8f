// Aligned memory for tables and scratch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "cpu/runtime/caches.h"

namespace interp_ext::cpu {

constexpr int kCacheLine = 64;
// How far past the end of a row a kernel may read: two of the widest vectors.
constexpr int kOverread = 2 * kCacheLine;

template <class... Items>
int64_t bytes_of(const std::vector<Items>&... tables) {
  return (0 + ... + (tables.capacity() * sizeof(Items)));
}

class Buffer {
 public:
  // Room for `count` items, and kOverread bytes after them. Growing discards the contents.
  template <class T>
  T* reserve(size_t count) {
    const size_t bytes = count * sizeof(T) + kOverread;
    if (bytes > capacity_) {
      *this = {};
      // Aligned by hand, because an aligned `new` costs a tiny call several times more.
      memory_ = std::make_unique_for_overwrite<char[]>(bytes + kCacheLine);
      capacity_ = bytes;
    }
    return data<T>();
  }

  template <class T>
  T* zeros(size_t count) {
    return static_cast<T*>(std::memset(reserve<T>(count), 0, count * sizeof(T)));
  }

  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(memory_.get() + (-uintptr_t(memory_.get()) & (kCacheLine - 1)));
  }

  size_t capacity() const { return capacity_; }

 private:
  std::unique_ptr<char[]> memory_;
  size_t capacity_ = 0;
};

}  // namespace interp_ext::cpu
