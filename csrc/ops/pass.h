// The unit of work that a device is handed.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/problem.h"

namespace interp_ext {

// The dimensions that change, in the tensor's order, and how.
struct Changes {
  c10::SmallVector<int64_t, kMaxAxes> dims;
  c10::SmallVector<Axis, kMaxAxes> axes;
};

// Neither tensor is empty, and they have one dtype and no memory in common.
struct Pass {
  const at::Tensor& source;
  const at::Tensor& target;
  const Changes& changes;  // For a device, at most kMaxAxes of them.
  bool adjoint;
  Arithmetic arithmetic;
};

using RunPass = void(const Pass&);

Problem describe_problem(const Pass& pass);

// Indices into the changes, from the axis that shrinks most to the one that grows most. That order
// keeps the intermediates smallest.
c10::DimVector shrinking_first(const Pass& pass);

Summation choose_summation(const Pass& pass);

// torch can't flip or index every dtype. Those are viewed as integers of their size.
at::Tensor as_movable(const at::Tensor& tensor);

// The dtype in which sums are kept between one axis, or group of axes, and the next.
at::ScalarType sum_dtype(const Pass& pass, Summation summation);

// Rounds `sums`, which it may overwrite, to the target's dtype.
void store_sums(at::Tensor sums, const at::Tensor& target, Summation summation);

}  // namespace interp_ext
