// The interface of the kernels that a plan chains together. Each reads one view and writes another.
#pragma once

#include <memory>
#include <vector>

#include "core/table.h"
#include "cpu/runtime/prefetch.h"
#include "cpu/simd/target.h"

namespace interp_ext::cpu {

// A step that packs several targets into a vector needs tiles to start at a multiple of this many.
constexpr int kGranule = kVectorBytes;

// With `by_tap`, each target's taps are added one at a time, from the first to the last.
enum class SumOrder : bool { any, by_tap };

// Each thread's working state, which it passes to the steps that it runs.
struct StepContext {
  Buffer scratch;
  Prefetcher prefetcher;
};

// Steps that permute a row have table entries for every channel, not only for every pixel. Past
// this many, the tables would cost more memory and time than the permuting saves.
constexpr int64_t kMostLaneEntries = 1 << 21;

class Step {
 public:
  virtual ~Step() = default;
  // What must be read in `slot` to write `targets` there.
  virtual Span sources(int slot, Span targets) const { return targets; }
  virtual void run(const View& from, const View& to, StepContext& context) const = 0;
  // The memory that the step holds, which counts towards the plan cache's limit.
  virtual int64_t table_bytes() const = 0;
};
using StepPointer = std::unique_ptr<const Step>;

// A step that applies a table along one slot.
class FilterStep : public Step {
 public:
  Span sources(int slot, Span targets) const final {
    if (slot != slot_) return targets;
    return {windows_[targets.first >> granule_bits_].first,
            windows_[(targets.end - 1) >> granule_bits_].end};
  }

  int64_t table_bytes() const override { return bytes_of(windows_); }

 protected:
  FilterStep(const Table& table, int slot, int granule)
      : slot_(slot),
        granule_bits_(__builtin_ctz(granule)),
        windows_(ceil_div(table.size(), granule)) {
    for (size_t i = 0; i < windows_.size(); ++i) {
      const int64_t end = std::min<int64_t>((i + 1) * granule, table.size());
      windows_[i] = {table.windows[i * granule].first, table.windows[end - 1].end};
    }
  }

  Span window(int64_t granule) const { return windows_[granule]; }

  const int slot_;

 private:
  const int granule_bits_;
  std::vector<Span> windows_;  // For each granule of targets, the sources that they span.
};

}  // namespace interp_ext::cpu
