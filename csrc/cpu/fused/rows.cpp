#include "cpu/fused/rows.h"

#include <limits>

#include "cpu/fused/fused.h"
#include "cpu/simd/transpose.h"

namespace interp_ext::cpu {
namespace {

// With few classes, several rows are filtered together, to give a step about this many lines.
constexpr int64_t kBatchedLines = 16;
constexpr double kLargestTame = 1 << 16;

// `count` runs of `length` elements. Strides are in elements.
struct Runs {
  int64_t count, length, logit_stride, own_stride;
};

// Writes the weighted sum of the taps' runs. Returns whether all sums were tame. kTaps is 0 if it
// is not known.
template <int kTaps, class T, class Sum, class Tap>
bool sum_runs(const T* from, std::span<const Tap> any_taps, const Runs runs, Sum* to) {
  constexpr int kLanes = Vec<Sum>::size();
  Tap known_taps[std::max(kTaps, 1)];
  std::copy_n(any_taps.data(), kTaps, known_taps);
  const std::span<const Tap> taps = kTaps ? std::span<const Tap>(known_taps) : any_taps;
  const Vec<Sum> overflowing(std::numeric_limits<Sum>::max() / Sum(kLargestTame));
  Vec<Sum> wild(0);
  for (int64_t i = 0; i < runs.count; ++i, from += runs.logit_stride, to += runs.own_stride) {
    const auto sum_at = [&](int64_t x, auto... count) INTERP_LAMBDA {
      const auto tap = [&](size_t k)
                           INTERP_LAMBDA { return load<Sum>(from + taps[k].offset + x, count...); };
      Vec<Sum> sum = Vec<Sum>(taps[0].weight) * tap(0);
      for (size_t k = 1; k < taps.size(); ++k)
        sum = at::vec::fmadd(Vec<Sum>(taps[k].weight), tap(k), sum);
      sum.store(to + x);  // Lanes past a short run land in padding, or in a later run.
      const Vec<Sum> scaled = sum * overflowing;
      wild = wild | (scaled - scaled);  // NaN unless it is finite.
    };
    runs.length < kLanes ? sum_at(0, runs.length) : for_each_vector<kLanes>(0, runs.length, sum_at);
  }
  Sum lanes[kLanes];
  wild.store(lanes);
  return std::ranges::all_of(lanes, [](Sum lane) { return lane == 0; });
}

template <class T, class Sum, class Tap>
bool sum_any_runs(const T* from, std::span<const Tap> taps, const Runs& runs, Sum* to) {
  if (taps.size() == 1) return sum_runs<1>(from, taps, runs, to);
  return taps.size() == 2 ? sum_runs<2>(from, taps, runs, to) : sum_runs<0>(from, taps, runs, to);
}

// The part of a row that a tile reads, in the logits or in their gradient.
struct RowShape {
  int64_t classes, columns, class_stride, column_stride;

  RowShape(const Tile& tile, const LogitStrides& strides)
      : classes(tile.classes.size()),
        columns(tile.columns.sources.size()),
        class_stride(strides.classes),
        column_stride(strides.axes[2]) {}

  bool is_planar() const { return column_stride == 1; }
  template <class Sum>
  bool is_interleaved() const {
    return class_stride == 1 && classes >= Transposer<sizeof(Sum)>::kColumns;
  }

