// Hands CPU tensors, and torch's thread pool, to the engine of the chosen instruction set.
#include <ATen/EmptyTensor.h>
#include <torch/library.h>

#include "core/export.h"
#include "ops/backend.h"
#include "ops/devices/engines.h"
#include "ops/devices/fallback.h"
#include "ops/devices/huge_pages.h"
#include "ops/devices/threads.h"
#include "ops/fused/backend.h"
#include "ops/preprocess/backend.h"

namespace interp_ext {
namespace {

at::Tensor allocate_as(const at::Tensor&, c10::IntArrayRef sizes, at::ScalarType dtype,
                       c10::MemoryFormat format) {
  // Not at::empty, which fills the memory in deterministic mode.
  return at::detail::empty_generic(sizes, output_allocator(),
                                   c10::DispatchKeySet(c10::DispatchKey::CPU), dtype, format);
}

at::Tensor allocate(const at::Tensor& input, c10::IntArrayRef sizes, c10::MemoryFormat format) {
  return allocate_as(input, sizes, input.scalar_type(), format);
}

// Engines use the standard library's containers, whose failures torch would not report as its own.
// The error's text is `message`, joined.
void raising_out_of_memory(auto work, const auto&... message) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
  } catch (const std::length_error&) {
  }
  TORCH_CHECK_WITH(OutOfMemoryError, false, message...);
}

void run(const Pass& pass) {
  const cpu::Engine* engine = chosen_engine();
  if (!engine) return run_with_torch_ops(pass);
  raising_out_of_memory([&] { engine->resize(describe_problem(pass), torch_threads()); },
                        "can't allocate the filter tables to resize ", pass.source.sizes(), " to ",
                        pass.target.sizes());
}

void run_fused(const at::Tensor& input, const FusedProblem& problem) {
  const cpu::Engine* engine = chosen_engine();
  TORCH_CHECK_NOT_IMPLEMENTED(engine && engine->fused, "this engine has no fused kernels");
  raising_out_of_memory([&] { engine->fused(problem, torch_threads()); },
                        "can't allocate the tables and rows to resize ", input.sizes());
}

void run_preprocess(c10::Device, const PreprocessProblem& problem) {
  const cpu::Engine* engine = chosen_engine();
  TORCH_CHECK_NOT_IMPLEMENTED(engine && engine->preprocess, "this engine can't preprocess");
  raising_out_of_memory([&] { engine->preprocess(problem, torch_threads()); },
                        "can't allocate the tables and rows to preprocess");
}

constexpr PreprocessBackend kPreprocessBackend{allocate_as, run_preprocess};

}  // namespace

// The PreprocessSources of ops/preprocess/call.h.
INTERP_EXPORT void interp_ext_preprocess_sources(Sources sources, const Recipe& recipe,
                                                 c10::MemoryFormat format, const at::Tensor* out,
                                                 at::Tensor& result) {
  result = preprocess_sources(kPreprocessBackend, {}, sources, recipe, format, out);
}

// Frees the output that is kept for reuse, and the calling thread's plans.
INTERP_EXPORT void interp_ext_empty_cache() {
  release_spare_output();
  forget_plans();
}

TORCH_LIBRARY_IMPL(interp_ext, CPU, library) {
  register_backend<allocate, run>(library);
  register_fused_backend(library, {allocate_as, run_fused});
  register_preprocess_backend(library, kPreprocessBackend);
}

}  // namespace interp_ext
