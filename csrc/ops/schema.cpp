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
}

}  // namespace interp_ext
