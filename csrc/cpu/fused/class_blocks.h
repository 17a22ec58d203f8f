// A block of numbers for each class: the only place where a softmax keeps resized logits. They
// become exponentials, and then gradients, in place.
#pragma once

#include "cpu/fused/blend.h"
#include "cpu/simd/exp.h"

namespace interp_ext::cpu {

template <class Sum>
class ClassBlocks {
 public:
  using Label = IntegerAs<Sum>;

  ClassBlocks(Buffer& memory, int64_t classes)
      : blocks_(memory.reserve<Block<Sum>>(classes)), classes_(classes) {}

  Block<Sum>& operator[](int64_t c) const { return blocks_[c]; }
  int64_t size() const { return classes_; }

  // Calls body(c, i, the class's vector i) for every vector.
  template <class Body>
  INTERP_INLINE void for_each(Body body) const {
    for (int64_t c = 0; c < classes_; ++c) {
      for_block([&](int i) INTERP_LAMBDA { body(c, i, blocks_[c][i]); });
    }
  }

  // Each pixel's number in the class that `labels` names. A negative label gives any number.
  INTERP_INLINE void pick(const Block<Label>& labels, Block<Sum>& picked) const {
    if (classes_ > kFewClasses) {
      return for_each_label(labels, [&](Sum& number, int i, int lane) INTERP_LAMBDA {
        reinterpret_cast<Sum*>(picked + i)[lane] = number;
      });
    }
    for_block([&](int i) INTERP_LAMBDA { picked[i] = Lanes<Sum>{}; });
    for_each([&](Label c, int i, Lanes<Sum> numbers)
                 INTERP_LAMBDA { picked[i] = labels[i] == c ? numbers : picked[i]; });
  }

  // Subtracts from the same numbers. Where a label is negative, the amount must be 0.
  INTERP_INLINE void subtract(const Block<Label>& labels, const Block<Sum>& amounts) const {
    if (classes_ > kFewClasses) {
      return for_each_label(labels, [&](Sum& number, int i, int lane) INTERP_LAMBDA {
        number -= reinterpret_cast<const Sum*>(amounts + i)[lane];
      });
    }
    for_each([&](Label c, int i, Lanes<Sum>& numbers)
                 INTERP_LAMBDA { numbers -= labels[i] == c ? amounts[i] : Lanes<Sum>{}; });
  }

 private:
  // Up to this many, comparing the labels with every class is faster than a lookup for each lane.
  static constexpr int kFewClasses = 2 * kLaneCount<Sum>;

  template <class Body>
  INTERP_INLINE void for_each_label(const Block<Label>& labels, Body body) const {
    Label classes[kBlockVectors][kLaneCount<Sum>];
    for_block([&](int i) INTERP_LAMBDA {
      store_lanes(classes[i], labels[i] < 0 ? Lanes<Label>{} : labels[i]);
    });
    for (int i = 0; i < kBlockVectors; ++i) {
      for (int lane = 0; lane < kLaneCount<Sum>; ++lane) {
        body(reinterpret_cast<Sum*>(blocks_[classes[i][lane]] + i)[lane], i, lane);
      }
    }
  }

  Block<Sum>* const blocks_;
  const int64_t classes_;
};

}  // namespace interp_ext::cpu
