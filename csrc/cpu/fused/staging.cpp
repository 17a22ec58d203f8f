#include "cpu/fused/staging.h"

#include <limits>

#include "cpu/fused/fused.h"
#include "cpu/simd/transpose.h"

namespace interp_ext::cpu {
namespace {

// `count` runs of `length` elements. Strides are in elements.
struct Runs {
  int64_t count, length, logit_stride, own_stride;
  const int64_t* chosen = nullptr;  // Which of the logits' runs, if not the first `count`.

  int64_t logit_offset(int64_t i) const { return (chosen ? chosen[i] : i) * logit_stride; }
};

// Writes the weighted sum of the taps' runs. Returns whether all sums were tame. kTaps is 0 if it
// is not known.
template <int kTaps, class T, class Sum, class Tap>
bool sum_runs(const T* logits, std::span<const Tap> any_taps, const Runs runs, Sum* to) {
  constexpr int kLanes = Vec<Sum>::size();
  constexpr int kManyVectors = 8;  // With many taps, this many vectors share the loop over them.
  Tap known_taps[std::max(kTaps, 1)];
  std::copy_n(any_taps.data(), kTaps, known_taps);
  const std::span<const Tap> taps = kTaps ? std::span<const Tap>(known_taps) : any_taps;
  const Vec<Sum> overflowing(std::numeric_limits<Sum>::max() / Staging<Sum>::kLargestTame);
  Vec<Sum> wild(0);
  for (int64_t i = 0; i < runs.count; ++i, to += runs.own_stride) {
    const T* from = logits + runs.logit_offset(i);
    const auto sum_vectors = [&]<int kVectors>(int64_t x, auto... count) INTERP_LAMBDA {
      const auto read = [&](const Tap& tap, int v) INTERP_LAMBDA {
        return load<Sum>(from + tap.offset + x + v * kLanes, count...);
      };
      Vec<Sum> sums[kVectors];
      for (int v = 0; v < kVectors; ++v) sums[v] = Vec<Sum>(taps[0].weight) * read(taps[0], v);
      for (const Tap& tap : taps.subspan(1)) {
        for (int v = 0; v < kVectors; ++v)
          sums[v] = at::vec::fmadd(Vec<Sum>(tap.weight), read(tap, v), sums[v]);
      }
      for (int v = 0; v < kVectors; ++v) {
        sums[v].store(to + x +
                      v * kLanes);  // Lanes past a short run land in padding, or in a later run.
        const Vec<Sum> scaled = sums[v] * overflowing;
        wild = wild | (scaled - scaled);  // NaN unless it is finite.
      }
    };
    const auto sum_run = [&]<int kVectors>() INTERP_LAMBDA {
      for_each_vector<kVectors * kLanes>(0, runs.length, [&](int64_t x) INTERP_LAMBDA {
        sum_vectors.template operator()<kVectors>(x);
      });
    };
    if (runs.length < kLanes) {
      sum_vectors.template operator()<1>(0, runs.length);
    } else if (kTaps == 0 && runs.length >= kManyVectors * kLanes) {
      sum_run.template operator()<kManyVectors>();
    } else {
      sum_run.template operator()<1>();
    }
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
    return !is_planar() && class_stride == 1 && classes >= Transposer<sizeof(Sum)>::kColumns;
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

// The same as sum_runs, for runs whose elements lie `step` apart.
template <class T, class Sum, class Tap>
bool sum_strided_runs(const T* logits, std::span<const Tap> taps, const Runs runs, int64_t step,
                      Sum* __restrict to) {
  int64_t tame = 0;
  for (int64_t i = 0; i < runs.count; ++i, to += runs.own_stride) {
    for (size_t k = 0; k < taps.size(); ++k) {
      const T* from = logits + taps[k].offset + runs.logit_offset(i);
      const Sum weight = taps[k].weight;
      for (int64_t x = 0; x < runs.length; ++x) {
        to[x] = k == 0 ? weight * Sum(from[x * step])
                       : multiply_add(weight, Sum(from[x * step]), to[x]);
      }
    }
    int in_run = 0;
    for (int64_t x = 0; x < runs.length; ++x)
      in_run += std::abs(to[x]) <= Staging<Sum>::kLargestTame;
    tame += in_run;
  }
  return tame == runs.count * runs.length;
}

template <class Sum>
void add_runs(const Sum* from, Sum weight, const Runs runs, int64_t step, Sum* to) {
  constexpr int kLanes = Vec<Sum>::size();
  for (int64_t i = 0; i < runs.count; ++i, from += runs.own_stride, to += runs.logit_stride) {
    if (step != 1 || runs.length < kLanes) {
      for (int64_t x = 0; x < runs.length; ++x) to[x * step] += weight * from[x];
      continue;
    }
    const auto sum_at = [&](int64_t x) INTERP_LAMBDA {
      return at::vec::fmadd(Vec<Sum>(weight), load<Sum>(from + x), load<Sum>(to + x));
    };
    // The last vector may overlap the one before, so it is summed before that one is stored.
    const Vec<Sum> last = sum_at(runs.length - kLanes);
    for (int64_t x = 0; x < runs.length - kLanes; x += kLanes) sum_at(x).store(to + x);
    last.store(to + runs.length - kLanes);
  }
}

}  // namespace

template <class Sum>
Staging<Sum>::Staging(const Sweep& sweep, const void* data, const LogitStrides& strides,
                      int element_size)
    : sweep_(sweep), data_(data), strides_(strides), element_size_(element_size) {
  interleaved_.reserve<Sum>(sweep.tile_classes * sweep.staged_pitch);
}

template <class Sum>
auto Staging<Sum>::taps_of(int64_t staged_row) -> std::span<const Tap> {
  const Table::TapList planes = sweep_.depth.taps(plane_), rows = sweep_.staging.taps(staged_row);
  const int64_t corner = tile_->image * strides_.batch + tile_->classes.first * strides_.classes +
                         planes.first * strides_.axes[0] + rows.first * strides_.axes[1] +
                         tile_->columns.sources.first * strides_.axes[2];
  taps_.clear();
  for (int64_t z = 0; z < planes.count; ++z) {
    for (int64_t y = 0; y < rows.count; ++y) {
      const Sum weight = planes.weights[z] * rows.weights[y];
      if (weight != 0) {
        taps_.push_back({corner + z * strides_.axes[0] + y * strides_.axes[1], weight});
      }
    }
  }
  return taps_;
}

template <class Sum>
bool Staging<Sum>::read(int64_t staged_row, Sum* to, std::span<const int64_t> chosen) {
  const std::span<const Tap> taps = taps_of(staged_row);
  const RowShape shape(*tile_, strides_);
  Runs runs = shape.planar_runs(sweep_.staged_pitch);
  if (!chosen.empty()) runs.count = chosen.size(), runs.chosen = chosen.data();
  bool is_tame = true;
  // A scale can put all of a row's taps outside the input.
  if (taps.empty()) return std::fill_n(to, runs.count * runs.own_stride, 0), is_tame;

  with_logit_type<Sum>(sweep_.logits, [&]<class T>(T) {
    const T* logits = static_cast<const T*>(data_);
    if (shape.is_planar()) {
      is_tame = sum_any_runs(logits, taps, runs, to);
    } else if (shape.is_interleaved<Sum>() && chosen.empty()) {
      is_tame = sum_any_runs(logits, taps, shape.interleaved_runs(), interleaved_.data<Sum>());
      transpose_row<true>(shape, interleaved_.data<Sum>(), to, runs.own_stride);
    } else {
      is_tame = sum_strided_runs(logits, taps, runs, shape.column_stride, to);
    }
  });
  return is_tame;
}

template <class Sum>
void Staging<Sum>::add(int64_t staged_row, Sum* from) {
  const RowShape shape(*tile_, strides_);
  Runs runs = shape.planar_runs(sweep_.staged_pitch);
  int64_t step = shape.column_stride;
  if (shape.is_interleaved<Sum>()) {
    transpose_row<false>(shape, interleaved_.data<Sum>(), from, runs.own_stride);
    from = interleaved_.data<Sum>(), runs = shape.interleaved_runs(), step = 1;
  }
  for (const auto [offset, weight] : taps_of(staged_row)) {
    add_runs(from, weight, runs, step, static_cast<Sum*>(const_cast<void*>(data_)) + offset);
  }
}

template <class Sum>
void Staging<Sum>::expect(int64_t staged_row) {
  expected_.clear();
  const RowShape shape(*tile_, strides_);
  const bool is_dense = shape.is_interleaved<Sum>() && shape.column_stride == shape.classes;
  if (staged_row >= tile_->groups.back().window.end || !(shape.is_planar() || is_dense)) return;
  // Planar rows are fetched a line of each class at a time, and dense ones in order.
  fetch_stride_ = is_dense ? kCacheLine : shape.class_stride * element_size_;
  const int64_t part = is_dense ? shape.classes * kCacheLine : kCacheLine;
  const std::span<const Tap> taps = taps_of(staged_row);
  // Earlier taps have usually been read already, for the row or the plane before.
  for (const Tap& tap : taps.last(std::min<size_t>(taps.size(), 2))) {
    const char* first = static_cast<const char*>(data_) + tap.offset * element_size_;
    const int64_t bytes =
        shape.columns * element_size_ + (is_dense ? 0 : uintptr_t(first) % kCacheLine);
    for (int64_t i = ceil_div(bytes, kCacheLine) - 1; i >= 0; --i)
      expected_.push_back(first + i * part);
  }
}

template class Staging<float>;
template class Staging<double>;

}  // namespace interp_ext::cpu
