#include "ops/backend.h"

#include <ATen/ops/scalar_tensor.h>

#include "core/region.h"
#include "ops/groups.h"

namespace interp_ext {
namespace {

// OpenCV, Paddle and ONNX Runtime copy a tensor whose shape stays the same, whatever the scales.
bool is_copy(c10::IntArrayRef input, c10::IntArrayRef output, const Arguments& arguments) {
  const Rules& rules = arguments.rules;
  if (!is_float32(rules.arithmetic) && rules.filter != Filter::inter_area) return false;
  for (size_t i = 0; i < arguments.dims.size(); ++i) {
    if (arguments.region_of(i) != Region{}) return false;
  }
  return input == output;
}

// `in` and `out` are the sizes of the forward direction.
bool enlarges_any_axis(c10::IntArrayRef in, c10::IntArrayRef out, const Arguments& arguments) {
  for (size_t i = 0; i < arguments.dims.size(); ++i) {
    const int64_t dim = c10::maybe_wrap_dim(arguments.dims[i], in.size());
    if (arguments.scale_of(i).value_or(double(out[dim]) / in[dim]) > 1) return true;
  }
  return false;
}

// Fills the outputs whose samples lie outside the input, and resizes the rest. Kernels need
// ascending samples, so a mirrored axis is resized the other way round and then flipped.
void run_region(const at::Tensor& input, const at::Tensor& output, Changes changes,
                const Arguments& arguments, RunPass* run) {
  const bool adjoint = arguments.adjoint;
  const auto fill = [&](const at::Tensor& part) {
    // Cast first, so that a fill too large for a floating dtype is infinite and not an error.
    part.fill_(at::scalar_tensor(adjoint ? 0 : arguments.fill, at::kDouble).to(part.scalar_type()));
  };
  at::Tensor inside = adjoint ? input : output;
  c10::DimVector backwards;
  for (size_t i = 0; i < changes.dims.size(); ++i) {
    Axis& axis = changes.axes[i];
    const int64_t dim = changes.dims[i];
    // Without a region, nothing is filled: samples that a scale puts outside repeat the edge.
    const auto listed = std::ranges::find_if(
        arguments.dims, [&](int64_t d) { return d == dim || d == dim - input.dim(); });
    if (arguments.region_of(listed - arguments.dims.begin()) == Region{}) continue;

    const bool reverses = axis.extent < 0;
    if (reverses) {
      axis = reversed(axis);
      backwards.push_back(dim);
    }
    const Span span = outputs_inside(axis, arguments.rules);
    if (span.size() <= 0) return fill(output);
    const int64_t first = reverses ? axis.out - span.end : span.first, end = first + span.size();
    if (!adjoint && first > 0) fill(inside.slice(dim, 0, first));
    if (!adjoint && end < axis.out) fill(inside.slice(dim, end));
    inside = inside.slice(dim, first, end);
    axis = restricted(axis, span);
  }

  const auto run_between = [&](const at::Tensor& source, const at::Tensor& target) {
    run_in_groups({source, target, changes, adjoint, arguments.rules.arithmetic}, run);
  };
  if (adjoint) return run_between(backwards.empty() ? inside : inside.flip(backwards), output);
  if (backwards.empty()) return run_between(input, inside);
  const at::Tensor ascending = inside.new_empty(inside.sizes());
  run_between(input, ascending);
  as_movable(inside).copy_(as_movable(ascending).flip(backwards));
}

std::pair<int64_t, int64_t> byte_range(const at::Tensor& tensor) {
  int64_t last = tensor.storage_offset();
  for (int64_t d = 0; d < tensor.dim(); ++d) last += (tensor.size(d) - 1) * tensor.stride(d);
  const auto base = reinterpret_cast<intptr_t>(tensor.storage().data());
  return {base + tensor.storage_offset() * tensor.element_size(),
          base + (last + 1) * tensor.element_size()};
}

}  // namespace

Changes describe_changes(c10::IntArrayRef input, c10::IntArrayRef output, Scalar type,
                         const Arguments& arguments) {
  Changes changes;
  if (is_copy(input, output, arguments)) return changes;
  const c10::IntArrayRef dims = arguments.dims;
  const c10::IntArrayRef in = arguments.adjoint ? output : input;
  const c10::IntArrayRef out = arguments.adjoint ? input : output;
  Rules rules = arguments.rules;
  if (rules.filter == Filter::inter_area && enlarges_any_axis(in, out, arguments)) {
    rules.filter = Filter::inter_area_two_tap;
  }
  const int64_t rank = input.size();
  for (int64_t d = 0; d < rank; ++d) {
    for (size_t i = 0; i < dims.size(); ++i) {
      if (dims[i] != d && dims[i] != d - rank) continue;
      const auto axis =
          describe_axis(rules, type, in[d], out[d], arguments.scale_of(i), arguments.region_of(i));
      if (!axis) continue;
      changes.dims.push_back(d);
      changes.axes.push_back(*axis);
    }
  }
  return changes;
}

void run_passes(const at::Tensor& input, const at::Tensor& output, const Arguments& arguments,
                RunPass* run) {
  if (output.numel() == 0) return;
  if (input.numel() == 0) return void(output.zero_());  // The gradient of resizing to nothing.
  const Scalar type = scalar_of(c10::toRealValueType(input.scalar_type()));
  const Changes changes = describe_changes(input.sizes(), output.sizes(), type, arguments);
  if (arguments.region) return run_region(input, output, changes, arguments, run);
  run_in_groups({input, output, changes, arguments.adjoint, arguments.rules.arithmetic}, run);
}

bool can_write_directly(const at::Tensor& out, const at::Tensor& input) {
  if (out.is_conj() || out.is_neg() || input.is_conj() || input.is_neg()) return false;
  if (!out.has_storage() || !input.has_storage()) return false;
  const auto written = byte_range(out), read = byte_range(input);
  return written.second <= read.first || read.second <= written.first;
}

}  // namespace interp_ext
