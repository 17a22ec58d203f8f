// Builds both ops for a device from two functions: one allocates, and one runs a pass. Regions,
// fills, more than kMaxAxes axes and an `out` that overlaps the input are handled here.
#pragma once

#include <torch/library.h>

#include "ops/checks.h"
#include "ops/pass.h"

namespace interp_ext {

// An uninitialised tensor with the dtype and device of `input`.
using AllocateLike = at::Tensor(const at::Tensor& input, c10::IntArrayRef sizes, c10::MemoryFormat);

// The axes of a checked call between tensors of those sizes.
Changes describe_changes(c10::IntArrayRef input, c10::IntArrayRef output, Scalar type,
                         const Arguments& arguments);

// Resizes `input` into `output`. The arguments must have been checked, and the two tensors must
// share no memory.
void run_passes(const at::Tensor& input, const at::Tensor& output, const Arguments& arguments,
                RunPass* run);

// Whether a kernel can use both tensors' memory as it is: they do not overlap, and neither is
// lazily conjugated or negated.
bool can_write_directly(const at::Tensor& out, const at::Tensor& input);

template <AllocateLike* allocate, RunPass* run>
struct Backend {
  static at::Tensor resize(c10::DispatchKeySet, const at::Tensor& input,
                           const Arguments& arguments) {
    at::Tensor output =
        checked_output(input, arguments, [&](c10::SymIntArrayRef sizes, c10::MemoryFormat format) {
          return allocate(input, C10_AS_INTARRAYREF_SLOW(sizes), format);
        });
    run_passes(input, output, arguments, run);
    return output;
  }

  static void resize_into(c10::DispatchKeySet, const at::Tensor& out, const at::Tensor& input,
                          const Arguments& arguments) {
    check_out(out, input, arguments);
    if (can_write_directly(out, input)) return run_passes(input, out, arguments, run);
    out.copy_(interp_ext::resize(input, arguments));
  }
};

template <AllocateLike* allocate, RunPass* run>
void register_backend(torch::Library& library) {
  using Kernels = Backend<allocate, run>;
  library.impl("resize", TORCH_FN(with_schema<Kernels::resize>));
  library.impl("resize_into", TORCH_FN(with_into_schema<Kernels::resize_into>));
}

}  // namespace interp_ext
