#include "cpu/means.h"

#include <c10/util/SmallVector.h>

#include <bit>
#include <numeric>

#include "cpu/simd.h"

namespace interp_ext::cpu {
namespace {

constexpr double kElementsPerThread = 1 << 15;
// A longer window is cut into parts, which threads can share without changing a bit.
constexpr int64_t kPart = 1 << 16;

// The call as a pooling from `input` to `output`, which runs backwards if it `spreads`. Repeating a
// single value is that too, without the dividing.
struct Means {
  void *input, *output;
  bool spreads, divides;
  Axis axis;
  int64_t input_stride, output_stride;  // Along the axis.
  int64_t count, parts;                 // All lines' windows, and the parts of each.
  c10::SmallVector<Dim, kSlots> lines;  // Innermost first, and never empty.
};

Dim reversed(const Dim& dim) {
  return {dim.target_length, dim.source_length, dim.target_stride, dim.source_stride, dim.axis};
}

// Several axes make one line if each is pooled to a single value and they are dense together.
std::optional<Means> describe_means(const Problem& problem) {
  const std::span axes(problem.axes, problem.axis_count);
  const bool pools =
      std::ranges::all_of(axes, [](const Axis& axis) { return axis.filter == Filter::pool; });
  const bool repeats = std::ranges::all_of(
      axes, [](const Axis& axis) { return axis.in == 1 && is_nearest(axis.filter); });
  if (axes.empty() || problem.type >= Scalar::uint8 || !(pools || repeats)) return std::nullopt;
  Means means{.input = const_cast<void*>(problem.source),
              .output = problem.target,
              .spreads = problem.adjoint == pools,
              .divides = pools};
  if (means.spreads) std::swap(means.input, means.output);
  int64_t in = 1, out = 1, lines = 1;
  for (int i = problem.rank - 1; i >= 0; --i) {
    const Dim dim = means.spreads ? reversed(problem.dims[i]) : problem.dims[i];
    if (dim.axis == kUnchanged) {
      means.lines.push_back(dim);
      lines *= dim.target_length;
      continue;
    }
    if (in == 1) means.input_stride = dim.source_stride;
    if (dim.source_stride != in * means.input_stride ||
        (problem.axis_count > 1 && dim.target_length > 1)) {
      return std::nullopt;
    }
    in *= dim.source_length;
    out = dim.target_length;
    means.output_stride = dim.target_stride;
  }
  // A plan pays on shorter or strided windows, once enough lines share its weights.
  const bool few_lines = lines <= 8;
  if (means.input_stride != 1 && !(means.spreads && few_lines)) return std::nullopt;
  if (in / out < (out == 1 ? 12 : few_lines ? 32 : 256)) return std::nullopt;

  if (means.lines.empty()) means.lines.push_back({1, 1, 0, 0, kUnchanged});
  means.axis = repeating_axis(in, out);
  means.axis.filter = Filter::pool;
  means.count = lines * out;
  means.parts = ceil_div(window_bound(means.axis), kPart);
  return means;
}

template <class T>
struct MeanWindow {
  int64_t index, d;  // Among all windows, and in its line.
  Span span;
  T *line, *mean;
};

template <class T, class Visit>
INTERP_INLINE void for_each_window(const Means& means, Span indices, Visit visit) {
  const Dim inner = means.lines.front();
  for (int64_t index = indices.first; index < indices.end;) {
    const int64_t d = index % means.axis.out;
    MeanWindow<T> window{index, d, Taps<double>(means.axis, d).window, static_cast<T*>(means.input),
                         static_cast<T*>(means.output) + d * means.output_stride};
    int64_t line = index / means.axis.out;
    // Where a line is one window, its neighbours are found without dividing.
    const int64_t neighbours =
        means.axis.out > 1 ? 1 : inner.target_length - line % inner.target_length;
    for (const Dim& dim : means.lines) {
      window.line += line % dim.target_length * dim.source_stride;
      window.mean += line % dim.target_length * dim.target_stride;
      line /= dim.target_length;
    }
    for (index = std::min(index + neighbours, indices.end); window.index < index; ++window.index) {
      visit(window);
      window.line += inner.source_stride;
      window.mean += inner.target_stride;
    }
  }
}

// Calls visit(window, part's number, part's span) for every part, on the threads.
template <class T, class Visit>
void for_each_part(const Means& means, const Threads& threads, Visit visit) {
  const int64_t parts = means.parts;
  const auto run = [&](int64_t first, int64_t end) {
    for_each_window<T>(means, {first / parts, ceil_div(end, parts)},
                       [&](const MeanWindow<T>& window) INTERP_LAMBDA {
                         if (parts == 1) return visit(window, 0, window.span);
                         const Span mine =
                             overlap({first - window.index * parts, end - window.index * parts},
                                     {0, parts});
                         for (int64_t i = mine.first; i < mine.end; ++i) {
                           const int64_t start = window.span.first + i * kPart;
                           visit(window, i, overlap(window.span, {start, start + kPart}));
                         }
                       });
  };
  const bool small = means.count * means.axis.step < kElementsPerThread;
  small ? run(0, means.count * parts) : threads.share(means.count * parts, run);
}

// at::vec's own is ten times slower for doubles.
template <class Sum>
INTERP_INLINE Sum sum_of_lanes(Vec<Sum> vector) {
  Sum lanes[Vec<Sum>::size()];
  vector.store(lanes);
#pragma GCC unroll 4
  for (int half = Vec<Sum>::size() / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

// Short sums in `Sum` are fast, and their total in double does not drift.
template <class Sum, class T>
INTERP_INLINE double sum_of(const T* line, Span span) {
  constexpr int kLanes = Vec<Sum>::size(), kChains = 4, kBlock = 32 * kChains * kLanes;
  double total = 0;
  for (int64_t first = span.first; first < span.end; first += kBlock) {
    const int64_t end = std::min(span.end, first + kBlock);
    Vec<Sum> sums[kChains] = {Vec<Sum>(0), Vec<Sum>(0), Vec<Sum>(0), Vec<Sum>(0)};
    int64_t x = first;
    for (; x + kChains * kLanes <= end; x += kChains * kLanes) {
      for (int i = 0; i < kChains; ++i) sums[i] += load<Sum>(line + x + i * kLanes);
    }
    for (; x + kLanes <= end; x += kLanes) sums[0] += load<Sum>(line + x);
    if (x < end) sums[1] += load<Sum>(line + x, end - x);
    total += sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  return total;
}

template <class T, class Sum>
void take_means(const Means& means, const Threads& threads) {
  std::vector<double> sums(means.parts > 1 ? means.count * means.parts : 0);
  for_each_part<T>(means, threads,
                   [&](const MeanWindow<T>& window, int64_t part, Span span) INTERP_LAMBDA {
                     const double sum = sum_of<Sum>(window.line, span);
                     if (sums.empty()) {
                       *window.mean = Sum(means.divides ? sum / span.size() : sum);
                     } else {
                       sums[window.index * means.parts + part] = sum;
                     }
                   });
  if (sums.empty()) return;
  for_each_window<T>(means, {0, means.count}, [&](const MeanWindow<T>& window) {
    const auto first = sums.begin() + window.index * means.parts;
    const double sum = std::accumulate(first, first + means.parts, 0.0);
    *window.mean = Sum(means.divides ? sum / window.span.size() : sum);
  });
}

template <class T>
INTERP_INLINE void fill(T* line, int64_t stride, Span span, T value) {
  constexpr int kLanes = sizeof(Bytes) / sizeof(T);
  using Bits = std::conditional_t<sizeof(T) == 2, int16_t, at::vec::int_same_size_t<T>>;
  typedef Bits Lanes __attribute__((vector_size(sizeof(Bytes))));
  const Bytes values = Bytes(Lanes{} + std::bit_cast<Bits>(value));
  if (stride != 1) {
    for (int64_t x = span.first; x < span.end; ++x) line[x * stride] = value;
  } else if (span.size() >= kLanes) {
    // Between the ends, no store straddles two cache lines.
    store_bytes(line + span.first, values);
    const int64_t aligned =
        span.first + (-uintptr_t(line + span.first) % sizeof(Bytes)) / sizeof(T);
    for_each_vector<kLanes>(aligned, span.end, [&](int64_t x) { store_bytes(line + x, values); });
  } else if (span.size() > 0) {
    store_bytes(line + span.first, values, span.size() * sizeof(T));
  }
}

// Neighbouring windows may share one element, which the later of them writes.
template <class T, class Sum>
void spread_means(const Means& means, const Threads& threads) {
  const auto span_of = [&](int64_t d) { return Taps<double>(means.axis, d).window; };
  for_each_part<T>(
      means, threads, [&](const MeanWindow<T>& window, int64_t part, Span span) INTERP_LAMBDA {
        const Sum share = double(*window.mean) / window.span.size();
        if (window.d + 1 < means.axis.out)
          span.end = std::min(span.end, span_of(window.d + 1).first);
        fill(window.line, means.input_stride, span, means.divides ? T(share) : *window.mean);
        if (part > 0 || window.d == 0) return;
        if (const Span before = span_of(window.d - 1); before.end > span.first) {
          const Sum other_share = double(window.mean[-means.output_stride]) / before.size();
          window.line[span.first * means.input_stride] = other_share + share;
        }
      });
}

template <class T, class Sum>
auto kernel_for(bool spreads) {
  return spreads ? spread_means<T, Sum> : take_means<T, Sum>;
}

}  // namespace

bool resize_by_means(const Problem& problem, const Threads& threads) {
  const std::optional<Means> means = describe_means(problem);
  if (!means) return false;
  const auto choose = problem.type == Scalar::float64   ? kernel_for<double, double>
                      : problem.type == Scalar::float32 ? kernel_for<float, float>
                      : problem.type == Scalar::float16 ? kernel_for<Half, float>
                                                        : kernel_for<BFloat16, float>;
  choose(means->spreads)(*means, threads);
  return true;
}

}  // namespace interp_ext::cpu
