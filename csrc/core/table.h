// The taps of one axis, written out. Each step repacks them in the form that its kernel reads.
#pragma once

#include <vector>

#include "core/taps.h"

namespace interp_ext {

inline Span overlap(Span a, Span b) { return {std::max(a.first, b.first), std::min(a.end, b.end)}; }

struct Table {
  // A target's taps, without zero weights at either end: multiplying by those would spread NaN.
  struct TapList {
    int64_t first, count;
    const double* weights;
  };

  std::vector<Span> windows;  // One for each target, perhaps empty. Starts and ends never decrease.
  std::vector<int64_t> starts;  // Where each window's weights start in `weights`.
  std::vector<double> weights;

  int64_t size() const { return windows.size(); }
  Span sources() const { return {windows.front().first, windows.back().end}; }

  TapList taps(int64_t target) const {
    TapList list{windows[target].first, windows[target].size(), weights.data() + starts[target]};
    while (list.count > 0 && list.weights[list.count - 1] == 0) --list.count;
    for (; list.count > 0 && *list.weights == 0; --list.count) ++list.first, ++list.weights;
    return list;
  }

  // How many sources lie in at least one window.
  int64_t sources_used() const;
  // Renumbers the sources so that those in use are consecutive, and returns their old numbers.
  std::vector<int64_t> compact();
  // For sources that are all one value: each target becomes one tap on source 0.
  void collapse();
};

// The rows `targets` of the axis's matrix, or of its transpose.
Table make_table(const Axis& axis, bool adjoint, Span targets);

// The rows `inputs` of the transpose of `forward`, whose first row is the output `first_output`.
Table transposed(const Table& forward, int64_t first_output, Span inputs);

// One resize after another, as one table. `first` has a row for each of last.sources().
Table composed(const Table& first, const Table& last);

// For a nearest filter, the input that each of `targets` copies.
std::vector<int64_t> nearest_indices(const Axis& axis, Span targets);

// The precision of the fixed-point weights that some outputs allow. An axis gets the lowest of all.
int fraction_bits(const Table& table);
int fraction_bits(const Axis& axis, Span outputs);

}  // namespace interp_ext
