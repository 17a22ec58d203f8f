#include "cpu/plan/chain.h"

#include <algorithm>

#include "cpu/plan/costs.h"
#include "cpu/steps/convert.h"
#include "cpu/steps/fixed_point.h"
#include "cpu/steps/index_select.h"
#include "cpu/steps/two_tap_2d.h"
#include "cpu/steps/vertical.h"

namespace interp_ext::cpu {
namespace {

class ChainBuilder {
 public:
  ChainBuilder(Slots& slots, const Problem& problem, Summation summation, SumOrder order)
      : slots_(slots),
        type_(problem.type),
        element_size_(problem.element_size),
        summation_(summation),
        sum_order_(order) {
    for (int s = 0; s < kSlots; ++s) {
      lengths_[s] = slots[s].source_length;
      if (!slots[s].resized()) continue;
      chain_.row_slot = s;
      ++axes_;
      chain_.skips |= std::ssize(slots[s].table.weights) < lengths_[s] * 0.8;
    }
    const Volumes volumes = volumes_of(problem);
    chain_.traffic = (volumes.source + volumes.target) * element_size_;
    chain_.growth = volumes.target / volumes.source;
    channels_ = product(lengths_, chain_.row_slot + 1);
    chain_.transposes = slots[kSlots - 1].source_stride > kCacheLine / 2;
  }

  Chain copy() && {
    SlotIndices indices;
    for (int s = 0; s < kSlots; ++s) {
      indices[s] = std::move(slots_[s].indices);
      lengths_[s] = slots_[s].target_length;
    }
    const int row = chain_.row_slot;
    const bool shuffles =
        axes_ > 0 && is_dense(&Slot::source_stride, row + 1) && is_dense(&Slot::target_stride, row);
    const PixelRow pixels{row, channels_ * element_size_, slots_[row].source_stride,
                          slots_[row].source_length};
    if (shuffles && pixels.pixel_bytes < kVectorBytes) chain_.row_granule = kGranule;
    // A long row that repeats is copied from its twin, which must then be in the same tile.
    if (row > 0 && lengths_[row - 1] > slots_[row - 1].source_length &&
        pixels.pixel_bytes >= kVectorBytes && product(lengths_, row) * element_size_ >= kLongCopy) {
      chain_.scratch_budget = kLevel2Bytes / 2;
    }
    const double elements = product(lengths_);
    const double read = std::min(elements * kCacheLine, source_elements() * element_size_);
    add(shuffles ? make_index_select(std::move(indices), pixels)
                 : make_index_select(std::move(indices)),
        elements / std::max<int64_t>(4, channels_) + (read + elements * element_size_) / 32);
    return std::move(chain_);
  }

  Chain filter() && {
    const bool fixed_point = chain_.fixed_point = summation_.method == Method::fixed_point;
    sum_ = fixed_point                            ? Scalar::uint8
           : summation_.method == Method::float64 ? Scalar::float64
                                                  : Scalar::float32;
    if (fixed_point) chain_.scratch_budget *= 8;
    if (!fixed_point && add_two_tap_2d()) return std::move(chain_);

    const RowFormat format{channels_, rows_at_hand(), sum_, sum_order_};
    std::optional<Costs> costs(std::in_place, slots_, chain_.row_slot, chain_.traffic, type_,
                               format);
    const bool picks = costs->selecting_pays(lengths_);
    SlotIndices used;
    if (picks) {
      used = compact_sources();
      costs.emplace(slots_, chain_.row_slot, chain_.traffic, type_, format);
    }
    const Order order = costs->best_order(lengths_, !picks).order;
    const int row = chain_.row_slot, first = order.front(), last = order.back();
    Stage row_stage = make_row_stage(format, costs->row_cycles());
    const bool takes_rows = row_stage.step != nullptr;
    const auto is_across = [&](int s) { return takes_rows && s == row; };
    // A row is filtered across as one piece of memory; blending needs only the innermost slot so.
    const auto dense_from = [&](int s) { return is_across(s) ? row : kSlots - 1; };
    const bool widens = is_across(first) || !vertical_reads(type_, sum_);
    const bool narrows = is_across(last) || !vertical_writes(type_, sum_);
    const bool scatters = !is_dense(&Slot::target_stride, dense_from(last));

    if (picks || !is_dense(&Slot::source_stride, dense_from(first))) {
      add(make_index_select(std::move(used)), product(lengths_));
    }
    if (widens) convert_to(sum_, *costs);
    for (const int s : order) {
      const Slot& slot = slots_[s];
      const Scalar to = s == last && !narrows ? type_ : sum_;
      const double cycles = costs->filtering(lengths_, s);
      if (is_across(s)) {
        Stage& stage = add(std::move(row_stage.step), cycles, s);
        stage.rows_at_once = row_stage.rows_at_once;
        stage.transposes_rows = row_stage.transposes_rows;
        chain_.row_granule = stage.transposes_rows ? 1 : kGranule;
      } else if (fixed_point) {
        add(make_fixed_point_vertical(slot.table, s, slot.fraction_bits), cycles, s);
      } else if (to == sum_ && costs->streams(lengths_, s)) {
        add(make_vertical_streaming(slot.table, s, current_, sum_), cycles, s).streams = true;
      } else {
        add(make_vertical(slot.table, s, current_, sum_, to), cycles, s);
      }
      current_ = to;
      lengths_[s] = slot.target_length;
    }
    convert_to(type_, *costs);
    if (scatters) add(make_index_select({}), product(lengths_));
    return std::move(chain_);
  }

