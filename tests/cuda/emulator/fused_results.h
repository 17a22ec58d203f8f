// Poisons the results of a fused call, so that an element that no kernel writes is noticed.
#pragma once

#include <cstring>

#include "core/fused.h"
#include "device.h"

namespace emulator {

inline void poison_results(const interp_ext::FusedProblem& problem) {
  using namespace interp_ext;
  const Logits& logits = std::visit([](auto& one) -> auto& { return one.logits; }, problem);
  const int64_t pixels = logits.batch * logits.pixels(), planes = logits.batch * logits.classes;
  const int64_t inputs = planes * logits.axes[0].in() * logits.axes[1].in() * logits.axes[2].in();
  const int sum_size = logits.type == Scalar::float64 ? 8 : 4;
  const auto poison = [](void* array, int64_t bytes) {
    if (array) std::memset(array, kPoison, bytes);
  };
  if (const auto* argmax = std::get_if<ArgmaxProblem>(&problem)) {
    poison(argmax->labels, pixels * argmax->label_size);
    poison(argmax->values, pixels * size_of(logits.type));
  } else if (const auto* max = std::get_if<MaxGradientProblem>(&problem)) {
    poison(max->gradient.data, inputs * sum_size);
  } else if (const auto* threshold = std::get_if<ThresholdProblem>(&problem)) {
    poison(threshold->mask, pixels * logits.classes);
  } else {
    const auto& softmax = std::get<SoftmaxProblem>(problem);
    poison(softmax.losses, pixels * sum_size);
    poison(softmax.total, sum_size);
    poison(softmax.total_factor, sum_size);
    poison(softmax.prob_sums, planes * sum_size);
    poison(softmax.labels, pixels * sizeof(int64_t));
    poison(softmax.gradient.data, inputs * sum_size);
  }
}

}  // namespace emulator
