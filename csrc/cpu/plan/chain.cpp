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

// Shuffling and permuting need a table with an entry for each byte, dword or channel of a pixel.
// From this many, it takes as many rows for each entry to repay making the table.
constexpr int64_t kManyEntries = 4;

class ChainBuilder {
 public:
  ChainBuilder(Slots& slots, const Problem& problem, Summation summation, SumOrder order,
               bool is_kept)
      : slots_(slots),
        type_(problem.type),
        element_size_(problem.element_size),
        summation_(summation),
        sum_order_(order),
        is_kept_(is_kept) {
    for (int s = 0; s < kSlots; ++s) {
      lengths_[s] = slots[s].source_length;
      if (!slots[s].resized()) continue;
      chain_.row_slot = s;
      ++axes_;
      chain_.skips_sources |= std::ssize(slots[s].table.weights) < lengths_[s] * 0.8;
    }
    const Volumes volumes = volumes_of(problem);
    chain_.traffic = (volumes.source + volumes.target) * element_size_;
    chain_.growth = volumes.target / volumes.source;
    channels_ = product(lengths_, chain_.row_slot + 1);
    chain_.source_is_transposed = slots[kSlots - 1].source_stride > kCacheLine / 2;
  }

  // The chain for Method::copy, which is a single index_select.
  Chain copy() && {
    SlotIndices indices;
    for (int s = 0; s < kSlots; ++s) {
      indices[s] = std::move(slots_[s].indices);
      lengths_[s] = slots_[s].target_length;
    }
    const int row = chain_.row_slot;
    const int64_t pixel_bytes = channels_ * element_size_,
                  entries = pixel_bytes / (pixel_bytes % 4 ? 1 : 4);
    const bool pays = lengths_[row] > 1 && ((is_kept_ && entries < kManyEntries) ||
                                            product(lengths_, 0, row) >= kManyEntries * entries);
    const bool shuffles = pays && axes_ > 0 && is_dense(&Slot::source_stride, row + 1) &&
                          is_dense(&Slot::target_stride, row);
    const PixelRow pixels{row, pixel_bytes, slots_[row].source_stride, slots_[row].source_length};
    if (shuffles && pixels.pixel_bytes < kVectorBytes) chain_.row_granule = kGranule;
    // When the slot outside the row is enlarged, index_select copies a long row from the identical
    // one before it. Tiles must be large enough to hold both.
    if (row > 0 && lengths_[row - 1] > slots_[row - 1].source_length &&
        pixels.pixel_bytes >= kVectorBytes && product(lengths_, row) * element_size_ >= kLongCopy) {
      chain_.scratch_budget = caches.level2 / 2;
    }
    const double elements = product(lengths_);
    const double read = std::min(elements * kCacheLine, source_elements() * element_size_);
    add(shuffles ? make_index_select(std::move(indices), pixels)
                 : make_index_select(std::move(indices)),
        elements / std::max<int64_t>(4, channels_) + (read + elements * element_size_) / 32);
    return std::move(chain_);
  }

  // The chain for the other methods: a filter for each axis, and the copies and conversions that
  // those need before and after.
  Chain filter() && {
    const bool fixed_point = chain_.fixed_point = summation_.method == Method::fixed_point;
    sum_ = fixed_point                            ? Scalar::uint8
           : summation_.method == Method::float64 ? Scalar::float64
                                                  : Scalar::float32;
    if (fixed_point) chain_.scratch_budget *= 8;
    if (sum_ == Scalar::float32 && add_two_tap_2d()) return std::move(chain_);

    const int row_slot = chain_.row_slot;
    const double rows = rows_at_hand();
    const bool may_permute =
        is_kept_ || channels_ < kManyEntries || rows >= kManyEntries * channels_;
    const Workload work{
        slots_, row_slot, chain_.traffic, type_, {channels_, rows, sum_, sum_order_, may_permute}};
    const bool selects = selecting_pays(work, lengths_);
    SlotIndices selected = selects ? compact_sources() : SlotIndices{};
    RowStep row = make_row_step(slots_, row_slot, work.format);
    const Costs costs(work, row.choice);
    const Order order = costs.best_order(lengths_, !selects).order;

    // A horizontal step needs its whole row contiguous, a vertical one only the innermost slot.
    const auto dense_from = [&](int s) { return costs.is_horizontal(s) ? row_slot : kSlots - 1; };
    if (selects || !is_dense(&Slot::source_stride, dense_from(order.front()))) {
      add(make_index_select(std::move(selected)), product(lengths_));
    }
    for (const int s : order) {
      costs.is_horizontal(s) ? add_horizontal(std::move(row), costs)
                             : add_vertical(s, s == order.back(), costs);
      lengths_[s] = slots_[s].target_length;
    }
    convert_to(type_, costs);
    if (!is_dense(&Slot::target_stride, dense_from(order.back()))) {
      add(make_index_select({}), product(lengths_));
    }
    return std::move(chain_);
  }

