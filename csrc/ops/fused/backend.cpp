// Each fused op checks its own arguments, allocates its results, and hands a problem to the device.
// The meta device has no backend, and stops before that last step.
#include "ops/fused/backend.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>

#include <limits>

#include "ops/call.h"
#include "ops/fused/call.h"

namespace interp_ext {
namespace {

using torch::jit::push;
using torch::jit::Stack;

class Device {
 public:
  Device(const FusedCall& call, FusedBackend backend) : call_(call), backend_(backend) {}

  at::Tensor allocate(c10::SymIntArrayRef sizes, at::ScalarType dtype,
                      c10::MemoryFormat format = c10::MemoryFormat::Contiguous) const {
    const at::Tensor& input = call_.input();
    if (!backend_.allocate) return at::empty_symint(sizes, input.options().dtype(dtype), format);
    return backend_.allocate(input, C10_AS_INTARRAYREF_SLOW(sizes), dtype, format);
  }

  at::Tensor allocate_gradient(at::ScalarType dtype) const {
    return allocate(call_.input().sym_sizes(), dtype, call_.input().suggest_memory_format());
  }

  // Kernels add up a gradient in the type of the sums. It is rounded once, here.
  at::Tensor in_input_dtype(const at::Tensor& gradient) const {
    const at::ScalarType dtype = call_.input().scalar_type();
    if (gradient.scalar_type() == dtype) return gradient;
    return has_work() ? allocate_gradient(dtype).copy_(gradient) : allocate_gradient(dtype);
  }

  bool is_real() const { return backend_.run; }
  bool has_work() const { return is_real() && call_.batch() != 0; }

  // The tensor's values, dense and of that dtype, or null. They last as long as this object.
  const void* read(const at::Tensor& tensor, at::ScalarType dtype) {
    if (!tensor.defined()) return nullptr;
    return kept_.emplace_back(tensor.to(dtype).contiguous()).const_data_ptr();
  }

  void run(const FusedProblem& problem) const {
    try {
      backend_.run(call_.input(), problem);
    } catch (const std::out_of_range& error) {
      TORCH_CHECK_INDEX(false, error.what());
    } catch (const std::invalid_argument& error) {
      TORCH_CHECK_VALUE(false, error.what());
    }
  }

