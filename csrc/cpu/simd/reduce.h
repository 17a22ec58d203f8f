// Sums and fills of long ranges of memory.
#pragma once

#include <bit>
#include <numeric>

#include "cpu/runtime/buffer.h"
#include "cpu/simd/simd.h"

namespace interp_ext::cpu {

// at::vec's own reduction is ten times slower for doubles.
template <class Sum>
INTERP_INLINE Sum sum_of_lanes(Vec<Sum> vector) {
  Sum lanes[Vec<Sum>::size()];
  vector.store(lanes);
#pragma GCC unroll 4
  for (int half = Vec<Sum>::size() / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

// Sums short blocks in `Sum`, which is fast, and adds those up in double, which does not drift.
template <class Sum, class T>
INTERP_INLINE double sum_of(const T* line, Span span) {
  constexpr int kLanes = Vec<Sum>::size(), kChains = 4, kBlock = 32 * kChains * kLanes;
  double total = 0;
  for (int64_t first = span.first; first < span.end; first += kBlock) {
    const int64_t end = std::min(span.end, first + kBlock);
    Vec<Sum> sums[kChains] = {Vec<Sum>(0), Vec<Sum>(0), Vec<Sum>(0), Vec<Sum>(0)};
    int64_t x = first;
    for (; x + kChains * kLanes <= end; x += kChains * kLanes) {
      for (int i = 0; i < kChains; ++i) sums[i] += load<Sum>(line + x + i * kLanes);
    }
    for (; x + kLanes <= end; x += kLanes) sums[0] += load<Sum>(line + x);
    if (x < end) sums[1] += load<Sum>(line + x, end - x);
    total += sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  return total;
}

// The same for interleaved channels: adds each channel's sum over the pixels `span` to `totals`.
// The memory is cut into rows of whole pixels that fill vectors, which are added in batches.
template <class Sum, class T>
void add_pixels(const T* line, Span span, int64_t channels, double* totals) {
  constexpr int64_t kLanes = Vec<Sum>::size(), kRowsAtOnce = 8, kBatch = 16 * kRowsAtOnce;
  const int64_t width = channels < 4 * kLanes ? std::lcm(channels, kLanes) : channels;
  const T *from = line + span.first * channels, *end = line + span.end * channels;
  Buffer scratch;
  while (from < end) {
    Sum* sums = scratch.zeros<Sum>(width);
    const auto add_rows = [&]<int kRows>(int64_t length) INTERP_LAMBDA {
      const auto add = [&](int64_t x, auto... count) INTERP_LAMBDA {
        Vec<Sum> sum = load<Sum>(from + x, count...);
        for (int r = 1; r < kRows; ++r) sum += load<Sum>(from + r * width + x, count...);
        store(sums + x, sum + load<Sum>(sums + x, count...), count...);
      };
      int64_t x = 0;
      for (; x + kLanes <= length; x += kLanes) add(x);
      if (x < length) add(x, length - x);
      from += kRows * length;
    };
    const T* batch_end = from + std::min<int64_t>(kBatch * width, end - from);
    while (batch_end - from >= kRowsAtOnce * width)
      add_rows.template operator()<kRowsAtOnce>(width);
    while (from < batch_end)
      add_rows.template operator()<1>(std::min<int64_t>(width, batch_end - from));
    for (int64_t x = 0; x < width; x += channels) {
      for (int64_t c = 0; c < channels; ++c) totals[c] += sums[x + c];
    }
  }
}

template <class T>
INTERP_INLINE void fill(T* line, int64_t stride, Span span, T value) {
  constexpr int kLanes = sizeof(RawVector) / sizeof(T);
  using Bits = std::conditional_t<sizeof(T) == 2, int16_t, at::vec::int_same_size_t<T>>;
  typedef Bits Lanes __attribute__((vector_size(sizeof(RawVector))));
  const RawVector values = RawVector(Lanes{} + std::bit_cast<Bits>(value));
  if (stride != 1) {
    for (int64_t x = span.first; x < span.end; ++x) line[x * stride] = value;
  } else if (span.size() >= kLanes) {
    // Between the ends, no store straddles two cache lines.
    store_bytes(line + span.first, values);
    const int64_t aligned =
        span.first + (-uintptr_t(line + span.first) % sizeof(RawVector)) / sizeof(T);
    for_each_vector<kLanes>(aligned, span.end, [&](int64_t x) { store_bytes(line + x, values); });
  } else if (span.size() > 0) {
    store_bytes(line + span.first, values, span.size() * sizeof(T));
  }
}

}  // namespace interp_ext::cpu