  Runs planar_runs(int64_t pitch) const { return {classes, columns, class_stride, pitch}; }
  Runs interleaved_runs() const {
    if (column_stride == classes) return {1, columns * classes, 0, 0};
    return {columns, classes, column_stride, classes};
  }
};

// Transposes between [column][class] and [class][column]. Both have room for whole vectors of
// columns.
template <bool kToPlanar, class Sum>
void transpose_row(const RowShape& shape, Sum* interleaved, Sum* planar, int64_t pitch) {
  using Blocks = Transposer<sizeof(Sum)>;
  for (int64_t x = 0; x < shape.columns; x += Blocks::kRows) {
    char* pixels[Blocks::kRows];
    for (int i = 0; i < Blocks::kRows; ++i) {
      pixels[i] = reinterpret_cast<char*>(interleaved + (x + i) * shape.classes);
    }
    for_each_vector<Blocks::kColumns>(0, shape.classes, [&](int64_t c) INTERP_LAMBDA {
      RawVector vectors[Blocks::kColumns];
      if constexpr (kToPlanar) {
        Blocks::load_columns(pixels, c * sizeof(Sum), vectors);
        for (int i = 0; i < Blocks::kColumns; ++i)
          store_bytes(planar + (c + i) * pitch + x, vectors[i]);
      } else {
        for (int i = 0; i < Blocks::kColumns; ++i)
          vectors[i] = load_bytes(planar + (c + i) * pitch + x);
        Blocks::store_columns(vectors, pixels, c * sizeof(Sum));
      }
    });
  }
}

template <class T, class Sum, class Tap>
bool stage_row(const T* from, std::span<const Tap> taps, const RowShape& shape, Sum* interleaved,
               Sum* to, int64_t pitch) {
  if (shape.is_planar()) return sum_any_runs(from, taps, shape.planar_runs(pitch), to);
  if (shape.is_interleaved<Sum>()) {
    const bool tame = sum_any_runs(from, taps, shape.interleaved_runs(), interleaved);
    transpose_row<true>(shape, interleaved, to, pitch);
    return tame;
  }
  bool tame = true;
  for (int64_t c = 0; c < shape.classes; ++c) {
    Sum* __restrict sums = to + c * pitch;
    std::fill_n(sums, shape.columns, 0);
    for (const auto [offset, weight] : taps) {
      const T* line = from + offset + c * shape.class_stride;
      for (int64_t x = 0; x < shape.columns; ++x)
        sums[x] += weight * Sum(line[x * shape.column_stride]);
    }
    int moderate = 0;
    for (int64_t x = 0; x < shape.columns; ++x) moderate += std::abs(sums[x]) <= Sum(kLargestTame);
    tame &= moderate == shape.columns;
  }
  return tame;
}

template <class Sum>
void add_runs(const Sum* __restrict from, Sum weight, const Runs runs, int64_t step,
              Sum* __restrict to) {
  for (int64_t i = 0; i < runs.count; ++i, from += runs.own_stride, to += runs.logit_stride) {
    for (int64_t x = 0; x < runs.length; ++x) to[x * step] += weight * from[x];
  }
}

}  // namespace

template <class Sum>
RowRing<Sum>::RowRing(const Sweep& sweep)
    : sweep_(sweep),
      row_size_(sweep.tile_classes * sweep.pitch),
      batch_(std::min(ceil_div(kBatchedLines, sweep.tile_classes), sweep.staging.size())),
      capacity_(round_up(sweep.longest_window + batch_ - 1, batch_)),
      staged_pitch_(round_up(sweep.widest_sources, Vec<Sum>::size())) {
  // Kernels compute on the padding too. With zeros there, it is no slower than the rest.
  ring_.zeros<Sum>(capacity_ * row_size_ + sweep.pitch);
  staged_.reserve<Sum>(batch_ * sweep.tile_classes * staged_pitch_);
  interleaved_.reserve<Sum>(sweep.tile_classes * staged_pitch_);
  no_prefetching_.clear();
}

template <class Sum>
void RowRing<Sum>::start(const Tile& tile, int64_t plane) {
  tile_ = &tile;
  plane_ = plane;
  held_.first = held_.end = tile.groups.front().window.first;
}

template <class Sum>
int64_t RowRing<Sum>::batch_from(int64_t first, int64_t end) const {
  return std::min(batch_ - first % batch_, end - first);
}

template <class Sum>
void RowRing<Sum>::filter(const Step& step, bool adjoint, int64_t first, int64_t rows) {
  const auto view = [&](Sum* data, Span columns, int64_t pitch) {
    const int64_t lines = rows * sweep_.tile_classes, bytes = pitch * sizeof(Sum);
    char* start = reinterpret_cast<char*>(data);
    return View{start,
                {{{0, 1}, {0, 1}, {0, 1}, {0, lines}, columns}},
                {0, 0, 0, bytes, sizeof(Sum)},
                sizeof(Sum),
                start + lines * bytes + kOverread};
  };
  // Each table numbers its targets from 0.
  const Span sources = tile_->columns.sources;
  const View staged =
      view(staged_.data<Sum>(), adjoint ? Span{0, sources.size()} : sources, staged_pitch_);
  const View resized = view(row(first), {0, tile_->columns.targets.size()}, sweep_.pitch);
  context_.prefetcher = {&no_prefetching_, std::numeric_limits<int64_t>::max()};
  adjoint ? step.run(resized, staged, context_) : step.run(staged, resized, context_);
}

template <class Sum>
auto RowRing<Sum>::taps_of(int64_t staged_row, const LogitStrides& strides)
    -> std::span<const Tap> {
  const Table::TapList planes = sweep_.depth.taps(plane_), rows = sweep_.staging.taps(staged_row);
  const int64_t corner = tile_->image * strides.batch + tile_->classes.first * strides.classes +
                         planes.first * strides.axes[0] + rows.first * strides.axes[1] +
                         tile_->columns.sources.first * strides.axes[2];
  taps_.clear();
  for (int64_t z = 0; z < planes.count; ++z) {
    for (int64_t y = 0; y < rows.count; ++y) {
      const Sum weight = planes.weights[z] * rows.weights[y];
      if (weight != 0)
        taps_.push_back({corner + z * strides.axes[0] + y * strides.axes[1], weight});
    }
  }
  return taps_;
}

template <class Sum>
void LogitRows<Sum>::load(Span window) {
  const Logits& logits = this->sweep_.logits;
  const Tile& tile = *this->tile_;
  const RowShape shape(tile, logits.strides);
  const int64_t pitch = this->staged_pitch_, staged_size = this->sweep_.tile_classes * pitch;
  int64_t& end = this->held_.end;
  for (end = std::max(end, window.first); end < window.end;) {
    const int64_t rows = this->batch_from(end, tile.groups.back().window.end);
    for (int64_t i = 0; i < rows; ++i) {
      const auto taps = this->taps_of(end + i, logits.strides);
      Sum* to = this->staged_.template data<Sum>() + i * staged_size;
      const auto stage = [&]<class T>(T) {
        is_tame_ &= stage_row(static_cast<const T*>(logits.data), taps, shape,
                              this->interleaved_.template data<Sum>(), to, pitch);
      };
      if (taps.empty()) {
        std::fill_n(to, staged_size, 0);  // A scale can put a row's whole window outside the input.
      } else {
        with_logit_type<Sum>(logits, stage);
      }
    }
    this->filter(*tile.columns.filter, /*adjoint=*/false, end, rows);
    end += rows;
  }
}

template <class Sum>
void GradientRows<Sum>::open(Span window) {
  for (Span& held = this->held_; held.end < window.end; ++held.end) {
    if (held.size() == this->capacity_) add_batch(std::min(window.first, held.end));
    std::fill_n(this->row(held.end), this->row_size_, 0);
  }
}

template <class Sum>
void GradientRows<Sum>::finish() {
  while (this->held_.size() > 0) add_batch(this->held_.end);
}

template <class Sum>
void GradientRows<Sum>::add_batch(int64_t end) {
  const RowShape shape(*this->tile_, gradient_.strides);
  const int64_t first = this->held_.first, rows = this->batch_from(first, end),
                pitch = this->staged_pitch_;
  this->filter(*this->tile_->columns.adjoint, /*adjoint=*/true, first, rows);
  for (int64_t i = 0; i < rows; ++i) {
    Sum* from = this->staged_.template data<Sum>() + i * shape.classes * pitch;
    Runs runs = shape.planar_runs(pitch);
    int64_t step = shape.column_stride;
    if (!shape.is_planar() && shape.is_interleaved<Sum>()) {
      Sum* interleaved = this->interleaved_.template data<Sum>();
      transpose_row<false>(shape, interleaved, from, pitch);
      from = interleaved, runs = shape.interleaved_runs(), step = 1;
    }
    for (const auto [offset, weight] : this->taps_of(first + i, gradient_.strides)) {
      add_runs(from, weight, runs, step, static_cast<Sum*>(gradient_.data) + offset);
    }
  }
  this->held_.first += rows;
}

template class RowRing<float>;
template class RowRing<double>;
template class LogitRows<float>;
template class LogitRows<double>;
template class GradientRows<float>;
template class GradientRows<double>;

}  // namespace interp_ext::cpu