 private:
  const FusedCall& call_;
  const FusedBackend backend_;
  c10::SmallVector<at::Tensor, 4> kept_;
};

// Returns the checked tensor, or an undefined one for None.
at::Tensor float_operand(const FusedCall& call, const char* name, const c10::IValue& value,
                         c10::SymIntArrayRef sizes) {
  if (value.isNone() || !value.toTensor().defined()) return {};
  const at::Tensor& tensor = value.toTensor();
  call.check_operand(name, tensor, sizes);
  TORCH_CHECK_TYPE(tensor.is_floating_point(), name, " must have a floating dtype, but got ",
                   tensor.scalar_type());
  return tensor;
}

at::Tensor pixel_gradient(const FusedCall& call, const char* name, const c10::IValue& value) {
  TORCH_CHECK(value.toTensor().defined(), name, " must be a tensor");
  return float_operand(call, name, value, call.pixel_sizes());
}

void argmax(const FusedCall& call, Device& device, Stack& results) {
  const at::ScalarType dtype = call[0].toScalarType();
  const bool is_integer = c10::isIntegralType(dtype, /*includeBool=*/false);
  TORCH_CHECK_TYPE(is_integer && !c10::isBarebonesUnsignedType(dtype),
                   "dtype must be int64, int32, int16, int8 or uint8, but got ", dtype);
  const int size = c10::elementSize(dtype);
  if (size < 4) {
    const int64_t most = 1 << (8 * size - c10::isSignedType(dtype));
    TORCH_SYM_CHECK(call.classes().sym_le(most), "dtype ", dtype, " can label at most ", most,
                    " classes, but the input has ", call.classes());
  }
  const at::Tensor labels = device.allocate(call.pixel_sizes(), dtype);
  if (device.has_work() && call.classes() == 1) {
    labels.zero_();
  } else if (device.has_work()) {
    device.run(ArgmaxProblem{call.logits(), labels.data_ptr(), size, nullptr});
  }
  push(results, labels);
}

void max(const FusedCall& call, Device& device, Stack& results) {
  const at::Tensor values = device.allocate(call.pixel_sizes(), call.input().scalar_type());
  const at::Tensor labels = device.allocate(call.pixel_sizes(), at::kLong);
  if (device.has_work()) {
    device.run(ArgmaxProblem{call.logits(), labels.data_ptr(), sizeof(int64_t), values.data_ptr()});
  }
  push(results, values, labels);
}

void max_backward(const FusedCall& call, Device& device, Stack& results) {
  const at::Tensor factors = pixel_gradient(call, "grad_values", call[0]);
  const at::Tensor& labels = call[1].toTensor();
  call.check_operand("indices", labels, call.pixel_sizes());
  TORCH_CHECK_TYPE(labels.scalar_type() == at::kLong, "indices must be int64, but got ",
                   labels.scalar_type());
  const at::Tensor gradient = device.allocate_gradient(call.sum_dtype());
  if (device.has_work()) {
    device.run(MaxGradientProblem{call.logits(),
                                  static_cast<const int64_t*>(device.read(labels, at::kLong)),
                                  device.read(factors, call.sum_dtype()), gradient_in(gradient)});
  }
  push(results, device.in_input_dtype(gradient));
}

void threshold(const FusedCall& call, Device& device, Stack& results) {
  constexpr std::array<std::string_view, 4> kComparisons{"gt", "ge", "lt", "le"};
  const auto comparison =
      parse_name<Comparison>("comparison", kComparisons, call[1].toStringView());
  TORCH_CHECK_VALUE(call[2].isNone() || call.axes() == 2, "boxes need an input of (N, C, H, W)");
  const at::Tensor boxes = float_operand(call, "boxes", call[2], {call.batch(), call.classes(), 4});
  const at::Tensor mask = device.allocate(call.resized_sizes(), at::kBool);
  if (device.has_work()) {
    device.run(ThresholdProblem{call.logits(), call[0].toDouble(), comparison,
                                static_cast<const double*>(device.read(boxes, at::kDouble)),
                                mask.mutable_data_ptr<bool>()});
  }
  push(results, mask);
}

// Checks what the three softmax ops share. Returns nothing if there is no work to do.
std::optional<SoftmaxProblem> softmax_problem(const FusedCall& call, Device& device,
                                              const at::Tensor& target, const c10::IValue& weight,
                                              int64_t ignore_index, double label_smoothing) {
  call.check_operand("target", target, call.pixel_sizes());
  const at::ScalarType dtype = target.scalar_type();
  TORCH_CHECK_TYPE(dtype == at::kLong || dtype == at::kInt || dtype == at::kByte,
                   "target must hold classes as int64, int32 or uint8, but got ", dtype);
  const at::Tensor weights = float_operand(call, "weight", weight, {call.classes()});
  TORCH_CHECK_VALUE(label_smoothing >= 0 && label_smoothing <= 1,
                    "label_smoothing must be between 0 and 1, but got ", label_smoothing);
  if (!device.has_work()) return std::nullopt;
  return SoftmaxProblem{call.logits(),
                        device.read(target, dtype),
                        int(target.element_size()),
                        device.read(weights, call.sum_dtype()),
                        ignore_index,
                        label_smoothing};
}

void cross_entropy(const FusedCall& call, Device& device, Stack& results) {
  enum class Reduction { none, mean, sum };
  constexpr std::array<std::string_view, 3> kReductions{"none", "mean", "sum"};
  const auto reduction = parse_name<Reduction>("reduction", kReductions, call[3].toStringView());
  const bool reduces = reduction != Reduction::none, with_gradient = call[5].toBool();
  const bool mean = reduction == Reduction::mean;
  TORCH_CHECK_VALUE(reduces || !with_gradient, "with_gradient needs the reduction mean or sum");
  auto problem = softmax_problem(call, device, call[0].toTensor(), call[1], call[2].toInt(),
                                 call[4].toDouble());

  const at::ScalarType sum = call.sum_dtype();
  const at::Tensor loss = device.allocate(reduces ? c10::SymDimVector{} : call.pixel_sizes(), sum);
  const at::Tensor gradient =
      with_gradient ? device.allocate_gradient(sum) : device.allocate({c10::SymInt(0)}, sum);
  const at::Tensor factor = device.allocate({}, sum);
  if (problem) {
    problem->mean = mean;
    (reduces ? problem->total : problem->losses) = loss.data_ptr();
    if (reduces) problem->total_factor = factor.data_ptr();
    if (with_gradient) problem->gradient = gradient_in(gradient);
    device.run(*problem);
  }
  if (device.is_real() && !(problem && reduces)) factor.fill_(!mean);
  if (device.is_real() && !problem) loss.fill_(mean ? std::numeric_limits<double>::quiet_NaN() : 0);
  push(results, loss, gradient, factor);
}

void softmax_stats(const FusedCall& call, Device& device, Stack& results) {
  auto problem = softmax_problem(call, device, call[0].toTensor(), {}, call[1].toInt(), 0);
  const at::Tensor losses = device.allocate(call.pixel_sizes(), call.sum_dtype());
  const at::Tensor prob_sums = device.allocate({call.batch(), call.classes()}, call.sum_dtype());
  const at::Tensor labels = device.allocate(call.pixel_sizes(), at::kLong);
  if (problem) {
    problem->squared = call[2].toBool();
    problem->losses = losses.data_ptr();
    problem->prob_sums = prob_sums.data_ptr();
    problem->labels = labels.mutable_data_ptr<int64_t>();
    device.run(*problem);
  }
  push(results, losses, prob_sums, labels);
}

void softmax_backward(const FusedCall& call, Device& device, Stack& results) {
  const at::Tensor loss_factors = pixel_gradient(call, "grad_loss", call[4]);
  const at::Tensor prob_sum_factors =
      float_operand(call, "grad_prob_sum", call[5], {call.batch(), call.classes()});
  auto problem = softmax_problem(call, device, call[0].toTensor(), call[1], call[2].toInt(),
                                 call[3].toDouble());
  const at::Tensor gradient = device.allocate_gradient(call.sum_dtype());
  if (problem) {
    problem->squared = call[6].toBool();
    problem->gradient = gradient_in(gradient);
    problem->loss_factors = device.read(loss_factors, call.sum_dtype());
    problem->prob_sum_factors = device.read(prob_sum_factors, call.sum_dtype());
    device.run(*problem);
  }
  push(results, device.in_input_dtype(gradient));
}

class BoxedKernel final : public c10::OperatorKernel {
 public:
  using Op = void(const FusedCall&, Device&, Stack& results);

