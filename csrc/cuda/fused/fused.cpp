#include "cuda/fused/fused.h"

#include <algorithm>

#include "cuda/fused/kernels.h"

namespace interp_ext::cuda {

void run_fused(const FusedProblem& problem, const Context& context) {
  std::visit([&](const auto& one) { fused::run(one, context); }, problem);
}

std::vector<std::string> all_fused_variants() {
  std::vector<std::string> all{"fused tables of one resize",
                               "fused tables of two resizes",
                               "fused boxes",
                               "fused sums<float32> to a total",
                               "fused sums<float32> to prob_sums",
                               "fused sums<float64> to a total",
                               "fused sums<float64> to prob_sums"};
  const auto add = [&](const char* kernel, std::vector<std::string> branches) {
    std::ranges::move(fused::variants(kernel, branches), std::back_inserter(all));
  };
  add("argmax", {"without values", "with values"});
  add("threshold", {"without boxes", "with boxes"});
  add("softmax", {"to a loss", "to a smoothed loss", "to prob_sums", "to dots"});
  add("gradient", {"from max", "from a loss", "from a smoothed loss", "from prob_sums"});
  return all;
}

}  // namespace interp_ext::cuda
