#include <algorithm>
#include <cmath>
#include <numeric>

#include "cuda/kernels/staged.h"

namespace interp_ext::cuda {
namespace {

// Wider tiles would hold fewer rows, and so reuse each weight less.
constexpr int64_t kMostPixels = 1024, kMostChannels = 1024;
// With fewer groups in a tile, computing the pixels' taps costs about as much as using them.
constexpr int64_t kGroupsForEachTable = 4;
// A team member should have at least this many taps, to repay its part in adding up.
constexpr int kLeastTaps = 4;
// The two outer axes make one sum. Past this many terms, it could drift in float32.
constexpr int kMostMergedTaps = 512;
// For the estimate: how long a tap in shared memory takes, and a thread's instructions.
constexpr double kSharedTapCycles = 80;
constexpr double kStartInstructions = 250, kWeightInstructions = 15, kSumInstructions = 150,
                 kTapInstructions = 70;

struct Shape {
  int64_t pixels = 0, channels = 0, source_pixels = 0;
};

class Planner {
 public:
  Planner(const Problem& problem, const Tiling& tiling, const Context& context)
      : context_(context),
        plan_{tiling},
        element_size_(problem.element_size),
        column_bytes_(kGroupRows * sum_size(tiling.bands.method)),
        packet_(packet_length(element_size_, sum_size(tiling.bands.method))),
        all_groups_(ceil_div(tiling.rows.size, kGroupRows)) {
    plan_.from.access = choose_access(problem, /*source=*/true, packet_);
    plan_.to.access = choose_access(problem, /*source=*/false, packet_);
    // If neighbouring packets read sources this far apart, they hit the same banks of shared
    // memory. The target is then also too small a part of the traffic for packets to matter.
    if (plan_.to.access == Access::pixels && packet_ * sources_per_target(band()) >= 32) {
      plan_.to.access = Access::scattered;
    }
    plan_.pixel_unit =
        plan_.from.access == Access::pixels ? packet_ / std::gcd(packet_, plan_.channels) : 1;
  }

  // Plans for a multiprocessor to hold that many blocks.
  std::optional<Staged> plan(int resident_blocks) {
    budget_ = shared_budget(context_, resident_blocks);
    Shape shape = choose_shape();
    if (shape.pixels == 0) return std::nullopt;
    narrow(shape);
    plan_.source_pixels = shape.source_pixels;
    plan_.pitch = pitch(shape);
    if (!plan_side(plan_.from, shape.source_pixels, shape.channels,
                   columns_per_thread(plan_.from.access, packet_)) ||
        !plan_side(plan_.to, shape.pixels, shape.channels,
                   columns_per_thread(plan_.to.access, packet_))) {
      return std::nullopt;
    }
    const int64_t groups = choose_groups(shape);
    const int threads = form_teams(groups, tiles_across(shape) * ceil_div(all_groups_, groups));
    if (plan_.width(kOuterBand) > 1 && row_taps() > kMostMergedTaps << plan_.vertical_team_bits) {
      return std::nullopt;
    }
    if (!cut_tiles(plan_, groups * kGroupRows, shape.pixels, shape.channels, threads,
                   staged_bytes(shape, groups))) {
      return std::nullopt;
    }
    estimate(groups, resident_blocks);
    return plan_;
  }

 private:
  const Band& band() const { return plan_.bands.of[kPixelBand]; }

  static int64_t pitch(const Shape& shape) {
    return round_up(shape.source_pixels * shape.channels, 8);
  }

  int64_t staged_bytes(const Shape& shape, int64_t groups) const {
    return (kZeroColumns + groups * pitch(shape)) / 8 * padded(8) * column_bytes_;
  }

  int64_t fitting_groups(const Shape& shape) const {
    const int64_t fixed = staged_bytes(shape, 0) + table_bytes(plan_, 0, shape.pixels);
    return (budget_ - fixed) /
           (staged_bytes(shape, 1) + table_bytes(plan_, kGroupRows, shape.pixels) - fixed);
  }

  int64_t tiles_across(const Shape& shape) const {
    return ceil_div(band().length, shape.pixels) * ceil_div(plan_.channels, shape.channels);
  }

