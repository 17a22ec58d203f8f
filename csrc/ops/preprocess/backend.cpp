#include "ops/preprocess/backend.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty.h>

#include "ops/checks.h"
#include "ops/preprocess/batch.h"
#include "ops/preprocess/call.h"

namespace interp_ext {
namespace {

// The list of images may instead hold one tensor of shape (N, C, H, W).
bool is_stacked(at::TensorList images) { return images.size() == 1 && images[0].dim() == 4; }

void check_images(at::TensorList images) {
  TORCH_CHECK_VALUE(!images.empty(), "images is empty");
  for (size_t index = 0; index < images.size(); ++index) {
    const at::Tensor& image = images[index];
    check_image(image, index, is_stacked(images));
    TORCH_CHECK_VALUE(image.device() == images[0].device(), "image ", index, " is on ",
                      image.device(), ", but image 0 is on ", images[0].device());
  }
}

void check_result_type(at::ScalarType dtype, c10::MemoryFormat format) {
  TORCH_CHECK_TYPE(scalar_of(dtype) <= Scalar::uint8,
                   "dtype must be float64, float32, float16, bfloat16 or uint8, but got ", dtype);
  TORCH_CHECK_VALUE(
      format == c10::MemoryFormat::Contiguous || format == c10::MemoryFormat::ChannelsLast,
      "memory_format must be torch.contiguous_format or torch.channels_last, but got ", format);
}

void check_out(const at::Tensor& out, c10::SymIntArrayRef sizes, at::ScalarType dtype,
               c10::Device device) {
  check_plain("out", out);
  TORCH_CHECK_VALUE(out.scalar_type() == dtype && out.device() == device,
                    "out must have the dtype ", dtype, " that was asked for, and be on ", device,
                    " as the images are, but got ", out.scalar_type(), " on ", out.device());
  TORCH_SYM_CHECK(has_sizes(out, sizes), "out must have the result's shape, ", sizes, ", but got ",
                  out.sym_sizes());
  TORCH_CHECK(at::has_internal_overlap(out) != at::MemOverlap::Yes,
              "out must not be an expanded tensor: each of its elements needs its own memory");
}

// As torch's own `out=`. A backward pass that saved the tensor then sees that it has changed.
void announce_write(const at::Tensor& out) {
  TORCH_CHECK(!(out.requires_grad() && c10::GradMode::is_enabled()),
              "out= doesn't support automatic differentiation, but out requires grad");
  out.unsafeGetTensorImpl()->bump_version();
}

c10::SymDimVector symbolic_sizes(at::TensorList images, const Recipe& recipe,
                                 c10::MemoryFormat format) {
  check_images(images);
  check_result_type(recipe.dtype, format);
  const bool stacked = is_stacked(images);
  const c10::SymInt count = stacked ? images[0].sym_size(0) : c10::SymInt(images.size());
  const int64_t listed = listed_images(recipe);
  if (listed > 1) {
    TORCH_SYM_CHECK(count.sym_eq(listed), "the arguments have values for ", listed,
                    " images, but there are ", count);
  }
  c10::SymDimVector sizes{count, images[0].sym_size(-3)};
  if (!recipe.canvas.empty())
    return sizes.append(recipe.canvas.begin(), recipe.canvas.end()), sizes;
  for (int64_t index = 0; index < (stacked ? listed : std::ssize(images)); ++index) {
    const at::Tensor& image = images[stacked ? 0 : index];
    const auto size = resized_size(recipe, index, image.sym_size(-2), image.sym_size(-1));
    if (index == 0) {
      sizes.append(size.begin(), size.end());
    } else {
      sizes[2] = sizes[2].max(size[0]), sizes[3] = sizes[3].max(size[1]);
    }
  }
  return sizes;
}

at::Tensor allocate_result(const PreprocessBackend& backend, const at::Tensor& image,
                           const Batch& batch, const Recipe& recipe, c10::MemoryFormat format) {
  const auto sizes = batch.sizes();
  try {
    return backend.allocate(image, sizes, recipe.dtype, format);
  } catch (const c10::AcceleratorError&) {
    throw;
  } catch (const c10::Error& error) {
    const auto largest = std::ranges::max_element(batch.images, {}, [](const Image& image) {
      return std::max(image.height.out, image.width.out);
    });
    const std::string cause =
        recipe.canvas.empty()
            ? c10::str("Image ", largest - batch.images.begin(), " is resized to ",
                       largest->height.out, "x", largest->width.out, ". ")
            : "";
    TORCH_CHECK_WITH(OutOfMemoryError, false, "can't allocate a result of shape ",
                     c10::IntArrayRef(sizes), ". ", cause, error.what_without_backtrace());
  }
}

bool can_write_directly(const at::Tensor& out, const Batch& batch) {
  int64_t last = 0;
  for (int64_t d = 0; d < out.dim(); ++d) last += (out.size(d) - 1) * out.stride(d);
  const auto* first = static_cast<const std::byte*>(out.const_data_ptr());
  return !out.is_neg() && !reads_between(batch, first, first + (last + 1) * out.element_size());
}

void run(const PreprocessBackend& backend, const Batch& batch, const at::Tensor& target) {
  backend.run(target.device(),
              {batch.images, batch.channels, target.mutable_data_ptr(),
               scalar_of(target.scalar_type()), batch.height, batch.width, target.stride(0),
               target.stride(1), target.stride(2), target.stride(3)});
}

at::Tensor run_by_way_of_cpu(at::TensorList images, const Recipe& recipe, c10::MemoryFormat format,
                             const at::Tensor* out) {
  std::vector<at::Tensor> copies;
  for (const at::Tensor& image : images) copies.push_back(image.cpu());
  const at::Tensor result = preprocess(copies, recipe, format, nullptr);
  if (!out) return result.to(images[0].device());
  check_out(*out, result.sym_sizes(), recipe.dtype, images[0].device());
  announce_write(*out);
  return out->copy_(result);
}

at::Tensor run_on_tensors(const PreprocessBackend& backend, at::TensorList images,
                          const Recipe& recipe, c10::MemoryFormat format, const at::Tensor* out) {
  check_images(images);
  if (backend.serves && !backend.serves(images[0].device())) {
    return run_by_way_of_cpu(images, recipe, format, out);
  }
  c10::SmallVector<Source, 4> sources;
  if (is_stacked(images)) {
    sources.reserve(images[0].size(0));  // An absurd count fails here, and not by filling memory.
    const Source first = source_of(images[0]);
    for (int64_t index = 0; index < images[0].size(0); ++index) {
      sources.emplace_back(first).data += first.data ? index * images[0].stride(0) : 0;
    }
  } else {
    for (const at::Tensor& image : images) sources.push_back(source_of(image));
  }
  return preprocess_sources(backend, images[0], sources, recipe, format, out);
}

void register_kernel(torch::Library& library, auto kernel) {
  library.impl("preprocess", RecipeSchema::allocating(
                                 [=](at::TensorList images, const Recipe& recipe, auto format) {
                                   return kernel(images, recipe, format, nullptr);
                                 }));
  library.impl(
      "preprocess_into",
      RecipeSchema::into([=](const at::Tensor& out, at::TensorList images, const Recipe& recipe) {
        kernel(images, recipe, c10::MemoryFormat::Contiguous, &out);
      }));
}

// Without a backend, it only works out the result's shape.
struct PreprocessKernel {
  std::optional<PreprocessBackend> backend;