  BoxedKernel(Op* op, FusedBackend backend) : op_(op), backend_(backend) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet, Stack* stack) {
    const size_t count = handle.schema().arguments().size();
    if (backend_.serves && !backend_.serves(torch::jit::peek(*stack, 0, count).toTensor())) {
      constexpr auto kPlain = c10::DispatchKey::CompositeExplicitAutograd;
      TORCH_CHECK_NOT_IMPLEMENTED(
          handle.hasKernelForDispatchKey(kPlain), handle.operator_name(),
          " has no kernels for this device, so it needs Python's interp_ext");
      return handle.callBoxedForDispatchKey(kPlain, *stack);
    }
    const FusedCall call(*stack, count);
    Device device(call, backend_);
    op_(call, device, *stack);
  }

 private:
  Op* const op_;
  const FusedBackend backend_;
};

}  // namespace

void register_fused_backend(torch::Library& library, FusedBackend backend) {
  const auto add = [&](const char* name, BoxedKernel::Op* op) {
    library.impl(
        name, torch::CppFunction::makeFromBoxedFunctor(std::make_unique<BoxedKernel>(op, backend)));
  };
  add("resize_argmax", argmax);
  add("resize_max", max);
  add("resize_max_backward", max_backward);
  add("resize_threshold", threshold);
  add("resize_cross_entropy", cross_entropy);
  add("resize_softmax_stats", softmax_stats);
  add("resize_softmax_backward", softmax_backward);
}

TORCH_LIBRARY_IMPL(interp_ext, Meta, library) { register_fused_backend(library, {}); }

}  // namespace interp_ext
