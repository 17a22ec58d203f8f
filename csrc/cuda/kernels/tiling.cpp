#include "cuda/kernels/tiling.h"

#include <algorithm>
#include <utility>

namespace interp_ext::cuda {
namespace {

// Tables are read this many entries at a time, so their lengths are multiples of it.
constexpr int kRowUnit = 4, kPixelUnit = 8;
// For one value of an antialiasing filter. Lanczos takes three times as long.
constexpr double kWeightInstructions = 25, kWeightCycles = 100;
// What a multiprocessor can do for each byte of a call while it waits for memory anyway.
constexpr double kSpareInstructions = 2;

// The dimensions that a tile spans besides its rows. Either may be kUnitDim.
struct Columns {
  const Dim *pixel = &kUnitDim, *channel = &kUnitDim;
};

// How many times each source is read, on average.
double reuse(const Problem& problem, const Dim& dim) {
  const Axis& axis = problem.axes[dim.axis];
  const double taps = axis.filter == Filter::pool ? axis.step : window_bound(axis);
  return std::max(taps, 1.0) * axis.out / dim.source_length;
}

Columns choose_columns(const Problem& problem) {
  Columns columns;
  for (const Dim& dim : dims_of(problem)) {
    if (dim.axis != kUnchanged) columns.pixel = &dim;
    columns.channel = dim.axis == kUnchanged ? &dim : &kUnitDim;
  }
  // If the channels alone fill a cache line, the resized axis is treated as rows instead of pixels.
  // With two axes, that also needs neighbouring pixels to share no sources.
  const bool wide = columns.channel->target_length * problem.element_size >= kLineBytes;
  if (wide && (problem.axis_count == 1 ||
               (problem.axis_count == 2 && reuse(problem, *columns.pixel) <= 1))) {
    columns.pixel = &kUnitDim;
  }
  return columns;
}

int64_t entry_bytes(const Tiling& tiling, int band) {
  return sizeof(int) + tiling.bands.of[band].width * weight_size(tiling.bands.method);
}

// How often one thread evaluates the filter for its part of an entry.
int64_t weights_each(const Tiling& tiling, int band) {
  const Band& taps = tiling.bands.of[band];
  const int64_t weights = ceil_div(taps.width, 1 << tiling.tables[band].lane_bits);
  const int64_t total = taps.sampler.kind == Kind::stretched ? window_bound(taps.axis) : 0;
  return weights + total * (taps.adjoint ? weights : 1);
}

int64_t jobs_of(const Tiling& tiling, int band) {
  return tiling.tables[band].entries << tiling.tables[band].lane_bits;
}

}  // namespace

std::optional<Tiling> describe_tiling(const Problem& problem, const Summation& summation,
                                      Sampling sampling, const Context& context) {
  const auto [pixel, channel] = choose_columns(problem);
  std::optional<Tiling> tiling(
      Tiling{problem.source, problem.target, describe_conversion(problem.type, summation)});
  const Dim* resized[kMaxAxes] = {&kUnitDim, &kUnitDim, pixel};
  int band = kMiddleBand;
  for (const bool unchanged : {false, true}) {
    for (int d = problem.rank - 1; d >= 0; --d) {
      const Dim* dim = &problem.dims[d];
      if (dim == pixel || dim == channel || (dim->axis == kUnchanged) != unchanged) continue;
      if (double(dim->target_length) * tiling->rows.size > kMaxIndex) return std::nullopt;
      tiling->rows.add_outside(*dim, kNoLabel);
      if (!unchanged) resized[band--] = dim;
    }
  }
  const Dim &middle = *resized[kMiddleBand], &outer = *resized[kOuterBand];
  const auto bands = tabulate(problem, resized, summation.method, sampling, context);
  if (!bands ||
      std::max({middle.source_stride, outer.source_stride, channel->target_length}) > kMaxIndex) {
    return std::nullopt;
  }
  tiling->bands = *bands;
  tiling->middle_length = Divider<uint32_t>::by(middle.target_length);
  tiling->outer_length = Divider<uint32_t>::by(outer.target_length);
  tiling->middle_stride = middle.source_stride;
  tiling->outer_stride = outer.source_stride;
  tiling->from = {pixel->source_stride, channel->source_stride};
  tiling->to = {pixel->target_stride, channel->target_stride};
  tiling->channels = channel->target_length;
  return tiling;
}

Access choose_access(const Problem& problem, bool source, int packet) {
  const auto [pixel, channel] = choose_columns(problem);
  const auto stride = source ? &Dim::source_stride : &Dim::target_stride;
  const int64_t pixels = source ? pixel->source_length : pixel->target_length;
  const int64_t channels = channel->target_length;
  if (channels > 1 && channel->*stride != 1) return Access::scattered;
  if (channels % packet == 0 && stays_aligned(problem, stride, packet, channel)) {
    return Access::channels;
  }
  // In the source, a packet may also hold the few channels of several pixels.
  const bool flat = pixel->*stride == channels && pixels * channels % packet == 0 &&
                    (channels == 1 || (source && channels < 2 * packet));
  return flat && stays_aligned(problem, stride, packet, pixel, channel) ? Access::pixels
                                                                        : Access::scattered;
}

bool skips_most_of_the_source(const Tiling& tiling, int element_size) {
  const Band& band = tiling.bands.of[kPixelBand];
  const double gap = band.axis.step - band.width;
  return !band.adjoint && gap > band.width &&
         gap * tiling.channels * element_size >= 2 * kSectorBytes;
}

int64_t table_bytes(const Tiling& tiling, int64_t rows, int64_t pixels) {
  const int64_t row =
      sizeof(Row) + entry_bytes(tiling, kOuterBand) + entry_bytes(tiling, kMiddleBand);
  return round_up(rows, kRowUnit) * row +
         round_up(pixels, kPixelUnit) * entry_bytes(tiling, kPixelBand);
}

bool plan_side(Tiling::Side& side, int64_t pixels, int64_t channels, int columns_per_thread) {
  if (double(side.pixel_stride) * pixels + double(side.channel_stride) * channels > kMaxIndex)
    return false;
  side.threads = Divider<uint32_t>::by(ceil_div(pixels * channels, columns_per_thread));
  return true;
}

bool cut_tiles(Tiling& tiling, int64_t rows, int64_t pixels, int64_t channels, int threads,
               int64_t offset) {
  const int64_t channel_tiles = ceil_div(tiling.channels, channels);
  const int64_t pixel_tiles = ceil_div(tiling.bands.of[kPixelBand].length, pixels);
  const int64_t row_tiles = ceil_div(tiling.rows.size, rows);
  if (double(channel_tiles) * pixel_tiles * row_tiles > kMaxInt32) return false;
  tiling.tile_rows = rows;
  tiling.tile_pixels = pixels;
  tiling.tile_channels = Divider<uint32_t>::by(channels);
  tiling.channel_tiles = Divider<uint32_t>::by(channel_tiles);
  tiling.pixel_tiles = Divider<uint32_t>::by(pixel_tiles);
  tiling.blocks = channel_tiles * pixel_tiles * row_tiles;
  tiling.threads = threads;

  const auto reserve = [&](int64_t bytes) { return std::exchange(offset, offset + bytes); };
  tiling.rows_offset = reserve(round_up(rows, kRowUnit) * sizeof(Row));
  int thread = 0;
  for (int band = 0; band < kMaxAxes; ++band) {
    TileTable& table = tiling.tables[band];
    table.entries = band == kPixelBand ? round_up(pixels, kPixelUnit) : round_up(rows, kRowUnit);
    table.firsts = reserve(table.entries * sizeof(int));
    table.weights = reserve(table.entries * (entry_bytes(tiling, band) - sizeof(int)));
    // Each lane finds the window again, which is worth it only for a few weights each.
    const int lanes = std::clamp(tiling.width(band) / 2, 1, std::max(threads / table.entries, 1));
    table.lane_bits = floor_log2(lanes);
    table.first_thread = thread;
    thread = (thread + round_up(table.entries << table.lane_bits, kWarp)) % threads;
  }
  tiling.shared_bytes = offset;
  return true;
}

int64_t filling_loop(const Tiling& tiling) {
  int64_t longest = 0;
  for (int band = 0; band < kMaxAxes; ++band) {
    longest = std::max(
        longest, ceil_div(jobs_of(tiling, band), tiling.threads) * weights_each(tiling, band));
  }
  return longest;
}

bool gains_from_tables(const Problem& problem, const Tiling& tiling, const Context& context) {
  double weights = 0, longest = 0;
  int launches = 1;
  for (int band = 0; band < kMaxAxes; ++band) {
    const Band& taps = tiling.bands.of[band];
    if (taps.sampler.kind != Kind::stretched) continue;
    const double each = weights_each(tiling, band) * (taps.axis.filter == Filter::lanczos ? 3 : 1);
    weights += each * jobs_of(tiling, band) * tiling.blocks;
    longest = std::max(longest, each * ceil_div(jobs_of(tiling, band), tiling.threads));
    if (sums_long_windows(taps.axis)) launches = 2;
  }
  const double instructions =
      weights * kWeightInstructions - data_bytes(problem) * kSpareInstructions;
  return std::max(instructions / (kInstructionsPerCycle * context.device.multiprocessors),
                  longest * kWeightCycles) > launches * context.tuning.launch_cycles;
}

}  // namespace interp_ext::cuda
