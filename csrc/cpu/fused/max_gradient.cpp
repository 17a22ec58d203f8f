// Only the winning class of a pixel has a gradient. So this adds each pixel's to the few logits
// that it read, one number at a time, and takes no longer with more classes.
#include <stdexcept>
#include <string>

#include "cpu/fused/fused.h"
#include "cpu/fused/sweep.h"

namespace interp_ext::cpu {
namespace {

template <class Sum>
struct MaxGradientWorker {
  const Sweep& sweep;
  const MaxGradientProblem& problem;
  std::vector<double> sums;

  MaxGradientWorker(const Sweep& sweep, const MaxGradientProblem& problem)
      : sweep(sweep), problem(problem) {}

  void operator()(const Tile& tile) {
    for (int64_t plane = tile.planes.first; plane < tile.planes.end; ++plane) {
      // In this kind of sweep, each group is one row.
      for (const RowGroup& group : tile.groups) add_row(tile, plane, group.first_row);
    }
  }

  void add_row(const Tile& tile, int64_t plane, int64_t row) {
    const int64_t pixel = tile.image * sweep.logits.pixels() + sweep.pixel(tile, plane, row);
    const int64_t* labels = problem.labels + pixel;
    const Sum* factors = static_cast<const Sum*>(problem.value_factors) + pixel;
    const LogitStrides strides = problem.gradient.strides;
    const Table::TapList planes = sweep.depth.taps(plane), rows = sweep.staging.taps(row);
    Sum* corner = static_cast<Sum*>(problem.gradient.data) + tile.image * strides.batch +
                  planes.first * strides.axes[0] + rows.first * strides.axes[1];
    const Table& table = tile.columns.table;
    for (int64_t i = 0; i < table.size();) {
      const int64_t label = labels[i];
      if (label < 0 || label >= sweep.logits.classes) {
        throw std::out_of_range("Index " + std::to_string(label) + " is out of bounds for " +
                                std::to_string(sweep.logits.classes) + " classes");
      }
      // Neighbours that read the same logits are summed first. At a large ratio, adding them one by
      // one in float32 would drift.
      const Table::TapList columns = table.taps(i);
      sums.assign(columns.count, 0);
      for (; i < table.size() && labels[i] == label; ++i) {
        const Table::TapList next = table.taps(i);
        if (next.first != columns.first || next.count != columns.count) break;
        for (int64_t x = 0; x < next.count; ++x) sums[x] += factors[i] * next.weights[x];
      }
      Sum* first = corner + label * strides.classes + columns.first * strides.axes[2];
      for (int64_t z = 0; z < planes.count; ++z) {
        for (int64_t y = 0; y < rows.count; ++y) {
          Sum* line = first + z * strides.axes[0] + y * strides.axes[1];
          const double weight = planes.weights[z] * rows.weights[y];
          for (int64_t x = 0; x < columns.count; ++x)
            line[x * strides.axes[2]] += Sum(weight * sums[x]);
        }
      }
    }
  }
};

}  // namespace

void run_fused(const MaxGradientProblem& problem, const Threads& threads) {
  const auto sweep = Sweep::find(problem.logits, Sweep::Kind::scatter, threads);
  sweep->clear(problem.gradient);
  with_sum_type(problem.logits,
                [&]<class Sum>(Sum) { sweep->run<MaxGradientWorker<Sum>>(problem); });
}

}  // namespace interp_ext::cpu