 private:
  Stage& add(StepPointer step, double cycles, int slot = -1) {
    const int size = current_ == type_ ? element_size_ : size_of(current_);
    return chain_.stages.emplace_back(Stage{std::move(step), slot, size, cycles});
  }

  bool add_two_tap_2d() {
    const Slot &rows = slots_[kSlots - 3], &columns = slots_[kSlots - 2];
    if (axes_ != 2 || !rows.resized() || !columns.resized() ||
        !is_dense(&Slot::source_stride, kSlots - 1) ||
        !is_dense(&Slot::target_stride, kSlots - 1)) {
      return false;
    }
    StepPointer step = make_two_tap_2d(rows.table, columns.table, channels_, type_, sum_);
    if (!step) return false;
    const double pixels =
        product(lengths_, 0, kSlots - 3) * rows.target_length * columns.target_length;
    add(std::move(step), pixels * (2 + 3 * ceil_div(channels_ * size_of(sum_), kVectorBytes)));
    chain_.row_granule = 1;
    return true;
  }

  void convert_to(Scalar type, const Costs& costs) {
    if (type == current_) return;
    add(make_convert(current_, type, summation_.byte_bias), costs.converting(lengths_));
    current_ = type;
  }

  double source_elements() const {
    double elements = 1;
    for (const Slot& slot : slots_) elements *= slot.source_length;
    return elements;
  }

  // Whether the slots from `first` inwards are one piece of memory.
  bool is_dense(int64_t Slot::* stride, int first) const {
    const auto length =
        stride == &Slot::source_stride ? &Slot::source_length : &Slot::target_length;
    int64_t bytes = element_size_;
    for (int s = kSlots - 1; s >= first; bytes *= slots_[s--].*length) {
      if (slots_[s].*length > 1 && slots_[s].*stride != bytes) return false;
    }
    return true;
  }

  // Planes count only where there is no other axis, so that a batch of images gives the bits of
  // its samples.
  double rows_at_hand() const {
    double rows = 1;
    for (const Slot& slot : std::span(slots_).first(chain_.row_slot)) {
      if (slot.resized() || axes_ == 1) rows *= std::min(slot.source_length, slot.target_length);
    }
    return rows;
  }

  // Has no step where blending is fastest.
  Stage make_row_stage(const RowFormat& format, const Costs::RowCycles& cycles) const {
    const int s = chain_.row_slot;
    const Table& table = slots_[s].table;
    if (const double other = std::min(cycles.columns, cycles.blend); cycles.across < other) {
      if (StepPointer step = make_horizontal_permute(table, s, format, other))
        return {.step = std::move(step), .rows_at_once = 4};
    }
    if (cycles.blend <= cycles.columns) return {};
    return {.step = sum_ == Scalar::uint8
                        ? make_fixed_point_horizontal(table, s, slots_[s].fraction_bits)
                        : make_horizontal_transpose(table, s, sum_),
            .rows_at_once = transposed_rows(sum_),
            .transposes_rows = true};
  }

  // Renumbers the sources of sparsely read slots, and returns the old numbers of those in use.
  SlotIndices compact_sources() {
    SlotIndices used;
    for (int s = 0; s < kSlots; ++s) {
      const int64_t length = selected_length(slots_[s]);
      if (length == lengths_[s]) continue;
      used[s] = slots_[s].table.compact();
      lengths_[s] = slots_[s].source_length = length;
    }
    return used;
  }

  Slots& slots_;
  const Scalar type_;
  const int element_size_;
  const Summation summation_;
  const SumOrder sum_order_;
  Scalar sum_ = type_, current_ = type_;
  Lengths lengths_;  // After the stages so far.
  int64_t channels_;
  int axes_ = 0;
  Chain chain_;
};

}  // namespace

Chain make_chain(Slots& slots, const Problem& problem, Summation summation, SumOrder order) {
  ChainBuilder builder(slots, problem, summation, order);
  return summation.method == Method::copy ? std::move(builder).copy() : std::move(builder).filter();
}

}  // namespace interp_ext::cpu
