#include "cpu/plan/costs.h"

#include <algorithm>
#include <limits>

#include "cpu/steps/vertical.h"

namespace interp_ext::cpu {

int64_t selected_length(const Slot& slot) {
  const bool sparse = slot.resized() && 2 * std::ssize(slot.table.weights) <= slot.source_length;
  return sparse ? std::max<int64_t>(1, slot.table.sources_used()) : slot.source_length;
}

bool Costs::streams(const Lengths& lengths, int slot) const {
  return work_.traffic > 2 * caches.level2 && work_.format.sum != Scalar::uint8 &&
         streaming_pays(work_.slots[slot].table, product(lengths, slot + 1), work_.format.sum);
}

double Costs::filtering(const Lengths& lengths, int slot) const {
  const int64_t run = product(lengths, slot + 1);
  return product(lengths, 0, slot) *
         (is_horizontal(slot) ? row_.cycles
                              : vertical_cycles(work_.slots[slot].table, run, work_.format.sum));
}

double Costs::converting(const Lengths& lengths) const {
  return work_.type == work_.format.sum
             ? 0
             : 1.5 * product(lengths) * size_of(work_.format.sum) / kVectorBytes;
}

double Costs::reading(const Lengths& lengths, int slot) const {
  const Table& table = work_.slots[slot].table;
  const double run_bytes = product(lengths, slot + 1) * size_of(work_.type);
  const double lines = std::min(lengths[slot] * run_bytes / kCacheLine,
                                table.size() + table.weights.size() * run_bytes / kCacheLine);
  // Does not call streams(), which depends on the batch size. The order of the axes, and so the
  // bits of the result, must not.
  const bool sequential = run_bytes <= kShortStreamedRun && lengths[slot] * run_bytes > 16 << 10 &&
                          streaming_pays(table, product(lengths, slot + 1), work_.format.sum);
  return (sequential ? 2 : 3) * product(lengths, 0, slot) * lines;
}

double Costs::in_order(Lengths lengths, const Order& order) const {
  double cycles = is_horizontal(order.front()) ? converting(lengths) : 0;
  for (const int s : order) {
    // Enlarging reads each source run several times, which costs more if the runs do not fit the
    // first-level cache.
    const bool spills = work_.slots[s].target_length > lengths[s] &&
                        product(lengths, s + 1) * size_of(work_.format.sum) >= 64 << 10;
    cycles += filtering(lengths, s) * (spills ? 1.3 : 1);
    lengths[s] = work_.slots[s].target_length;
  }
  // A last horizontal step costs extra. A vertical one writes the target in address order, which is
  // fastest for memory, and can convert as it stores.
  if (is_horizontal(order.back())) {
    cycles += converting(lengths) + product(lengths) * size_of(work_.type) / kCacheLine;
  }
  return cycles;
}

Costs::Choice Costs::best_order(const Lengths& lengths, bool reads_source) const {
  const auto cycles_of = [&](const Order& order) {
    return in_order(lengths, order) + (reads_source ? reading(lengths, order.front()) : 0);
  };
  Order order;
  for (int s = 0; s < kSlots; ++s) {
    if (work_.slots[s].resized()) order.push_back(s);
  }
  // Fixed point rounds after each axis, so it must follow torch: the last axis goes first.
  if (work_.format.sum == Scalar::uint8) {
    std::ranges::sort(order, std::greater(), [&](int s) { return work_.slots[s].axis; });
    return {order, cycles_of(order)};
  }
  Choice best{order, std::numeric_limits<double>::infinity()};
  do {
    if (const double cycles = cycles_of(order); cycles < best.cycles) best = {order, cycles};
  } while (std::ranges::next_permutation(order).found);
  return best;
}

bool selecting_pays(const Workload& work, const Lengths& lengths) {
  Lengths selected;
  std::ranges::transform(work.slots, selected.begin(), selected_length);
  int innermost = kSlots - 1;
  while (innermost >= 0 && selected[innermost] == lengths[innermost]) --innermost;
  if (innermost < 0) return false;

  const Table& row_table = work.slots[work.row_slot].table;
  const RowChoice row = estimate_row_kernel(row_table, work.format);
  RowChoice selected_row = row;
  if (innermost == work.row_slot) {
    Table compacted = row_table;
    compacted.compact();
    selected_row = estimate_row_kernel(compacted, work.format);
  }
  const Costs without(work, row), with(work, selected_row);

  Lengths rows = selected;
  rows[innermost] = lengths[innermost];
  const double pixel_bytes = product(selected, innermost + 1) * size_of(work.type);
  const double copying = without.reading(rows, innermost) +
                         product(selected, 0, innermost + 1) * (1.5 + pixel_bytes / kVectorBytes);
  return copying + with.best_order(selected, false).cycles <
         without.best_order(lengths, true).cycles;
}

}  // namespace interp_ext::cpu
