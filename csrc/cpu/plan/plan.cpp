#include "cpu/plan/plan.h"

#include <algorithm>
#include <numeric>

#include "cpu/plan/runner.h"

namespace interp_ext::cpu {
namespace {

// Whether the slots follow the source's memory order rather than the target's. If the two layouts
// differ, the smaller tensor is the one to rearrange.
bool should_follow_source(const Problem& problem) {
  const auto has_order = [](const Dim& dim) { return dim.source_stride && dim.source_length > 1; };
  const Volumes volumes = volumes_of(problem);
  return std::all_of(problem.dims, problem.dims + problem.rank, has_order) &&
         volumes.target < volumes.source;
}

// Gives a resized slot its taps for `targets`, and returns the sources that they span.
Span fill_taps(Slot& slot, const Problem& problem, Method method, SumOrder order, Span targets) {
  const Axis& axis = problem.axes[slot.axis];
  if (method == Method::copy) {
    slot.indices = nearest_indices(axis, targets);
    return {slot.indices.front(), slot.indices.back() + 1};
  }
  slot.table = make_table(axis, problem.adjoint, targets);
  if (method == Method::fixed_point) {
    slot.fraction_bits = fraction_bits(slot.table);
  } else if (slot.source_stride == 0 && order == SumOrder::any) {
    // An expanded source is one value all along the axis, so one tap will do.
    slot.table.collapse();
    slot.source_length = 1;
  }
  return slot.table.sources();
}

// Makes a segment's taps count from the first source that it reads.
void renumber_sources(Slot& slot, Span sources) {
  for (int64_t& index : slot.indices) index -= sources.first;
  for (Span& window : slot.table.windows) {
    window = {window.first - sources.first, window.end - sources.first};
  }
  slot.source_length = sources.size();
}

// For copies. Each row has a fixed cost, so a very short row is merged with the resized slot
// outside it. The merged slot's indices are in units of a stride that divides both source strides.
void join_short_rows(Slots& slots, int element_size) {
  constexpr int64_t kLongestJoined = 2048, kFewestRepeats = 16;
  int row = kSlots - 1;
  while (row > 0 && !slots[row].resized()) --row;
  while (row > 0 && slots[row].resized() && slots[row - 1].resized()) {
    Slot &inner = slots[row], &outer = slots[row - 1];
    const int64_t length = outer.target_length * inner.target_length;
    int64_t pixel_bytes = element_size, repeats = 1;
    for (int s = row + 1; s < kSlots; ++s) pixel_bytes *= slots[s].target_length;
    for (int s = 0; s < row - 1; ++s) repeats *= slots[s].target_length;
    const bool adjacent =
        outer.target_length == 1 || outer.target_stride == inner.target_length * pixel_bytes;
    if (!adjacent || (inner.target_length > 1 && inner.target_stride != pixel_bytes)) return;
    if (inner.target_length * pixel_bytes > kCacheLine / 2 || length > kLongestJoined ||
        repeats < kFewestRepeats)
      return;

    const int64_t stride = std::max<int64_t>(1, std::gcd(outer.source_stride, inner.source_stride));
    std::vector<int64_t> indices;
    indices.reserve(length);
    for (const int64_t i : outer.indices) {
      for (const int64_t j : inner.indices)
        indices.push_back((i * outer.source_stride + j * inner.source_stride) / stride);
    }
    inner = {indices.back() + 1, length, stride, pixel_bytes, inner.axis, {}, std::move(indices)};
    std::shift_right(slots.begin(), slots.begin() + row, 1);
    slots.front() = {};
  }
}

}  // namespace

Plan::Plan(const Problem& problem, const Threads& threads, SumOrder order,
           std::optional<Segment> segment) {
  const Summation summation = choose_summation(problem);
  Slots slots =
      assign_slots(problem, summation.method != Method::copy && should_follow_source(problem));
  source_.element_size = target_.element_size = problem.element_size;
  for (int s = 0; s < kSlots; ++s) {
    Slot& slot = slots[s];
    if (slot.resized()) {
      const bool is_cut = segment && segment->axis == slot.axis;
      const Span targets = is_cut ? segment->targets : Span{0, slot.target_length};
      const Span sources = fill_taps(slot, problem, summation.method, order, targets);
      if (is_cut) {
        renumber_sources(slot, sources);
        slot.target_length = targets.size();
        slot.fraction_bits = segment->fraction_bits;
        source_offset_ = sources.first * slot.source_stride;
        target_offset_ = targets.first * slot.target_stride;
      }
    }
  }
  if (summation.method == Method::copy) join_short_rows(slots, problem.element_size);
  for (int s = 0; s < kSlots; ++s) {
    source_.stride[s] = slots[s].source_stride;
    target_.stride[s] = slots[s].target_stride;
  }
  chain_ = make_chain(slots, problem, summation, order, !segment);
  int64_t repeats = 1;
  for (const Dim& dim : outer_) repeats *= dim.target_length;
  tiling_ = make_tiling(slots, chain_, repeats, threads);
}

// Fills the slots from the innermost dimension outwards, keeping one for each axis. Unchanged
// dimensions that do not fit go to `outer_`.
Slots Plan::assign_slots(const Problem& unordered, bool follow_source) {
  const Problem problem =
      with_ordered_dims(unordered, follow_source ? &Dim::source_stride : &Dim::target_stride);

  Slots slots;
  int free_slots = kSlots, axes_left = unordered.axis_count;
  source_bytes_ = unordered.element_size;
  for (int i = problem.rank - 1; i >= 0; --i) {
    Dim dim = problem.dims[i];
    dim.source_stride *= dim.source_length > 1 ? unordered.element_size : 0;
    dim.target_stride *= dim.target_length > 1 ? unordered.element_size : 0;
    source_bytes_ += (dim.source_length - 1) * dim.source_stride;
    if (dim.axis == kUnchanged && free_slots == axes_left) {
      outer_.push_back(dim);
      continue;
    }
    axes_left -= dim.axis != kUnchanged;
    slots[--free_slots] = {dim.source_length, dim.target_length, dim.source_stride,
                           dim.target_stride, int(dim.axis)};
  }
  return slots;
}

int64_t Plan::table_bytes() const {
  int64_t bytes = 0;
  for (const Stage& stage : chain_.stages) bytes += stage.step->table_bytes();
  return bytes;
}

void Plan::run(const void* source, void* target, const Threads& threads) const {
  View from = source_, to = target_;
  from.data = const_cast<char*>(static_cast<const char*>(source)) + source_offset_;
  from.limit = static_cast<const char*>(source) + source_bytes_;
  to.data = static_cast<char*>(target) + target_offset_;
  const auto run_shares = [&](int64_t first, int64_t end) {
    run_tiles({chain_, tiling_, outer_, from, to},
              {first * tiling_.tiles / tiling_.threads, end * tiling_.tiles / tiling_.threads});
  };
  tiling_.threads == 1 ? run_shares(0, 1) : threads.share(tiling_.threads, run_shares);
}

}  // namespace interp_ext::cpu
