#include "cpu/direct/few_lines.h"

#include <algorithm>

#include "core/integers.h"
#include "core/known_axis.h"
#include "core/table.h"
#include "cpu/runtime/buffer.h"
#include "cpu/simd/convert.h"
#include "cpu/simd/reduce.h"

namespace interp_ext::cpu {
namespace {

constexpr double kChunkTaps = 2048;
constexpr int64_t kTapsPerThread = 4096;
// A plan holds each target's window whole. Where that is this long, it saves memory to take more
// lines here. With more still, the window is small beside the source.
constexpr double kLongWindow = 1 << 16;
constexpr int kMostLines = 64;

struct FewLines {
  explicit FewLines(const Problem& problem) : problem(problem) {
    from[0] = to[0] = 0;
    for (const Dim& dim : std::span(problem.dims, problem.rank)) {
      if (dim.axis != kUnchanged) {
        along = dim;
        continue;
      }
      for (int i = lines; i < lines * dim.target_length; ++i) {
        from[i] = from[i - lines] + dim.source_stride;
        to[i] = to[i - lines] + dim.target_stride;
      }
      lines *= dim.target_length;
    }
  }

  template <class T>
  const T* source(int line) const {
    return static_cast<const T*>(problem.source) + from[line];
  }

  template <class T>
  T* target(int line) const {
    return static_cast<T*>(problem.target) + to[line];
  }

  const Problem& problem;
  Dim along;
  int lines = 1;
  int64_t from[kMostLines], to[kMostLines];  // Where each line starts.
};

template <class Sum>
INTERP_INLINE Sum add_tap(Sum sum, Sum weight, Sum value) {
  return weight == 0 ? sum : multiply_add(weight, value, sum);
}

// Nearest, where each source is repeated so often that finding its last target beats listing all.
template <class Element>
void repeat(const FewLines& few, Span targets) {
  const Axis& axis = few.problem.axes[0];
  for (int64_t first = targets.first, end; first < targets.end; first = end) {
    const int64_t index = with_coordinate_type(
        axis, [&]<class Real>(Real) { return nearest_index<Real>(axis, first); });
    end = std::min(targets.end, readers_of(axis, {index, index + 1}).end);
    for (int line = 0; line < few.lines; ++line) {
      const Element value = few.source<Element>(line)[index * few.along.source_stride];
      fill(few.target<Element>(line), 1, {first, end}, value);
    }
  }
}

template <int kBytes>
void copy(const FewLines& few, Span targets, Buffer&) {
  using Element = std::array<char, kBytes>;
  if (has_long_repeats(few.problem))
    return repeat<typename at::vec::int_of_size<kBytes>::type>(few, targets);
  const std::vector<int64_t> indices = nearest_indices(few.problem.axes[0], targets);
  const Dim along = few.along;
  for (int line = 0; line < few.lines; ++line) {
    const Element* from = few.source<Element>(line);
    Element* to = few.target<Element>(line) + targets.first * along.target_stride;
    for (const int64_t index : indices) {
      *to = from[index * along.source_stride];
      to += along.target_stride;
    }
  }
}

// Calls tap(k) for each k of a window, with the usual lengths unrolled.
template <class Tap>
INTERP_INLINE void for_each_tap(int64_t length, Tap tap) {
  if (length == 2) return tap(0), tap(1);
  if (length == 1) return tap(0);
  for (int64_t k = 0; k < length; ++k) tap(k);
}

// The forward direction: each target sums its window.
template <class T, class Sum>
void gather(const FewLines& few, Span targets, Buffer&) {
  const Table table = make_table(few.problem.axes[0], false, targets);
  const Dim along = few.along;
  for (int line = 0; line < few.lines; ++line) {
    const T* from = few.source<T>(line);
    T* to = few.target<T>(line) + targets.first * along.target_stride;
    const double* weights = table.weights.data();
    for (const Span window : table.windows) {
      Sum sum = 0;
      for_each_tap(window.size(), [&](int64_t k) {
        sum = add_tap<Sum>(sum, weights[k], from[(window.first + k) * along.source_stride]);
      });
      *to = sum;
      to += along.target_stride;
      weights += window.size();
    }
  }
}

// Sums that start at 0, for `targets` in each line. A spare one at either end takes the taps of
// scatter_pairs that fall just outside.
template <class T, class Sum>
class LineSums {
 public:
  LineSums(const FewLines& few, Span targets, Buffer& scratch)
      : few_(few), targets_(targets), sums_(scratch.zeros<Sum>(few.lines * (targets.size() + 2))) {}

  Sum* of(int line) const { return sums_ + line * (targets_.size() + 2) + 1; }

