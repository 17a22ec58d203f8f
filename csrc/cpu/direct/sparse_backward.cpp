#include "cpu/direct/sparse_backward.h"

#include <c10/util/SmallVector.h>

#include <optional>

#include "core/table.h"
#include "cpu/runtime/view.h"
#include "cpu/simd/simd.h"

namespace interp_ext::cpu {
namespace {

// Rows are shared out in pieces of this many pixels, or fewer if those are large.
constexpr int64_t kPiecePixels = 1024, kPieceBytes = 16 << 10;
constexpr int64_t kZeroedAtOnce = 16 << 10;  // Bytes. Few enough to stay in the first-level cache.
constexpr int64_t kMostIndices = 1 << 19;    // A longer axis is done in segments instead.
constexpr double kBytesPerThread = 128 << 10;

// With weights, a plan is faster if more of the target is written, or if an image of it has fewer
// elements: then making the tables again for each call would be most of the work.
constexpr double kDensestWeighted = 0.25, kFewestWeighted = 4096;

// The positions of one dimension of the target that are not zero, and where each comes from.
// Strides and offsets are in bytes.
struct Level {
  int64_t length, source_stride, target_stride;
  // Each is empty if position i is source i, target i, or of weight 1.
  std::vector<int64_t> sources, indices;
  std::vector<double> weights;

  int64_t source_offset(int64_t i) const {
    return (sources.empty() ? i : sources[i]) * source_stride;
  }
  int64_t target_offset(int64_t i) const {
    return (indices.empty() ? i : indices[i]) * target_stride;
  }
};

struct Scatter {
  c10::SmallVector<Level, kSlots> levels;  // Innermost first. The first is the row.
  int64_t pixel_bytes, target_bytes, rows = 1;
  bool is_weighted;

