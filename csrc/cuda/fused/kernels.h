// The host's side of each fused kernel.
#pragma once

#include "cuda/fused/plan.h"

namespace interp_ext::cuda::fused {

// Gives the sweep's tables their memory, and fills them. With a gradient, this also finds the
// readers and sets the gradient to zero.
void build_tables(Sweep& sweep, const Logits& logits, void* gradient, const Context& context);

void run(const ArgmaxProblem& problem, const Context& context);
void run(const MaxGradientProblem& problem, const Context& context);
void run(const ThresholdProblem& problem, const Context& context);
void run(const SoftmaxProblem& problem, const Context& context);

// A number in both types of Sum, so that a float32 kernel has no float64 to convert.
struct AnySum {
  float narrow;
  double wide;

  template <class Sum>
  INTERP_HOST_DEVICE Sum as() const {
    return sizeof(Sum) == sizeof(float) ? Sum(narrow) : Sum(wide);
  }
};

// What the kernels of a softmax and of its gradient both read. SoftmaxProblem explains the names.
struct Softmax {
  const void* targets;
  int target_size;
  bool ignores, squared, smooths;
  int64_t ignore_index;
  AnySum target_share, even_share;  // 1 - label_smoothing, and label_smoothing / classes.
  const void *class_weights, *loss_factors, *prob_sum_factors;

  // The first kernel leaves these for the second. All are Sum.
  void* peaks;         // [batch][pixel]: the largest logit.
  void* scales;        // [batch][pixel]: p is exp(logit - peak) * scale.
  void* dots;          // [batch][pixel]: the sum of prob_sum_factors * p, or * p * p.
  void* total_weight;  // Of all classes, if the labels are smoothed.
};

void launch_gradient(const Sweep& sweep, const Logits& logits, const Softmax& softmax,
                     const LogitGradient& gradient, const Context& context);

}  // namespace interp_ext::cuda::fused
