// The gradient of the logits. A block owns a box of them, in one chunk of classes. It computes the
// gradient of each pixel that reads its box, and filters that back. No two blocks write the same
// element, so there are no atomics.
#include "cuda/fused/softmax.cuh"

namespace interp_ext::cuda::fused {
namespace {

struct Gradient {
  Sweep sweep;
  Partition owners;
  Softmax softmax;  // Without `peaks`, only the target's logit has a gradient, as in max.
  LogitGradient gradient;
  // Shared memory has three parts. The first is used in turn to resize a tile and to filter its
  // gradient back. Then come that gradient, and a ByClass.
  int pixels_offset, classes_offset;
};

// The class weights and the prob_sum_factors. In registers, they would not leave room for the rest.
template <class Chunk>
struct ByClass {
  Chunk weights, factors;
};

// With p a pixel's probabilities, the gradient of its loss is
//   p * (on_target + on_each * total_weight) - on_each * class_weights - on_target * one_hot,
// and that of the prob_sums is p * (factors - dot), or 2 p * (factors * p - dot) if squared.
template <class Sum>
struct Pixel {
  int target;
  Sum on_target, on_each, on_all;  // The last is all that multiplies p, but for the factors.
  Sum peak, scale;

  // All but the term that only the target gets.
  template <class Chunk>
  __device__ __forceinline__ Chunk gradient(const Softmax& softmax, Chunk values,
                                            const ByClass<Chunk>& by_class) const {
#pragma unroll
    for (Sum& value : values.of) value = exponential(value - peak);
    if (softmax.dots) {
      const Chunk factors = by_class.factors;
#pragma unroll
      for (int k = 0; k < Chunk::kLength; ++k) {
        const Sum p = values.of[k] * scale;
        values.of[k] = p * std::fma(factors.of[k], softmax.squared ? 2 * p : 1, on_all);
      }
    } else {
      values = values.times(scale * on_all);
    }
    if (softmax.smooths) values.add(-on_each, by_class.weights);
    return values;
  }
};

template <class Sum>
__device__ __forceinline__ void load_pixels(const Softmax& softmax, const Tile& tile,
                                            Pixel<Sum> (&pixels)[kPixels]) {
  int targets[kPixels];
  load_targets(softmax, tile, targets);
  const auto load = [&](const void* array, Sum absent, Sum(&values)[kPixels]) {
#pragma unroll
    for (Sum& value : values) value = absent;
    if (!array) return;
    tile.for_each_pixel([&](int i, int64_t at) { values[i] = load_sum<Sum>(array, at); });
  };
  Sum factors[kPixels], dots[kPixels], peaks[kPixels], scales[kPixels];
  load(softmax.loss_factors, 1, factors);
  load(softmax.dots, 0, dots);
  load(softmax.peaks, 0, peaks);
  load(softmax.scales, 0, scales);
  const Sum total_weight = load_sum<Sum>(softmax.total_weight, 0);
#pragma unroll
  for (int i = 0; i < kPixels; ++i) {
    const Sum weight = load_sum<Sum>(softmax.class_weights, max(targets[i], 0));
    const Sum on_target = factors[i] * softmax.target_share.as<Sum>() * weight;
    const Sum on_each = factors[i] * softmax.even_share.as<Sum>();
    const Sum on_all = on_target + on_each * total_weight - (softmax.squared ? 2 : 1) * dots[i];
    pixels[i] = {targets[i], on_target, on_each, on_all, peaks[i], scales[i]};
  }
}

// Writes the gradient of the tile's resized logits to shared memory.
template <class Resizer>
__device__ __forceinline__ void differentiate(const Gradient& plan, const Tile& tile,
                                              Range classes) {
  using Chunk = typename Resizer::Chunk;
  const Softmax& softmax = plan.softmax;
  Pixel<typename Chunk::Sum> pixels[kPixels];
  load_pixels(softmax, tile, pixels);

  const int pitch = Chunk::offset(1 << tile.sweep.width_bits);
  const auto store = [&](int i, const Chunk& gradient) {
    Chunk& to =
        Chunk::shared(plan.pixels_offset + (tile.y() + i) * pitch + Chunk::offset(tile.x()));
    to = gradient;
    // These two are cheaper in memory, where they need no selection among registers.
    if (pixels[i].target == kIgnored) to = {};
    const unsigned place = pixels[i].target - classes.first;
    if (place < Chunk::kLength) to.of[place] -= pixels[i].on_target;
  };
  if (!softmax.peaks) {
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      if (tile.has_row(i)) store(i, {});
    }
    return;
  }
  Resizer(tile).resize(classes, [&](int i, const Chunk& logits) {
    store(i, pixels[i].gradient(softmax, logits, *shared_at<ByClass<Chunk>>(plan.classes_offset)));
  });
}

// The sum over those of the `outputs` that read this input. The n-th of them lies at offset_of(n)
// in shared memory.
template <class Chunk, class OffsetOf>
__device__ __forceinline__ Chunk gather(const TapTable& table, int input, Range outputs,
                                        OffsetOf offset_of) {
  const Range readers = overlap(table.readers[input], outputs);
  Chunk sum{};
#pragma unroll 2
  for (int d = readers.first; d < readers.end; ++d) {
    sum.add(weight_of<typename Chunk::Sum>(table, d, input),
            Chunk::shared(offset_of(d - outputs.first)));
  }
  return sum;
}

// Filters these source rows back along the width and the depth, and adds them to the gradient.
template <class Chunk>
__device__ __forceinline__ void add_to_gradient(const Gradient& plan, const Tile& tile,
                                                const Box& box, Range held, int pitch) {
  using Sum = typename Chunk::Sum;
  const TapTable &depth = plan.sweep.tables[kDepth], &width = plan.sweep.tables[kWidth];
  const Range planes = overlap(depth.windows[tile.plane], box.along[kDepth]);
  const Range columns = overlap(reach(width.windows, tile.columns), box.along[kWidth]);
  const Range classes = box.along[kClasses];
  const LogitStrides& strides = plan.gradient.strides;
  Sum* gradient = static_cast<Sum*>(plan.gradient.data) + box.image * strides.batch +
                  classes.first * strides.classes;
  const int column_bits = 32 - __clz(columns.size() - 1);
#pragma unroll 1
  for (int at = threadIdx.x; at >> column_bits < held.size(); at += kThreads) {
    const int y = at >> column_bits, column = columns.first + (at & ((1 << column_bits) - 1));
    if (column >= columns.end) continue;
    const Chunk sum = gather<Chunk>(width, column, tile.columns,
                                    [&](int x) { return y * pitch + Chunk::offset(x); });
#pragma unroll 1
    for (int z = planes.first; z < planes.end; ++z) {
      Sum* to = gradient + z * strides.axes[kDepth] + (held.first + y) * strides.axes[kHeight] +
                column * strides.axes[kWidth];
      Chunk total;
#pragma unroll
      for (int k = 0; k < Chunk::kLength; ++k) {
        total.of[k] = k < classes.size() ? to[k * strides.classes] : 0;
      }
      total.add(weight_of<Sum>(depth, tile.plane, z), sum);
#pragma unroll
      for (int k = 0; k < Chunk::kLength; ++k) {
        if (k < classes.size()) to[k * strides.classes] = total.of[k];
      }
    }
  }
}

// The transpose of resizing the tile, cut down to the box. The whole block must call it.
template <class Chunk>
__device__ __forceinline__ void filter_back(const Gradient& plan, const Tile& tile,
                                            const Box& box) {
  const Sweep& sweep = plan.sweep;
  const TapTable& height = sweep.tables[kHeight];
  const Range sources = overlap(reach(height.windows, tile.rows), box.along[kHeight]);
  const int pitch = Chunk::offset(1 << sweep.width_bits), column = Chunk::offset(tile.x());
#pragma unroll 1
  for (int first = sources.first; first < sources.end; first += sweep.held_rows) {
    const Range held = piece_of(sources, first, sweep.held_rows);
    __syncthreads();
#pragma unroll 1
    for (int y = threadIdx.x >> sweep.width_bits; y < held.size();
         y += kThreads >> sweep.width_bits) {
      Chunk::shared(y * pitch + column) =
          gather<Chunk>(height, held.first + y, tile.rows,
                        [&](int row) { return plan.pixels_offset + row * pitch + column; });
    }
    __syncthreads();
    add_to_gradient<Chunk>(plan, tile, box, held, pitch);
  }
}

template <class Resizer>
__global__ void __launch_bounds__(kThreads, Resizer::kLeastBlocks)
    gradient_kernel(const __grid_constant__ Gradient plan) {
  using Chunk = typename Resizer::Chunk;
  const Sweep& sweep = plan.sweep;
  const Box box(plan.owners);
  if (threadIdx.x == 0) {  // The resizer's barriers come before any thread reads this.
    const Range classes = box.along[kClasses];
    *shared_at<ByClass<Chunk>>(plan.classes_offset) = {
        load_by_class<Chunk>(plan.softmax.class_weights, 0, classes),
        load_by_class<Chunk>(plan.softmax.prob_sum_factors, int64_t(box.image) * sweep.classes,
                             classes)};
  }
  const Range planes = reach(sweep.tables[kDepth].readers, box.along[kDepth]);
  const Range rows = reach(sweep.tables[kHeight].readers, box.along[kHeight]);
  const Range columns = reach(sweep.tables[kWidth].readers, box.along[kWidth]);
  const int width = 1 << sweep.width_bits;
#pragma unroll 1
  for (int plane = planes.first; plane < planes.end; ++plane) {
#pragma unroll 1
    for (int top = rows.first; top < rows.end; top += sweep.height) {
#pragma unroll 1
      for (int left = columns.first; left < columns.end; left += width) {
        const Tile tile{sweep, box.image, plane, piece_of(rows, top, sweep.height),
                        piece_of(columns, left, width)};
        differentiate<Resizer>(plan, tile, box.along[kClasses]);
        filter_back<Chunk>(plan, tile, box);
      }
    }
  }
}

}  // namespace

