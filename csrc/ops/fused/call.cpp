#include "ops/fused/call.h"

#include <limits>

#include "ops/backend.h"

namespace interp_ext {
namespace {

std::optional<std::vector<c10::SymInt>> optional_lengths(const c10::IValue& value) {
  return value.isNone() ? std::nullopt : std::optional(value.toSymIntVector());
}

std::optional<std::vector<double>> optional_scale(const c10::IValue& value) {
  return value.isNone() ? std::nullopt : std::optional(value.toDoubleVector());
}

LogitStrides strides_of(const at::Tensor& tensor) {
  LogitStrides strides{tensor.stride(0), tensor.stride(1), {}};
  std::ranges::copy_backward(tensor.strides().slice(2), std::end(strides.axes));
  return strides;
}

// The three axes of one resize of the lengths `in`, of which there may be fewer.
std::array<Axis, kMaxAxes> describe_axes(c10::IntArrayRef in, c10::SymIntArrayRef size,
                                         const std::optional<std::vector<double>>& scale,
                                         const Rules& rules, Scalar type) {
  static constexpr int64_t kDims[] = {0, 1, 2};
  const c10::IntArrayRef out = C10_AS_INTARRAYREF_SLOW(size);
  const Changes changes =
      describe_changes(in, out, type, {{kDims, in.size()}, size, scale, rules, /*adjoint=*/false});
  std::array<Axis, kMaxAxes> axes;
  axes.fill(repeating_axis(1, 1));
  Axis* given = axes.data() + kMaxAxes - in.size();
  for (size_t i = 0; i < in.size(); ++i) given[i] = repeating_axis(in[i], in[i]);
  for (size_t i = 0; i < changes.dims.size(); ++i) given[changes.dims[i]] = changes.axes[i];
  return axes;
}

}  // namespace

FusedCall::FusedCall(torch::jit::Stack& stack, size_t arguments)
    : arguments_(std::move_iterator(stack.end() - arguments), std::move_iterator(stack.end())),
      size_(arguments_[1].toSymIntVector()),
      first_size_(optional_lengths(arguments_[3])),
      crop_(optional_lengths(arguments_[5])),
      scale_(optional_scale(arguments_[2])),
      first_scale_(optional_scale(arguments_[4])),
      rules_(parse_rules(arguments_[6].toStringView(), arguments_[7].toStringView(),
                         arguments_[8].toBool(), arguments_[9].toDouble(),
                         arguments_[10].toStringView(), arguments_[11].toStringView())) {
  torch::jit::drop(stack, arguments);
  check();
}

void FusedCall::check() const {
  check_plain("input", input());
  check_rules(rules_);
  const at::ScalarType dtype = input().scalar_type();
  TORCH_CHECK_NOT_IMPLEMENTED(is_floating(scalar_of(dtype)),
                              "input must be float64, float32, float16 or bfloat16, but got ",
                              dtype);
  TORCH_CHECK_VALUE(input().dim() >= 3 && input().dim() <= 2 + kMaxAxes,
                    "input must be (N, C) and 1 to 3 spatial dimensions, but got the shape ",
                    input().sym_sizes());
  const size_t axes = input().dim() - 2;
  const auto fits = [](const auto& list, size_t length) { return !list || list->size() == length; };
  TORCH_CHECK_VALUE(size_.size() == axes && fits(first_size_, axes) && fits(scale_, axes) &&
                        fits(first_scale_, axes),
                    "each size and scale must have one value for each of the input's ", axes,
                    " spatial dimensions");
  TORCH_CHECK_VALUE(first_size_ || !first_scale_, "first_scale needs first_size");
  TORCH_CHECK_VALUE(fits(crop_, 2 * axes), "crop must have ", axes, " starts and then ", axes,
                    " lengths, but got ", c10::SymIntArrayRef(*crop_));
  TORCH_SYM_CHECK(classes().sym_gt(0), "input must have at least one class, but got the shape ",
                  input().sym_sizes());
  TORCH_CHECK(classes().maybe_as_int().value_or(0) <= std::numeric_limits<int32_t>::max(),
              "input must have fewer than 2^31 classes, but got ", classes());

  for (size_t i = 0; i < axes; ++i) {
    c10::SymInt length = input().sym_size(2 + i);
    const auto resize_to = [&](const c10::SymInt& out, const auto& scale) {
      TORCH_SYM_CHECK(out.sym_gt(0), "sizes must be greater than 0, but got ", out);
      check_axis(rules_, length, out, scale ? std::optional((*scale)[i]) : std::nullopt);
      length = out;
    };
    if (first_size_) resize_to((*first_size_)[i], first_scale_);
    if (crop_) {
      const c10::SymInt &start = (*crop_)[i], &kept = (*crop_)[axes + i];
      const c10::SymBool has_start = start.sym_ge(0).sym_and(kept.sym_gt(0));
      TORCH_SYM_CHECK(has_start, "crop must have starts from 0 and lengths from 1, but got ",
                      c10::SymIntArrayRef(*crop_));
      TORCH_SYM_CHECK(kept.sym_le(length - start), "crop ", c10::SymIntArrayRef(*crop_),
                      " lies outside the image, whose length on axis ", i, " is ", length);
      length = kept;
    }
    resize_to(size_[i], scale_);
  }
}

c10::SymDimVector FusedCall::pixel_sizes() const {
  c10::SymDimVector sizes{batch()};
  sizes.append(size_.begin(), size_.end());
  return sizes;
}

c10::SymDimVector FusedCall::resized_sizes() const {
  c10::SymDimVector sizes{batch(), classes()};
  sizes.append(size_.begin(), size_.end());
  return sizes;
}

at::ScalarType FusedCall::sum_dtype() const {
  return input().scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
}

void FusedCall::check_operand(const char* name, const at::Tensor& tensor,
                              c10::SymIntArrayRef sizes) const {
  check_plain(name, tensor);
  TORCH_CHECK(tensor.device() == input().device(), name, " must be on the input's device, ",
              input().device(), ", but is on ", tensor.device());
  TORCH_SYM_CHECK(has_sizes(tensor, sizes), name, " must have the shape ", sizes, ", but got ",
                  tensor.sym_sizes());
}

Logits FusedCall::logits() const {
  const at::Tensor& source = input();
  const Scalar type = scalar_of(source.scalar_type());
  Logits logits{source.const_data_ptr(), type, source.size(0), source.size(1), strides_of(source)};
  c10::DimVector lengths(source.sizes().slice(2));
  if (first_size_ || crop_) {
    // With a crop alone, the first resize is one that changes nothing.
    const auto size = first_size_.value_or(source.sym_sizes().slice(2).vec());
    const auto first = describe_axes(lengths, size, first_scale_, rules_, type);
    for (size_t i = 0, axis = kMaxAxes - axes(); i < axes(); ++i, ++axis) {
      logits.axes[axis].first = first[axis];
      logits.axes[axis].crop_start = crop_ ? (*crop_)[i].expect_int() : 0;
      lengths[i] = crop_ ? (*crop_)[axes() + i].expect_int() : first[axis].out;
    }
  }
  const auto last = describe_axes(lengths, size_, scale_, rules_, type);
  for (int axis = 0; axis < kMaxAxes; ++axis) logits.axes[axis].last = last[axis];
  return logits;
}

LogitGradient gradient_in(const at::Tensor& tensor) {
  return {tensor.mutable_data_ptr(), strides_of(tensor)};
}

}  // namespace interp_ext