  void store() const {
    const int64_t stride = few_.along.target_stride;
    for (int line = 0; line < few_.lines; ++line) {
      T* to = few_.target<T>(line) + targets_.first * stride;
      if (stride == 1) {
        convert_run(of(line), to, targets_.size());
      } else {
        for (int64_t i = 0; i < targets_.size(); ++i) to[i * stride] = of(line)[i];
      }
    }
  }

 private:
  const FewLines& few_;
  const Span targets_;
  Sum* const sums_;
};

// Calls add(sums, from, taps) for each line and each piece of the sources that `targets` need,
// where `taps` is what describe(piece) returns.
template <class T, class Sum, class Describe, class Add>
INTERP_INLINE void sum_pieces(const FewLines& few, Span targets, Buffer& scratch, Describe describe,
                              Add add) {
  const Axis& axis = few.problem.axes[0];
  const Span sources = readers_of(axis, targets);
  const int64_t piece = std::ceil(kChunkTaps / window_bound(axis));
  const LineSums<T, Sum> sums(few, targets, scratch);
  for (int64_t d = sources.first; d < sources.end; d += piece) {
    const auto taps = describe(axis, Span{d, std::min(d + piece, sources.end)});
    for (int line = 0; line < few.lines; ++line) {
      add(sums.of(line), few.source<T>(line) + d * few.along.source_stride, taps);
    }
  }
  sums.store();
}

// The adjoint: each source is added to the targets in its forward window.
template <class T, class Sum>
void scatter(const FewLines& few, Span targets, Buffer& scratch) {
  const auto describe = [](const Axis& axis, Span piece) { return make_table(axis, false, piece); };
  const auto add = [targets, stride = few.along.source_stride](Sum* sums, const T* from,
                                                               const Table& table) {
    const double* weights = table.weights.data();
    for (const Span window : table.windows) {
      const Sum value = *from;
      const Span part = overlap(window, targets);
      const double* weight = weights + (part.first - window.first);
      Sum* first = sums + (part.first - targets.first);
      for_each_tap(part.size(),
                   [&](int64_t k) { first[k] = add_tap<Sum>(first[k], weight[k], value); });
      from += stride;
      weights += window.size();
    }
  };
  sum_pieces<T, Sum>(few, targets, scratch, describe, add);
}

// The gradient of nearest needs no weights.
template <class T, class Sum>
void scatter_nearest(const FewLines& few, Span targets, Buffer& scratch) {
  const auto add = [targets, stride = few.along.source_stride](
                       Sum* sums, const T* from, const std::vector<int64_t>& indices) {
    for (const int64_t index : indices) sums[index - targets.first] += Sum(*from), from += stride;
  };
  sum_pieces<T, Sum>(few, targets, scratch, nearest_indices, add);
}

bool has_linear_pairs(const Axis& axis) {
  return regular_length(axis) == 2 && axis.in > 1 && axis.in <= INT32_MAX &&
         axis.precision != Precision::float64_floored_in_float32;
}

// The taps of linear without antialiasing, in a layout that is three times as fast to fill as a
// Table. Past an edge the weights are 1 and 0, and the right tap may then lie outside the input.
template <class Weight>
struct LinearPairs {
  static constexpr int kMost = 1024;

  LinearPairs(const Axis& any_axis, Span outputs) : count(outputs.size()) {
    with_known_axis(any_axis, [this, outputs]<class Real>(const Axis axis, Real) {
      const Real start = outputs.first, last = axis.in - 1;
      const int size = outputs.size();
      // Two loops, because in a single one GCC would branch on the clamping and not vectorise.
      Real xs[kMost];
      for (int i = 0; i < size; ++i) {
        const Real x = coordinate_of(axis, start + Real(i) + Real(axis.pre), axis.post);
        xs[i] = std::min(std::max(x, Real(0)), last);
      }
      for (int i = 0; i < size; ++i) {
        first[i] = xs[i];
        const Real fraction = xs[i] - Real(first[i]);
        left[i] = triangle(fraction);
        right[i] = triangle(1 - fraction);
      }
    });
  }

