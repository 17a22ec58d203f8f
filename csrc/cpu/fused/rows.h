// The few rows of a tile that a sweep is working between, and the same for their gradient. Each is
// a staged row (see Sweep) with the resized width. They lie in a ring, where RowTap::offset finds
// them.
#pragma once

#include "cpu/fused/staging.h"

namespace interp_ext::cpu {

// What both directions share.
template <class Sum>
class RowRing {
 public:
  Sum* data() const { return ring_.data<Sum>(); }
  INTERP_INLINE Lookahead look_ahead() { return staging_.look_ahead(); }

 protected:
  RowRing(const Sweep& sweep, const void* data, const LogitStrides& strides, int element_size);

  void start(const Tile& tile, int64_t plane);
  // How many rows to filter together, from `first` on and before `end`.
  int64_t batch_from(int64_t first, int64_t end) const;
  // Runs a step between `lines` classes' rows in the ring, from the row `first` on, and `staged_`.
  void filter(bool adjoint, int64_t first, int64_t lines);

  const Sweep& sweep_;
  Staging<Sum> staging_;
  const Tile* tile_ = nullptr;
  Span held_{};  // The staged rows in the ring.
  Buffer ring_, staged_;

 private:
  StepContext context_;
  PrefetchList no_prefetching_;
};

template <class Sum>
class LogitRows : public RowRing<Sum> {
 public:
  explicit LogitRows(const Sweep& sweep)
      : RowRing<Sum>(sweep, sweep.logits.data, sweep.logits.strides, size_of(sweep.logits.type)) {}

  // Begins one plane of a tile, from its top. With `chosen`, the rows have only those classes. That
  // needs a sweep whose rows are not batched.
  void start(const Tile& tile, int64_t plane, std::span<const int64_t> chosen = {}) {
    RowRing<Sum>::start(tile, plane);
    chosen_ = chosen;
    last_wild_row_ = -1;
  }

  // Makes the rows of a group's window available, perhaps in place of earlier ones.
  INTERP_INLINE void load(Span window) {
    if (this->held_.end < window.end) load_more(window);
    this->held_.first = window.first;
  }

  // False if that window has a wild value (see Staging).
  bool is_tame() const { return last_wild_row_ < this->held_.first; }

 private:
  void load_more(Span window);

  std::span<const int64_t> chosen_;
  int64_t last_wild_row_ = -1;
};

template <class Sum>
class GradientRows : public RowRing<Sum> {
 public:
  GradientRows(const Sweep& sweep, const LogitGradient& gradient)
      : RowRing<Sum>(sweep, gradient.data, gradient.strides, sizeof(Sum)) {}

  using RowRing<Sum>::start;
  // Makes the rows of a group's window available, as zeros if they are new. Earlier rows may be
  // added to the logits' gradient to make room.
  void open(Span window);
  // Adds the rest.
  void finish();

 private:
  void add_batch(int64_t end);
};

}  // namespace interp_ext::cpu
