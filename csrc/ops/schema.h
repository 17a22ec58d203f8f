// Adapts a kernel that takes Arguments to the signature that the dispatcher expects.
#pragma once

#include "ops/call.h"

namespace interp_ext {

template <class Result, class... Tensors>
struct Schema {
  using Kernel = Result(c10::DispatchKeySet, const Tensors&..., const Arguments&);

  template <Kernel* kernel>
  static Result call(c10::DispatchKeySet keys, const Tensors&... tensors, c10::IntArrayRef dims,
                     c10::SymIntArrayRef size, std::optional<c10::ArrayRef<double>> scale,
                     std::string_view filter, std::string_view coordinates, bool antialias,
                     double cubic_a, std::string_view border, std::string_view arithmetic,
                     bool adjoint, std::optional<c10::ArrayRef<double>> region, double fill) {
    const Rules rules = parse_rules(filter, coordinates, antialias, cubic_a, border, arithmetic);
    return kernel(keys, tensors..., {dims, size, scale, rules, adjoint, region, fill});
  }
};

using ResizeSchema = Schema<at::Tensor, at::Tensor>;
using IntoSchema = Schema<void, at::Tensor, at::Tensor>;
using Kernel = ResizeSchema::Kernel;

// `kernel` as the dispatcher calls it, for `resize` and for `resize_into`.
template <Kernel* kernel>
constexpr auto with_schema = &ResizeSchema::call<kernel>;
template <IntoSchema::Kernel* kernel>
constexpr auto with_into_schema = &IntoSchema::call<kernel>;

}  // namespace interp_ext
