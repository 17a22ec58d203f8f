// Exported programs hold these schemas, so they may only grow: a new argument goes last, and has a
// default.
#include <torch/library.h>

namespace interp_ext {

TORCH_LIBRARY(interp_ext, library) {
  const std::string arguments =
      "Tensor input, int[] dims, SymInt[] size, float[]? scale=None, str filter='linear', "
      "str coordinates='half_pixel', bool antialias=False, float cubic_a=-0.75, "
      "str border='clamp', str arithmetic='exact', bool adjoint=False, float[]? region=None, "
      "float fill=0.";
  library.def(("resize(" + arguments + ") -> Tensor").c_str(), {at::Tag::pt2_compliant_tag});
  library.def(("resize_into(Tensor(a!) out, " + arguments + ") -> ()").c_str(),
              {at::Tag::pt2_compliant_tag});

  // The fused ops. Each resizes `input` to `first_size`, slices `crop`, resizes that to `size`, and
  // uses up the result. docs/architecture.md says what they return.
  const auto define_fused = [&](const std::string& name, const std::string& rest) {
    const std::string resizes =
        "(Tensor input, SymInt[] size, float[]? scale, SymInt[]? first_size, float[]? first_scale, "
        "SymInt[]? crop, str filter, str coordinates, bool antialias, float cubic_a, str border, "
        "str arithmetic";
    library.def((name + resizes + rest).c_str(), {at::Tag::pt2_compliant_tag});
  };
  define_fused("resize_argmax", ", ScalarType dtype) -> Tensor");
  define_fused("resize_max", ") -> (Tensor values, Tensor indices)");
  define_fused("resize_max_backward", ", Tensor grad_values, Tensor indices) -> Tensor");
  define_fused("resize_threshold", ", float value, str comparison, Tensor? boxes) -> Tensor");
  define_fused("resize_cross_entropy",
               ", Tensor target, Tensor? weight, int ignore_index, str reduction, "
               "float label_smoothing, bool with_gradient) "
               "-> (Tensor loss, Tensor gradient, Tensor factor)");
  define_fused("resize_softmax_stats",
               ", Tensor target, int ignore_index, bool squared) "
               "-> (Tensor nll, Tensor prob_sum, Tensor argmax)");
  define_fused("resize_softmax_backward",
               ", Tensor target, Tensor? weight, int ignore_index, float label_smoothing, "
               "Tensor grad_loss, Tensor? grad_prob_sum, bool squared) -> Tensor");

  // ops/preprocess/recipe.h says what these mean. torch.compile fails on an argument named `mode`.
  const std::string recipe =
      "Tensor[] images, SymInt[] size, bool shorter_side, SymInt[] crop, SymInt[] canvas, "
      "SymInt[] offset, bool center, SymInt[] flip, float[]? fill, str interpolation, bool "
      "antialias, "
      "str? like, int pillow_release, float[] mean, float[] std, ScalarType dtype";
  library.def(("preprocess(" + recipe + ", MemoryFormat memory_format) -> Tensor").c_str(),
              {at::Tag::pt2_compliant_tag});
  library.def(("preprocess_into(Tensor(a!) out, " + recipe + ") -> ()").c_str(),
              {at::Tag::pt2_compliant_tag});
}

}  // namespace interp_ext
