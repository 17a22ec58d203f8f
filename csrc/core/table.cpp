#include "core/table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

#include "core/fixed_point.h"
#include "core/known_axis.h"

namespace interp_ext {
namespace {

// Writes what Taps::write_weights would, bit for bit, for antialiasing that drops the taps past an
// edge. Windows are often shorter than a vector, so this works on the same tap of many outputs at
// once.
template <class Real, Filter kFilter>
void fill_antialiased(const Axis& any_axis, Span outputs, Table& table) {
  constexpr int kAtOnce = 16;
  Axis axis = any_axis;
  axis.filter = kFilter, axis.antialias = true;  // As they were, but now the compiler knows.
  const Real inverse_stretch = 1 / Real(axis.stretch), cubic_a = axis.cubic_a;
  std::vector<std::array<Real, kAtOnce>> raw(window_bound(axis));
  Real sources[kAtOnce] = {}, ends[kAtOnce] = {}, centres[kAtOnce] = {}, divisors[kAtOnce];
  for (int64_t first = 0, start = 0; first < outputs.size(); first += kAtOnce) {
    const int count = std::min<int64_t>(kAtOnce, outputs.size() - first);
    int64_t longest = 0;
    for (int i = 0; i < count; ++i) {
      const Taps<Real> taps(axis, outputs.first + first + i);
      const int64_t from = taps.window.first, end = taps.window.end;
      table.windows[first + i].first = from, table.windows[first + i].end = end;
      table.starts[first + i] = std::exchange(start, start + end - from);
      sources[i] = from, ends[i] = end, centres[i] = taps.centre();
      longest = std::max(longest, end - from);
    }
    double sums[kAtOnce] = {};
    for (int64_t k = 0; k < longest; ++k) {
#pragma GCC unroll 1
      for (int i = 0; i < kAtOnce; ++i) {
        const Real distance = (sources[i] - centres[i] + Real(0.5)) * inverse_stretch;
        const Real weight = filter_value(kFilter, distance, cubic_a);
        sums[i] += raw[k][i] = sources[i] < ends[i] ? weight : 0;
        sources[i] += 1;
      }
    }
    for (int i = 0; i < kAtOnce; ++i) divisors[i] = Taps<Real>::divisor(sums[i]);
    for (int64_t k = 0; k < longest; ++k) {
      for (int i = 0; i < kAtOnce; ++i) raw[k][i] /= divisors[i];
    }
    for (int i = 0; i < count; ++i) {
      double* weights = table.weights.data() + table.starts[first + i];
      const int64_t length = table.windows[first + i].size();
#pragma GCC unroll 1
      for (int64_t k = 0; k < length; ++k) weights[k] = length == 1 ? 1 : raw[k][i];
    }
  }
}

// Returns false, having done nothing, for any other kind of axis.
bool try_fill_antialiased(const Axis& axis, Span outputs, Table& table) {
  constexpr int64_t kLongestWindow = 256;
  if (!axis.antialias || axis.border != Border::drop || axis.filter > Filter::lanczos ||
      is_nearest(axis.filter) || window_bound(axis) > kLongestWindow) {
    return false;
  }
  with_coordinate_type(axis, [&]<class Real>(Real) {
    const auto fill = axis.filter == Filter::linear  ? fill_antialiased<Real, Filter::linear>
                      : axis.filter == Filter::cubic ? fill_antialiased<Real, Filter::cubic>
                                                     : fill_antialiased<Real, Filter::lanczos>;
    fill(axis, outputs, table);
  });
  return true;
}

void fill_any(const Axis& any_axis, Span outputs, Table& table) {
  Span* windows = table.windows.data();
  int64_t* starts = table.starts.data();
  double* weights = table.weights.data();
  with_known_axis(any_axis, [=]<class Real>(const Axis axis, Real) {
    // Windows away from the edges all have this length, and are filled by a faster loop.
    const int length = regular_length(axis);
    const auto is_regular = [&](int64_t i) {
      return Taps<Real>(axis, outputs.first + i).window.size() == length;
    };
    int64_t start = 0, regular_end = length ? outputs.size() : 0;
    while (regular_end > 0 && !is_regular(regular_end - 1)) --regular_end;
    for (int64_t i = 0; i < outputs.size();) {
      if (i < regular_end && is_regular(i)) {
        // This loop vectorises.
#pragma GCC ivdep
        for (int64_t n = 0; n < regular_end - i; ++n) {
          const int64_t first = write_regular_weights<Real>(axis, outputs.first + i + n,
                                                            weights + start + n * length);
          windows[i + n].first = first;
          windows[i + n].end = first + length;
          starts[i + n] = start + n * length;
        }
        start += (regular_end - i) * length;
        i = regular_end;
        continue;
      }
      const Taps<Real> taps(axis, outputs.first + i);
      taps.write_weights(weights + start);
      windows[i].first = taps.window.first, windows[i].end = taps.window.end;
      starts[i++] = std::exchange(start, start + taps.window.size());
    }
  });
}

Table forward_table(const Axis& axis, Span outputs) {
  Table table;
  table.windows.resize(outputs.size());
  table.starts.resize(outputs.size());
  table.weights.resize(outputs.size() * window_bound(axis));
  if (!try_fill_antialiased(axis, outputs, table)) fill_any(axis, outputs, table);
  if (table.size() > 0) table.weights.resize(table.starts.back() + table.windows.back().size());
  return table;
}

// The forward table of `pool`, with each window cut down to `inputs`. All weights of a window are
// equal, so the parts that are cut off need never be computed.
Table pooling_table(const Axis& axis, Span outputs, Span inputs) {
  Table table;
  for (int64_t d = outputs.first; d < outputs.end; ++d) {
    const Taps<double> taps(axis, d);
    table.windows.push_back(overlap(taps.window, inputs));
    table.starts.push_back(table.weights.size());
    table.weights.insert(table.weights.end(), table.windows.back().size(), 1 / taps.total());
  }
  return table;
}

// Builds the forward table of the outputs that read `inputs`, and transposes it.
Table adjoint_table(const Axis& axis, Span inputs) {
  const Span outputs = readers_of(axis, inputs);
  const bool cuts_windows = axis.filter == Filter::pool && inputs.size() < axis.in;
  return transposed(
      cuts_windows ? pooling_table(axis, outputs, inputs) : forward_table(axis, outputs),
      outputs.first, inputs);
}

}  // namespace

int64_t Table::sources_used() const {
  int64_t used = 0, end = 0;
  for (const Span& window : windows) {
    used += window.end - std::max(window.first, end);
    end = window.end;
  }
  return used;
}

std::vector<int64_t> Table::compact() {
  std::vector<int64_t> used;
  used.reserve(sources_used());
  int64_t end = 0;
  for (Span& window : windows) {
    for (int64_t j = std::max(window.first, end); j < window.end; ++j) used.push_back(j);
    end = window.end;
    window = {int64_t(used.size()) - window.size(), int64_t(used.size())};
  }
  return used;
}

void Table::collapse() {
  std::vector<double> sums(size());
  for (int64_t i = 0; i < size(); ++i) {
    const TapList list = taps(i);
    sums[i] = std::accumulate(list.weights, list.weights + list.count, 0.0);
    windows[i] = {0, 1};
    starts[i] = i;
  }
  weights = std::move(sums);
}

Table make_table(const Axis& axis, bool adjoint, Span targets) {
  return adjoint ? adjoint_table(axis, targets) : forward_table(axis, targets);
}

Table transposed(const Table& forward, int64_t first_output, Span inputs) {
  Table table;
  table.windows.resize(inputs.size());
  table.starts.resize(inputs.size());
  table.weights.reserve(forward.weights.size());
  Span rows{0, 0};
  for (int64_t j = inputs.first; j < inputs.end; ++j) {
    while (rows.first < forward.size() && forward.windows[rows.first].end <= j) ++rows.first;
    while (rows.end < forward.size() && forward.windows[rows.end].first <= j) ++rows.end;
    table.windows[j - inputs.first] = {first_output + rows.first, first_output + rows.end};
    table.starts[j - inputs.first] = table.weights.size();
    for (int64_t d = rows.first; d < rows.end; ++d) {
      table.weights.push_back(forward.weights[forward.starts[d] + j - forward.windows[d].first]);
    }
  }
  return table;
}

Table composed(const Table& first, const Table& last) {
  const int64_t origin = last.sources().first;
  Table table;
  for (int64_t d = 0; d < last.size(); ++d) {
    const Span window{first.windows[last.windows[d].first - origin].first,
                      first.windows[last.windows[d].end - 1 - origin].end};
    table.windows.push_back(window);
    table.starts.push_back(table.weights.size());
    table.weights.resize(table.weights.size() + window.size());
    const Table::TapList outer = last.taps(d);
    for (int64_t k = 0; k < outer.count; ++k) {
      const Table::TapList inner = first.taps(outer.first + k - origin);
      double* weights = table.weights.data() + table.starts[d] + (inner.first - window.first);
      for (int64_t j = 0; j < inner.count; ++j) weights[j] += outer.weights[k] * inner.weights[j];
    }
  }
  return table;
}

std::vector<int64_t> nearest_indices(const Axis& any_axis, Span targets) {
  std::vector<int64_t> indices(targets.size());
  with_known_axis(any_axis, [targets, index = indices.data()]<class Real>(const Axis axis, Real) {
    for (int64_t d = targets.first; d < targets.end; ++d)
      index[d - targets.first] = nearest_index<Real>(axis, d);
  });
  return indices;
}

int fraction_bits(const Table& table) {
  // Bit patterns order as positive doubles do, and unlike those their maximum vectorises.
  int64_t largest = 0;
  for (const double weight : table.weights)
    largest = std::max(largest, std::bit_cast<int64_t>(weight));
  return fraction_bits(std::bit_cast<double>(largest));
}

int fraction_bits(const Axis& axis, Span outputs) {
  // Goes through the axis in pieces, because its whole table may be too large to hold.
  const int64_t piece = std::max<int64_t>(1, (1 << 14) / window_bound(axis));
  int bits = kMostFractionBits;
  for (int64_t d = outputs.first; d < outputs.end; d += piece) {
    bits = std::min(bits, fraction_bits(make_table(axis, false, overlap({d, d + piece}, outputs))));
  }
  return bits;
}

}  // namespace interp_ext
