#include "ops/call.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <array>

#include "ops/schema.h"

namespace interp_ext {
namespace {

using namespace std::string_view_literals;

// Each in the order of its enum. Exported programs hold these names, so none may change.
constexpr std::array kFilters{"nearest_floor"sv,   "nearest_ceil"sv, "nearest_half_down"sv,
                              "nearest_half_up"sv, "linear"sv,       "cubic"sv,
                              "lanczos"sv,         "pool"sv,         "area"sv,
                              "inter_area"sv};
constexpr std::array kCoordinates{"half_pixel"sv,           "asymmetric"sv,
                                  "align_corners"sv,        "half_pixel_corner_step"sv,
                                  "half_pixel_symmetric"sv, "half_pixel_or_first"sv,
                                  "half_pixel_or_edge"sv,   "corners_or_centre"sv,
                                  "half_pixel_output"sv,    "half_pixel_input"sv};
constexpr std::array kBorders{"clamp"sv, "drop"sv};
constexpr std::array kArithmetics{"exact"sv, "torch"sv, "float32_product"sv, "float32_step"sv,
                                  "float32_quotient"sv};

template <class Result, class... Parameters>
auto find_op(const char* name, Result (*)(c10::DispatchKeySet, Parameters...)) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Result(Parameters...)>();
}

auto call_op(const auto& op, std::optional<c10::DispatchKeySet> keys, const Arguments& arguments,
             const auto&... tensors) {
  const auto dispatch = [&](const auto&... values) {
    return keys ? op.redispatch(*keys, values...) : op.call(values...);
  };
  const Rules& rules = arguments.rules;
  return dispatch(tensors..., arguments.dims, arguments.size, arguments.scale,
                  kFilters[int(rules.filter)], kCoordinates[int(rules.coordinates)],
                  rules.antialias, rules.cubic_a, kBorders[int(rules.border)],
                  kArithmetics[int(rules.arithmetic)], arguments.adjoint, arguments.region,
                  arguments.fill);
}

}  // namespace

Rules parse_rules(std::string_view filter, std::string_view coordinates, bool antialias,
                  double cubic_a, std::string_view border, std::string_view arithmetic) {
  return {parse_name<Filter>("filter", kFilters, filter),
          parse_name<Coordinates>("coordinates", kCoordinates, coordinates),
          antialias,
          cubic_a,
          parse_name<Border>("border", kBorders, border),
          parse_name<Arithmetic>("arithmetic", kArithmetics, arithmetic)};
}

at::Tensor resize(const at::Tensor& input, const Arguments& arguments,
                  std::optional<c10::DispatchKeySet> keys) {
  static const auto op = find_op("interp_ext::resize", decltype(with_schema<nullptr>){});
  return call_op(op, keys, arguments, input);
}

void resize_into(const at::Tensor& out, const at::Tensor& input, const Arguments& arguments,
                 std::optional<c10::DispatchKeySet> keys) {
  static const auto op = find_op("interp_ext::resize_into", decltype(with_into_schema<nullptr>){});
  call_op(op, keys, arguments, out, input);
}

}  // namespace interp_ext
