#include "cpu/direct/mean_pool.h"

#include <c10/util/SmallVector.h>

#include <optional>

#include "core/table.h"
#include "cpu/direct/few_lines.h"
#include "cpu/runtime/view.h"
#include "cpu/simd/reduce.h"

namespace interp_ext::cpu {
namespace {

constexpr double kElementsPerThread = 1 << 14;
// A window of more elements is summed in parts, which threads can share. The parts do not depend on
// the number of threads, so neither do the bits.
constexpr int64_t kPartElements = 1 << 16, kFewestPartPixels = 256;

// On windows shorter than these, a plan is faster. The limit grows with the number of lines,
// because they all share the plan's weights.
constexpr int64_t kShortestWholeLine = 12, kShortestInFewLines = 32, kShortestInManyLines = 256;
constexpr int64_t kShortestInterleaved = 128;

// The call, described as a pooling from `input` to `output`. If it `spreads`, data flows the other
// way, and each output is written over its window. Repeating a value spreads without dividing.
struct MeanPool {
  void *input, *output;
  bool spreads, divides;
  Axis axis;
  int64_t input_stride, output_stride;  // Along the axis.
  int64_t count, parts, part_length;    // Windows in all lines, and the parts of each window.
  // Interleaved channels that are summed side by side, and their stride in the output.
  int64_t channels = 1, channel_stride = 0;
  c10::SmallVector<Dim, kSlots> lines;  // The unchanged dimensions, innermost first. Never empty.
};

Dim transposed(const Dim& dim) {
  return {dim.target_length, dim.source_length, dim.target_stride, dim.source_stride, dim.axis};
}

// Fills in the lines and the pooled axis. Several axes are merged into one, which needs each to be
// pooled to a single value, and no gaps between them. Returns false if they cannot be merged.
bool merge_axes(const Problem& problem, MeanPool& pool) {
  int64_t in = 1, out = 1;
  for (int i = problem.rank - 1; i >= 0; --i) {
    const Dim dim = pool.spreads ? transposed(problem.dims[i]) : problem.dims[i];
    if (dim.axis == kUnchanged) {
      pool.lines.push_back(dim);
      continue;
    }
    if (in == 1) pool.input_stride = dim.source_stride;
    const bool is_dense = dim.source_stride == in * pool.input_stride;
    if (!is_dense || (problem.axis_count > 1 && dim.target_length > 1)) return false;
    in *= dim.source_length;
    out = dim.target_length;
    pool.output_stride = dim.target_stride;
  }
  pool.axis = repeating_axis(in, out);
  pool.axis.filter = Filter::pool;
  return true;
}

// For a strided axis whose gaps are filled by channels, arranges to sum those side by side. Returns
// false if there are no such channels.
bool take_interleaved_channels(MeanPool& pool) {
  const auto pixel = std::ranges::find_if(pool.lines, [&](const Dim& dim) {
    return dim.source_stride == 1 && dim.source_length == pool.input_stride;
  });
  if (pixel == pool.lines.end()) return false;
  pool.channels = pixel->source_length;
  pool.channel_stride = pixel->target_stride;
  pool.lines.erase(pixel);
  return true;
}

std::optional<MeanPool> describe_mean_pool(const Problem& problem) {
  const std::span axes(problem.axes, problem.axis_count);
  const bool pools =
      std::ranges::all_of(axes, [](const Axis& axis) { return axis.filter == Filter::pool; });
  const bool repeats = std::ranges::all_of(
      axes, [](const Axis& axis) { return axis.in == 1 && is_nearest(axis.filter); });
  const bool is_summed = problem.type != Scalar::uint8 && problem.type != Scalar::opaque;
  if (axes.empty() || !is_summed || !(pools || repeats)) return std::nullopt;
  MeanPool pool{.input = const_cast<void*>(problem.source),
                .output = problem.target,
                .spreads = problem.adjoint == pools,
                .divides = pools};
  if (pool.spreads) std::swap(pool.input, pool.output);
  if (!merge_axes(problem, pool)) return std::nullopt;

  int64_t lines = 1;
  for (const Dim& dim : pool.lines) lines *= dim.target_length;
  const int64_t window = pool.axis.in / pool.axis.out;
  const int64_t shortest = pool.axis.out == 1   ? kShortestWholeLine
                           : lines <= kFewLines ? kShortestInFewLines
                                                : kShortestInManyLines;
  if (window < shortest) return std::nullopt;
  if (pool.input_stride > 1) {
    // Spreading takes any stride, though slowly. Summing needs the gaps filled by channels.
    const bool is_fast = pool.spreads
                             ? lines <= kFewLines
                             : window >= kShortestInterleaved && take_interleaved_channels(pool);
    if (!is_fast) return std::nullopt;
  }

  if (pool.lines.empty()) pool.lines.push_back({1, 1, 0, 0, kUnchanged});
  pool.count = lines / pool.channels * pool.axis.out;
  pool.part_length = std::max(kFewestPartPixels, kPartElements / pool.channels);
  pool.parts = ceil_div(window_bound(pool.axis), pool.part_length);
  return pool;
}

template <class T>
struct MeanWindow {
  int64_t index, d;  // Its number among all windows, and within its line.
  Span span;
  T *line, *mean;
};

template <class T, class Visit>
INTERP_INLINE void for_each_window(const MeanPool& pool, Span indices, Visit visit) {
  const Dim inner = pool.lines.front();
  for (int64_t index = indices.first; index < indices.end;) {
    const int64_t d = index % pool.axis.out;
    MeanWindow<T> window{index, d, Taps<double>(pool.axis, d).window, static_cast<T*>(pool.input),
                         static_cast<T*>(pool.output) + d * pool.output_stride};
    int64_t line = index / pool.axis.out;
    // If each line is a single window, the next lines are reached by adding strides, which saves
    // the divisions below.
    const int64_t neighbours =
        pool.axis.out > 1 ? 1 : inner.target_length - line % inner.target_length;
    for (const Dim& dim : pool.lines) {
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
void for_each_part(const MeanPool& pool, const Threads& threads, Visit visit) {
  const int64_t parts = pool.parts;
  const auto run = [&](int64_t first, int64_t end) {
    for_each_window<T>(
        pool, {first / parts, ceil_div(end, parts)},
        [&](const MeanWindow<T>& window) INTERP_LAMBDA {
          if (parts == 1) return visit(window, 0, window.span);
          const Span mine =
              overlap({first - window.index * parts, end - window.index * parts}, {0, parts});
          for (int64_t i = mine.first; i < mine.end; ++i) {
            const int64_t start = window.span.first + i * pool.part_length;
            visit(window, i, overlap(window.span, {start, start + pool.part_length}));
          }
        });
  };
  const double elements = pool.count * pool.channels * pool.axis.step;
  threads.worth(elements / kElementsPerThread) == 1 ? run(0, pool.count * parts)
                                                    : threads.share(pool.count * parts, run);
}

template <class T, class Sum>
void take_means(const MeanPool& pool, const Threads& threads) {
  const auto finish = [&](double sum, Span window) {
    return Sum(pool.divides ? sum / window.size() : sum);
  };
  const auto total = [&](const MeanWindow<T>& window, Span span) INTERP_LAMBDA {
    if (pool.input_stride == 0 && span.size() > 0) return double(*window.line) * span.size();
    return sum_of<Sum>(window.line, span);
  };
  if (pool.parts == 1 && pool.channels == 1) {
    return for_each_part<T>(pool, threads,
                            [&](const MeanWindow<T>& window, int64_t, Span span) INTERP_LAMBDA {
                              *window.mean = finish(total(window, span), span);
                            });
  }
  const int64_t channels = pool.channels;
  std::vector<double> sums(pool.count * pool.parts * channels);
  const auto sums_of = [&](const MeanWindow<T>& window, int64_t part) {
    return &sums[(window.index * pool.parts + part) * channels];
  };
  for_each_part<T>(pool, threads, [&](const MeanWindow<T>& window, int64_t part, Span span) {
    if (channels == 1) {
      *sums_of(window, part) = total(window, span);
    } else {
      add_pixels<Sum>(window.line, span, channels, sums_of(window, part));
    }
  });
  for_each_window<T>(pool, {0, pool.count}, [&](const MeanWindow<T>& window) {
    double* totals = sums_of(window, 0);
    for (int64_t part = 1; part < pool.parts; ++part) {
      for (int64_t c = 0; c < channels; ++c) totals[c] += sums_of(window, part)[c];
    }
    for (int64_t c = 0; c < channels; ++c)
      window.mean[c * pool.channel_stride] = finish(totals[c], window.span);
  });
}

// Writes each mean, or its share of a gradient, over its window. Neighbouring windows may overlap
// in one element, and the later window writes the sum of both shares there.
template <class T, class Sum>
void spread_means(const MeanPool& pool, const Threads& threads) {
  const auto span_of = [&](int64_t d) { return Taps<double>(pool.axis, d).window; };
  for_each_part<T>(
      pool, threads, [&](const MeanWindow<T>& window, int64_t part, Span span) INTERP_LAMBDA {
        const Sum share = double(*window.mean) / window.span.size();
        if (window.d + 1 < pool.axis.out)
          span.end = std::min(span.end, span_of(window.d + 1).first);
        fill(window.line, pool.input_stride, span, pool.divides ? T(share) : *window.mean);
        if (part > 0 || window.d == 0) return;
        if (const Span before = span_of(window.d - 1); before.end > span.first) {
          const Sum other_share = double(window.mean[-pool.output_stride]) / before.size();
          window.line[span.first * pool.input_stride] = other_share + share;
        }
      });
}

template <class T, class Sum>
auto kernel_for(bool spreads) {
  return spreads ? spread_means<T, Sum> : take_means<T, Sum>;
}

}  // namespace

bool try_mean_pool(const Problem& problem, const Threads& threads) {
  const std::optional<MeanPool> pool = describe_mean_pool(problem);
  if (!pool) return false;
  const auto choose =
      problem.type == Scalar::float64 ? kernel_for<double, double>
      : problem.type == Scalar::float32
          ? kernel_for<float, float>
          : with_16_bit_type(problem.type, []<class T>(T) { return kernel_for<T, float>; });
  choose(pool->spreads)(*pool, threads);
  return true;
}

}  // namespace interp_ext::cpu
