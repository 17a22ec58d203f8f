#include <algorithm>
#include <cmath>
#include <numeric>

#include "cuda/kernels/tiles.h"

namespace interp_ext::cuda {
namespace {

// Wider tiles would hold fewer rows, and so reuse each weight less.
constexpr int64_t kMostPixels = 1024, kMostChannels = 1024;
constexpr int64_t kLineBytes = 128, kSectorBytes = 32;
// The blocks that a multiprocessor's shared memory is divided among.
constexpr int kResidentBlocks = 8;
constexpr double kSharedTapCycles = 80;

int64_t column_bytes(Method method) { return kGroupRows * sum_size(method); }

int64_t tap_bytes(Method method) {
  return method == Method::float64 ? sizeof(GroupTap<double>) : sizeof(GroupTap<float>);
}

int64_t group_room(Method method, const Context& context) {
  const int64_t bytes = shared_budget(context, kResidentBlocks);
  return std::min<int64_t>(bytes, context.device.block_shared_bytes / 2) -
         padded(kZeroColumns) * column_bytes(method);
}

int64_t most_columns(Method method, const Context& context) {
  return group_room(method, context) / column_bytes(method) / padded(8) * 8;
}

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

bool skips_most_of_the_source(const Problem& problem, const Columns& columns) {
  if (columns.pixel == &kUnitDim || problem.adjoint) return false;
  const Axis& axis = problem.axes[columns.pixel->axis];
  const double window = window_bound(axis);
  const double gap = (axis.step - window) * columns.channel->source_length * problem.element_size;
  return axis.step > 2 * window && gap >= 2 * kSectorBytes;
}

Access choose_access(const Problem& problem, const Columns& columns, bool source, int packet) {
  const auto stride = source ? &Dim::source_stride : &Dim::target_stride;
  const int64_t pixels = source ? columns.pixel->source_length : columns.pixel->target_length;
  const int64_t channels = columns.channel->target_length;
  if (channels > 1 && columns.channel->*stride != 1) return Access::scattered;
  if (channels % packet == 0 && stays_aligned(problem, stride, packet, columns.channel)) {
    return Access::channels;
  }
  // In the source, a packet may also hold the few channels of several pixels.
  const bool flat = columns.pixel->*stride == channels && pixels * channels % packet == 0 &&
                    (channels == 1 || (source && channels < 2 * packet));
  const bool aligned = stays_aligned(problem, stride, packet, columns.pixel, columns.channel);
  return flat && aligned ? Access::pixels : Access::scattered;
}

// If neighbouring packets of targets read sources this far apart, their loads hit the same banks of
// shared memory. The target is then also too small a part of the traffic for packets to matter.
bool is_too_sparse_for_packets(const Band& band, int packet) {
  return packet * sources_per_target(band) >= 32;
}

// Makes rows of all dimensions but `columns`, and lays out tables. False if either is too large.
bool plan_rows(Tiles& tiles, const Problem& problem, const Columns& columns, Method method,
               const Context& context) {
  const Dim* resized[kMaxAxes] = {&kUnitDim, &kUnitDim, columns.pixel};
  int label = kMiddleBand;
  for (int d = problem.rank - 1; d >= 0; --d) {
    const Dim* dim = &problem.dims[d];
    if (dim == columns.pixel || dim == columns.channel) continue;
    if (dim->target_length > kMaxIndex / tiles.rows.size) return false;
    tiles.rows.add_outside(*dim, dim->axis == kUnchanged ? kNoLabel : label);
    if (dim->axis != kUnchanged) resized[label--] = dim;
  }
  tiles.outer_stride = resized[kOuterBand]->source_stride;
  tiles.middle_stride = resized[kMiddleBand]->source_stride;
  const auto bands = tabulate(problem, resized, method, context);
  if (!bands) return false;
  tiles.bands = *bands;
  const double row_taps = double(bands->of[kOuterBand].width) * bands->of[kMiddleBand].width;
  if (row_taps * tap_bytes(method) > context.device.block_shared_bytes / 2 - int(sizeof(Group)))
    return false;
  tiles.row_taps = row_taps;
  return true;
}

struct Shape {
  int64_t pixels = 0, channels = 0, source_pixels = 0;
};

// The widest tile of that many channels whose source fits in shared memory. It may have no pixels.
Shape widest_shape(const Tiles& tiles, int64_t channels, int packet, const Context& context) {
  const Band& band = tiles.bands.of[kPixelBand];
  const int64_t unit = tiles.pixel_unit, all_sources = source_length(band);
  const int64_t room = most_columns(tiles.bands.method, context) / channels / unit * unit;
  // A tile's source may start up to a unit before its first tap.
  const int64_t fitting = all_sources <= room ? band.length : targets_within(band, room - unit + 1);
  int64_t pixels =
      std::min({fitting, kMostPixels, context.tuning.tile_most_targets / kGroupRows / channels});
  if (pixels < band.length) {
    const int64_t least = tiles.to.access == Access::pixels ? packet : 1;
    if (pixels < least) return {};
    // A long row is cut at multiples of 64 pixels, so that tiles start on cache lines.
    const int64_t step = channels == 1 && pixels >= 256 ? 64 : least;
    pixels = even_piece(band.length, pixels / step * step, step);
  }
  const int64_t sources = round_up(span_bound(band, pixels) + unit - 1, unit);
  return {pixels, channels, std::min(sources, all_sources)};
}

// Fewer channels leave room for more pixels, so that tiles overlap less, but shorten each access.
Shape choose_shape(const Tiles& tiles, int element_size, int packet, const Context& context) {
  const int64_t unit = std::max<int64_t>(kSectorBytes / element_size, packet);
  if (tiles.channels <= unit || tiles.from.access == Access::pixels) {
    return widest_shape(tiles, tiles.channels, packet, context);
  }
  Shape best;
  double least_cost = HUGE_VAL;
  for (int64_t most = kMostChannels; most >= unit; most /= 2) {
    if (most >= 2 * tiles.channels) continue;
    const bool whole = tiles.channels <= most;
    const Shape shape = widest_shape(
        tiles, whole ? tiles.channels : even_piece(tiles.channels, most, unit), packet, context);
    if (shape.pixels == 0) continue;
    const double taps = double(tiles.row_taps) * shape.source_pixels / shape.pixels +
                        tiles.bands.of[kPixelBand].width;
    const double waste = whole ? 0 : double(kSectorBytes) / (shape.channels * element_size);
    if (taps * (1 + waste) < least_cost) best = shape, least_cost = taps * (1 + waste);
  }
  return best;
}

// Fills in a side for a tile `pixels` wide. False if offsets within the tile would pass 32 bits.
bool plan_side(Tiles::Side& side, const Columns& columns, int64_t Dim::* stride, int64_t pixels,
               int64_t channels, int packet) {
  side.pixel_stride = columns.pixel->*stride;
  side.channel_stride = columns.channel->*stride;
  const int64_t threads = ceil_div(pixels * channels, columns_per_thread(side.access, packet));
  side.threads = Divider<uint32_t>::by(threads);
  return double(side.pixel_stride) * pixels + double(side.channel_stride) * channels <= kMaxIndex;
}

bool plan_columns(Tiles& tiles, const Problem& problem, const Columns& columns,
                  const Context& context) {
  if (columns.channel->target_length > kMaxIndex) return false;
  tiles.channels = columns.channel->target_length;
  const int packet = packet_length(problem.element_size, sum_size(tiles.bands.method));
  tiles.from.access = choose_access(problem, columns, /*source=*/true, packet);
  tiles.to.access = choose_access(problem, columns, /*source=*/false, packet);
  if (tiles.to.access == Access::pixels &&
      is_too_sparse_for_packets(tiles.bands.of[kPixelBand], packet)) {
    tiles.to.access = Access::scattered;
  }
  tiles.pixel_unit =
      tiles.from.access == Access::pixels ? packet / std::gcd(packet, tiles.channels) : 1;

  const auto [pixels, channels, source_pixels] =
      choose_shape(tiles, problem.element_size, packet, context);
  if (pixels == 0) return false;
  tiles.pixels = pixels;
  tiles.pitch = round_up(source_pixels * channels, 8);
  tiles.tile_channels = Divider<uint32_t>::by(channels);
  tiles.channel_tiles = Divider<uint32_t>::by(ceil_div(tiles.channels, channels));
  tiles.pixel_tiles = Divider<uint32_t>::by(ceil_div(columns.pixel->target_length, pixels));
  return plan_side(tiles.from, columns, &Dim::source_stride, source_pixels, channels, packet) &&
         plan_side(tiles.to, columns, &Dim::target_stride, pixels, channels, packet);
}

// Chooses how many groups of rows a tile has. It takes as many as fit while leaving enough blocks
// to fill the device, and if possible enough to give every thread work.
bool plan_groups(Tiles& tiles, const Context& context) {
  const int64_t across = int64_t(tiles.channel_tiles.divisor) * tiles.pixel_tiles.divisor;
  const int64_t all_groups = ceil_div(tiles.rows.size, kGroupRows);
  if (across > kMaxInt32 / all_groups) return false;
  const Method method = tiles.bands.method;
  const int64_t loaders = tiles.from.threads.divisor, storers = tiles.to.threads.divisor;
  const int64_t list_bytes = sizeof(Group) + tiles.row_taps * tap_bytes(method);
  const int64_t fitting = std::min(
      group_room(method, context) / (padded(tiles.pitch) * column_bytes(method) + list_bytes),
      context.tuning.tile_most_targets / (kGroupRows * tiles.pixels * tiles.tile_channels.divisor));
  const int64_t plenty =
      all_groups * across / (context.tuning.tile_blocks * context.device.multiprocessors);
  const int64_t wanted = std::max(plenty, kTileThreads / std::max(loaders, storers));
  tiles.groups = std::max<int64_t>(std::min({wanted, fitting, all_groups}), 1);
  // Drops a few groups if that avoids a last round of loads by only a few threads, which would take
  // as long as a full round.
  const int64_t full_rounds = tiles.groups * loaders / kTileThreads;
  const int64_t trimmed = full_rounds * kTileThreads / loaders;
  if (4 * trimmed >= 3 * tiles.groups) tiles.groups = trimmed;
  tiles.blocks = across * ceil_div(all_groups, tiles.groups);

  const int64_t lanes = std::min<int64_t>(kTileThreads / (tiles.groups * kGroupRows),
                                          tiles.bands.of[kMiddleBand].width / 2);
  tiles.lane_bits = ceil_log2(lanes + 1) - (lanes > 0);  // Rounded down.
  tiles.groups_offset = padded(kZeroColumns + tiles.groups * tiles.pitch) * column_bytes(method);
  tiles.taps_offset = tiles.groups_offset + tiles.groups * sizeof(Group);
  tiles.shared_bytes = tiles.groups_offset + tiles.groups * list_bytes;

  const auto rounds = [&](int64_t threads) {
    return ceil_div(tiles.groups * threads, kTileThreads);
  };
  tiles.longest_loop =
      rounds(loaders) * tiles.row_taps + rounds(storers) * tiles.bands.of[kPixelBand].width;
  tiles.serial_cycles = rounds(loaders) * tiles.row_taps * context.tuning.load_cycles +
                        rounds(storers) * tiles.bands.of[kPixelBand].width * kSharedTapCycles;
  return true;
}

}  // namespace

std::optional<Tiles> plan_tiles(const Problem& problem, const Summation& summation,
                                const Context& context) {
  const bool long_sum = summation.method == Method::float64 && problem.type != Scalar::float64 &&
                        problem.type != Scalar::uint8;
  const Columns columns = choose_columns(problem);
  if (long_sum || skips_most_of_the_source(problem, columns)) return std::nullopt;
  Tiles tiles{problem.source, problem.target, summation.byte_bias};
  const bool fits = plan_rows(tiles, problem, columns, summation.method, context) &&
                    plan_columns(tiles, problem, columns, context) && plan_groups(tiles, context);
  return fits ? std::optional(tiles) : std::nullopt;
}

}  // namespace interp_ext::cuda
