// A filter step whose taps are floating-point weights, the same in every lane.
#pragma once

#include <algorithm>

#include "cpu/steps/step.h"

namespace interp_ext::cpu {

template <class Weight>
class WeightedStep : public FilterStep {
 public:
  WeightedStep(const Table& table, int slot)
      : FilterStep(table, slot, 1),
        targets_(table.size()),
        weights_(table.weights.begin(), table.weights.end()) {
    for (int64_t i = 0; i < table.size(); ++i) {
      const Table::TapList list = table.taps(i);
      const Weight* weights = weights_.data() + (list.weights - table.weights.data());
      const bool has_zero = std::count(weights, weights + list.count, 0) > 0;
      targets_[i] = {list.first, list.count, weights,
                     list.count > 4 || has_zero ? kAnyTaps : int(list.count)};
    }
  }

  int64_t table_bytes() const override {
    return FilterStep::table_bytes() + bytes_of(targets_, weights_);
  }

 protected:
  static constexpr int kAnyTaps = -1;

  struct Target {
    int64_t first, count;
    const Weight* weights;
    int unrolled;  // `count` if it is at most 4 and no weight is 0. Otherwise kAnyTaps.
  };

  std::vector<Target> targets_;

 private:
  std::vector<Weight> weights_;
};

}  // namespace interp_ext::cpu
