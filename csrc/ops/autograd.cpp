// A resize is linear, so it and its adjoint are each other's derivative, to any order. This is a
// hand-written Node because torch::autograd::Function refuses forward AD and torch.func.
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/dynamo/compiled_autograd.h>
#include <torch/headeronly/version.h>
#include <torch/library.h>

#include "ops/schema.h"

namespace interp_ext {
namespace {

using torch::autograd::variable_list;
namespace compiled = torch::dynamo::autograd;

// The transpose of a call, apart from its sizes. It outlives the call, so it owns its arrays.
class Transpose {
 public:
  explicit Transpose(const Arguments& forward)
      : dims_(forward.dims), rules_(forward.rules), adjoint_(!forward.adjoint) {
    if (forward.scale) scale_.assign(forward.scale->begin(), forward.scale->end());
    if (forward.region) region_.assign(forward.region->begin(), forward.region->end());
  }

  at::Tensor operator()(const at::Tensor& gradient, c10::SymIntArrayRef size) const {
    if (!gradient.defined()) return {};
    if (at::Tensor shared = shared_equally(gradient, size); shared.defined()) return shared;
    const auto if_any = [](c10::ArrayRef<double> values) {
      return values.empty() ? std::nullopt : std::optional(values);
    };
    return resize(gradient, {dims_, size, if_any(scale_), rules_, adjoint_, if_any(region_)});
  }

  void add_to_cache_key(compiled::CompiledNodeArgs& key) const {
    // A structured binding, so that a new member of Rules does not compile until it is added here.
    const auto& [filter, coordinates, antialias, cubic_a, border, arithmetic] = rules_;
    key.collect(c10::IntArrayRef(dims_));
    key.collect(c10::ArrayRef<double>(scale_));
    key.collect(c10::ArrayRef<double>(region_));
    key.collect(std::vector<double>{double(filter), double(coordinates), double(antialias), cubic_a,
                                    double(border), double(arithmetic), double(adjoint_)});
  }

 private:
  // The gradient of a global mean is one value for each plane. Like torch's, it is only expanded,
  // so that its reader need not fetch it from memory. Returns no tensor for any other call.
  at::Tensor shared_equally(const at::Tensor& gradient, c10::SymIntArrayRef size) const {
    // Code for an older torch may write to the gradient, which an expanded tensor refuses.
    if (std::pair(TORCH_VERSION_MAJOR, TORCH_VERSION_MINOR) < std::pair(2, 16)) return {};
    if (!adjoint_ || rules_.filter != Filter::pool || rules_.arithmetic != Arithmetic::torch)
      return {};
    c10::SymDimVector sizes(gradient.sym_sizes());
    double count = 1;
    for (size_t i = 0; i < dims_.size(); ++i) {
      c10::SymInt& length = sizes[c10::maybe_wrap_dim(dims_[i], gradient.dim())];
      if (length.maybe_as_int() != 1 || !size[i].maybe_as_int()) return {};
      length = size[i];
      count *= *size[i].maybe_as_int();
    }
    return gradient.div(count).expand_symint(sizes);
  }

  c10::DimVector dims_;
  c10::SmallVector<double, 3> scale_, region_;
  Rules rules_;
  bool adjoint_;
};

class ResizeBackward : public torch::autograd::Node {
 public:
  ResizeBackward(const at::Tensor& input, const Arguments& forward)
      : Node(torch::autograd::collect_next_edges(input)), transpose_(forward) {
    for (const int64_t dim : forward.dims) size_.push_back(input.sym_size(dim));
  }

  std::string name() const override { return "ResizeBackward"; }

  variable_list apply(variable_list&& gradients) override {
    return {task_should_compute_output(0) ? transpose_(gradients[0], size_) : at::Tensor()};
  }

  void compiled_args(compiled::CompiledNodeArgs& key) const override {
    transpose_.add_to_cache_key(key);
    key.collect(c10::SymIntArrayRef(size_));
  }

  // Compiled autograd traces the backward as a call to a function. The sizes are passed as
  // arguments, because they may be symbolic.
  variable_list apply_with_saved(const variable_list& gradients,
                                 compiled::SwapSavedVariables& saved) override {
    const auto backward = [transpose = transpose_](const variable_list& gradients,
                                                   const std::vector<c10::IValue>& sizes) {
      return variable_list{transpose(gradients[0], sizes[0].toSymIntVector())};
    };
    const auto& compiler = compiled::getPyCompilerInterface();
    const std::string function =
        compiler->bind_function(saved.get_py_compiler(), name(), backward,
                                {c10::ListType::ofSymInts()}, /*is_custom_function=*/true);
    compiled::PackedArgs metadata;
    metadata.pack(compiled::get_input_metadata(next_edges()));
    saved.before(size_);
    variable_list result =
        compiler->call_function(saved.get_py_compiler(), "apply_functional", function, gradients,
                                {c10::SymIntArrayRef(size_)}, metadata.vec()[0]);
    saved.after(size_);
    return result;
  }

 private:
  Transpose transpose_;
  c10::SymDimVector size_;
};

// Nodes are held by shared_ptr in torch 2.11 and by intrusive_ptr in 2.13.
template <class Pointer = decltype(torch::autograd::Edge::function)>
Pointer make_node(const at::Tensor& input, const Arguments& arguments) {
  if constexpr (std::is_same_v<Pointer, std::shared_ptr<torch::autograd::Node>>) {
    return Pointer(new ResizeBackward(input, arguments), [](auto* node) { deleteNode(node); });
  } else {
    return Pointer::unsafe_steal_from_new(new ResizeBackward(input, arguments));
  }
}

at::Tensor resize_autograd(c10::DispatchKeySet keys, const at::Tensor& input,
                           const Arguments& arguments) {
  at::Tensor output = [&] {
    at::AutoDispatchBelowADInplaceOrView guard;
    return resize(input, arguments, keys & c10::after_ADInplaceOrView_keyset);
  }();
  if (torch::autograd::compute_requires_grad(input)) {
    torch::autograd::set_history(output, make_node(input, arguments));
  }
  if (const at::Tensor& tangent = input._fw_grad(/*level=*/0); tangent.defined()) {
    // The fill is a constant, so its derivative is 0.
    Arguments linear_part = arguments;
    linear_part.fill = 0;
    output._set_fw_grad(resize(tangent, linear_part), /*level=*/0, /*is_inplace_op=*/false);
  }
  return output;
}

}  // namespace

TORCH_LIBRARY_IMPL(interp_ext, Autograd, library) {
  library.impl("resize", TORCH_FN(with_schema<resize_autograd>));
}

}  // namespace interp_ext
