// Moves one staged row of a tile (see Sweep) from the logits, or to their gradient. Whatever their
// type and strides, a staged row is in the type of the sums, with the classes one after another.
#pragma once

#include "cpu/fused/sweep.h"

namespace interp_ext::cpu {

// Prefetches one cache line each time. A tile reads a short piece from each of many classes, which
// the hardware cannot foresee. So a loop over the classes fetches the next row's as it works.
struct Lookahead {
  const char* at;
  int64_t stride;

  INTERP_INLINE void fetch() {
    __builtin_prefetch(at);
    at += stride;
  }
};

template <class Sum>
class Staging {
 public:
  // Values beyond this are "wild", as are NaN and the infinities. The rest are "tame": a difference
  // between two of them is accurate enough to interpolate with.
  static constexpr Sum kLargestTame = 1 << 16;

  Staging(const Sweep& sweep, const void* data, const LogitStrides& strides, int element_size);

  void start(const Tile& tile, int64_t plane) { tile_ = &tile, plane_ = plane; }

  // Returns whether the row is tame. With `chosen`, it has only those of the tile's classes.
  bool read(int64_t staged_row, Sum* to, std::span<const int64_t> chosen = {});
  void add(int64_t staged_row, Sum* from);

  // Says which row is likely to come next. Each lookahead then covers a part of it, in as many
  // fetches as there are classes.
  void expect(int64_t staged_row);
  INTERP_INLINE Lookahead look_ahead() {
    if (expected_.empty()) return {reinterpret_cast<const char*>(this), 0};
    const Lookahead lookahead{expected_.back(), fetch_stride_};
    expected_.pop_back();
    return lookahead;
  }

  // One of the tensor's rows that a staged row is made of.
  struct Tap {
    int64_t offset;
    Sum weight;
  };

 private:
  std::span<const Tap> taps_of(int64_t staged_row);

  const Sweep& sweep_;
  const void* const data_;
  const LogitStrides strides_;
  const int element_size_;
  const Tile* tile_ = nullptr;
  int64_t plane_ = 0;
  std::vector<Tap> taps_;
  Buffer interleaved_;
  std::vector<const char*> expected_;
  int64_t fetch_stride_ = 0;
};

}  // namespace interp_ext::cpu
