// Compares each resized logit with a number.
#include <limits>
#include <utility>

#include "cuda/fused/kernels.h"
#include "cuda/fused/resizers.cuh"

namespace interp_ext::cuda::fused {
namespace {

// The pixels inside a box.
struct alignas(16) Rectangle {
  Range columns, rows;
};

struct Boxes {
  const double* corners;
  Rectangle* rectangles;
  int64_t count;
  int width, height;
};

// Rounds the boxes once, so that the kernel that reads them for every tile needs no float64.
__global__ void __launch_bounds__(kThreads) boxes_kernel(const __grid_constant__ Boxes plan) {
  const int64_t box = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  if (box >= plan.count) return;
  const auto edge = [&](int corner, int length) {
    const double position = plan.corners[4 * box + corner];
    assert(position == position && "boxes must not hold NaN");
    return position > 0 ? int(std::ceil(std::fmin(position, double(length)))) : 0;
  };
  plan.rectangles[box] = {{edge(0, plan.width), edge(2, plan.width)},
                          {edge(1, plan.height), edge(3, plan.height)}};
}

struct Threshold {
  Sweep sweep;
  Partition tiles;
  AnySum low, high;  // The mask is low <= logit <= high.
  uint8_t* mask;
  const Rectangle* rectangles;
  int64_t image_masks, class_masks;  // How many masks lie between two images, and two classes.
};

// Four neighbouring lanes each hold a byte for each of their four rows. Afterwards each holds a
// byte for each of the four columns, of one row.
__device__ __forceinline__ uint32_t transpose(uint32_t bytes) {
  static_assert(kPixels == sizeof(bytes));
  uint32_t transposed = 0;
#pragma unroll
  for (int i = 0; i < kPixels; ++i) {
    const uint32_t column = __shfl_sync(kWholeWarp, bytes, i, kPixels);
    transposed |= (column >> 8 * (threadIdx.x % kPixels) & 0xff) << 8 * i;
  }
  return transposed;
}

// A byte of 1 for each of four pixels of a row that lies in the rectangle.
__device__ __forceinline__ uint32_t inside(const Rectangle rectangle, int row, int first_column) {
  const auto holds = [](Range range, int i) { return range.first <= i && i < range.end; };
  uint32_t bytes = 0;
#pragma unroll
  for (int i = 0; i < kPixels; ++i) bytes |= holds(rectangle.columns, first_column + i) << 8 * i;
  return holds(rectangle.rows, row) ? bytes : 0;
}

// Stores bit k of each of up to `count` bytes in the k-th of some masks, which lie `stride` apart.
template <int most_masks>
__device__ __forceinline__ void store_bits(uint32_t bits, int count, int masks, uint8_t* to,
                                           int64_t stride) {
  if (count >= kPixels && (uintptr_t(to) | stride) % sizeof(bits) == 0) {
#pragma unroll
    for (int k = 0; k < most_masks; ++k) {
      if (k < masks) *reinterpret_cast<uint32_t*>(to + k * stride) = bits >> k & 0x01010101;
    }
    return;
  }
#pragma unroll 1
  for (int k = 0; k < masks; ++k) {
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      if (i < count) to[k * stride + i] = bits >> (8 * i + k) & 1;
    }
  }
}

template <class Resizer>
__global__ void __launch_bounds__(kThreads, Resizer::kLeastBlocks + 1)
    threshold_kernel(const __grid_constant__ Threshold plan) {
  using Chunk = typename Resizer::Chunk;
  using Sum = typename Chunk::Sum;
  const Sweep& sweep = plan.sweep;
  const Box box(plan.tiles);
  const Tile tile = tile_of(sweep, box);
  const Resizer resizer(tile);
  const Range owned = box.along[kClasses];
  const Sum low = plan.low.as<Sum>(), high = plan.high.as<Sum>();
  // The pixels that this thread writes, after the transpose.
  const int lane = threadIdx.x % kPixels;
  const int row = tile.rows.first + tile.y() + lane, column = tile.columns.first + tile.x() - lane;
  const int count = tile.has_row(lane) ? tile.columns.end - column : 0;
  const int64_t place = tile.place() + lane * int64_t(sweep.tables[kWidth].out - 1);
#pragma unroll 1
  for (int first = owned.first; first < owned.end; first += Chunk::kLength) {
    const Range classes = piece_of(owned, first, Chunk::kLength);
    const int64_t first_mask = box.image * plan.image_masks + first * plan.class_masks;
    const auto rectangle = [&](int k) {
      return plan.rectangles[first_mask + k * plan.class_masks];
    };
    bool is_needed = !plan.rectangles;
#pragma unroll 1
    for (int k = 0; !is_needed && k < classes.size(); ++k) {
      const auto [columns, rows] = rectangle(k);
      is_needed = overlap(columns, tile.columns).size() > 0 && overlap(rows, tile.rows).size() > 0;
    }
    uint32_t bits = 0;  // A byte for each pixel, and in it a bit for each class.
    if (is_needed) {
      resizer.resize(classes, [&](int i, const Chunk& logits) {
#pragma unroll
        for (int k = 0; k < Chunk::kLength; ++k) {
          if ((low <= logits.of[k]) & (logits.of[k] <= high)) bits |= 1u << (8 * i + k);
        }
      });
    }
    bits = transpose(bits);
    if (count <= 0) continue;

    if (plan.rectangles) {
      uint32_t allowed = 0;
#pragma unroll 1
      for (int k = 0; k < classes.size(); ++k) allowed |= inside(rectangle(k), row, column) << k;
      bits &= allowed;
    }
    store_bits<Chunk::kLength>(bits, count, classes.size(),
                               plan.mask + first_mask * sweep.pixels + place,
                               plan.class_masks * sweep.pixels);
  }
}

// The least and the greatest logit that pass. Nothing passes if either is NaN.
template <class Sum>
std::pair<Sum, Sum> passing(const ThresholdProblem& problem) {
  using enum Comparison;
  constexpr Sum kInfinity = std::numeric_limits<Sum>::infinity();
  const Comparison comparison = problem.comparison;
  const bool above = comparison == greater || comparison == greater_equal;
  const Sum far = above ? kInfinity : -kInfinity;
  Sum near = Sum(problem.value);
  if (comparison == greater || comparison == less) {
    near = near == far ? std::numeric_limits<Sum>::quiet_NaN() : std::nextafter(near, far);
  }
  return above ? std::pair{near, far} : std::pair{far, near};
}

const Rectangle* round_boxes(const ThresholdProblem& problem, const Context& context) {
  const Logits& logits = problem.logits;
  const int64_t count = logits.batch * logits.classes;
  auto* rectangles = reinterpret_cast<Rectangle*>(context.allocate(count * sizeof(Rectangle)));
  const Boxes plan{problem.boxes, rectangles, count, int(logits.axes[kWidth].out()),
                   int(logits.axes[kHeight].out())};
  launch(boxes_kernel, plan, ceil_div(count, kThreads), kThreads, 0, context,
         [] { return Work{"fused boxes"}; });
  return rectangles;
}

}  // namespace

