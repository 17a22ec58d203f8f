#include "cpu/direct/one_pixel.h"

#include <c10/util/SmallVector.h>

#include "core/integers.h"
#include "core/table.h"
#include "cpu/simd/simd.h"

namespace interp_ext::cpu {
namespace {

constexpr int kMostTaps = 1 << kMaxAxes;
constexpr double kPixelsPerThread = 1024;

struct Tap {
  int64_t offset;
  double weight;
};

// The products of all three axes' taps, and the dimensions that are left.
struct Sampling {
  c10::SmallVector<Tap, kMostTaps> taps{{0, 1}};
  c10::SmallVector<Dim, 2> dims;
};

template <class T, class Sum>
void sum_taps(const Problem& problem, const Sampling& sampling, Span pixels) {
  const Dim inner = sampling.dims.back();
  for (int64_t pixel = pixels.first; pixel < pixels.end;) {
    const T* from = static_cast<const T*>(problem.source);
    T* to = static_cast<T*>(problem.target);
    for (int64_t d = sampling.dims.size() - 1, rest = pixel; d >= 0;
         rest /= sampling.dims[d--].target_length) {
      from += rest % sampling.dims[d].target_length * sampling.dims[d].source_stride;
      to += rest % sampling.dims[d].target_length * sampling.dims[d].target_stride;
    }
    const int64_t end = std::min(pixels.end, round_up(pixel + 1, inner.target_length));
    for (; pixel < end; ++pixel, from += inner.source_stride, to += inner.target_stride) {
      Sum sum = 0;
      for (const Tap& tap : sampling.taps)
        sum = multiply_add<Sum>(tap.weight, from[tap.offset], sum);
      *to = sum;
    }
  }
}

}  // namespace

bool try_one_pixel(const Problem& problem, const Threads& threads) {
  const auto has_two_taps = [](const Axis& axis) {
    return axis.out == 1 && window_bound(axis) == 2;
  };
  if (problem.axis_count < kMaxAxes || problem.adjoint || problem.type == Scalar::uint8 ||
      !std::ranges::all_of(problem.axes, has_two_taps)) {
    return false;
  }
  const Problem ordered = with_ordered_dims(problem, &Dim::source_stride);
  const Dim& innermost = ordered.dims[ordered.rank - 1];
  if (innermost.axis == kUnchanged && innermost.source_stride == 1) return false;

  Sampling sampling;
  sampling.dims.push_back({1, 1, 0, 0, kUnchanged});  // In case there is no other.
  int64_t pixels = 1;
  for (const Dim& dim : std::span(ordered.dims, ordered.rank)) {
    pixels *= dim.target_length;
    if (dim.axis == kUnchanged) {
      sampling.dims.push_back(dim);
      continue;
    }
    const Table table = make_table(problem.axes[dim.axis], false, {0, 1});
    const auto [first, count, weights] = table.taps(0);
    for (const Tap tap : std::exchange(sampling.taps, {})) {
      for (int64_t k = 0; k < count; ++k) {
        sampling.taps.push_back(
            {tap.offset + (first + k) * dim.source_stride, tap.weight * weights[k]});
      }
    }
  }
  const auto kernel =
      problem.type == Scalar::float64 ? sum_taps<double, double>
      : problem.type == Scalar::float32
          ? sum_taps<float, float>
          : with_16_bit_type(problem.type, []<class T>(T) { return sum_taps<T, float>; });
  const auto run = [&](int64_t first, int64_t end) { kernel(problem, sampling, {first, end}); };
  threads.worth(pixels / kPixelsPerThread) == 1 ? run(0, pixels) : threads.share(pixels, run);
  return true;
}

}  // namespace interp_ext::cpu
