// The CPU kernels of the fused operators.
//
// They sweep down a tile of the resized image, with all of its classes. rows.h keeps the few source
// rows that the sweep is between, already resized along the width. blend.h mixes those into the
// resized logits of a few vectors of pixels, one class at a time and in registers, where each
// operator's own file uses them up.
#pragma once

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include "core/fused.h"
#include "cpu/runtime/threads.h"

namespace interp_ext::cpu {

void run_fused(const ArgmaxProblem& problem, const Threads& threads);
void run_fused(const MaxGradientProblem& problem, const Threads& threads);
void run_fused(const ThresholdProblem& problem, const Threads& threads);
void run_fused(const SoftmaxProblem& problem, const Threads& threads);

void forget_sweeps();  // Frees the calling thread's.

// Calls body(Sum{}) with the type that the logits are summed in.
template <class Body>
void with_sum_type(const Logits& logits, Body body) {
  logits.type == Scalar::float64 ? body(double{}) : body(float{});
}

// Calls body(T{}) with the logits' own type.
template <class Sum, class Body>
void with_logit_type(const Logits& logits, Body body) {
  if constexpr (std::is_same_v<Sum, float>) {
    if (logits.type == Scalar::float16) return body(c10::Half{});
    if (logits.type == Scalar::bfloat16) return body(c10::BFloat16{});
  }
  body(Sum{});
}

}  // namespace interp_ext::cpu