  // Cuts the row into equal tiles of at most `pixels`. Has no pixels if that is too few.
  Shape shape_within(int64_t pixels, int64_t channels) const {
    if (pixels < band().length) {
      const int64_t least = plan_.to.access == Access::pixels ? packet_ : 1;
      if (pixels < least) return {};
      // A long row is cut at multiples of 32 pixels, so that tiles start on sectors.
      const int64_t step = channels == 1 && pixels >= 128 ? 32 : least;
      pixels = even_piece(band().length, pixels / step * step, step);
    }
    pixels = std::min(pixels, band().length);
    // A tile's source may start up to a unit before its first tap.
    const int64_t unit = plan_.pixel_unit,
                  sources = round_up(span_bound(band(), pixels) + unit - 1, unit);
    return {pixels, channels, std::min(sources, source_length(band()))};
  }

  // The widest tile of that many channels that fits in shared memory. It may have no pixels.
  Shape widest_shape(int64_t channels) const {
    const int64_t most =
        std::min({kMostPixels, context_.tuning.staged_most_targets / kGroupRows / channels,
                  targets_within(band(), budget_ / column_bytes_ / channels)});
    Shape shape = shape_within(most, channels);
    while (shape.pixels > 0 && fitting_groups(shape) < 1) {
      shape = shape_within(shape.pixels * 7 / 8, channels);
    }
    return shape;
  }

  int64_t channel_unit() const { return std::max<int64_t>(kSectorBytes / element_size_, packet_); }

  bool may_cut_channels() const {
    return plan_.channels > channel_unit() && plan_.from.access != Access::pixels;
  }

  // Fewer channels leave room for more pixels, so that tiles overlap less, but shorten each access.
  Shape choose_shape() const {
    if (!may_cut_channels()) return widest_shape(plan_.channels);
    Shape best;
    double least_cost = HUGE_VAL;
    for (int64_t most = kMostChannels; most >= channel_unit(); most /= 2) {
      if (most >= 2 * plan_.channels) continue;
      const bool whole = plan_.channels <= most;
      const Shape shape =
          widest_shape(whole ? plan_.channels : even_piece(plan_.channels, most, channel_unit()));
      if (shape.pixels == 0) continue;
      const double taps = row_taps() * shape.source_pixels / shape.pixels + band().width;
      const double waste = whole ? 0 : double(kSectorBytes) / (shape.channels * element_size_);
      if (taps * (1 + waste) < least_cost) best = shape, least_cost = taps * (1 + waste);
    }
    return best;
  }

  // Halves the tile while there are too few tiles, or while it has too few rows for its table.
  void narrow(Shape& shape) const {
    while (true) {
      const bool starved =
          double(tiles_across(shape)) * all_groups_ < 2 * context_.device.multiprocessors;
      if (starved && may_cut_channels() && shape.channels >= 4 * channel_unit()) {
        shape.channels = round_up(shape.channels / 2, channel_unit());
        continue;
      }
      const bool flat = shape.channels < packet_ &&
                        fitting_groups(shape) < std::min(kGroupsForEachTable, all_groups_);
      if (!starved && !flat) return;
      const Shape half = shape_within(shape.pixels * 5 / 8, shape.channels);
      // Neighbouring tiles both load the sources that they share.
      const double overlap = double(half.source_pixels) * shape.pixels / shape.source_pixels;
      const int64_t longer = std::max(half.source_pixels, half.pixels) * half.channels;
      if (half.pixels == 0 || overlap > half.pixels * (starved ? 1.5 : 1.1) ||
          longer * element_size_ < (starved ? 1 : 4) * kLineBytes) {
        return;
      }
      shape = half;
    }
  }

  // As many as fit while leaving enough blocks to fill the device, and if possible enough to give
  // every thread work.
  int64_t choose_groups(const Shape& shape) const {
    const int64_t loaders = plan_.from.threads.divisor, storers = plan_.to.threads.divisor;
    const double each = double(all_groups_) * tiles_across(shape) / context_.device.multiprocessors;
    const double plenty = each * kStagedThreads * context_.device.multiprocessors /
                          resident_threads(context_) / context_.tuning.waves;
    const double busy = std::min<double>(kStagedThreads / std::max(loaders, storers), each);
    const int64_t fitting =
        std::min(fitting_groups(shape), context_.tuning.staged_most_targets /
                                            (kGroupRows * shape.pixels * shape.channels));
    const int64_t groups = std::max<int64_t>(
        std::min<double>(std::max(plenty, busy), std::min(fitting, all_groups_)), 1);
    // Drops a few groups if that avoids a last round of loads by only a few threads, which would
    // take as long as a full round.
    const int64_t trimmed = groups * loaders / kStagedThreads * kStagedThreads / loaders;
    return 4 * trimmed >= 3 * groups ? trimmed : groups;
  }

