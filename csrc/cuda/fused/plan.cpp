#include "cuda/fused/plan.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "core/rounding_error.h"

namespace interp_ext::cuda::fused {
namespace {

// A warp then writes a whole sector of a mask. A wider tile would be lower, and read more source
// rows for each of its own. A mask's bytes are written four at a time.
constexpr int kUsualWidthBits = 5, kLeastWidthBits = 2;
// A lane of a team sums at least this many taps, to repay the shuffles.
constexpr int kTapsPerLane = 8;
// Keeps a gradient's count of source pixels for a tile within an int.
constexpr int kMostOwned = 1 << 16;

using Pieces = std::array<int64_t, kClasses + 1>;

// How far apart neighbouring outputs read, in inputs.
double step_of(const FusedAxis& axis) {
  return std::max(axis.last.step * (axis.first ? axis.first->step : 1), 0x1p-63);
}

// The most inputs that this many neighbouring outputs can span.
int64_t span_bound(const Axis& axis, int64_t outputs) {
  // Windows start at whole numbers, and rounding may move them a little.
  const double slack = outputs == 1 ? 0 : 1 + rounding_error(axis);
  return int64_t(std::min<double>(window_bound(axis) + (outputs - 1) * axis.step + slack, axis.in));
}

// Whether there is an earlier resize, and not just a crop.
bool resizes_twice(const FusedAxis& axis) {
  return axis.first && *axis.first != repeating_axis(axis.in(), axis.in());
}

int span_bound(const FusedAxis& axis, int64_t outputs) {
  const int64_t middle = span_bound(axis.last, std::min(outputs, axis.out()));
  return int(resizes_twice(axis) ? span_bound(*axis.first, middle) : middle);
}

int longest_window(const FusedAxis& axis) { return span_bound(axis, 1); }

// TwoTaps needs windows of at most two inputs whose first weight is not 0, and room for all that a
// tile reads.
bool suits_two_taps(const Logits& logits) {
  const auto is_plain = [](const FusedAxis& axis) {
    return !resizes_twice(axis) && axis.last.filter <= Filter::linear &&
           regular_length(axis.last) > 0;
  };
  const auto enlarges = [](const FusedAxis& axis) {
    return step_of(axis) <= 1 && span_bound(axis, kThreads) <= kThreads + 2;
  };
  return std::ranges::all_of(logits.axes, is_plain) && enlarges(logits.axes[kHeight]) &&
         enlarges(logits.axes[kWidth]);
}

Resizer choose_resizer(const Logits& logits) {
  using enum Resizer;
  if (logits.type == Scalar::float64) return any_taps_of_float64;
  if (!suits_two_taps(logits)) return any_taps;
  return logits.classes > chunk_length(two_taps_of_few_classes) ? two_taps
                                                                : two_taps_of_few_classes;
}

Pieces tile_of(const Sweep& sweep) {
  return {1, sweep.height, 1 << sweep.width_bits, chunk_length(sweep.resizer)};
}

Pieces lengths_of(const Sweep& sweep, int TapTable::* side) {
  const TapTable* tables = sweep.tables;
  return {tables[kDepth].*side, tables[kHeight].*side, tables[kWidth].*side, sweep.classes};
}

int64_t count_boxes(const Pieces& lengths, const Pieces& pieces) {
  int64_t boxes = 1;
  for (int i = 0; i <= kClasses; ++i) boxes *= ceil_div(lengths[i], pieces[i]);
  return boxes;
}

void choose_tile(Sweep& sweep, const Logits& logits, Owns owns, const Context& context) {
  const FusedAxis &height = logits.axes[kHeight], &width = logits.axes[kWidth];
  // A tile filters every source row from its first to its last, even one that none of its rows
  // reads.
  const bool skips_rows = step_of(height) > longest_window(height);
  const int height_bits = skips_rows ? 0 : ceil_log2(height.out());
  sweep.team_bits = ceil_log2(std::clamp(longest_window(width) / kTapsPerLane, 1, kWarp));
  const int widest = std::min(std::max(kUsualWidthBits, kThreadBits + kPixelBits - height_bits),
                              kThreadBits - sweep.team_bits);
  sweep.width_bits = std::clamp(ceil_log2(width.out()), kLeastWidthBits, widest);
  sweep.height = 1 << std::min(height_bits, kThreadBits + kPixelBits - sweep.width_bits);

  // Smaller tiles fill more of the device, until they have too few sums for their threads.
  const int64_t wanted = context.device.multiprocessors * context.tuning.fused_tiles;
  while (true) {
    sweep.source_rows = span_bound(height, sweep.height);
    sweep.source_columns = Divider<uint32_t>::by(span_bound(width, 1 << sweep.width_bits));
    Pieces tile = tile_of(sweep);
    if (owns != Owns::some_classes_of_a_tile) tile[kClasses] = sweep.classes;
    const int64_t blocks = logits.batch * count_boxes(lengths_of(sweep, &TapTable::out), tile);
    const int64_t sums = int64_t(sweep.source_rows) << (sweep.width_bits + sweep.team_bits);
    if (blocks >= wanted || sums <= kThreads) return;
    if (sweep.height > 1) {
      sweep.height /= 2;
    } else if (sweep.width_bits > kLeastWidthBits) {
      --sweep.width_bits;
    } else {
      return;
    }
  }
}

// How many tiles, `tile` outputs long, it takes to cover the readers of `owned` inputs.
int64_t tiles_that_read(const FusedAxis& axis, int64_t owned, int64_t tile) {
  const double readers = std::ceil((owned + longest_window(axis) - 1) / step_of(axis));
  return ceil_div(owned < axis.in() && readers < axis.out() ? int64_t(readers) : axis.out(), tile);
}

// The most inputs whose readers fit in this many outputs, and at least 1.
int64_t inputs_within(const FusedAxis& axis, int64_t outputs) {
  const double owned = outputs * step_of(axis) - (longest_window(axis) - 1);
  const double most = std::min<int64_t>(axis.in(), kMostOwned);
  return int64_t(outputs >= axis.out() ? most : std::clamp(owned, 1.0, most));
}

int64_t tiles_that_read(const Sweep& sweep, const Logits& logits, const Pieces& owned) {
  int64_t tiles = 1;
  for (int i = 0; i < kMaxAxes; ++i) {
    tiles *= tiles_that_read(logits.axes[i], owned[i], tile_of(sweep)[i]);
  }
  return tiles;
}

// Pixels that read the logits of two blocks are computed by both. Larger boxes waste less on that,
// and smaller ones fill the device. This grows a box for as long as the estimated time falls.
Pieces choose_owned(const Sweep& sweep, const Logits& logits, const Context& context) {
  const Pieces tile = tile_of(sweep), lengths = lengths_of(sweep, &TapTable::in);
  const double resident = context.device.multiprocessors * context.tuning.fused_blocks;
  const auto time = [&](const Pieces& owned) {
    const double waves = logits.batch * count_boxes(lengths, owned) / resident;
    // The last blocks leave the device half idle, on average.
    return tiles_that_read(sweep, logits, owned) * std::max(waves + 0.5, 1.0);
  };
  Pieces best = tile;
  for (int i = 0; i < kMaxAxes; ++i) best[i] = inputs_within(logits.axes[i], tile[i]);
  for (Pieces owned{}; owned != best;) {
    owned = best;
    for (int i = 0; i < kMaxAxes; ++i) {
      const int64_t tiles = tiles_that_read(logits.axes[i], owned[i], tile[i]);
      Pieces larger = owned;
      larger[i] = inputs_within(logits.axes[i], 2 * tiles * tile[i]);
      if (time(larger) < time(best)) best = larger;
    }
  }
  return best;
}

constexpr const char* kResizers[] = {"<two taps>", "<two taps, few classes>", "<any taps>",
                                     "<any taps, float64>"};
constexpr const char* kTypes[] = {"of float64", "of float32", "of float16", "of bfloat16"};
constexpr const char* kDepths[] = {"from one plane", "from two planes"};
constexpr const char* kTeams[] = {"without teams", "with teams"};
constexpr const char* kRows[] = {"holding all rows", "holding some rows"};

}  // namespace

int row_bytes(const Sweep& sweep, int rows) {
  return rows * chunk_offset(1 << sweep.width_bits, sweep.chunk_bytes());
}

int resizer_bytes(const Sweep& sweep) {
  if (!sweep.has_two_taps()) return row_bytes(sweep, sweep.held_rows);
  return sweep.source_rows * chunk_offset(sweep.source_columns.divisor, sweep.chunk_bytes());
}

Sweep plan_sweep(const Logits& logits, Owns owns, const Context& context) {
  const auto as_index = [](int64_t length) {
    if (length <= kMaxIndex) return int(length);
    throw std::length_error(
        "interp_ext: on CUDA, a fused op takes fewer than 2^30 classes, and fewer than 2^30 "
        "pixels along each axis");
  };
  Sweep sweep{static_cast<const std::byte*>(logits.data), logits.type};
  sweep.classes = as_index(logits.classes);
  sweep.pixels = logits.pixels();
  sweep.strides.batch = logits.strides.batch * size_of(logits.type);
  sweep.strides.classes = logits.strides.classes * size_of(logits.type);
  for (int i = 0; i < kMaxAxes; ++i) {
    const FusedAxis& axis = logits.axes[i];
    sweep.strides.axes[i] = logits.strides.axes[i] * size_of(logits.type);
    sweep.tables[i] = {as_index(axis.in()), as_index(axis.out())};
    sweep.tables[i].slots = 1 << ceil_log2(longest_window(axis));
  }
  sweep.resizer = choose_resizer(logits);
  choose_tile(sweep, logits, owns, context);

  // A gradient also keeps the whole tile there. The others keep less than that beside the rows.
  const int64_t room = shared_budget(context, 2) - row_bytes(sweep, sweep.height + 1);
  sweep.held_rows = int(std::clamp<int64_t>(room / row_bytes(sweep, 1), 1, sweep.source_rows));
  return sweep;
}

Partition partition(const Sweep& sweep, const Logits& logits, Owns owns, const Context& context) {
  const Pieces lengths = lengths_of(sweep, owns == Owns::logits ? &TapTable::in : &TapTable::out);
  Pieces pieces = owns == Owns::logits ? choose_owned(sweep, logits, context) : tile_of(sweep);
  if (owns == Owns::all_classes_of_a_tile) pieces[kClasses] = sweep.classes;
  if (owns == Owns::some_classes_of_a_tile) {
    // A block takes several chunks, to repay finding its tile, if that still leaves several waves.
    const int64_t wanted = 4 * context.device.multiprocessors * context.tuning.fused_blocks;
    const int64_t chunks = logits.batch * count_boxes(lengths, pieces) / wanted;
    pieces[kClasses] *= even_piece(sweep.chunks(), std::max<int64_t>(chunks, 1), 1);
  }

  Partition result{};
  for (int i = 0; i <= kClasses; ++i) {
    result.lengths[i] = int(lengths[i]);
    result.pieces[i] = int(pieces[i]);
    result.counts[i] = Divider<uint32_t>::by(ceil_div(lengths[i], pieces[i]));
  }
  result.blocks_per_image = count_boxes(lengths, pieces);
  result.blocks = logits.batch * result.blocks_per_image;
  if (result.blocks > kMaxInt32) {
    throw std::length_error("interp_ext: on CUDA, a fused op takes fewer than 2^31 tiles");
  }
  return result;
}

int64_t tiles_per_owner(const Sweep& sweep, const Logits& logits, const Partition& owners) {
  Pieces owned;
  std::ranges::copy(owners.pieces, owned.begin());
  return tiles_that_read(sweep, logits, owned);
}

Work describe(const char* kernel, const Sweep& sweep, int64_t chunks, const char* branch) {
  Work work{std::string("fused ") + kernel + kResizers[int(sweep.resizer)],
            {branch, kTypes[int(sweep.type)]}};
  const int planes = sweep.tables[kDepth].slots;
  int64_t threads = sweep.source_rows, rounds = planes;
  if (sweep.has_two_taps()) {
    work.branches.push_back(kDepths[planes > 1]);
    threads *= sweep.source_columns.divisor;
  } else {
    work.branches.push_back(kTeams[sweep.team_bits > 0]);
    work.branches.push_back(kRows[sweep.held_rows < sweep.source_rows]);
    threads <<= sweep.width_bits + sweep.team_bits;
    rounds *= ceil_div(sweep.tables[kWidth].slots, 2 << sweep.team_bits);
  }
  work.longest_loop = chunks * ceil_div(threads, kThreads) * rounds;
  return work;
}

std::vector<std::string> variants(const char* kernel, std::vector<std::string> branches) {
  using enum Resizer;
  std::vector<std::string> all;
  for (const Resizer resizer : {two_taps, two_taps_of_few_classes, any_taps, any_taps_of_float64}) {
    Work work{std::string("fused ") + kernel + kResizers[int(resizer)], branches};
    const auto add = [&](std::span<const char* const> names) {
      work.branches.insert(work.branches.end(), names.begin(), names.end());
    };
    add(resizer == any_taps_of_float64 ? std::span(kTypes, 1) : std::span(kTypes + 1, 3));
    if (resizer < any_taps) add(kDepths);
    if (resizer >= any_taps) add(kTeams), add(kRows);
    std::ranges::move(variants_of(work), std::back_inserter(all));
  }
  return all;
}

}  // namespace interp_ext::cuda::fused
