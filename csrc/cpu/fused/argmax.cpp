#include "cpu/fused/contenders.h"
#include "cpu/fused/fused.h"
#include "cpu/fused/winners.h"
#include "cpu/simd/convert.h"

namespace interp_ext::cpu {
namespace {

template <class Sum>
class ArgmaxWorker {
 public:
  ArgmaxWorker(const Sweep& sweep, const ArgmaxProblem& problem)
      : sweep_(sweep), problem_(problem), rows_(sweep), contenders_(sweep) {
    labels_.reserve<Label>(kBlockVectors * sweep.pitch);
    values_.reserve<Sum>(kBlockVectors * sweep.pitch);
  }

  void operator()(const Tile& tile) {
    // Where most classes contend, as in noise, looking for those that do is not worth repeating.
    bool prunes = Contenders<Sum>::may_pay(sweep_);
    for (int64_t plane = tile.planes.first; plane < tile.planes.end; ++plane) {
      Tile part = tile;
      for (auto rest = tile.groups; !rest.empty(); rest = rest.subspan(part.groups.size())) {
        part.groups = Contenders<Sum>::first_part(rest);
        chosen_ = prunes ? contenders_.find(part, plane) : std::span<const int64_t>{};
        prunes = !chosen_.empty();
        if (!prunes) part.groups = rest;
        label_part(part, plane);
      }
    }
  }

 private:
  using Label = IntegerAs<Sum>;

  void label_part(const Tile& part, int64_t plane) {
    const int64_t width = part.columns.targets.size();
    rows_.start(part, plane, chosen_);
    for (const RowGroup& group : part.groups) {
      with_blend(group, rows_, [&](auto blend) { find_winners(blend, width); });
      for (int r = 0; r < group.rows; ++r) {
        const int64_t pixel = sweep_.pixel(part, plane, group.first_row + r);
        write_row(r, part.image * sweep_.logits.pixels() + pixel, width);
      }
    }
  }

  template <class Blend>
  __attribute__((noinline)) void find_winners(const Blend blend, int64_t width) {
    const std::span<const int64_t> classes = chosen_.empty() ? contenders_.all() : chosen_;
    const int64_t pitch = sweep_.pitch;
    const bool is_tame = rows_.is_tame();
    Label* labels = labels_.data<Label>();
    Sum* values = values_.data<Sum>();
    for (int64_t x = 0; x < width; x += Blend::kWidth) {
      Lookahead lookahead = rows_.look_ahead();
      Winners<Sum> winners;
      Block<Sum> logits;
      int64_t at = x;
      for (const int64_t& label : classes) {
        lookahead.fetch();
        blend(std::exchange(at, at + pitch), logits);
        winners.offer(logits, broadcast<Label>(label));
      }
      for (int64_t c = classes.size() - 1; !is_tame && c >= 0; --c) {
        blend(c * pitch + x, logits);
        winners.offer_nan(logits, broadcast<Label>(classes[c]));
      }
      for_block([&](int i) INTERP_LAMBDA {
        const int64_t place = Blend::row_of(i) * pitch + x + Blend::column_of(i);
        store_lanes(labels + place, winners.labels[i]);
        store_lanes(values + place, winners.values[i]);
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
  Contenders<Sum> contenders_;
  std::span<const int64_t> chosen_;  // The classes in `rows_`, or none for all.
  Buffer labels_, values_;           // For the rows of a group.
};

}  // namespace

void run_fused(const ArgmaxProblem& problem, const Threads& threads) {
  const auto sweep = Sweep::find(problem.logits, Sweep::Kind::forward, threads);
  with_sum_type(problem.logits, [&]<class Sum>(Sum) { sweep->run<ArgmaxWorker<Sum>>(problem); });
}

}  // namespace interp_ext::cpu
