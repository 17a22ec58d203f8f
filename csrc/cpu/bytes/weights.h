// Fixed-point weights in the form that x86 multiplies fastest: two neighbouring taps in one dword.
#pragma once

#include <algorithm>

#include "core/fixed_point.h"
#include "core/table.h"
#include "cpu/runtime/buffer.h"

namespace interp_ext::cpu {

class PairedWeights {
 public:
  // A weight too wide for an int16, as Pillow's are, is split into this many low bits and the rest.
  static constexpr int kLowBits = 11;

  PairedWeights() = default;

  struct Entry {
    int64_t start, count;  // In the table's weights.
    bool is_shifted;       // Whether its first pair starts one source earlier.
  };

  // Holds entry_at(i) for each i below `count`. All get the same number of pairs, padded with
  // zeros.
  template <class EntryAt>
  PairedWeights(const Table& table, int bits, int64_t count, EntryAt entry_at) : bits_(bits) {
    std::vector<int32_t> whole(table.weights.size());
    int32_t largest = 0;
    for (size_t i = 0; i < whole.size(); ++i) {
      whole[i] = quantize<int32_t>(table.weights[i], bits);
      largest = std::max(largest, std::abs(whole[i]));
    }
    is_split_ = largest > INT16_MAX;
    for (int64_t i = 0; i < count; ++i) {
      const Entry entry = entry_at(i);
      pairs_ = std::max(pairs_, (entry.is_shifted + entry.count + 1) / 2);
    }
    weights_.resize(count * stride());
    for (int64_t i = 0; i < count; ++i) {
      const Entry entry = entry_at(i);
      const int32_t* from = whole.data() + entry.start;
      int16_t* to = weights_.data() + i * stride() + entry.is_shifted;
      if (is_split_) {
        for (int64_t k = 0; k < entry.count; ++k) {
          to[k] = from[k] & ((1 << kLowBits) - 1);
          to[2 * pairs_ + k] = from[k] >> kLowBits;
        }
      } else {
        for (int64_t k = 0; k < entry.count; ++k) to[k] = from[k];
      }
    }
  }

  int bits() const { return bits_; }
  bool is_split() const { return is_split_; }
  int64_t pairs() const { return pairs_; }
  int64_t stride() const { return pairs_ * (is_split_ ? 4 : 2); }
  // If they are split, the high parts follow all of the low ones.
  const int16_t* of(int64_t entry) const { return weights_.data() + entry * stride(); }
  int64_t bytes() const { return bytes_of(weights_); }

 private:
  int bits_ = 0;
  bool is_split_ = false;
  int64_t pairs_ = 0;
  std::vector<int16_t> weights_;
};

}  // namespace interp_ext::cpu
