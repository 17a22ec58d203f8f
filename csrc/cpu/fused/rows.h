// The few rows of a tile that a sweep is working between, and the same for their gradient. Each is
// a staged row (see Sweep) with the resized width, and holds the classes one after another.
#pragma once

#include "cpu/fused/sweep.h"

namespace interp_ext::cpu {

// What both directions share: a ring of rows, and the way from a staged row to the logits' own.
template <class Sum>
class RowRing {
 public:
  // Begins one plane of a tile, from its top.
  void start(const Tile& tile, int64_t plane);

  Sum* row(int64_t staged_row) const {
    return ring_.data<Sum>() + staged_row % capacity_ * row_size_;
  }

  // One of the logits' rows that a staged row is made of.
  struct Tap {
    int64_t offset;
    Sum weight;
  };

 protected:
  explicit RowRing(const Sweep& sweep);

  // How many rows to filter together, from `first` on and before `end`.
  int64_t batch_from(int64_t first, int64_t end) const;
  // Runs a step between those rows of the ring and `staged_`.
  void filter(const Step& step, bool adjoint, int64_t first, int64_t rows);
  std::span<const Tap> taps_of(int64_t staged_row, const LogitStrides& strides);

  const Sweep& sweep_;
  const Tile* tile_ = nullptr;
  int64_t plane_ = 0;
  Span held_{};  // The staged rows in the ring.
  const int64_t row_size_, batch_, capacity_, staged_pitch_;
  Buffer ring_, staged_, interleaved_;

 private:
  std::vector<Tap> taps_;
  StepContext context_;
  PrefetchList no_prefetching_;
};

template <class Sum>
class LogitRows : public RowRing<Sum> {
 public:
  explicit LogitRows(const Sweep& sweep) : RowRing<Sum>(sweep) {}

  void start(const Tile& tile, int64_t plane) {
    RowRing<Sum>::start(tile, plane);
    is_tame_ = true;
  }

  // Makes the rows of a group's window available, perhaps in place of earlier ones.
  void load(Span window);

  // Whether every value so far is finite and moderate, so that differences between them are
  // accurate.
  bool is_tame() const { return is_tame_; }

 private:
  bool is_tame_ = true;
};

template <class Sum>
class GradientRows : public RowRing<Sum> {
 public:
  GradientRows(const Sweep& sweep, const LogitGradient& gradient)
      : RowRing<Sum>(sweep), gradient_(gradient) {}

  // Makes the rows of a group's window available, as zeros if they are new. Earlier rows may be
  // added to the logits' gradient to make room.
  void open(Span window);
  // Adds the rest.
  void finish();

 private:
  void add_batch(int64_t end);

  const LogitGradient gradient_;
};

}  // namespace interp_ext::cpu
