// The signature of the ops, written once for all the kernels that are registered to them.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string_view>

#include "core/rules.h"

namespace interp_ext {

// Borrows its arrays from the caller.
struct Arguments {
  c10::IntArrayRef dims;
  c10::SymIntArrayRef size;
  std::optional<c10::ArrayRef<double>> scale;
  Rules rules;
  bool adjoint;
  std::optional<c10::ArrayRef<double>> region;  // A start and an end for each of `dims`.
  double fill = 0;                              // For samples outside the input. Not in `adjoint`.

  std::optional<double> scale_of(size_t i) const {
    return scale ? std::optional((*scale)[i]) : std::nullopt;
  }
  Region region_of(size_t i) const {
    return region ? Region{(*region)[2 * i], (*region)[2 * i + 1]} : Region{};
  }
};

Rules parse_rules(std::string_view filter, std::string_view coordinates, bool antialias,
                  double cubic_a, std::string_view border, std::string_view arithmetic);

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

// Each calls its op through the dispatcher: from the top, or going on with `keys`.
at::Tensor resize(const at::Tensor& input, const Arguments& arguments,
                  std::optional<c10::DispatchKeySet> keys = std::nullopt);
void resize_into(const at::Tensor& out, const at::Tensor& input, const Arguments& arguments,
                 std::optional<c10::DispatchKeySet> keys = std::nullopt);

}  // namespace interp_ext