  int count;
  int32_t first[kMost];
  Weight left[kMost], right[kMost];
};

template <class T, class Sum>
void gather_pairs(const FewLines& few, Span targets, Buffer&) {
  const Dim along = few.along;
  for (int64_t d = targets.first; d < targets.end; d += LinearPairs<Sum>::kMost) {
    const LinearPairs<Sum> pairs(few.problem.axes[0],
                                 {d, std::min(targets.end, d + LinearPairs<Sum>::kMost)});
    for (int line = 0; line < few.lines; ++line) {
      const T* from = few.source<T>(line);
      T* to = few.target<T>(line) + d * along.target_stride;
      for (int i = 0, count = pairs.count; i < count; ++i, to += along.target_stride) {
        const T* left = from + pairs.first[i] * along.source_stride;
        const Sum sum = multiply_add<Sum>(pairs.left[i], *left, 0);
        *to = pairs.right[i] == 0
                  ? sum
                  : multiply_add<Sum>(pairs.right[i], left[along.source_stride], sum);
      }
    }
  }
}

template <class T, class Sum>
void scatter_pairs(const FewLines& few, Span targets, Buffer& scratch) {
  static_assert(kChunkTaps / 2 <= LinearPairs<Sum>::kMost);
  const auto describe = [](const Axis& axis, Span piece) { return LinearPairs<Sum>(axis, piece); };
  const auto add = [targets, stride = few.along.source_stride](Sum* sums, const T* from,
                                                               const LinearPairs<Sum>& pairs) {
    for (int i = 0, count = pairs.count; i < count; ++i, from += stride) {
      Sum* sum = sums + (pairs.first[i] - targets.first);
      const Sum value = *from;
      sum[0] = multiply_add<Sum>(pairs.left[i], value, sum[0]);
      if (pairs.right[i] != 0) sum[1] = multiply_add<Sum>(pairs.right[i], value, sum[1]);
    }
  };
  sum_pieces<T, Sum>(few, targets, scratch, describe, add);
}

using Kernel = void(const FewLines&, Span, Buffer&);

template <class T, class Sum>
Kernel* filter(const Problem& problem) {
  if (has_linear_pairs(problem.axes[0])) {
    return problem.adjoint ? scatter_pairs<T, Sum> : gather_pairs<T, Sum>;
  }
  if (problem.adjoint && is_nearest(problem.axes[0].filter)) return scatter_nearest<T, Sum>;
  return problem.adjoint ? scatter<T, Sum> : gather<T, Sum>;
}

// Returns null for combinations that are too rare to have a kernel here.
Kernel* choose_kernel(const Problem& problem) {
  const Method method = choose_summation(problem).method;
  if (method == Method::copy) {
    const int size = problem.element_size;
    return size == 1   ? copy<1>
           : size == 2 ? copy<2>
           : size == 4 ? copy<4>
           : size == 8 ? copy<8>
                       : nullptr;
  }
  if (problem.type == Scalar::float64) return filter<double, double>(problem);
  if (problem.type == Scalar::float32) {
    return method == Method::float64 ? filter<float, double>(problem)
                                     : filter<float, float>(problem);
  }
  if (method != Method::float32 || problem.type == Scalar::uint8) return nullptr;
  return with_16_bit_type(problem.type, [&]<class T>(T) { return filter<T, float>(problem); });
}

}  // namespace

bool has_few_lines(const Problem& problem) {
  if (problem.axis_count != 1) return false;
  double lines = 1;
  for (const Dim& dim : std::span(problem.dims, problem.rank)) {
    if (dim.axis == kUnchanged) lines *= dim.target_length;
  }
  const Axis& axis = problem.axes[0];
  const bool has_long_windows = problem.adjoint && axis.out >= kLongWindow * axis.in;
  return lines <= (has_long_windows ? kMostLines : kFewLines) && choose_kernel(problem);
}

bool has_long_repeats(const Problem& problem) {
  const Axis& axis = problem.axes[0];
  if (problem.adjoint || !is_nearest(axis.filter) || axis.step > 1.0 / 64) return false;
  return std::ranges::any_of(std::span(problem.dims, problem.rank), [](const Dim& dim) {
    return dim.axis != kUnchanged && dim.target_stride == 1;
  });
}

void resize_few_lines(const Problem& problem, const Threads& threads) {
  const FewLines few(problem);
  Kernel* kernel = choose_kernel(problem);
  const Axis& axis = problem.axes[0];
  const int64_t length = few.along.target_length, window = window_bound(axis);
  const double taps = std::max<double>(length, double(axis.out) * window);
  const int64_t shares =
      std::min<int64_t>(length, threads.worth(taps * few.lines / kTapsPerThread));
  // In the adjoint, a chunk computes every window that it touches in full, so it should be several
  // windows long.
  const int64_t least = problem.adjoint ? 4 * window : 1;
  const int64_t chunk = std::max<int64_t>(length * kChunkTaps / taps, least);
  const auto run = [&](int64_t first_share, int64_t end_share) {
    Buffer scratch;
    const int64_t each = ceil_div(length, shares), end = std::min(length, end_share * each);
    for (int64_t first = first_share * each; first < end; first += chunk) {
      kernel(few, {first, std::min(end, first + chunk)}, scratch);
    }
  };
  shares == 1 ? run(0, 1) : threads.share(shares, run);
}

}  // namespace interp_ext::cpu
