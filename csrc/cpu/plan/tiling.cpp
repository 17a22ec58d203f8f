#include "cpu/plan/tiling.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace interp_ext::cpu {
namespace {

// The least work that is worth a thread. Less would be finished before the thread had started.
constexpr double kCyclesPerThread = 10'000;

// With this many tiles for each thread, the load is even enough however they divide.
constexpr int kTilesPerThread = 8;

// How much efficiency may be given up to make a tile smaller.
struct Tolerance {
  double repeated_work;  // The share of work that may be done twice, where tiles overlap.
  double range_bytes;    // The shortest range of memory. Prefetching needs long ones.
  int row_groups;  // The fewest groups of rows for horizontal_transpose. The last is not full.
};
constexpr Tolerance kStrict{0.06, 8 << 10, 3}, kLoose{0.5, 256, 1}, kAny{1e9, 1, 0};

// Starts with one tile that holds everything, and halves it, outer slots first, until its
// intermediates fit a budget. A larger budget is then enforced with a looser tolerance, twice.
class Tiler {
 public:
  Tiler(const Slots& slots, const Chain& chain)
      : slots_(slots), chain_(chain), first_(chain.stages.front()) {
    for (int s = 0; s < kSlots; ++s) extent_[s] = tiling_.cuts[s].length = slots[s].target_length;
    for (size_t i = 0; i < chain.stages.size(); ++i) {
      const Stage& stage = chain.stages[i];
      if (stage.slot >= 0) stage_of_[stage.slot] = i, cycles_before_[stage.slot] = cycles_;
      cycles_ += stage.cycles;
    }
  }

  Tiling tile(int64_t repeats, const Threads& threads) && {
    tiling_.threads = threads.worth(cycles_ * repeats / kCyclesPerThread);
    tiling_.tiles = repeats;
    if (cycles_ < kCyclesPerThread / 4) return tiling_;

    choose_granules();
    tiling_.prefetches = prefetching_pays();
    shrink_to(chain_.scratch_budget, kStrict);
    if (tiling_.prefetches && chain_.growth < 0.5 && !chain_.skips_sources) try_a_few_rows();
    // vertical_streaming writes so much less than it reads that its output may spill from the
    // core's own cache.
    shrink_to(first_.streams ? 2 * caches.level2 : caches.level2 / 2, kLoose);
    shrink_to(4 * caches.level2, kAny);
    for (int s = 0; s < kSlots; ++s) {
      Tiling::Cuts& cuts = tiling_.cuts[s];
      cuts.count = std::min(cuts.granules(), ceil_div(cuts.length, extent_[s]));
      tiling_.tiles *= cuts.count;
    }
    if (tiling_.threads > 1) balance();
    tiling_.threads = std::min<int64_t>(tiling_.threads, tiling_.tiles);
    return tiling_;
  }

 private:
  double ratio(int s) const { return double(slots_[s].source_length) / slots_[s].target_length; }

  double taps(int s) const {
    const Table& table = slots_[s].table;
    return table.size() ? double(table.weights.size()) / table.size() : 1;
  }

  double source_extent(int s) const {
    return std::min<double>(slots_[s].source_length, (extent_[s] - 1) * ratio(s) + taps(s));
  }

  // A tile's extent in slot `s` when the filter of slot `reader` reads it.
  double extent_at(int reader, int s) const {
    const bool done = !slots_[s].resized() || stage_of_[s] < stage_of_[reader];
    return done ? extent_[s] : source_extent(s);
  }

  double bytes_read(const Stage& stage, int first_slot) const {
    double bytes = stage.source_element_size;
    for (int s = first_slot; s < kSlots; ++s) bytes *= extent_at(stage.slot, s);
    return bytes;
  }

  double target_bytes(int first_slot) const {
    double bytes = first_.source_element_size;
    for (int s = first_slot; s < kSlots; ++s) bytes *= extent_[s];
    return bytes;
  }

  // The cache that a tile needs: its largest intermediate. The source and the target only pass
  // through the cache, so they count for less.
  double footprint() const {
    double bytes = target_bytes(0) / (chain_.source_is_transposed ? 1 : 4);
    bool first = true;
    for (const Stage& stage : chain_.stages) {
      if (stage.slot < 0) continue;
      const bool reads_once = stage.transposes_rows || stage.streams;
      const double share = !std::exchange(first, false) ? 1 : reads_once ? 0 : 0.25;
      bytes = std::max(bytes, bytes_read(stage, 0) * share);
    }
    const Stage& last = chain_.stages.back();
    if (last.slot < 0 && chain_.stages.size() > 1) bytes = std::max(bytes, 2 * target_bytes(0));
    return bytes;
  }

  double source_bytes() const {
    double bytes = first_.source_element_size;
    for (int s = 0; s < kSlots; ++s) bytes *= source_extent(s);
    return bytes;
  }

  // The hardware prefetcher keeps up with a single step that goes through memory in order, and a
  // huge enlargement is nearly that. The fixed-point steps do not use the prefetcher.
  bool prefetching_pays() const {
    const bool in_order = chain_.stages.size() == 1 && first_.rows_at_once == 1;
    return chain_.traffic > caches.level3 && !in_order && !chain_.fixed_point &&
           chain_.growth < 100;
  }

