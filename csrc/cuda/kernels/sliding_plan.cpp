#include <algorithm>
#include <cmath>

#include "cuda/kernels/sliding.h"

namespace interp_ext::cuda {
namespace {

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

// The columns of a tile.
struct Shape {
  int64_t pixels, channels;
};

Shape choose_shape(const Sliding& plan, int count, int element_size, const Context& context) {
  const int64_t length = plan.bands.of[kPixelBand].length;
  const int64_t sector = std::max<int64_t>(kSectorBytes / element_size, count);
  const int64_t columns = kSlidingThreads * count;
  // Leaves room for neighbouring pixels, which read the same sources.
  const int64_t most_channels = length > 1 ? kWarp * count : columns;
  const int64_t channels = plan.channels <= most_channels
                               ? plan.channels
                               : even_piece(plan.channels, most_channels, sector);
  // A narrow tile has fewer taps to compute, but needs rows for its other threads.
  const int64_t narrow =
      std::max(context.tuning.sliding_row_threads * count, columns / plan.rows.size);
  const int64_t most_pixels = std::min(narrow, columns / channels);
  if (length <= std::min(2 * most_pixels, columns / channels)) return {length, channels};
  const int64_t unit = most_pixels >= sector ? sector : 1;
  return {even_piece(length, most_pixels / unit * unit, unit), channels};
}

// A thread's start costs as much as several rows. So strips first grow until one wave of blocks
// does the whole call, and from there on only so far as leaves several waves.
int64_t choose_strip(const Sliding& plan, const Shape& shape, int64_t strips, int threads,
                     const Context& context) {
  const Tuning& tuning = context.tuning;
  const int blocks = resident_blocks(context, threads, sliding_registers(plan.taps));
  const double wave = std::clamp<int64_t>(resident_threads(context) / threads, 1,
                                          blocks * context.device.multiprocessors);
  const double across = double(ceil_div(plan.bands.of[kPixelBand].length, shape.pixels)) *
                        ceil_div(plan.channels, shape.channels);
  const double row_tiles = wave < across ? wave / across : std::floor(wave / across);
  const double for_one_wave = std::ceil(plan.rows.size / (strips * row_tiles));
  const int64_t room = shared_budget(context, ceil_div(wave, context.device.multiprocessors)) -
                       table_bytes(plan, 0, shape.pixels);
  const int64_t most = std::min({tuning.sliding_long_strip, ceil_div(plan.rows.size, strips),
                                 room / table_bytes(plan, strips, 0)});
  const double wanted = std::max<double>(for_one_wave / tuning.waves, tuning.sliding_short_strip);
  return std::max<int64_t>(std::min<double>({wanted, for_one_wave, double(most)}), 1);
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
  const Shape shape = choose_shape(plan, count, problem.element_size, context);
  const auto [pixels, channels] = shape;
  if (!plan_side(plan.to, pixels, channels, count) ||
      !plan_side(plan.from, span_bound(band, pixels), channels, count)) {
    return std::nullopt;
  }

  const int64_t row_threads = plan.to.threads.divisor;
  const int64_t strips = std::min(kSlidingThreads / row_threads, plan.rows.size);
  const int threads = round_up(strips * row_threads, kWarp);
  plan.strip = choose_strip(plan, shape, strips, threads, context);
  if (!cut_tiles(plan, strips * plan.strip, pixels, channels, threads, 0)) return std::nullopt;
  return plan;
}

}  // namespace interp_ext::cuda
