// The most recently made plans. Each thread has its own, which needs no lock and survives `fork`.
#pragma once

#include <algorithm>
#include <span>

#include "cpu/plan/plan.h"

namespace interp_ext::cpu {

class PlanCache {
 public:
  // Runs the problem by its plan, which is made and kept if it is new. A given problem must always
  // come with the same `order`.
  void run(const Problem& problem, SumOrder order, const Threads& threads) {
    const uint64_t hash = hash_of(problem);
    for (size_t i = 0; i < kPlans; ++i) {
      if (hashes_[i] == hash && entries_[i] && entries_[i]->matches(problem, threads))
        return entries_[i]->plan.run(problem.source, problem.target, threads);
    }
    const size_t oldest = next_ % kPlans;
    drop(oldest);  // First, so that the new plan can have its memory.
    auto entry = std::make_unique<Entry>(problem, threads, order);
    entry->plan.run(problem.source, problem.target, threads);
    if (entry->bytes > kMostBytes) return;
    bytes_ += entry->bytes;
    for (size_t i = oldest; bytes_ > kMostBytes;) drop(++i % kPlans);
    entries_[oldest] = std::move(entry);
    hashes_[oldest] = hash;
    ++next_;
  }

  // Whether a call of this shape was among the last kPlans passed here. Remembers it if not.
  bool seen_before(const Problem& problem) {
    const uint64_t hash = hash_of(problem);
    if (std::ranges::find(seen_, hash) != seen_.end()) return true;
    seen_[next_seen_++ % kPlans] = hash;
    return false;
  }

 private:
  static constexpr size_t kPlans = 64;
  static constexpr int64_t kMostBytes = 32 << 20;

  static std::span<const Axis> axes_of(const Problem& problem) {
    return {problem.axes, size_t(problem.axis_count)};
  }

  static std::span<const Dim> dims_of(const Problem& problem) {
    return {problem.dims, size_t(problem.rank)};
  }

  static uint64_t hash_of(const Problem& problem) {
    uint64_t hash = problem.adjoint;
    for (const Dim& dim : dims_of(problem)) {
      for (const int64_t n : {dim.source_length, dim.target_length, dim.source_stride})
        hash = hash * 8191 + n;
    }
    return hash;
  }

  static auto settings_of(const Problem& problem, const Threads& threads) {
    return std::tuple(problem.type, problem.element_size, problem.adjoint, problem.arithmetic,
                      threads);
  }

  struct Entry {
    Entry(const Problem& problem, const Threads& threads, SumOrder order)
        : settings(settings_of(problem, threads)),
          axes(axes_of(problem).begin(), axes_of(problem).end()),
          dims(dims_of(problem).begin(), dims_of(problem).end()),
          plan(problem, threads, order),
          bytes(plan.table_bytes()) {}

    bool matches(const Problem& problem, const Threads& threads) const {
      return settings == settings_of(problem, threads) &&
             std::ranges::equal(axes, axes_of(problem)) &&
             std::ranges::equal(dims, dims_of(problem));
    }

    std::tuple<Scalar, int, bool, Arithmetic, Threads> settings;
    c10::SmallVector<Axis, kMaxAxes> axes;
    c10::SmallVector<Dim, kSlots> dims;
    Plan plan;
    int64_t bytes;
  };

  void drop(size_t i) {
    if (entries_[i]) bytes_ -= entries_[i]->bytes;
    entries_[i].reset();
  }

  // Ring buffers. The hashes are kept apart from the entries, so that a miss scans one small array.
  std::array<std::unique_ptr<Entry>, kPlans> entries_;
  std::array<uint64_t, kPlans> hashes_{}, seen_{};
  size_t next_ = 0, next_seen_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace interp_ext::cpu
