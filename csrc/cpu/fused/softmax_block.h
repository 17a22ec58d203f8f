// The arithmetic of a softmax on one block of pixels. core/fused.h has the formulas.
#pragma once

#include "cpu/fused/class_blocks.h"
#include "cpu/fused/targets.h"

namespace interp_ext::cpu {

// What is the same for every pixel of an image.
template <class Sum>
struct SoftmaxTerms {
  const Sum* class_weights;
  Sum all_weights;       // Their sum.
  Sum smoothing, share;  // The latter is each class's part of it.
  bool squared;
  const Sum* prob_sum_factors;  // For each class, or null.

  // The weight of -log p in a loss: the part that only the target has, and the sum over all
  // classes.
  Lanes<Sum> target_share(Lanes<Sum> target_weights) const {
    return (1 - smoothing) * target_weights;
  }
  Lanes<Sum> all_shares(Lanes<Sum> target_weights) const {
    return target_share(target_weights) + share * all_weights;
  }

  // Completes what SoftmaxBlock::start_losses began.
  INTERP_INLINE Lanes<Sum> losses(Lanes<Sum> started, Lanes<Sum> sums,
                                  Lanes<Sum> target_weights) const {
    return multiply_add_lanes(all_shares(target_weights), log_of_sum<Sum>(sums), started);
  }
};

// Takes the logits in `blocks`. The methods are to be called in the order in which they stand.
template <class Sum>
class SoftmaxBlock {
 public:
  using Vector = Lanes<Sum>;

  // The caller fills these in.
  Block<IntegerAs<Sum>> targets;
  Block<Sum> target_weights, largest;
  Block<Sum> sums;  // Of the exponentials, once there are any.

  INTERP_INLINE SoftmaxBlock(const ClassBlocks<Sum>& blocks, const SoftmaxTerms<Sum>& terms)
      : blocks_(blocks), terms_(terms) {}

  // Zero in the lanes of ignored pixels, whatever was there.
  INTERP_INLINE Vector if_counted(int i, Vector numbers) const {
    return targets[i] == kIgnored ? Vector{} : numbers;
  }

  // The part of the losses that needs the logits themselves.
  INTERP_INLINE void start_losses(Block<Sum>& losses) const {
    blocks_.pick(targets, losses);
    for_block([&](int i) INTERP_LAMBDA {
      losses[i] = terms_.target_share(target_weights[i]) * (largest[i] - losses[i]);
    });
    if (terms_.share == 0) return;
    Block<Sum> spread = {};
    blocks_.for_each([&](int64_t c, int i, Vector logits) INTERP_LAMBDA {
      spread[i] =
          multiply_add_lanes(broadcast(terms_.class_weights[c]), largest[i] - logits, spread[i]);
    });
    for_block([&](int i) INTERP_LAMBDA { losses[i] += terms_.share * spread[i]; });
  }

  // Turns each logit into exp(logit - largest). It is the longest loop, so it does the prefetching.
  INTERP_INLINE void exponentiate(Lookahead logits, Lookahead gradient) {
    for_block([&](int i) INTERP_LAMBDA { sums[i] = Vector{}; });
    blocks_.for_each([&](int64_t, int i, Vector& numbers) INTERP_LAMBDA {
      if (i == 0) logits.fetch(), gradient.fetch();
      sums[i] += numbers = exp_of_negative<Sum>(numbers - largest[i]);
    });
    for_block([&](int i) INTERP_LAMBDA { inverse_sums_[i] = 1 / sums[i]; });
  }

  // `totals` has a vector for each class.
  INTERP_INLINE void add_probabilities(Vector* totals) const {
    with_power([&](auto power) INTERP_LAMBDA {
      for (int64_t c = 0; c < blocks_.size(); ++c) {
        Block<Sum> terms;
        for_block([&](int i) INTERP_LAMBDA {
          const Vector probability = if_counted(i, blocks_[c][i] * inverse_sums_[i]);
          terms[i] = power == 2 ? probability * probability : probability;
        });
        totals[c] += (terms[0] + terms[1]) + (terms[2] + terms[3]);
      }
    });
  }

