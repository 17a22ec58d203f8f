#include "ops/checks.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty.h>
#include <c10/core/WrapDimMinimal.h>
#include <torch/headeronly/version.h>
#include <torch/library.h>

#include <bitset>
#include <cmath>

namespace interp_ext {
namespace {

void check_dtype(at::ScalarType dtype, const Arguments& arguments) {
  const bool nearest = is_nearest(arguments.rules.filter);
  const Scalar type = scalar_of(nearest ? c10::toRealValueType(dtype) : dtype);
  if (arguments.adjoint) {
    TORCH_CHECK_NOT_IMPLEMENTED(is_floating(type), "resize has no gradient for ", dtype);
  }
  TORCH_CHECK_NOT_IMPLEMENTED(
      nearest || type != Scalar::opaque, "only nearest can resize ", dtype,
      "; filters need float64, float32, float16, bfloat16, uint8, int16 or uint16");
}

// A fill that the dtype cannot hold is refused before anything is written.
void check_fill(at::ScalarType dtype, double fill) {
  if (fill == 0 || dtype == at::kBool) return;
  bool fits = true;
  if (c10::isIntegralType(dtype, /*includeBool=*/false)) {
    const bool is_signed = c10::isSignedType(dtype);
    const double limit = std::ldexp(1.0, 8 * c10::elementSize(dtype) - is_signed);
    fits = fill == std::trunc(fill) && fill >= (is_signed ? -limit : 0) && fill < limit;
  }
  TORCH_CHECK_VALUE(fits, "fill must be a whole number that ", dtype, " can hold, but got ", fill);
}

void check_region(const Rules& rules, Region region) {
  // An antialiasing filter widens with the region, so the lower limit also bounds the work.
  const double limit = rules.antialias ? 0x1p8 : 0x1p20;
  TORCH_CHECK_VALUE(std::abs(region.start) <= limit && std::abs(region.end) <= limit,
                    "region must hold fractions of the input's length, within +-", int(limit),
                    ", but got (", region.start, ", ", region.end, ")");
  TORCH_CHECK_VALUE(rules.filter != Filter::pool && rules.filter != Filter::inter_area,
                    "the pool and inter_area filters take no region");
}

c10::SymDimVector checked_sizes(const at::Tensor& input, const Arguments& arguments) {
  const auto& [dims, size, scale, rules, adjoint, region, fill] = arguments;
  check_plain("input", input);
  TORCH_CHECK(!dims.empty(), "dims must name at least one dimension");
  TORCH_CHECK(!region || region->size() == 2 * dims.size(),
              "region must have a start and an end for each of dims ", dims);
  TORCH_CHECK(size.size() == dims.size() && (!scale || scale->size() == dims.size()),
              "size and scale must each have one value for each of dims ", dims);
  TORCH_CHECK(input.dim() < kMaxRank, "input must have fewer than ", kMaxRank, " dimensions");
  check_rules(rules);

  c10::SymDimVector sizes(input.sym_sizes());
  std::bitset<kMaxRank> seen;
  for (size_t i = 0; i < dims.size(); ++i) {
    const int64_t dim = c10::maybe_wrap_dim(dims[i], input.dim(), /*wrap_scalar=*/false);
    TORCH_CHECK(!seen[dim], "dims must not repeat, but got ", dims);
    seen[dim] = true;
    check_axis(rules, adjoint ? size[i] : sizes[dim], adjoint ? sizes[dim] : size[i],
               arguments.scale_of(i));
    if (region) check_region(rules, arguments.region_of(i));
    sizes[dim] = size[i];
  }
  const bool torch_takes_no_channels = rules.filter == Filter::pool && dims.size() < 3;
  if (rules.arithmetic == Arithmetic::torch && input.dim() > 2 && !torch_takes_no_channels) {
    TORCH_SYM_CHECK(input.sym_size(1).sym_gt(0), "Non-empty ", input.dim(),
                    "D data tensor expected but got a tensor with sizes ", input.sym_sizes());
  }
  check_dtype(input.scalar_type(), arguments);
  if (region) check_fill(input.scalar_type(), fill);
  return sizes;
}

// suggest_memory_format() calls `hwc.permute(2, 0, 1)[None]` contiguous, because of its batch
// stride. From 2.16, torch's uint8 filters ignore that stride and keep such an image channels-last.
bool is_lone_interleaved_byte_image(const at::Tensor& input, const Rules& rules) {
  if (std::pair(TORCH_VERSION_MAJOR, TORCH_VERSION_MINOR) < std::pair(2, 16)) return false;
  if (input.scalar_type() != at::kByte || input.dim() != 4) return false;
  if (rules.arithmetic != Arithmetic::torch || is_nearest(rules.filter) ||
      rules.filter == Filter::pool) {
    return false;
  }
  const auto sizes = input.sym_sizes(), strides = input.sym_strides();
  const auto lies_inside = [&](int inner, int outer) {
    return TORCH_GUARD_OR_FALSE((strides[inner] * sizes[inner]).sym_le(strides[outer]));
  };
  return TORCH_GUARD_OR_FALSE(sizes[0].sym_eq(1)) && TORCH_GUARD_OR_FALSE(strides[1].sym_gt(0)) &&
         lies_inside(1, 3) && lies_inside(3, 2);
}

at::Tensor resize_meta(c10::DispatchKeySet, const at::Tensor& input, const Arguments& arguments) {
  return checked_output(input, arguments, [&](c10::SymIntArrayRef sizes, c10::MemoryFormat format) {
    return at::empty_symint(sizes, input.options(), format);
  });
}

void resize_into_meta(c10::DispatchKeySet, const at::Tensor& out, const at::Tensor& input,
                      const Arguments& arguments) {
  check_out(out, input, arguments);
}

}  // namespace

void check_plain(const char* name, const at::Tensor& tensor) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      tensor.layout() == at::kStrided && !tensor.is_quantized() && !tensor.is_nested(), name,
      " must be a dense, unquantized tensor");
}

