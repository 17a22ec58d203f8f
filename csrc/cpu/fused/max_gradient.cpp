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

  MaxGradientWorker(const Sweep& sweep, const MaxGradientProblem& problem)
      : sweep(sweep), problem(problem) {}

  void operator()(const Tile& tile) const {
    for (int64_t plane = tile.planes.first; plane < tile.planes.end; ++plane) {
      for (const RowGroup& group : tile.groups) add_row(tile, plane, group.first_row);
    }
  }

  void add_row(const Tile& tile, int64_t plane, int64_t row) const {
    const int64_t pixel = tile.image * sweep.logits.pixels() + sweep.pixel(tile, plane, row);
    const int64_t* labels = problem.labels + pixel;
    const Sum* factors = static_cast<const Sum*>(problem.value_factors) + pixel;
    const LogitStrides strides = problem.gradient.strides;
    const Table::TapList planes = sweep.depth.taps(plane), rows = sweep.staging.taps(row);
    Sum* corner = static_cast<Sum*>(problem.gradient.data) + tile.image * strides.batch +
                  planes.first * strides.axes[0] + rows.first * strides.axes[1];
    for (int64_t i = 0; i < tile.columns.targets.size(); ++i) {
      if (labels[i] < 0 || labels[i] >= sweep.logits.classes) {
        throw std::out_of_range("Index " + std::to_string(labels[i]) + " is out of bounds for " +
                                std::to_string(sweep.logits.classes) + " classes");
      }
      const Table::TapList columns = tile.columns.table.taps(i);
      Sum* first = corner + labels[i] * strides.classes + columns.first * strides.axes[2];
      for (int64_t z = 0; z < planes.count; ++z) {
        for (int64_t y = 0; y < rows.count; ++y) {
          Sum* line = first + z * strides.axes[0] + y * strides.axes[1];
          const double factor = factors[i] * planes.weights[z] * rows.weights[y];
          for (int64_t x = 0; x < columns.count; ++x)
            line[x * strides.axes[2]] += Sum(factor * columns.weights[x]);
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
