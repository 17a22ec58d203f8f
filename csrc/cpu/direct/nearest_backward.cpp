#include "cpu/direct/nearest_backward.h"

#include <c10/util/SmallVector.h>

#include <optional>

#include "core/table.h"
#include "cpu/runtime/view.h"
#include "cpu/simd/simd.h"

namespace interp_ext::cpu {
namespace {

constexpr int64_t kPiece = 1024;             // Rows are shared out in pieces of this many pixels.
constexpr int64_t kZeroedAtOnce = 16 << 10;  // Bytes. Few enough to stay in the first-level cache.
constexpr int64_t kMostIndices = 1 << 19;    // A longer axis is done in segments instead.
constexpr double kBytesPerThread = 128 << 10;

// One dimension of the source, and where each of its positions lies in the target. Strides and
// offsets are in bytes.
struct Level {
  int64_t length, source_stride, target_stride;
  std::vector<int64_t> indices;  // Empty if the dimension is unchanged.

  int64_t target_offset(int64_t i) const {
    return (indices.empty() ? i : indices[i]) * target_stride;
  }
};

struct Scatter {
  c10::SmallVector<Level, kSlots> levels;  // Innermost first. The first is the row.
  int64_t pixel_bytes, target_bytes, rows = 1;
};

std::optional<Scatter> describe_scatter(const Problem& unordered) {
  const auto shrinks = [](const Axis& axis) {
    return is_nearest(axis.filter) && axis.step >= 1 && axis.out <= kMostIndices;
  };
  if (!unordered.adjoint || unordered.axis_count == 0 ||
      !std::all_of(unordered.axes, unordered.axes + unordered.axis_count, shrinks)) {
    return std::nullopt;
  }
  Problem problem = with_ordered_dims(unordered, &Dim::target_stride);

  const int64_t size = unordered.element_size;
  Scatter scatter{.pixel_bytes = size, .target_bytes = size};
  if (const Dim& dim = problem.dims[problem.rank - 1]; dim.axis == kUnchanged) {
    if (dim.source_stride != 1 || dim.target_stride != 1) return std::nullopt;
    scatter.target_bytes = scatter.pixel_bytes *= dim.target_length;
    --problem.rank;
  }
  if (problem.dims[problem.rank - 1].axis == kUnchanged) return std::nullopt;
  // Where the sources land close together, a plan is faster: horizontal_permute makes a whole
  // vector of the target in about the time that copying a few pixels takes.
  const double pixels_in_a_vector = double(kVectorBytes) / scatter.pixel_bytes;
  const Volumes volumes = volumes_of(problem);
  if (kCanPermute && pixels_in_a_vector * volumes.source / volumes.target > 1.5)
    return std::nullopt;

  for (int i = problem.rank - 1; i >= 0; --i) {
    const Dim& dim = problem.dims[i];
    if (dim.target_length > 1 && dim.target_stride * size != scatter.target_bytes)
      return std::nullopt;
    Level level{dim.source_length, dim.source_stride * size, scatter.target_bytes};
    if (dim.axis != kUnchanged)
      level.indices = nearest_indices(unordered.axes[dim.axis], {0, level.length});
    if (std::ranges::adjacent_find(level.indices) != level.indices.end()) return std::nullopt;
    if (!scatter.levels.empty()) scatter.rows *= level.length;
    scatter.target_bytes *= dim.target_length;
    scatter.levels.push_back(std::move(level));
  }
  return scatter;
}

// Walks through the pieces of the source's rows, in the order in which they lie in the target.
class Cursor {
 public:
  Cursor(const Scatter& scatter, int64_t piece)
      : levels_(scatter.levels), position_(levels_.size()) {
    for (size_t i = 0; i < levels_.size(); ++i) {
      const int64_t step = i == 0 ? kPiece : 1, steps = ceil_div(levels_[i].length, step);
      position_[i] = std::exchange(piece, piece / steps) % steps * step;
      if (i > 0) move(i, 1);
    }
  }

  Span pixels() const { return {position_[0], std::min(position_[0] + kPiece, levels_[0].length)}; }

  void advance() {
    if ((position_[0] += kPiece) < levels_[0].length) return;
    position_[0] = 0;
    for (size_t i = 1; i < levels_.size(); ++i) {
      move(i, -1);
      if (++position_[i] == levels_[i].length) position_[i] = 0;
      move(i, 1);
      if (position_[i] > 0) return;
    }
  }

  int64_t source_row = 0, target_row = 0;

 private:
  void move(size_t i, int sign) {
    source_row += sign * position_[i] * levels_[i].source_stride;
    target_row += sign * levels_[i].target_offset(position_[i]);
  }

  const std::span<const Level> levels_;
  c10::SmallVector<int64_t, kSlots> position_;
};

// Writes the target from where the first of `pieces` starts to where the piece after them starts.
// It zeroes a little ahead, and copies the sources over the zeros.
template <int kPixelBytes>
void write_pieces(const Problem& problem, const Scatter& scatter, Span pieces, bool is_last) {
  const Level& row = scatter.levels.front();
  const int64_t bytes = kPixelBytes ? kPixelBytes : scatter.pixel_bytes, stride = row.source_stride;
  const int64_t* indices = row.indices.data();
  const auto start_of = [&](const Cursor& at) {
    return at.target_row + row.target_offset(at.pixels().first);
  };
  const int64_t end = is_last ? scatter.target_bytes : start_of(Cursor(scatter, pieces.end));
  char* target = static_cast<char*>(problem.target);
  Cursor at(scatter, pieces.first);
  int64_t zeroed = pieces.first == 0 ? 0 : start_of(at);
  const auto zero_until = [&](int64_t offset) {
    std::memset(target + zeroed, 0, offset - zeroed);
    zeroed = offset;
  };
  for (int64_t piece = pieces.first; piece < pieces.end; ++piece, at.advance()) {
    const Span pixels = at.pixels();
    const int64_t needed = at.target_row + (indices[pixels.end - 1] + 1) * bytes;
    if (needed > zeroed) zero_until(std::min(end, needed + kZeroedAtOnce));
    const char* from = static_cast<const char*>(problem.source) + at.source_row;
    char* to = target + at.target_row;
    for (int64_t i = pixels.first; i < pixels.end; ++i) {
      if (kPixelBytes || bytes > 32) {
        std::memcpy(to + indices[i] * bytes, from + i * stride, bytes);
      } else {
        copy_short(to + indices[i] * bytes, from + i * stride, bytes);
      }
    }
  }
  zero_until(end);
}

}  // namespace

bool try_nearest_backward(const Problem& problem, const Threads& threads) {
  const std::optional<Scatter> scatter = describe_scatter(problem);
  if (!scatter) return false;
  const int64_t bytes = scatter->pixel_bytes;
  const auto kernel = bytes == 2   ? write_pieces<2>
                      : bytes == 4 ? write_pieces<4>
                      : bytes == 8 ? write_pieces<8>
                                   : write_pieces<0>;
  const int64_t pieces = scatter->rows * ceil_div(scatter->levels.front().length, kPiece);
  const auto run = [&](int64_t first, int64_t end) {
    kernel(problem, *scatter, {first, end}, end == pieces);
  };
  const double work =
      scatter->target_bytes + 16.0 * scatter->rows * (scatter->levels.front().length + 8);
  threads.worth(work / kBytesPerThread) == 1 ? run(0, pieces) : threads.share(pieces, run);
  return true;
}

}  // namespace interp_ext::cpu
