// How C++ calls the ops. These functions go through the dispatcher and register nothing, so the
// Python binding can compile its own copy and need not link to the library.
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
  double fill = 0;  // For samples outside the input. The adjoint ignores it.

  std::optional<double> scale_of(size_t i) const {
    return scale ? std::optional((*scale)[i]) : std::nullopt;
  }
  Region region_of(size_t i) const {
    return region ? Region{(*region)[2 * i], (*region)[2 * i + 1]} : Region{};
  }
};

// The value of an enum, given the names of all its values in order.
template <class Enum, class Names>
Enum parse_name(const char* argument, const Names& names, std::string_view name) {
  const auto found = std::find(names.begin(), names.end(), name);
  TORCH_CHECK_VALUE(found != names.end(), argument, " must be one of ", c10::Join(", ", names),
                    ", but got '", name, "'");
  return Enum(found - names.begin());
}

Rules parse_rules(std::string_view filter, std::string_view coordinates, bool antialias,
                  double cubic_a, std::string_view border, std::string_view arithmetic);

// Each calls its op through the dispatcher. With `keys`, it redispatches to those.
at::Tensor resize(const at::Tensor& input, const Arguments& arguments,
                  std::optional<c10::DispatchKeySet> keys = std::nullopt);
void resize_into(const at::Tensor& out, const at::Tensor& input, const Arguments& arguments,
                 std::optional<c10::DispatchKeySet> keys = std::nullopt);

}  // namespace interp_ext
