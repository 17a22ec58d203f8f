#include "cpu/fused/sweep.h"

#include <atomic>

#include "cpu/fused/fused.h"
#include "cpu/simd/lanes.h"
#include "cpu/steps/horizontal.h"

namespace interp_ext::cpu {
namespace {

// Rows that are filtered together should stay in the first-level cache.
constexpr int64_t kBatchBytes = 12 << 10;
constexpr int64_t kWidestTile = 4096;
// In resized logits: what makes a tile worth starting, and a thread worth waking.
constexpr double kTileWork = 1 << 15, kThreadWork = 1 << 16;
// Enough tiles to keep many threads busy to the end.
constexpr int64_t kEnoughTiles = 64;

Table table_of(const FusedAxis& axis, Span targets) {
  Table last = make_table(axis.last, false, targets);
  if (!axis.first) return last;
  const Span read = last.sources();
  return composed(
      make_table(*axis.first, false, {axis.crop_start + read.first, axis.crop_start + read.end}),
      last);
}

Table identity_table(int64_t length) {
  return make_table(repeating_axis(length, length), false, {0, length});
}

int64_t longest_window(const Table& table) {
  int64_t longest = 0;
  for (const Span& window : table.windows) longest = std::max(longest, window.size());
  return longest;
}

// The longest window, or 0 unless every target is an average: it has weights, and none is negative.
int64_t averaged_length(const Table& table) {
  for (int64_t i = 0; i < table.size(); ++i) {
    if (table.taps(i).count == 0) return 0;
  }
  return std::ranges::min(table.weights) < 0 ? 0 : longest_window(table);
}

// The smallest step at which bands never read the same source.
template <class Bands>
int64_t disjoint_step(const Bands& bands) {
  int64_t step = 1;
  for (int64_t i = 0; i + step < std::ssize(bands); ++i) {
    while (i + step < std::ssize(bands) && bands[i + step].sources.first < bands[i].sources.end) {
      ++step;
    }
  }
  return step;
}

StepPointer make_row_filter(const Table& table, Scalar sum) {
  const RowFormat format{/*channels=*/1, /*rows=*/16, sum, SumOrder::any};
  StepPointer step = make_horizontal_permute(table, Sweep::kColumnSlot, format,
                                             horizontal_transpose_cycles(table, format));
  return step ? std::move(step) : make_horizontal_transpose(table, Sweep::kColumnSlot, sum);
}

// All that a sweep's tables and tiles depend on.
auto planned_from(const Logits& logits) {
  const auto axis = [&](int i) {
    return std::tie(logits.axes[i].first, logits.axes[i].crop_start, logits.axes[i].last);
  };
  return std::tuple(logits.type, logits.batch, logits.classes, logits.strides.classes == 1, axis(0),
                    axis(1), axis(2));
}

// The most recent first.
thread_local std::array<std::shared_ptr<Sweep>, 4> kept_sweeps;
// A sweep takes under 100 bytes for each input and output along an axis. Longer ones are not kept.
constexpr int64_t kLongestKept = 1 << 16;

}  // namespace

std::shared_ptr<const Sweep> Sweep::find(const Logits& logits, Kind kind, const Threads& threads) {
  const auto fits = [&](const std::shared_ptr<Sweep>& sweep) {
    return sweep && sweep->kind_ == kind && sweep->threads_ == threads &&
           planned_from(sweep->logits) == planned_from(logits);
  };
  auto found = std::ranges::find_if(kept_sweeps, fits);
  if (found == kept_sweeps.end()) {
    auto sweep = std::make_shared<Sweep>(logits, kind, threads);
    int64_t length = 0;
    for (const FusedAxis& axis : logits.axes) length += axis.in() + axis.out();
    if (length > kLongestKept) return sweep;
    *--found = std::move(sweep);
  }
  std::rotate(kept_sweeps.begin(), found, found + 1);
  kept_sweeps.front()->logits = logits;
  return kept_sweeps.front();
}

void forget_sweeps() { kept_sweeps = {}; }

Sweep::Sweep(const Logits& logits, Kind kind, const Threads& threads)
    : logits(logits),
      kind_(kind),
      threads_(threads),
      sum_(logits.type == Scalar::float64 ? Scalar::float64 : Scalar::float32) {
  const double work = double(logits.batch) * logits.classes * logits.pixels();
  const double read = double(logits.batch) * logits.classes * logits.axes[0].in() *
                      logits.axes[1].in() * logits.axes[2].in();
  worker_count_ = threads.worth((work + read) / kThreadWork);

  tile_classes = logits.classes;
  if (kind == Kind::classes_apart) {
    // Several classes go together only if they share cache lines, or one is too little work.
    const double wanted = logits.strides.classes == 1 ? 16 : kTileWork / logits.pixels();
    tile_classes = std::clamp<double>(wanted, 1, std::min<int64_t>(logits.classes, 16));
  }

  depth = table_of(logits.axes[0], {0, logits.axes[0].out()});
  const FusedAxis& height = logits.axes[1];
  const bool grows = height.out() > height.in() && kind != Kind::scatter;
  Table blending = table_of(height, {0, height.out()});
  staging = identity_table(grows ? height.in() : height.out());
  if (!grows) std::swap(staging, blending);
  const int64_t window = longest_window(blending);
  averaged_side = kind == Kind::forward && logits.classes >= 16 ? averaged_length(blending) : 0;
  make_columns(window);
  const int64_t lines =
      std::clamp<int64_t>(kBatchBytes / (pitch * size_of(sum_)), kPermutedRows, 16);
  batched_rows = std::min(ceil_div(lines, tile_classes), staging.size());
  ring_rows = round_up(window + batched_rows - 1, batched_rows);
  make_groups(blending);
  make_bands();
}

void Sweep::make_groups(const Table& height) {
  const double rounding = sum_ == Scalar::float64 ? 0x1p-52 : 0x1p-23;
  const auto has_same_taps = [](const Table::TapList& a, const Table::TapList& b) {
    return a.first == b.first && a.count == b.count &&
           std::equal(a.weights, a.weights + a.count, b.weights,
                      [](double x, double y) { return (x == 0) == (y == 0); });
  };
  groups_.reserve(height.size());
  row_taps_.reserve(height.weights.size());  // So that it never moves.
  for (int64_t row = 0; row < height.size();) {
    Table::TapList lists[kBlockVectors] = {height.taps(row)};
    const Table::TapList& taps = lists[0];
    int rows = 1;
    while (rows < kBlockVectors && row + rows < height.size() &&
           has_same_taps(taps, lists[rows] = height.taps(row + rows))) {
      ++rows;
    }
    if (rows == 3 && kind_ != Kind::classes_apart) rows = 2;

    const RowTap* first_tap = row_taps_.data() + row_taps_.size();
    for (int64_t k = 0; k < taps.count; ++k) {
      if (taps.weights[k] == 0) continue;  // It would spread NaN.
      auto& [narrow, wide] = row_taps_.emplace_back(RowTap{ring_offset(taps.first + k)}).weights;
      for (int r = 0; r < rows; ++r) narrow[r] = wide[r] = lists[r].weights[k];
    }
    RowGroup group{row,
                   rows,
                   height.windows[row],
                   {first_tap, row_taps_.data() + row_taps_.size()},
                   taps.count == 2};
    for (int r = 0; r < rows && group.is_linear; ++r) {
      const double* weights = lists[r].weights;
      group.is_linear = std::abs(weights[0] + weights[1] - 1) <= rounding;
    }
    groups_.push_back(group);
    row += rows;
  }
}

void Sweep::make_columns(int64_t longest_window) {
  const FusedAxis& width = logits.axes[2];
  const int64_t block = kBlockVectors * kLanesBytes / size_of(sum_);
  const double rows =
      longest_window * (kind_ == Kind::with_gradient ? 2 : 1) + double(width.in()) / width.out();
  // The rows that a thread holds may take up half of its cache.
  const double fitting = caches.level2 / 2 / (rows * tile_classes * size_of(sum_));
  const int64_t widest = int64_t(std::clamp<double>(fitting, block, kWidestTile)) / block * block;
  const int64_t tile_width = round_up(ceil_div(width.out(), ceil_div(width.out(), widest)), block);
  // With an odd number of cache lines between classes, they spread over all of the cache's sets.
  const int64_t line = kCacheLine / size_of(sum_);
  pitch = (ceil_div(tile_width, line) | 1) * line;

  columns_.resize(ceil_div(width.out(), tile_width));
  const auto make = [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      Columns& columns = columns_[i];
      columns.targets = {i * tile_width, std::min((i + 1) * tile_width, width.out())};
      Table table = table_of(width, columns.targets);
      columns.sources = table.sources();
      columns.averaged_length = averaged_side ? averaged_length(table) : 0;
      if (kind_ == Kind::with_gradient) {
        columns.adjoint = make_row_filter(transposed(table, 0, columns.sources), sum_);
      }
      if (kind_ == Kind::scatter) {
        columns.table = std::move(table);
      } else {
        columns.filter = make_row_filter(table, sum_);
      }
    }
  };
  worker_count_ > 1 ? threads_.share(columns_.size(), make) : make(0, columns_.size());
  for (const Columns& columns : columns_) {
    staged_pitch =
        std::max(staged_pitch, round_up(columns.sources.size(), kVectorBytes / size_of(sum_)));
    const int64_t length = columns.averaged_length;
    averaged_side = averaged_side && length ? std::max(averaged_side, length) : 0;
  }
  // An expanded input can be so wide that the size of a buffer would overflow.
  if (double(staged_pitch) * tile_classes > 0x1p48) throw std::bad_alloc();
}

