// The arguments that every fused op starts with, which say how its input is resized.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>

#include "core/fused.h"

namespace interp_ext {

// The ops are boxed, since a C++ signature for each would repeat these twelve arguments in every
// kernel. This takes a call off the dispatcher's stack, and checks the twelve. Sizes may be
// symbolic.
class FusedCall {
 public:
  FusedCall(torch::jit::Stack& stack, size_t arguments);

  const at::Tensor& input() const { return arguments_[0].toTensor(); }
  // The op's own arguments, which follow the twelve.
  const c10::IValue& operator[](size_t i) const { return arguments_[kShared + i]; }

  c10::SymInt batch() const { return input().sym_size(0); }
  c10::SymInt classes() const { return input().sym_size(1); }
  size_t axes() const { return size_.size(); }
  c10::SymDimVector pixel_sizes() const;    // (N, ...)
  c10::SymDimVector resized_sizes() const;  // (N, C, ...)
  at::ScalarType sum_dtype() const;

  // Raises unless `tensor` has that shape, and is dense and on the input's device.
  void check_operand(const char* name, const at::Tensor& tensor, c10::SymIntArrayRef sizes) const;

  Logits logits() const;  // Only for an input with data.

 private:
  static constexpr size_t kShared = 12;

  void check() const;

  c10::SmallVector<c10::IValue, 20> arguments_;
  std::vector<c10::SymInt> size_;
  std::optional<std::vector<c10::SymInt>> first_size_, crop_;
  std::optional<std::vector<double>> scale_, first_scale_;
  Rules rules_;
};

LogitGradient gradient_in(const at::Tensor& tensor);

}  // namespace interp_ext