void run(const ThresholdProblem& problem, const Context& context) {
  Logits logits = problem.logits;
  Threshold plan{};
  plan.image_masks = logits.classes;
  plan.class_masks = 1;
  // Each mask stands alone, so images can take the place of classes that are too few for a chunk.
  if (logits.classes < std::min<int64_t>(logits.batch, chunk_length(Resizer::two_taps)) &&
      logits.batch <= kMaxIndex) {
    std::swap(logits.batch, logits.classes);
    std::swap(logits.strides.batch, logits.strides.classes);
    std::swap(plan.image_masks, plan.class_masks);
  }

  constexpr Owns kOwns = Owns::some_classes_of_a_tile;
  Sweep& sweep = plan.sweep = plan_sweep(logits, kOwns, context);
  plan.tiles = partition(sweep, logits, kOwns, context);
  std::tie(plan.low.narrow, plan.high.narrow) = passing<float>(problem);
  std::tie(plan.low.wide, plan.high.wide) = passing<double>(problem);
  plan.mask = reinterpret_cast<uint8_t*>(problem.mask);
  build_tables(sweep, logits, nullptr, context);
  if (problem.boxes) plan.rectangles = round_boxes(problem, context);
  with_resizer(sweep, [&](auto resizer) {
    launch(threshold_kernel<typename decltype(resizer)::type>, plan, plan.tiles.blocks, kThreads,
           resizer_bytes(sweep), context, [&] {
             return describe("threshold", sweep,
                             plan.tiles.pieces[kClasses] / chunk_length(sweep.resizer),
                             problem.boxes ? "with boxes" : "without boxes");
           });
  });
}

}  // namespace interp_ext::cuda::fused