  int64_t piece() const { return clamped<int64_t>(kPieceBytes / pixel_bytes, 1, kPiecePixels); }
};

void list_taps(const Axis& axis, Level& level) {
  const Table table = make_table(axis, false, {0, axis.out});
  const auto resize = [&](int64_t length) {
    level.sources.resize(length), level.indices.resize(length), level.weights.resize(length);
    level.length = length;
  };
  resize(table.weights.size());
  const double* weight = table.weights.data();
  int64_t count = 0;
  for (int64_t d = 0; d < axis.out; ++d) {
    for (auto [j, end] = table.windows[d]; j < end; ++j, ++weight) {
      level.sources[count] = d, level.indices[count] = j, level.weights[count] = *weight;
      count += *weight != 0;  // A weight of 0 would spread NaN.
    }
  }
  resize(count);
}

std::optional<Scatter> describe_scatter(const Problem& unordered) {
  if (!unordered.adjoint || unordered.axis_count == 0) return std::nullopt;
  bool is_weighted = false;
  double volume = 1, density = 1;  // Of one image's target.
  for (const Axis& axis : std::span(unordered.axes, unordered.axis_count)) {
    const double window = window_bound(axis);
    if (axis.step < window || axis.out * window > kMostIndices) return std::nullopt;
    is_weighted |= !is_nearest(axis.filter);
    volume *= axis.in, density *= axis.out * window / axis.in;
  }
  if (is_weighted && (density > kDensestWeighted || volume < kFewestWeighted)) return std::nullopt;
  Problem problem = with_ordered_dims(unordered, &Dim::target_stride);

  const int64_t size = unordered.element_size;
  Scatter scatter{.pixel_bytes = size, .target_bytes = size, .is_weighted = is_weighted};
  if (const Dim& dim = problem.dims[problem.rank - 1]; dim.axis == kUnchanged) {
    if (dim.source_stride != 1 || dim.target_stride != 1) return std::nullopt;
    scatter.target_bytes = scatter.pixel_bytes *= dim.target_length;
    --problem.rank;
  }
  if (problem.dims[problem.rank - 1].axis == kUnchanged) return std::nullopt;
  // Where the sources land close together, a plan is faster: horizontal_permute makes a whole
  // vector of the target in about the time that copying a few pixels takes.
  const double pixels_in_a_vector = double(kVectorBytes) / scatter.pixel_bytes;
  if (kCanPermute && pixels_in_a_vector * density > 1.5) return std::nullopt;

  for (int i = problem.rank - 1; i >= 0; --i) {
    const Dim& dim = problem.dims[i];
    if (dim.target_length > 1 && dim.target_stride * size != scatter.target_bytes)
      return std::nullopt;
    Level level{dim.source_length, dim.source_stride * size, scatter.target_bytes};
    if (dim.axis != kUnchanged) {
      const Axis& axis = unordered.axes[dim.axis];
      if (is_weighted) {
        list_taps(axis, level);
      } else {
        level.indices = nearest_indices(axis, {0, axis.out});
      }
    }
    // Rounding, or a sample past the edge, can still make windows meet.
    if (level.length == 0 ||
        std::ranges::adjacent_find(level.indices, std::greater_equal()) != level.indices.end()) {
      return std::nullopt;
    }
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
      : levels_(scatter.levels), piece_(scatter.piece()), position_(levels_.size()) {
    for (size_t i = 0; i < levels_.size(); ++i) {
      const int64_t step = i == 0 ? piece_ : 1, steps = ceil_div(levels_[i].length, step);
      position_[i] = std::exchange(piece, piece / steps) % steps * step;
      if (i > 0) move(i, 1);
    }
  }

  Span pixels() const { return {position_[0], std::min(position_[0] + piece_, levels_[0].length)}; }

  void advance() {
    if ((position_[0] += piece_) < levels_[0].length) return;
    position_[0] = 0;
    for (size_t i = 1; i < levels_.size(); ++i) {
      move(i, -1);
      if (++position_[i] == levels_[i].length) position_[i] = 0;
      move(i, 1);
      if (position_[i] > 0) return;
    }
  }

  double row_weight() const {
    double weight = 1;
    for (size_t i = 1; i < levels_.size(); ++i) {
      if (!levels_[i].weights.empty()) weight *= levels_[i].weights[position_[i]];
    }
    return weight;
  }

  int64_t source_row = 0, target_row = 0;

 private:
  void move(size_t i, int sign) {
    source_row += sign * levels_[i].source_offset(position_[i]);
    target_row += sign * levels_[i].target_offset(position_[i]);
  }

  const std::span<const Level> levels_;
  const int64_t piece_;
  c10::SmallVector<int64_t, kSlots> position_;
};

// The next two write one piece of a row.

template <int kPixelBytes>
void copy_pixels(const Scatter& scatter, const Cursor& at, const char* from, char* to) {
  const Level& row = scatter.levels.front();
  const int64_t bytes = kPixelBytes ? kPixelBytes : scatter.pixel_bytes, stride = row.source_stride;
  const int64_t* indices = row.indices.data();
  for (auto [i, end] = at.pixels(); i < end; ++i) {
    if (kPixelBytes || bytes > 32) {
      std::memcpy(to + indices[i] * bytes, from + i * stride, bytes);
    } else {
      copy_short(to + indices[i] * bytes, from + i * stride, bytes);
    }
  }
}

template <class T, class Sum>
void weigh_pixels(const Scatter& scatter, const Cursor& at, const char* from, char* to) {
  constexpr int kLanes = Vec<Sum>::size();
  const Level& row = scatter.levels.front();
  const int64_t channels = scatter.pixel_bytes / sizeof(T), stride = row.source_stride;
  const int64_t *sources = row.sources.data(), *indices = row.indices.data();
  const double *weights = row.weights.data(), row_weight = at.row_weight();
  for (auto [i, end] = at.pixels(); i < end; ++i) {
    const T* source = reinterpret_cast<const T*>(from + sources[i] * stride);
    T* target = reinterpret_cast<T*>(to) + indices[i] * channels;
    const Sum weight = row_weight * weights[i];
    if (channels >= kLanes) {
      for_each_vector<kLanes>(0, channels, [&](int64_t c) {
        store(target + c, load<Sum>(source + c) * Vec<Sum>(weight));
      });
    } else {
      for (int c = 0; c < channels; ++c) target[c] = Sum(source[c]) * weight;
    }
  }
}

using WritePiece = void(const Scatter&, const Cursor&, const char*, char*);

// Writes the target from where the first of `pieces` starts to where the piece after them starts.
// It zeroes a little ahead, and writes the pieces over the zeros.
template <WritePiece* write_piece>
void write_pieces(const Problem& problem, const Scatter& scatter, Span pieces, bool is_last) {
  const Level& row = scatter.levels.front();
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
    const int64_t needed =
        at.target_row + (row.indices[at.pixels().end - 1] + 1) * scatter.pixel_bytes;
    if (needed > zeroed) zero_until(std::min(end, needed + kZeroedAtOnce));
    write_piece(scatter, at, static_cast<const char*>(problem.source) + at.source_row,
                target + at.target_row);
  }
  zero_until(end);
}

auto choose_kernel(const Scatter& scatter, Scalar type) {
  if (scatter.is_weighted) {
    return type == Scalar::float64   ? write_pieces<weigh_pixels<double, double>>
           : type == Scalar::float32 ? write_pieces<weigh_pixels<float, float>>
           : type == Scalar::float16 ? write_pieces<weigh_pixels<Half, float>>
                                     : write_pieces<weigh_pixels<BFloat16, float>>;
  }
  const int64_t bytes = scatter.pixel_bytes;
  return bytes == 2   ? write_pieces<copy_pixels<2>>
         : bytes == 4 ? write_pieces<copy_pixels<4>>
         : bytes == 8 ? write_pieces<copy_pixels<8>>
                      : write_pieces<copy_pixels<0>>;
}

}  // namespace

bool try_sparse_backward(const Problem& problem, const Threads& threads) {
  const std::optional<Scatter> scatter = describe_scatter(problem);
  if (!scatter) return false;
  const auto kernel = choose_kernel(*scatter, problem.type);
  const int64_t pieces = scatter->rows * ceil_div(scatter->levels.front().length, scatter->piece());
  const auto run = [&](int64_t first, int64_t end) {
    kernel(problem, *scatter, {first, end}, end == pieces);
  };
  const double work =
      scatter->target_bytes + 16.0 * scatter->rows * (scatter->levels.front().length + 8);
  threads.worth(work / kBytesPerThread) == 1 ? run(0, pieces) : threads.share(pieces, run);
  return true;
}

}  // namespace interp_ext::cpu