// Each band stages again the rows that it shares with the one before. So bands are halved only
// while there are too few tiles, planes first, because they share no staged rows.
void Sweep::make_bands() {
  const int64_t across = logits.batch * ceil_div(logits.classes, tile_classes) * columns_.size();
  const double rows_per_group = double(logits.axes[1].out()) / groups_.size();
  const double row_work = double(tile_classes) *
                          std::max(columns_[0].targets.size(), staged_pitch) *
                          std::max(1.0, double(logits.axes[1].in()) / logits.axes[1].out());
  int64_t planes = depth.size(), band_groups = groups_.size();
  const auto wants_more = [&] {
    const int64_t tiles =
        across * ceil_div(depth.size(), planes) * ceil_div(groups_.size(), band_groups);
    return tiles < kEnoughTiles &&
           planes * band_groups * rows_per_group * row_work >= 2 * kTileWork;
  };
  while (planes > 1 && wants_more()) planes = ceil_div(planes, 2);
  while (band_groups >= 16 && wants_more()) band_groups = ceil_div(band_groups, 2);

  for (int64_t first = 0; first < depth.size(); first += planes) {
    const int64_t end = std::min(first + planes, depth.size());
    plane_bands_.push_back(
        {{first, end}, {depth.windows[first].first, depth.windows[end - 1].end}});
  }
  for (int64_t first = 0; first < std::ssize(groups_); first += band_groups) {
    const int64_t end = std::min<int64_t>(first + band_groups, groups_.size());
    row_bands_.push_back({{first, end},
                          {staging.windows[groups_[first].window.first].first,
                           staging.windows[groups_[end - 1].window.end - 1].end}});
  }
}

