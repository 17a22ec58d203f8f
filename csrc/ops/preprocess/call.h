// How C++ calls `preprocess`. As with ops/call.h, the Python binding need not link to the library.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "ops/preprocess/recipe.h"

namespace interp_ext {

// A Recipe's fields in order, as both ops' schemas have them.
template <class... Fields>
struct RecipeSchemaOf {
  using Allocating = at::Tensor(at::TensorList, Fields..., c10::MemoryFormat);
  using Into = void(const at::Tensor&, at::TensorList, Fields...);

  // Each adapts a kernel that takes a Recipe to the signature that the dispatcher expects.
  static auto allocating(auto kernel) {
    return [=](at::TensorList images, Fields... fields, c10::MemoryFormat format) -> at::Tensor {
      return kernel(images, Recipe{fields...}, format);
    };
  }

  static auto into(auto kernel) {
    return [=](const at::Tensor& out, at::TensorList images, Fields... fields) -> void {
      kernel(out, images, Recipe{fields...});
    };
  }
};

using RecipeSchema =
    RecipeSchemaOf<c10::SymIntArrayRef, bool, c10::SymIntArrayRef, c10::SymIntArrayRef,
                   c10::SymIntArrayRef, bool, c10::SymIntArrayRef,
                   std::optional<c10::ArrayRef<double>>, std::string_view, bool,
                   std::optional<std::string_view>, int64_t, c10::ArrayRef<double>,
                   c10::ArrayRef<double>, c10::ScalarType>;

inline void check_image(const at::Tensor& image, int64_t index, bool is_stacked = false) {
  TORCH_CHECK_TYPE(image.layout() == at::kStrided && !image.is_nested(), "image ", index,
                   " must be a dense tensor");
  TORCH_CHECK_TYPE(image.scalar_type() == at::kByte, "image ", index, " must be uint8, but is ",
                   image.scalar_type());
  TORCH_CHECK_VALUE(image.dim() == 3 || is_stacked, "image ", index,
                    " must have the shape (C, H, W), but has ", image.sym_sizes());
}

// The image in a checked tensor's last three dimensions.
inline Source source_of(const at::Tensor& image) {
  const int64_t* sizes = image.sizes().data() + image.dim() - 3;
  const int64_t* strides = image.strides().data() + image.dim() - 3;
  // Clang gives const_data_ptr<T> another symbol than the GCC that torch is built with.
  const auto* data = static_cast<const uint8_t*>(image.const_data_ptr());
  return {data, sizes[0], sizes[1], sizes[2], strides[0], strides[1], strides[2]};
}

// Calls `preprocess` through the dispatcher, or with an `out`, `preprocess_into`.
inline at::Tensor preprocess(at::TensorList images, const Recipe& recipe, c10::MemoryFormat format,
                             const at::Tensor* out) {
  const auto find = [](const char* name) {
    return c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
  };
  static const auto allocating = find("interp_ext::preprocess").typed<RecipeSchema::Allocating>();
  static const auto into = find("interp_ext::preprocess_into").typed<RecipeSchema::Into>();
  const auto call = [&](auto... fields) {
    if (!out) return allocating.call(images, fields..., format);
    into.call(*out, images, fields...);
    return *out;
  };
  const Recipe& r = recipe;
  return call(r.size, r.shorter_side, r.crop, r.canvas, r.offset, r.center, r.flip, r.fill, r.mode,
              r.antialias, r.like, r.pillow_release, r.mean, r.std, r.dtype);
}

// The same for images in the CPU's memory that need not be tensors, and so bypass the dispatcher.
// The library exports it as `interp_ext_preprocess_sources`.
using PreprocessSources = void(Sources, const Recipe&, c10::MemoryFormat, const at::Tensor* out,
                               at::Tensor& result);

}  // namespace interp_ext
