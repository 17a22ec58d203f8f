#include "cuda/fused/sums.cuh"

namespace interp_ext::cuda::fused {
namespace {

constexpr int kRowsPerBlock = 4;

template <class Sum>
__global__ void __launch_bounds__(kThreads) sums_kernel(const __grid_constant__ Sums plan) {
  using Rows = Chunk<Sum, kRowsPerBlock>;
  // Parts are added up in stretches, because a long sum in float32 drifts.
  constexpr int kStretch = 32 * kThreads;
  const int64_t first_row = int64_t(blockIdx.x) * Rows::kLength;
  const int rows = int(clamped<int64_t>(plan.rows - first_row, 0, Rows::kLength));
  Rows sums{};
#pragma unroll 1
  for (int64_t first = 0; first < plan.length; first += kStretch) {
    const Sum* parts = static_cast<const Sum*>(plan.parts) + first_row * plan.length + first;
    const int length = int(clamped<int64_t>(plan.length - first, 0, kStretch));
    Rows stretch{};
#pragma unroll 4
    for (int i = threadIdx.x; i < length; i += kThreads) {
#pragma unroll
      for (int k = 0; k < Rows::kLength; ++k) {
        stretch.of[k] += __ldg(parts + min(k, rows - 1) * plan.length + i);
      }
    }
    sums.add(1, stretch);
  }
  sums = add_up_block(sums, 0);
  if (!plan.total_factor) return store_once(sums, rows, plan.sums, first_row, 1);
  if (threadIdx.x > 0) return;
  const Sum divisor = plan.mean ? sums.of[kWeight] : 1;
  *static_cast<Sum*>(plan.sums) = sums.of[kLoss] / divisor;
  *static_cast<Sum*>(plan.total_factor) = plan.mean && sums.of[kCount] == 0 ? 0 : 1 / divisor;
}

}  // namespace

void launch_sums(const Sums& plan, const Sweep& sweep, const Context& context) {
  const bool is_double = sweep.type == Scalar::float64;
  launch(is_double ? sums_kernel<double> : sums_kernel<float>, plan,
         ceil_div(plan.rows, kRowsPerBlock), kThreads, kWarps * kRowsPerBlock * sweep.sum_size(),
         context, [&] {
           return Work{is_double ? "fused sums<float64>" : "fused sums<float32>",
                       {plan.total_factor ? "to a total" : "to prob_sums"},
                       ceil_div(plan.length, 4 * kThreads)};
         });
}

}  // namespace interp_ext::cuda::fused
