#include "cpu/fused/fused.h"
#include "cpu/fused/winners.h"
#include "cpu/simd/convert.h"

namespace interp_ext::cpu {
namespace {

template <class Sum>
class ArgmaxWorker {
 public:
  ArgmaxWorker(const Sweep& sweep, const ArgmaxProblem& problem)
      : sweep_(sweep), problem_(problem), rows_(sweep) {
    labels_.reserve<Label>(kBlockVectors * sweep.pitch);
    values_.reserve<Sum>(kBlockVectors * sweep.pitch);
  }

  void operator()(const Tile& tile) {
    const int64_t width = tile.columns.targets.size();
    for (int64_t plane = tile.planes.first; plane < tile.planes.end; ++plane) {
      rows_.start(tile, plane);
      for (const RowGroup& group : tile.groups) {
        with_blend(sweep_, group, rows_, taps_, [&](auto blend) { find_winners(blend, width); });
        for (int r = 0; r < group.rows; ++r) {
          const int64_t pixel = sweep_.pixel(tile, plane, group.first_row + r);
          write_row(r, tile.image * sweep_.logits.pixels() + pixel, width);
        }
      }
    }
  }

 private:
  using Label = IntegerAs<Sum>;

  template <class Blend>
  __attribute__((noinline)) void find_winners(const Blend blend, int64_t width) {
    const int64_t classes = sweep_.logits.classes, pitch = sweep_.pitch;
    const bool is_tame = rows_.is_tame();
    Label* labels = labels_.data<Label>();
    Sum* values = values_.data<Sum>();
    for (int64_t x = 0; x < width; x += Blend::kWidth) {
      Winners<Sum> winners;
      Block<Sum> logits;
      Lanes<Label> label{};
      for (int64_t at = x; at < classes * pitch; at += pitch, label += 1) {
        blend(at, logits);
        winners.offer(logits, label);
      }
      for (int64_t c = classes - 1; !is_tame && c >= 0; --c) {
        blend(c * pitch + x, logits);
        winners.offer_nan(logits, broadcast<Label>(c));
      }
      for_block([&](int i) INTERP_LAMBDA {
        const int64_t at = Blend::row_of(i) * pitch + x + Blend::column_of(i);
        store_lanes(labels + at, winners.labels[i]);
        store_lanes(values + at, winners.values[i]);
      });
    }
  }

  void write_row(int row, int64_t pixel, int64_t width) const {
    const auto write_labels = [&]<class T>(T) {
      std::copy_n(labels_.data<Label>() + row * sweep_.pitch, width,
                  static_cast<T*>(problem_.labels) + pixel);
    };
    if (problem_.label_size == 1) write_labels(uint8_t{});
    if (problem_.label_size == 2) write_labels(int16_t{});
    if (problem_.label_size == 4) write_labels(int32_t{});
    if (problem_.label_size == 8) write_labels(int64_t{});
    if (!problem_.values) return;

    const auto write_values = [&]<class T>(T) {
      convert_run(values_.data<Sum>() + row * sweep_.pitch,
                  static_cast<T*>(problem_.values) + pixel, width);
    };
    with_logit_type<Sum>(sweep_.logits, write_values);
  }

  const Sweep& sweep_;
  const ArgmaxProblem& problem_;
  LogitRows<Sum> rows_;
  GroupTaps<Sum> taps_;
  Buffer labels_, values_;  // For the rows of a group.
};

}  // namespace

void run_fused(const ArgmaxProblem& problem, const Threads& threads) {
  const Sweep sweep(problem.logits, Sweep::Kind::forward, threads);
  with_sum_type(problem.logits, [&]<class Sum>(Sum) { sweep.run<ArgmaxWorker<Sum>>(problem); });
}

}  // namespace interp_ext::cpu
