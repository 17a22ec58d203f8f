// Filters rows of bytes into one row.
#pragma once

#include "cpu/bytes/weights.h"

namespace interp_ext::cpu {

class HeightFilter {
 public:
  HeightFilter(const Table& table, int bits);

  Span window(int64_t target) const { return windows_[target]; }
  int64_t longest_window() const { return 2 * weights_.pairs(); }
  int64_t table_bytes() const { return weights_.bytes() + bytes_of(windows_); }

  // One row has `count` planes, each of `run` bytes.
  struct Planes {
    int count;
    int64_t run, from_stride, to_stride;
  };

  // `rows` are those of the target's window, and one more after them if it has an odd length.
  void filter(int64_t target, const char* const* rows, const Planes& planes, char* to) const;

 private:
  std::vector<Span> windows_;
  PairedWeights weights_;
};

}  // namespace interp_ext::cpu