  // Turns the exponentials into the gradient of the logits, which is still to be multiplied by each
  // pixel's `scales`. `factors` is the gradient of the losses.
  INTERP_INLINE void differentiate(const Block<Sum>& factors, Block<Sum>& scales) const {
    Block<Sum> at_target;
    for_block([&](int i) INTERP_LAMBDA {
      scales[i] =
          if_counted(i, factors[i] * terms_.all_shares(target_weights[i])) * inverse_sums_[i];
      // Plain cross-entropy's gradient is a multiple of p - 1 at the target and of p elsewhere. So
      // only the target's exponential has to change.
      at_target[i] = if_counted(i, sums[i]);
    });
    if (terms_.share != 0 || terms_.prob_sum_factors) {
      terms_.prob_sum_factors ? multiply_with_prob_sums(scales) : multiply(scales);
      if (terms_.share != 0) subtract_smoothing(factors);
      for_block([&](int i) INTERP_LAMBDA {
        scales[i] = broadcast<Sum>(1);
        at_target[i] = if_counted(i, factors[i] * terms_.target_share(target_weights[i]));
      });
    }
    blocks_.subtract(targets, at_target);
  }

 private:
  template <class Body>
  INTERP_INLINE void with_power(Body body) const {
    terms_.squared ? body(std::integral_constant<int, 2>{})
                   : body(std::integral_constant<int, 1>{});
  }

  INTERP_INLINE void multiply(const Block<Sum>& scales) const {
    blocks_.for_each([&](int64_t, int i, Vector& numbers) INTERP_LAMBDA { numbers *= scales[i]; });
  }

  // Also adds the gradient of the probabilities' sums. If a probability p has the gradient g, its
  // logit has p * (g - the sum over all classes of p * g).
  INTERP_INLINE void multiply_with_prob_sums(const Block<Sum>& scales) const {
    with_power([&](auto power) INTERP_LAMBDA {
      // p * g is the exponential, times this, times the pixel's `unit`.
      const auto slope = [&](int64_t c, Vector exponentials) INTERP_LAMBDA {
        const Vector factor = broadcast(terms_.prob_sum_factors[c]);
        return power == 2 ? factor * exponentials : factor;
      };
      Block<Sum> unit, common = {};
      blocks_.for_each([&](int64_t c, int i, Vector exponentials) INTERP_LAMBDA {
        common[i] = multiply_add_lanes(slope(c, exponentials), exponentials, common[i]);
      });
      for_block([&](int i) INTERP_LAMBDA {
        unit[i] =
            if_counted(i, power == 2 ? 2 * inverse_sums_[i] * inverse_sums_[i] : inverse_sums_[i]);
        common[i] = scales[i] - unit[i] * common[i] * inverse_sums_[i];
      });
      blocks_.for_each([&](int64_t c, int i, Vector& numbers) INTERP_LAMBDA {
        numbers *= multiply_add_lanes(unit[i], slope(c, numbers), common[i]);
      });
    });
  }

  INTERP_INLINE void subtract_smoothing(const Block<Sum>& factors) const {
    Block<Sum> amounts;
    for_block([&](int i) INTERP_LAMBDA { amounts[i] = if_counted(i, factors[i] * -terms_.share); });
    blocks_.for_each([&](int64_t c, int i, Vector& numbers) INTERP_LAMBDA {
      numbers = multiply_add_lanes(broadcast(terms_.class_weights[c]), amounts[i], numbers);
    });
  }

  const ClassBlocks<Sum> blocks_;
  const SoftmaxTerms<Sum>& terms_;
  Block<Sum> inverse_sums_;
};

}  // namespace interp_ext::cpu
