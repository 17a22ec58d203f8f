#include "ops/pass.h"

#include <numeric>

#include "core/saturating.h"
#include "ops/checks.h"

namespace interp_ext {
namespace {

// A complex gradient is summed as real numbers, with the real and imaginary parts as one more
// dimension of length 2.
bool splits_complex(const Pass& pass) { return pass.adjoint && pass.source.is_complex(); }

Scalar scalar_in(const Pass& pass) {
  const at::ScalarType dtype = pass.source.scalar_type();
  return scalar_of(splits_complex(pass) ? c10::toRealValueType(dtype) : dtype);
}

}  // namespace

Problem describe_problem(const Pass& pass) {
  const auto& [source, target, changes, adjoint, arithmetic] = pass;
  const int parts = splits_complex(pass) ? 2 : 1;
  Problem problem;
  problem.source = source.const_data_ptr();
  problem.target = target.mutable_data_ptr();
  problem.type = scalar_in(pass);
  problem.element_size = source.element_size() / parts;
  problem.adjoint = adjoint;
  problem.arithmetic = arithmetic;
  for (int64_t d = 0; d < source.dim(); ++d) {
    Dim dim{source.size(d), target.size(d), source.stride(d) * parts, target.stride(d) * parts,
            kUnchanged};
    if (dim.source_length == 1 && dim.target_length == 1) continue;
    const auto found = std::find(changes.dims.begin(), changes.dims.end(), d);
    if (found != changes.dims.end()) {
      dim.axis = problem.axis_count;
      problem.axes[problem.axis_count++] = changes.axes[found - changes.dims.begin()];
    }
    problem.dims[problem.rank++] = dim;
  }
  if (parts == 2) problem.dims[problem.rank++] = {2, 2, 1, 1, kUnchanged};
  return problem;
}

c10::DimVector shrinking_first(const Pass& pass) {
  const auto& dims = pass.changes.dims;
  c10::DimVector order(dims.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t i) {
    return double(pass.target.size(dims[i])) / pass.source.size(dims[i]);
  });
  return order;
}

Summation choose_summation(const Pass& pass) {
  const auto& axes = pass.changes.axes;
  return choose_summation({axes.data(), axes.size()}, scalar_in(pass), pass.adjoint,
                          pass.arithmetic);
}

at::Tensor as_movable(const at::Tensor& tensor) {
  const at::ScalarType dtype = tensor.scalar_type();
  if (!c10::isFloat8Type(dtype) && !c10::isBarebonesUnsignedType(dtype)) return tensor;
  const int64_t bytes = tensor.element_size();
  return tensor.view(bytes == 1   ? at::kChar
                     : bytes == 2 ? at::kShort
                     : bytes == 4 ? at::kInt
                                  : at::kLong);
}

at::ScalarType sum_dtype(const Pass& pass, Summation summation) {
  if (summation.method == Method::copy) return pass.source.scalar_type();
  const bool wide = summation.method == Method::float64 && !pass.source.is_mps();
  const at::ScalarType real = wide ? at::kDouble : at::kFloat;
  return pass.source.is_complex() ? c10::toComplexType(real) : real;
}

void store_sums(at::Tensor sums, const at::Tensor& target, Summation summation) {
  if (sums.is_floating_point()) {
    const Scalar type = scalar_of(target.scalar_type());
    if (type == Scalar::uint8) sums.add_(summation.byte_bias).clamp_(0, 255);
    if (type == Scalar::int16) sums.round_().clamp_(Int16::kLowest, Int16::kHighest);
    if (type == Scalar::uint16) sums.round_().clamp_(UInt16::kLowest, UInt16::kHighest);
  }
  target.copy_(sums);
}

}  // namespace interp_ext