  at::Tensor operator()(at::TensorList images, const Recipe& recipe, c10::MemoryFormat format,
                        const at::Tensor* out) const {
    if (backend) return run_on_tensors(*backend, images, recipe, format, out);
    const c10::SymDimVector sizes = symbolic_sizes(images, recipe, format);
    if (!out) return at::empty_symint(sizes, images[0].options().dtype(recipe.dtype), format);
    check_out(*out, sizes, recipe.dtype, images[0].device());
    return *out;
  }
};

}  // namespace

at::Tensor preprocess_sources(const PreprocessBackend& backend, const at::Tensor& image,
                              Sources sources, const Recipe& recipe, c10::MemoryFormat format,
                              const at::Tensor* out) {
  check_result_type(recipe.dtype, format);
  const Batch batch = describe_batch(sources, recipe);
  if (out) {
    const auto sizes = batch.sizes();
    check_out(*out, c10::fromIntArrayRefUnchecked(sizes), recipe.dtype,
              image.defined() ? image.device() : c10::Device(c10::kCPU));
    announce_write(*out);
    if (can_write_directly(*out, batch)) return run(backend, batch, *out), *out;
  }
  at::Tensor result = allocate_result(backend, image, batch, recipe, format);
  run(backend, batch, result);
  return out ? out->copy_(result) : result;
}

void register_preprocess_backend(torch::Library& library, PreprocessBackend backend) {
  register_kernel(library, PreprocessKernel{backend});
}

TORCH_LIBRARY_IMPL(interp_ext, Meta, library) { register_kernel(library, PreprocessKernel{}); }

// Bytes have no gradient, and announce_write deals with `out`.
TORCH_LIBRARY_IMPL(interp_ext, Autograd, library) {
  library.impl("preprocess", torch::CppFunction::makeFallthrough());
  library.impl("preprocess_into", torch::CppFunction::makeFallthrough());
}

}  // namespace interp_ext
