// Finds the classes that may win an argmax somewhere in a part of a tile. A real image has few of
// them in any one place, and the rest need not be resized at all.
//
// A resized logit that averages a square of staged logits lies between their least and their
// largest. So a class cannot win there if its largest is below the least of another class.
#pragma once

#include "cpu/fused/staging.h"

namespace interp_ext::cpu {

template <class Sum>
class Contenders {
 public:
  explicit Contenders(const Sweep& sweep);

  static bool may_pay(const Sweep& sweep);
  // How many of these groups to take at once.
  static std::span<const RowGroup> first_part(std::span<const RowGroup> groups);

  // In ascending order. Returns none if there are too many to gain from, or if a logit is wild.
  std::span<const int64_t> find(const Tile& part, int64_t plane);
  std::span<const int64_t> all() const { return all_; }

 private:
  // Returns how many more classes contend in the squares of these rows.
  template <int kSide>
  int64_t add_contenders(const Sum* const* rows, int64_t columns);

  const Sweep& sweep_;
  Staging<Sum> staging_;
  Buffer rows_, floors_, bars_;
  std::vector<char> contends_;
  std::vector<int64_t> all_, found_;
};

}  // namespace interp_ext::cpu