  void choose_granules() {
    const int row = chain_.row_slot;
    if (row < kSlots - 1) tiling_.cuts[kSlots - 1].granule = kCacheLine;
    if (chain_.row_granule == 0) return;
    tiling_.cuts[row].granule = chain_.row_granule;
    for (int s = row + 1; s < kSlots; ++s) tiling_.cuts[s].granule = extent_[s];
    if (row > 0 && extent_[row - 1] >= 16) tiling_.cuts[row - 1].granule = 4;
  }

  // Each of the next three gives the least extent of slot `s` that meets one limit of a Tolerance.

  double extent_for_long_ranges(int s, double range_bytes) const {
    double range = target_bytes(s + 1);
    for (const Stage& stage : chain_.stages) {
      if (stage.slot >= 0) range = std::max(range, bytes_read(stage, s + 1) * ratio(s));
    }
    const double least = range_bytes / (chain_.source_is_transposed ? 16 : 1) / range;
    if (s == kSlots - 1 && !chain_.source_is_transposed) return least;
    // Where source and target are dense along different slots, both need a few whole cache lines.
    const auto filling_lines = [&](int64_t stride) {
      return stride ? std::min(range_bytes, 4.0 * kCacheLine) / stride : 1;
    };
    return std::max({least, filling_lines(slots_[s].source_stride) / std::max(1.0, ratio(s)),
                     filling_lines(slots_[s].target_stride)});
  }

  double extent_for_full_groups(int s, int row_groups) const {
    double least = 1;
    for (const Stage& stage : chain_.stages) {
      if (stage.rows_at_once == 1 || s >= stage.slot) continue;
      const bool filtered_later = slots_[s].resized() && stage_of_[s] > stage_of_[stage.slot];
      const double rows_in_one = bytes_read(stage, s + 1) / bytes_read(stage, stage.slot) *
                                 (filtered_later ? ratio(s) : 1);
      const int groups = stage.transposes_rows ? row_groups : 1;
      least = std::max(least, groups * stage.rows_at_once / rows_in_one);
    }
    return least;
  }

  double extent_for_little_overlap(int s, double repeated_work) const {
    if (!slots_[s].resized()) return 1;
    const double shared_targets = std::max(0.0, taps(s) / ratio(s) - 1);
    // vertical_streaming must read the shared sources again, and restart its prefetching.
    const double weight = first_.streams && first_.slot == s ? 3 : cycles_before_[s] / cycles_;
    return shared_targets * weight / repeated_work;
  }

  int64_t least_extent(int s, const Tolerance& tolerance) const {
    const double least = std::max({extent_for_long_ranges(s, tolerance.range_bytes),
                                   extent_for_full_groups(s, tolerance.row_groups),
                                   extent_for_little_overlap(s, tolerance.repeated_work)});
    const Tiling::Cuts& cuts = tiling_.cuts[s];
    return round_up(std::ceil(std::min<double>(least, cuts.length)), cuts.granule);
  }

  template <class Fits>
  void halve_until(const Tolerance& tolerance, Fits fits) {
    for (int s = 0; s < kSlots && !fits(); ++s) {
      if (extent_[s] == 1) continue;
      const int64_t least = least_extent(s, tolerance);
      while (extent_[s] > least && !fits()) extent_[s] = std::max(least, ceil_div(extent_[s], 2));
    }
  }

  void shrink_to(int64_t budget, const Tolerance& tolerance) {
    halve_until(tolerance, [&] { return footprint() <= budget; });
  }

  // Tries tiles of only a few rows. With larger ones, the source pushes the intermediates out of
  // the first-level cache, and their misses then wait behind the source's. Sizes in between gain
  // nothing, so the old size is kept unless the tile gets small enough.
  void try_a_few_rows() {
    const auto before = extent_;
    const auto traffic = [&] { return source_bytes() + target_bytes(0); };
    halve_until(kStrict, [&] { return footprint() <= 4 << 10 || traffic() <= 16 << 10; });
    if (traffic() > 32 << 10) extent_ = before;
  }

  // Cuts further, from the outside in, until every thread gets the same amount of work.
  void balance() {
    const int64_t threads = tiling_.threads;
    for (int s = 0; s < kSlots && tiling_.tiles < kTilesPerThread * threads; ++s) {
      Tiling::Cuts& cuts = tiling_.cuts[s];
      const int64_t others = tiling_.tiles / cuts.count;
      const int64_t even = round_up(cuts.count, threads / std::gcd(others, threads));
      const int64_t most = std::max(cuts.count, ceil_div(cuts.length, least_extent(s, kLoose)));
      const bool balanced = even <= most && (cuts.granules() % even == 0 ||
                                             cuts.granules() >= kTilesPerThread * even);
      cuts.count = balanced ? even : most;
      tiling_.tiles = others * cuts.count;
      if (balanced) return;
    }
  }

  const Slots& slots_;
  const Chain& chain_;
  const Stage& first_;
  std::array<int64_t, kSlots> extent_;  // The tile's length in each slot of the target.
  // For each resized slot, the stage that resizes it, and the cost of the stages before that. A
  // stage that resizes several slots at once is alone in its chain, so the initial zeros suit it.
  std::array<int, kSlots> stage_of_{};
  std::array<double, kSlots> cycles_before_{};
  double cycles_ = 0;
  Tiling tiling_;
};

}  // namespace

Tiling make_tiling(const Slots& slots, const Chain& chain, int64_t repeats,
                   const Threads& threads) {
  return Tiler(slots, chain).tile(repeats, threads);
}

}  // namespace interp_ext::cpu