 private:
  Stage& add(StepPointer step, double cycles, int slot = -1) {
    const int size = current_ == type_ ? element_size_ : size_of(current_);
    return chain_.stages.emplace_back(Stage{std::move(step), slot, size, cycles});
  }

  void add_horizontal(RowStep row, const Costs& costs) {
    convert_to(sum_, costs);
    const int s = chain_.row_slot;
    Stage& stage = add(std::move(row.step), costs.filtering(lengths_, s), s);
    stage.transposes_rows = row.choice.kernel == RowKernel::horizontal_transpose;
    stage.rows_at_once = stage.transposes_rows ? transposed_rows(sum_) : kPermutedRows;
    chain_.row_granule = stage.transposes_rows ? 1 : kGranule;
  }

  // Where it can, a vertical step converts from the source's type as it loads, and the last step to
  // the target's type as it stores.
  void add_vertical(int s, bool is_last, const Costs& costs) {
    if (!vertical_reads(current_, sum_)) convert_to(sum_, costs);
    const Slot& slot = slots_[s];
    const Scalar to = is_last && vertical_writes(type_, sum_) ? type_ : sum_;
    const double cycles = costs.filtering(lengths_, s);
    if (chain_.fixed_point) {
      add(make_fixed_point_vertical(slot.table, s, slot.fraction_bits), cycles, s);
    } else if (to == sum_ && costs.streams(lengths_, s)) {
      add(make_vertical_streaming(slot.table, s, current_, sum_), cycles, s).streams = true;
    } else {
      add(make_vertical(slot.table, s, current_, sum_, to), cycles, s);
    }
    current_ = to;
  }

  bool add_two_tap_2d() {
    const Slot &rows = slots_[kSlots - 3], &columns = slots_[kSlots - 2];
    if (axes_ != 2 || !rows.resized() || !columns.resized() ||
        !is_dense(&Slot::source_stride, kSlots - 1) ||
        !is_dense(&Slot::target_stride, kSlots - 1)) {
      return false;
    }
    StepPointer step = make_two_tap_2d(rows.table, columns.table, channels_, type_);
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

  // How many rows a horizontal step can count on. Batch and channels are left out, so that an image
  // gets the same kernel, and the same bits, alone or in a batch. With only one axis they are
  // counted, because there are no other rows.
  double rows_at_hand() const {
    double rows = 1;
    for (const Slot& slot : std::span(slots_).first(chain_.row_slot)) {
      if (slot.resized() || axes_ == 1) rows *= std::min(slot.source_length, slot.target_length);
    }
    return rows;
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
  const bool is_kept_;
  Scalar sum_ = type_, current_ = type_;
  Lengths lengths_;  // The data's lengths after the stages added so far.
  int64_t channels_;
  int axes_ = 0;
  Chain chain_;
};

}  // namespace

Chain make_chain(Slots& slots, const Problem& problem, Summation summation, SumOrder order,
                 bool is_kept) {
  ChainBuilder builder(slots, problem, summation, order, is_kept);
  return summation.method == Method::copy ? std::move(builder).copy() : std::move(builder).filter();
}

}  // namespace interp_ext::cpu
