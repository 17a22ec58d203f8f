// Reads and checks the targets of a softmax.
#pragma once

#include <stdexcept>
#include <string>

#include "core/fused.h"

namespace interp_ext::cpu {

constexpr int kIgnored = -1;

// Writes the class of each of `count` pixels, or kIgnored.
template <class Label>
void read_targets(const SoftmaxProblem& problem, int64_t first, int64_t count,
                  Label* __restrict labels) {
  const int64_t ignored = problem.ignore_index, classes = problem.logits.classes;
  const auto read = [&]<class T>(T) {
    const T* targets = static_cast<const T*>(problem.targets) + first;
    const auto is_bad = [&](int64_t target) {
      return (target != ignored) & ((target < 0) | (target >= classes));
    };
    int64_t bad = 0;  // Counting, rather than stopping at the first, lets the loop be vectorised.
    for (int64_t i = 0; i < count; ++i) {
      bad += is_bad(targets[i]);
      labels[i] = targets[i] == ignored ? kIgnored : targets[i];
    }
    if (bad == 0) return;
    throw std::out_of_range("Target " +
                            std::to_string(*std::find_if(targets, targets + count, is_bad)) +
                            " is out of bounds: there are " + std::to_string(classes) +
                            " classes, and ignore_index is " + std::to_string(ignored));
  };
  problem.target_size == 8   ? read(int64_t{})
  : problem.target_size == 4 ? read(int32_t{})
                             : read(uint8_t{});
}

}  // namespace interp_ext::cpu
