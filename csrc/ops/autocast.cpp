// Under autocast, `interpolate` returns float32 exactly where torch's does.
#include <ATen/autocast_mode.h>
#include <torch/library.h>

#include "ops/schema.h"

namespace interp_ext {
namespace {

// Whether torch's op for this mode is on autocast's float32 list for the device.
bool promotes(c10::DeviceType device, const Arguments& arguments) {
  if (arguments.rules.arithmetic != Arithmetic::torch || arguments.adjoint) return false;
  const Filter filter = arguments.rules.filter;
  if (device == c10::kCPU) return filter == Filter::pool && arguments.dims.size() == 3;
  return filter != Filter::pool && filter != Filter::lanczos && filter != Filter::inter_area;
}

template <c10::DeviceType device>
at::Tensor resize_autocast(c10::DispatchKeySet, const at::Tensor& input,
                           const Arguments& arguments) {
  c10::impl::ExcludeDispatchKeyGuard guard(
      at::autocast::get_autocast_dispatch_key_from_device_type(device));
  if (!promotes(device, arguments)) return resize(input, arguments);
  return resize(at::autocast::cached_cast(at::kFloat, input, device), arguments);
}

}  // namespace

TORCH_LIBRARY_IMPL(interp_ext, AutocastCPU, library) {
  library.impl("resize", TORCH_FN(with_schema<resize_autocast<c10::kCPU>>));
}

TORCH_LIBRARY_IMPL(interp_ext, AutocastCUDA, library) {
  library.impl("resize", TORCH_FN(with_schema<resize_autocast<c10::kCUDA>>));
}

}  // namespace interp_ext
