#include <algorithm>

#include "cuda/kernels/sliding.h"

namespace interp_ext::cuda {
namespace {

// Shared memory is divided among no more blocks, or narrow rows would get very short strips.
constexpr int kMostSharingBlocks = 6;

Access choose_sliding_access(const Problem& problem, const Sliding& plan) {
  const auto packet = [&](Access access) {
    return sliding_columns(access, problem.element_size, plan.taps);
  };
  const auto allows = [&](Access access, bool source) {
    return choose_access(problem, source, packet(access)) == access;
  };
  if (plan.channels > 1) {
    const bool packed =
        has_channel_packets(plan.bands.method == Method::copy, problem.element_size) &&
        allows(Access::channels, true) && allows(Access::channels, false);
    return packed ? Access::channels : Access::scattered;
  }
  // When shrinking, the loads of neighbouring packets would be spread over many cache lines.
  const bool enlarges = sources_per_target(plan.bands.of[kPixelBand]) <= 1;
  return enlarges && plan.from.pixel_stride == 1 && allows(Access::pixels, false)
             ? Access::pixels
             : Access::scattered;
}

// A thread's start costs as much as several rows. So strips first grow until one wave of blocks
// does the whole call, and from there on only so far as leaves several waves.
int64_t choose_strip(double threads_of_one_row, int blocks, const Context& context) {
  const Tuning& tuning = context.tuning;
  const int64_t room = blocks * kSlidingThreads * context.device.multiprocessors;
  const double one_wave = std::ceil(threads_of_one_row / std::min(room, resident_threads(context)));
  const double strip = std::max<double>(one_wave / tuning.waves, tuning.sliding_short_strip);
  return std::min<double>({strip, one_wave, double(tuning.sliding_long_strip)});
}

}  // namespace

std::optional<Sliding> plan_sliding(const Problem& problem, const Tiling& tiling,
                                    const Context& context) {
  const bool copies = tiling.bands.method == Method::copy;
  const int widest = std::max(tiling.width(kMiddleBand), tiling.width(kPixelBand));
  if (std::max(widest, tiling.width(kOuterBand)) > kMostSlidingTaps ||
      (!copies && problem.type == Scalar::uint8)) {
    return std::nullopt;
  }
  Sliding plan{tiling, copies ? 1 : widest <= 2 ? 2 : kMostSlidingTaps};
  const Band& band = plan.bands.of[kPixelBand];
  plan.to.access = choose_sliding_access(problem, plan);
  const int count = sliding_columns(plan.to.access, problem.element_size, plan.taps);
  const int64_t sector = std::max<int64_t>(kSectorBytes / problem.element_size, count);

  // A narrow tile has fewer taps to compute. Channels leave room for neighbouring pixels, which
  // read the same sources.
  const int64_t all_columns = kSlidingThreads * count,
                narrow = context.tuning.sliding_row_threads * count;
  const int64_t most_channels = band.length > 1 ? kWarp * count : all_columns;
  const int64_t channels = plan.channels <= most_channels
                               ? plan.channels
                               : even_piece(plan.channels, most_channels, sector);
  const int64_t wanted = std::max(narrow * channels, all_columns / plan.rows.size);
  const int64_t most_pixels = std::min(wanted, all_columns) / channels;
  int64_t pixels = band.length;
  if (pixels > std::min(2 * most_pixels, all_columns / channels)) {
    const int64_t unit = most_pixels >= sector ? sector : 1;
    pixels = even_piece(band.length, most_pixels / unit * unit, unit);
  }
  if (!plan_side(plan.to, pixels, channels, count) ||
      !plan_side(plan.from, span_bound(band, pixels), channels, count)) {
    return std::nullopt;
  }

  const int64_t row_threads = plan.to.threads.divisor;
  const int64_t strips = std::min(kSlidingThreads / row_threads, plan.rows.size);
  const int blocks = resident_blocks(context, kSlidingThreads, sliding_registers(plan.taps));
  const int64_t room =
      shared_budget(context, std::min(blocks, kMostSharingBlocks)) - table_bytes(plan, 0, pixels);
  const int64_t fitting = room / table_bytes(plan, strips, 0);
  const double threads = double(plan.rows.size) * band.length * plan.channels / count;
  plan.strip = std::max<int64_t>(
      std::min({choose_strip(threads, blocks, context), fitting, ceil_div(plan.rows.size, strips)}),
      1);
  if (!cut_tiles(plan, strips * plan.strip, pixels, channels, round_up(strips * row_threads, kWarp),
                 0)) {
    return std::nullopt;
  }
  return plan;
}

}  // namespace interp_ext::cuda
