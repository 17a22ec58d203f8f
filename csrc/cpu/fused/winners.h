// The largest logit of each pixel of a block, and its class.
#pragma once

#include <limits>

#include "cpu/fused/blend.h"

namespace interp_ext::cpu {

template <class Sum>
struct Winners {
  using Label = IntegerAs<Sum>;

  Block<Sum> values;
  Block<Label> labels = {};

  INTERP_INLINE Winners() {
    for_block([&](int i)
                  INTERP_LAMBDA { values[i] = broadcast(-std::numeric_limits<Sum>::infinity()); });
  }

  // Classes must come in ascending order, so that the first of equals stays. NaN is passed over.
  INTERP_INLINE void offer(const Block<Sum>& logits, Lanes<Label> label) {
    for_block([&](int i) INTERP_LAMBDA {
      labels[i] = logits[i] > values[i] ? label : labels[i];
      values[i] = larger(logits[i], values[i]);
    });
  }

  // A second pass, in descending order, for logits that may be NaN.
  INTERP_INLINE void offer_nan(const Block<Sum>& logits, Lanes<Label> label) {
    for_block([&](int i) INTERP_LAMBDA {
      labels[i] = logits[i] != logits[i] ? label : labels[i];
      values[i] = logits[i] != logits[i] ? logits[i] : values[i];
    });
  }
};

}  // namespace interp_ext::cpu