int64_t Sweep::tiles_per_image() const {
  return ceil_div(logits.classes, tile_classes) * plane_bands_.size() * row_bands_.size() *
         columns_.size();
}

void Sweep::clear(const LogitGradient& gradient) const {
  const int64_t bytes = logits.batch * logits.classes * logits.axes[0].in() * logits.axes[1].in() *
                        logits.axes[2].in() * size_of(sum_);
  const auto clear_part = [&](int64_t first, int64_t end) {
    std::memset(static_cast<char*>(gradient.data) + first, 0, end - first);
  };
  worker_count_ > 1 ? threads_.share(bytes, clear_part) : clear_part(0, bytes);
}

// A round takes every so-many-th band of each axis, such that no two of its tiles share a logit.
void Sweep::share_tiles(c10::function_ref<void(int, const Tile&)> work) const {
  const int64_t bands[] = {std::ssize(plane_bands_), std::ssize(row_bands_), std::ssize(columns_)};
  std::array<int64_t, kMaxAxes> steps{1, 1, 1};
  if (kind_ == Kind::with_gradient || kind_ == Kind::scatter) {
    steps = {disjoint_step(plane_bands_), disjoint_step(row_bands_), disjoint_step(columns_)};
  }
  const int64_t class_bands = ceil_div(logits.classes, tile_classes);

  for (int64_t round = 0; round < steps[0] * steps[1] * steps[2]; ++round) {
    const int64_t firsts[] = {round / steps[2] / steps[1], round / steps[2] % steps[1],
                              round % steps[2]};
    int64_t counts[kMaxAxes], tiles = logits.batch * class_bands;
    for (int axis = 0; axis < kMaxAxes; ++axis) {
      tiles *= counts[axis] = ceil_div(bands[axis] - firsts[axis], steps[axis]);
    }
    const auto tile_at = [&](int64_t n) -> Tile {
      int64_t band[kMaxAxes];
      for (int axis = kMaxAxes - 1; axis >= 0; n /= counts[axis--]) {
        band[axis] = firsts[axis] + n % counts[axis] * steps[axis];
      }
      const int64_t first_class = n % class_bands * tile_classes;
      const Span rows = row_bands_[band[1]].targets;
      return {((n * bands[0] + band[0]) * bands[1] + band[1]) * bands[2] + band[2],
              n / class_bands,
              {first_class, std::min(first_class + tile_classes, logits.classes)},
              plane_bands_[band[0]].targets,
              std::span(groups_).subspan(rows.first, rows.size()),
              columns_[band[2]]};
    };
    // Threads take tiles as they come free, a few at a time if there are very many.
    const int workers = std::min<int64_t>(worker_count_, tiles);
    const int64_t helping = ceil_div(tiles, workers * kEnoughTiles);
    std::atomic<int64_t> next = 0;
    const auto take_tiles = [&](int64_t slot, int64_t) {
      for (int64_t first; (first = next.fetch_add(helping)) < tiles;) {
        for (int64_t n = first; n < std::min(first + helping, tiles); ++n) work(slot, tile_at(n));
      }
    };
    workers > 1 ? threads_.share(workers, take_tiles) : take_tiles(0, 1);
  }
}

}  // namespace interp_ext::cpu
