#include "cpu/plan/costs.h"

#include <algorithm>
#include <limits>

#include "cpu/steps/vertical.h"

namespace interp_ext::cpu {

int64_t selected_length(const Slot& slot) {
  const bool sparse = slot.resized() && 2 * std::ssize(slot.table.weights) <= slot.source_length;
  return sparse ? std::max<int64_t>(1, slot.table.sources_used()) : slot.source_length;
}

Costs::Costs(const Slots& slots, int row_slot, double traffic, Scalar type, const RowFormat& format)
    : slots_(slots),
      row_slot_(row_slot),
      traffic_(traffic),
      type_(type),
      format_(format),
      row_(cycles_of_row(slots[row_slot].table)) {}

Costs::RowCycles Costs::cycles_of_row(const Table& table) const {
  const bool bytes = format_.sum == Scalar::uint8;
  return {
      bytes ? std::numeric_limits<double>::infinity() : horizontal_permute_cycles(table, format_),
      horizontal_transpose_cycles(table, format_),
      vertical_cycles(table, format_.channels, format_.sum)};
}

bool Costs::takes_rows(int slot) const {
  return slot == row_slot_ && std::min(row_.across, row_.columns) < row_.blend;
}

bool Costs::streams(const Lengths& lengths, int slot) const {
  return traffic_ > 2 * kLevel2Bytes && format_.sum != Scalar::uint8 &&
         streaming_pays(slots_[slot].table, product(lengths, slot + 1), format_.sum);
}

double Costs::filtering(const Lengths& lengths, int slot) const {
  const int64_t run = product(lengths, slot + 1);
  return product(lengths, 0, slot) * (takes_rows(slot)
                                          ? std::min(row_.across, row_.columns)
                                          : vertical_cycles(slots_[slot].table, run, format_.sum));
}

double Costs::converting(const Lengths& lengths) const {
  return type_ == format_.sum ? 0 : 1.5 * product(lengths) * size_of(format_.sum) / kVectorBytes;
}

// By a first step that takes only what it needs of `slot`.
double Costs::reading(const Lengths& lengths, int slot) const {
  const Table& table = slots_[slot].table;
  const double run_bytes = product(lengths, slot + 1) * size_of(type_);
  const double lines = std::min(lengths[slot] * run_bytes / kCacheLine,
                                table.size() + table.weights.size() * run_bytes / kCacheLine);
  // Not by way of `streams`, or the order of sums would depend on the size of the batch.
  const bool sequential = run_bytes <= kShortStreamedRun && lengths[slot] * run_bytes > 16 << 10 &&
                          streaming_pays(table, product(lengths, slot + 1), format_.sum);
  return (sequential ? 2 : 3) * product(lengths, 0, slot) * lines;
}

double Costs::in_order(Lengths lengths, const Order& order) const {
  double cycles = takes_rows(order.front()) ? converting(lengths) : 0;
  for (const int s : order) {
    // An enlargement comes back to its sources often, and such runs do not fit the first-level
    // cache.
    const bool spills = slots_[s].target_length > lengths[s] &&
                        product(lengths, s + 1) * size_of(format_.sum) >= 64 << 10;
    cycles += filtering(lengths, s) * (spills ? 1.3 : 1);
    lengths[s] = slots_[s].target_length;
  }
  // Blending writes the target in one stream, which memory takes best.
  if (takes_rows(order.back())) {
    cycles += converting(lengths) + product(lengths) * size_of(type_) / kCacheLine;
  }
  return cycles;
}

Costs::Choice Costs::best_order(const Lengths& lengths, bool reads_source) const {
  const auto cycles_of = [&](const Order& order) {
    return in_order(lengths, order) + (reads_source ? reading(lengths, order.front()) : 0);
  };
  Order order;
  for (int s = 0; s < kSlots; ++s) {
    if (slots_[s].resized()) order.push_back(s);
  }
  if (format_.sum == Scalar::uint8) {  // Each pass rounds, so the order is the recipe's.
    std::ranges::sort(order, std::greater(), [&](int s) { return slots_[s].axis; });
    return {order, cycles_of(order)};
  }
  Choice best{order, std::numeric_limits<double>::infinity()};
  do {
    if (const double cycles = cycles_of(order); cycles < best.cycles) best = {order, cycles};
  } while (std::ranges::next_permutation(order).found);
  return best;
}

bool Costs::selecting_pays(const Lengths& lengths) const {
  Lengths picked;
  std::ranges::transform(slots_, picked.begin(), selected_length);
  int innermost = kSlots - 1;
  while (innermost >= 0 && picked[innermost] == lengths[innermost]) --innermost;
  if (innermost < 0) return false;

  Lengths rows = picked;
  rows[innermost] = lengths[innermost];
  const double pixel_bytes = product(picked, innermost + 1) * size_of(type_);
  const double picking = reading(rows, innermost) +
                         product(picked, 0, innermost + 1) * (1.5 + pixel_bytes / kVectorBytes);
  Costs afterwards = *this;
  if (innermost == row_slot_) {
    Table table = slots_[innermost].table;
    table.compact();
    afterwards.row_ = cycles_of_row(table);
  }
  return picking + afterwards.best_order(picked, false).cycles < best_order(lengths, true).cycles;
}

}  // namespace interp_ext::cpu