void check_rules(const Rules& rules) {
  TORCH_CHECK_VALUE(std::abs(rules.cubic_a) <= 16, "cubic_a must be between -16 and 16, but got ",
                    rules.cubic_a);
}

void check_axis(const Rules& rules, const c10::SymInt& in, const c10::SymInt& out,
                std::optional<double> scale) {
  const bool may_vanish =
      rules.filter == Filter::pool || rules.arithmetic == Arithmetic::float32_quotient;
  const int64_t shortest = may_vanish ? 0 : 1;
  // A caller that lists every dimension may have an empty batch among them.
  if (rules.arithmetic != Arithmetic::torch && TORCH_GUARD_OR_FALSE(in.sym_eq(0)) &&
      TORCH_GUARD_OR_FALSE(out.sym_eq(0))) {
    return;
  }
  TORCH_SYM_CHECK(in.sym_gt(0).sym_and(out.sym_ge(shortest)),
                  "Input and output sizes should be greater than 0, but got input ", in,
                  " and output ", out);
  if (!scale || out.maybe_as_int() == 0) return;
  TORCH_CHECK(std::isfinite(*scale) && *scale > 0x1p-63 && *scale < 0x1p63,
              "scale must be a positive number between 2^-63 and 2^63, but got ", *scale);
  // The filter is about 1 / scale wide, so this keeps it within a few times the input's length.
  const auto length = in.maybe_as_int();
  TORCH_CHECK(!rules.antialias || !length || *length * *scale >= 0.25, "scale ", *scale,
              " is too small to antialias an axis of length ", in);
}

c10::SymBool has_sizes(const at::Tensor& tensor, c10::SymIntArrayRef sizes) {
  if (tensor.dim() != std::ssize(sizes)) return false;
  c10::SymBool fits = true;
  for (size_t d = 0; d < sizes.size(); ++d)
    fits = fits.sym_and(tensor.sym_size(d).sym_eq(sizes[d]));
  return fits;
}

Scalar scalar_of(at::ScalarType dtype) {
  switch (dtype) {
    case at::kDouble:
      return Scalar::float64;
    case at::kFloat:
      return Scalar::float32;
    case at::kHalf:
      return Scalar::float16;
    case at::kBFloat16:
      return Scalar::bfloat16;
    case at::kByte:
      return Scalar::uint8;
    case at::kShort:
      return Scalar::int16;
    case at::kUInt16:
      return Scalar::uint16;
    default:
      return Scalar::opaque;
  }
}

at::Tensor checked_output(const at::Tensor& input, const Arguments& arguments, Allocate allocate) {
  c10::SymDimVector sizes = checked_sizes(input, arguments);

  // torch's `area` is adaptive pooling, whose layouts differ from those of its other modes.
  const bool pools = arguments.rules.filter == Filter::pool &&
                     arguments.rules.arithmetic == Arithmetic::torch && !arguments.adjoint;
  if (pools && input.dim() == 5) return allocate(sizes, c10::MemoryFormat::Contiguous);
  // A 3-D tensor with its channels innermost keeps that layout: in pooling because torch does so,
  // and in a gradient, which may have any layout, because it saves a transposition.
  if (input.dim() == 3 && (pools || (arguments.adjoint && !input.is_contiguous_or_false())) &&
      input.unsqueeze(2).suggest_memory_format() == c10::MemoryFormat::ChannelsLast) {
    std::swap(sizes[1], sizes[2]);
    return allocate(sizes, c10::MemoryFormat::Contiguous).transpose_(1, 2);
  }
  if (is_lone_interleaved_byte_image(input, arguments.rules)) {
    return allocate(sizes, c10::MemoryFormat::ChannelsLast);
  }
  return allocate(sizes, input.suggest_memory_format());
}

void check_out(const at::Tensor& out, const at::Tensor& input, const Arguments& arguments) {
  const c10::SymDimVector sizes = checked_sizes(input, arguments);
  check_plain("out", out);
  TORCH_CHECK(out.dtype() == input.dtype() && out.device() == input.device(),
              "out must have the input's dtype and device, ", input.dtype(), " on ", input.device(),
              ", but got ", out.dtype(), " on ", out.device());
  TORCH_SYM_CHECK(has_sizes(out, sizes), "out must have the result's shape, ",
                  c10::SymIntArrayRef(sizes), ", but got ", out.sym_sizes());
  TORCH_CHECK(at::has_internal_overlap(out) != at::MemOverlap::Yes,
              "out must not be an expanded tensor: each of its elements needs its own memory");
}

TORCH_LIBRARY_IMPL(interp_ext, Meta, library) {
  library.impl("resize", TORCH_FN(with_schema<resize_meta>));
  library.impl("resize_into", TORCH_FN(with_into_schema<resize_into_meta>));
}

}  // namespace interp_ext