void launch_gradient(const Sweep& sweep, const Logits& logits, const Softmax& softmax,
                     const LogitGradient& gradient, const Context& context) {
  Gradient plan{sweep, partition(sweep, logits, Owns::logits, context), softmax, gradient};
  plan.pixels_offset = std::max(resizer_bytes(sweep), row_bytes(sweep, sweep.held_rows));
  plan.classes_offset = plan.pixels_offset + row_bytes(sweep, sweep.height);
  with_resizer(sweep, [&](auto resizer) {
    launch(gradient_kernel<typename decltype(resizer)::type>, plan, plan.owners.blocks, kThreads,
           plan.classes_offset + 2 * sweep.chunk_bytes(), context, [&] {
             const char* branch = !softmax.ignores           ? "from max"
                                  : softmax.prob_sum_factors ? "from prob_sums"
                                  : softmax.smooths          ? "from a smoothed loss"
                                                             : "from a loss";
             return describe("gradient", sweep, tiles_per_owner(sweep, logits, plan.owners),
                             branch);
           });
  });
}

void run(const MaxGradientProblem& problem, const Context& context) {
  Sweep sweep = plan_sweep(problem.logits, Owns::logits, context);
  build_tables(sweep, problem.logits, problem.gradient.data, context);
  // A loss falls as its target's logit rises, and a maximum rises: hence the share of -1.
  const Softmax labels{.targets = problem.labels,
                       .target_size = sizeof(int64_t),
                       .target_share = {-1, -1},
                       .loss_factors = problem.value_factors};
  launch_gradient(sweep, problem.logits, labels, problem.gradient, context);
}

}  // namespace interp_ext::cuda::fused
