// resize_into's autograd kernels. Like torch's own `out=`, it has no gradient.
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/library.h>

#include "ops/schema.h"

namespace interp_ext {
namespace {

void refuse_gradients(c10::DispatchKeySet keys, const at::Tensor& out, const at::Tensor& input,
                      const Arguments& arguments) {
  const bool has_tangent = input._fw_grad(/*level=*/0).defined() || out._fw_grad(0).defined();
  TORCH_CHECK(!torch::autograd::compute_requires_grad(input, out) && !has_tangent,
              "out= doesn't support automatic differentiation, but input or out requires grad. "
              "Use torch.no_grad(), or out.copy_(resize(...))");
  at::AutoDispatchBelowAutograd guard;
  resize_into(out, input, arguments, keys & c10::after_autograd_keyset);
}

// Bumps `out`'s version, so that a backward pass which saved it sees that it has changed.
void count_write(c10::DispatchKeySet keys, const at::Tensor& out, const at::Tensor& input,
                 const Arguments& arguments) {
  torch::autograd::impl::bump_version(out);
  at::AutoDispatchBelowADInplaceOrView guard;
  resize_into(out, input, arguments, keys & c10::after_ADInplaceOrView_keyset);
}

}  // namespace

TORCH_LIBRARY_IMPL(interp_ext, Autograd, library) {
  library.impl("resize_into", TORCH_FN(with_into_schema<refuse_gradients>));
}

TORCH_LIBRARY_IMPL(interp_ext, ADInplaceOrView, library) {
  library.impl("resize_into", TORCH_FN(with_into_schema<count_write>));
}

// torch's fallback for lazy conjugates and negations needs an op that returns a result. It is
// skipped, and Backend::resize_into handles such tensors itself.
TORCH_LIBRARY_IMPL(interp_ext, Conjugate, library) {
  library.impl("resize_into", torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(interp_ext, Negative, library) {
  library.impl("resize_into", torch::CppFunction::makeFallthrough());
}

}  // namespace interp_ext