  // Gives the sums to teams where threads would be idle. Returns the threads of a block.
  int form_teams(int64_t groups, int64_t blocks) {
    // A warp's loads from one row should still cover whole sectors.
    const int most_rows = plan_.from.access == Access::scattered ? 4 : 8;
    plan_.vertical_team_band =
        plan_.width(kOuterBand) > plan_.width(kMiddleBand) ? kOuterBand : kMiddleBand;
    const int vertical =
        std::clamp(plan_.width(plan_.vertical_team_band) / kLeastTaps, 1, most_rows);
    const int horizontal = std::clamp(plan_.width(kPixelBand) / kLeastTaps, 1, kWarp);
    const int64_t loaders = groups * plan_.from.threads.divisor,
                  storers = groups * plan_.to.threads.divisor;
    const int64_t useful = std::max(loaders * vertical, storers * horizontal);
    const int threads =
        std::clamp<int64_t>(round_up(std::min(useful, resident_threads(context_) / blocks), kWarp),
                            kStagedThreads, kMostStagedThreads);
    plan_.vertical_team_bits = floor_log2(std::clamp<int64_t>(threads / loaders, 1, vertical));
    plan_.horizontal_team_bits = floor_log2(std::clamp<int64_t>(threads / storers, 1, horizontal));
    return threads;
  }

  double row_taps() const { return double(plan_.width(kOuterBand)) * plan_.width(kMiddleBand); }

  void estimate(int64_t groups, int resident_blocks) {
    const int64_t loaders = groups * plan_.from.threads.divisor,
                  storers = groups * plan_.to.threads.divisor;
    const auto loop = [&](int64_t sums, int team_bits, int band) {
      return ceil_div(sums << team_bits, plan_.threads) *
             ceil_div(plan_.width(band), 1 << team_bits);
    };
    const int shared = plan_.vertical_team_band;
    const int64_t vertical =
        loop(loaders, plan_.vertical_team_bits, shared) * (row_taps() / plan_.width(shared));
    const int64_t horizontal = loop(storers, plan_.horizontal_team_bits, kPixelBand);
    const int64_t filling = filling_loop(plan_);
    plan_.longest_loop = std::max({filling, vertical, horizontal});

    const double serial =
        vertical * context_.tuning.load_cycles + (filling + horizontal) * kSharedTapCycles;
    const double each = std::ceil(double(plan_.blocks) / context_.device.multiprocessors);
    const double instructions =
        plan_.threads * (kStartInstructions + filling * kWeightInstructions) +
        loaders * (kSumInstructions + row_taps() * kTapInstructions) +
        storers * (kSumInstructions + band().width * kTapInstructions);
    plan_.cycles = std::max(serial * std::ceil(each / resident_blocks),
                            each * instructions / kInstructionsPerCycle) +
                   table_launches(plan_.bands) * context_.tuning.launch_cycles;
  }

  const Context& context_;
  Staged plan_;
  const int element_size_, column_bytes_, packet_;
  const int64_t all_groups_;
  int64_t budget_ = 0;
};

}  // namespace

std::optional<Staged> plan_staged(const Problem& problem, const Tiling& tiling,
                                  const Context& context) {
  const Method method = tiling.bands.method;
  // The error bound that allows float32 for uint8 assumes a separate sum for each axis, and this
  // kernel sums its two outer axes together.
  const bool merges_bytes = problem.type == Scalar::uint8 && tiling.width(kOuterBand) > 1;
  if (method == Method::copy || (method == Method::float64 && problem.type != Scalar::float64) ||
      merges_bytes || skips_most_of_the_source(tiling, problem.element_size)) {
    return std::nullopt;
  }
  Planner planner(problem, tiling, context);
  // A long window may need the shared memory of several blocks, to fit or to overlap less.
  std::optional<Staged> best;
  for (const int blocks : {resident_blocks(context, kStagedThreads, kStagedRegisters), 3, 1}) {
    const auto staged = planner.plan(blocks);
    if (!staged) continue;
    if (!best || staged->cycles < best->cycles) best = staged;
    const Band& band = tiling.bands.of[kPixelBand];
    const bool overlaps = staged->pixel_tiles.divisor > 1 &&
                          staged->tile_pixels * sources_per_target(band) < 4 * band.width;
    if (!overlaps) break;
  }
  return best;
}

}  // namespace interp_ext::cuda
