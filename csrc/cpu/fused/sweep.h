// The plan of a fused call: its tables, and the tiles that threads share out. The tiles do not
// depend on the number of threads, and so neither does the order of any sum.
#pragma once

#include <span>
#include <tuple>

#include "core/fused.h"
#include "cpu/runtime/threads.h"
#include "cpu/steps/step.h"

namespace interp_ext::cpu {

// The kernels work on a block of this many vectors of pixels at once: 4 rows of one vector, 2 of
// two, or 1 of four. Their sums are independent, which hides the instructions' latency.
constexpr int kBlockVectors = 4;

// A staged row that a group reads.
struct RowTap {
  int64_t offset;  // Of the row in its ring, in elements.
  // The weights for each row of the group, in both types of sum. None is 0.
  std::tuple<std::array<float, kBlockVectors>, std::array<double, kBlockVectors>> weights;

  template <class Sum>
  Sum weight(int row) const {
    return std::get<std::array<Sum, kBlockVectors>>(weights)[row];
  }
};

// Consecutive resized rows that blend the same staged rows, and so can share their loads.
struct RowGroup {
  int64_t first_row;
  int rows;     // Up to 4, but never 3 where they must make up a block.
  Span window;  // The staged rows to have at hand. Neither end decreases from group to group.
  std::span<const RowTap> taps;
  bool is_linear;  // Whether each row lies on the straight line between two staged rows.
};

// A tile's part of one axis.
struct Band {
  Span targets;  // For the height, these are groups rather than rows.
  Span sources;
};

struct Columns : Band {
  Table table;  // Kept only if there are no steps.
  StepPointer filter, adjoint;
  int64_t averaged_length;
};

struct Tile {
  int64_t index, image;
  Span classes, planes;
  std::span<const RowGroup> groups;
  const Columns& columns;
};

class Sweep {
 public:
  enum class Kind { classes_apart, forward, with_gradient, scatter };

  Sweep(const Logits& logits, Kind kind, const Threads& threads);
  Sweep(const Sweep&) = delete;

  // The same, but the calling thread's last few are kept. It is valid until the next call.
  static std::shared_ptr<const Sweep> find(const Logits& logits, Kind kind, const Threads& threads);

  // The steps filter along this slot, and the one before it counts their rows.
  static constexpr int kColumnSlot = kSlots - 1;

  Logits logits;
  // A staged row is a weighted sum of the logits' rows: over the depth, and over the height too if
  // that does not grow. Otherwise the height is left to the groups, after the width.
  Table depth, staging;

  int64_t tile_classes;  // The most that a tile has.
  // The distance from one class to the next, in elements: in a staged row, and in one that has been
  // resized along the width. They hold whole vectors and whole blocks.
  int64_t staged_pitch = 0, pitch;
  // A ring holds this many rows. With few classes, they are filtered several at a time.
  int64_t ring_rows, batched_rows;
  // If each resized logit is an average of a square of staged ones, the longest side. Otherwise 0,
  // and also if there are too few classes for Contenders to use it.
  int64_t averaged_side;

  int64_t ring_offset(int64_t staged_row) const {
    return staged_row % ring_rows * tile_classes * pitch;
  }

  int64_t tiles_per_image() const;
  int64_t tiles() const { return logits.batch * tiles_per_image(); }
  // The index of the tile's first pixel in that plane and row of an image.
  int64_t pixel(const Tile& tile, int64_t plane, int64_t row) const {
    return (plane * logits.axes[1].out() + row) * logits.axes[2].out() + tile.columns.targets.first;
  }

  // Each thread makes a Worker(*this, arguments...), and calls it with tiles. In a sweep that makes
  // a gradient, tiles that share a logit run one after another, in a fixed order.
  template <class Worker, class... Arguments>
  void run(Arguments&... arguments) const {
    std::vector<std::optional<Worker>> workers(worker_count_);
    share_tiles([&](int slot, const Tile& tile) {
      if (!workers[slot]) workers[slot].emplace(*this, arguments...);
      (*workers[slot])(tile);
    });
  }

  // Sets the gradient to 0, for tiles to add to.
  void clear(const LogitGradient& gradient) const;

 private:
  void make_groups(const Table& height);
  void make_columns(int64_t longest_window);
  void make_bands();
  void share_tiles(c10::function_ref<void(int slot, const Tile&)> work) const;

  const Kind kind_;
  const Threads threads_;
  const Scalar sum_;
  int worker_count_;
  std::vector<RowTap> row_taps_;
  std::vector<RowGroup> groups_;
  std::vector<Band> plane_bands_, row_bands_;
  std::vector<Columns> columns_;
};

}  // namespace interp_ext::cpu
