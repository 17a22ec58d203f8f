// The last few values that were made, each under its key.
#pragma once

#include <array>
#include <memory>

namespace interp_ext::cpu {

template <class Key, class Value, int kCount>
class Recent {
 public:
  using Pointer = std::shared_ptr<const Value>;

  Pointer find(const Key& key) const {
    for (const auto& [kept_key, value] : entries_) {
      if (value && kept_key == key) return value;
    }
    return nullptr;
  }

  // Replaces the oldest.
  void keep(const Key& key, Pointer value) { entries_[next_++ % kCount] = {key, std::move(value)}; }

 private:
  std::array<std::pair<Key, Pointer>, kCount> entries_;
  size_t next_ = 0;
};

}  // namespace interp_ext::cpu
