// The calls of the fused operators as a backend sees them. Each resizes a tensor of logits and uses
// up the result at once, without storing it.
//
// `Sum` below is double for float64 logits, and float for the other types. A "pixel" is one of the
// resized positions. Every array but the logits and their gradient is dense, and is null if it is
// not given or not wanted. No array is empty, and none that is written overlaps another.
#pragma once

#include <optional>
#include <variant>

#include "core/problem.h"

namespace interp_ext {

// A resize of one axis, perhaps after an earlier one: `last` reads the outputs of `first` from
// `crop_start` on. An axis that does not change is a repeating_axis of equal lengths.
struct FusedAxis {
  std::optional<Axis> first;
  int64_t crop_start = 0;
  Axis last;

  int64_t in() const { return first ? first->in : last.in; }
  int64_t out() const { return last.out; }
};

// In elements, and never negative.
struct LogitStrides {
  int64_t batch, classes, axes[kMaxAxes];
};

// Always with three axes: depth, height and width. Those that the tensor lacks come first, and have
// length 1.
struct Logits {
  const void* data;
  Scalar type;  // A floating type.
  int64_t batch, classes;
  LogitStrides strides;
  FusedAxis axes[kMaxAxes];

  int64_t pixels() const { return axes[0].out() * axes[1].out() * axes[2].out(); }  // Per image.
};

// Sum for each logit. Its elements fill their memory without gaps, and start out uninitialised.
struct LogitGradient {
  void* data = nullptr;
  LogitStrides strides{};
};

// The largest resized logit of each pixel. A NaN beats any number, and the first of equals wins.
struct ArgmaxProblem {
  Logits logits;
  void* labels;    // [batch][pixel]
  int label_size;  // 1, 2, 4 or 8 bytes. Every class fits.
  void* values;    // [batch][pixel], of the logits' type.
};

// The gradient of ArgmaxProblem::values. It does not read the logits' data. A label that is no
// class is the backend's to refuse.
struct MaxGradientProblem {
  Logits logits;
  const int64_t* labels;      // [batch][pixel]
  const void* value_factors;  // Sum [batch][pixel]: the gradient of each value.
  LogitGradient gradient;
};

enum class Comparison : uint8_t { greater, greater_equal, less, less_equal };

// Compares each resized logit with `value`, as a Sum. Every comparison is false on NaN.
struct ThresholdProblem {
  Logits logits;
  double value;
  Comparison comparison;
  // [batch][class][x1, y1, x2, y2]. The mask is false unless x1 <= column < x2 and y1 <= row < y2.
  // A NaN here is the backend's to refuse.
  const double* boxes;
  bool* mask;  // [batch][class][pixel]
};

// With p the softmax of a pixel's resized logits, t its target, w the class weights and s the label
// smoothing, the pixel's loss is
//   -(1 - s) w[t] log p[t] - s / classes * (the sum over c of w[c] log p[c]).
// A pixel whose target is `ignore_index` has loss 0, and is in no sum. Any other target that is no
// class is the backend's to refuse.
struct SoftmaxProblem {
  Logits logits;
  const void* targets;        // [batch][pixel]
  int target_size;            // 1 for uint8, 4 for int32, 8 for int64.
  const void* class_weights;  // Sum [class]. Null means 1.
  int64_t ignore_index;
  double label_smoothing = 0;
  bool mean = false;     // Whether `total` is divided by the sum of w[t].
  bool squared = false;  // Whether `prob_sums` adds up p * p rather than p.

  void* losses = nullptr;  // Sum [batch][pixel]
  void* total = nullptr;   // One Sum: the sum or the mean of the losses.
  // One Sum, given with `total`: what the sum of the losses was multiplied by, or 0 if every pixel
  // is ignored.
  void* total_factor = nullptr;
  void* prob_sums = nullptr;  // Sum [batch][class]
  int64_t* labels = nullptr;  // [batch][pixel], as in ArgmaxProblem.

  // The gradient of the sum of loss_factors * losses and prob_sum_factors * prob_sums. A call that
  // wants it wants none of the results above, except perhaps `total`.
  LogitGradient gradient;
  const void* loss_factors = nullptr;      // Sum [batch][pixel]. Null means 1.
  const void* prob_sum_factors = nullptr;  // Sum [batch][class]. Null means 0.
};

using FusedProblem =
    std::variant<ArgmaxProblem, MaxGradientProblem, ThresholdProblem, SoftmaxProblem>;

}  // namespace interp_ext
