#include "cpu/bytes/width.h"

#include <span>

#include "core/integers.h"
#include "cpu/simd/transpose.h"

namespace interp_ext::cpu {
namespace {

using Dwords = Transposer<4>;
using Sums = int32_t __attribute__((vector_size(sizeof(RawVector))));
using Words = uint16_t __attribute__((vector_size(sizeof(RawVector))));

constexpr int kBlock = WidthFilter::kBlock, kRows = WidthFilter::kStrandRows, kAnyPairs = 0;
static_assert(kRows == Dwords::kRows);
// The staged pairs that are held at least. They should stay in the first-level cache.
constexpr int64_t kStagedBytes = 12 << 10;

constexpr int pairs_per_load(bool planar) { return planar ? 8 : 2; }

// A control for `shuffle` that does the same in every 16 bytes.
template <class Source>
INTERP_INLINE RawVector shuffle_control(Source source_of) {
  int8_t indices[sizeof(RawVector)];
  for (size_t i = 0; i < sizeof(RawVector); ++i) indices[i] = source_of(i % 16);
  return load_bytes(indices);
}

// Stages four pixels. `gather` puts each channel into a dword of its own, as pixels 0, 2, 1 and 3.
template <int kStrands>
INTERP_INLINE void stage_interleaved(const char* const* rows, int64_t x, RawVector gather,
                                     RawVector* pairs) {
  RawVector quads[4];
  for (int i = 0; i < 4; ++i) quads[i] = shuffle(load_pieces<4>(rows + i, x), gather);
  Dwords::transpose_squares(quads);
  for (int s = 0; s < kStrands; ++s) {
    pairs[s] = RawVector(Words(quads[s]) & 0xff);
    pairs[kStrands + s] = RawVector(Words(quads[s]) >> 8);
  }
}

// Stages 16 pixels of one strand.
template <int kStrands>
INTERP_INLINE void stage_planar(const char* const* rows, int64_t x, RawVector* pairs) {
  RawVector quads[4];
  Dwords::load_columns(rows, x, quads);
  for (int half = 0; half < 2; ++half) {
    const RawVector widen =
        shuffle_control([&](int i) { return i % 2 ? -1 : i / 4 * 4 + 2 * half + i % 4 / 2; });
    for (int i = 0; i < 4; ++i) pairs[(2 * i + half) * kStrands] = shuffle(quads[i], widen);
  }
}

// Stages the loads at `offsets`, from the strands whose rows start at `rows`.
template <int kStrands, bool kPlanar>
void stage(const char* const* rows, std::span<const int64_t> offsets, RawVector gather,
           RawVector* __restrict staged) {
  for (int s = 0; s < (kPlanar ? kStrands : 1); ++s) {
    const char* strand[kRows];
    std::copy_n(rows + s * kRows, kRows, strand);
    RawVector* pairs = staged + s;
    for (const int64_t x : offsets) {
      kPlanar ? stage_planar<kStrands>(strand, x, pairs)
              : stage_interleaved<kStrands>(strand, x, gather, pairs);
      pairs += kStrands * pairs_per_load(kPlanar);
    }
  }
}

// The same for one load that would pass the limit in some row.
template <int kStrands, bool kPlanar>
void stage_last(const WidthFilter::Batch& batch, int64_t x, RawVector gather, RawVector* staged) {
  constexpr int kCount = kPlanar ? kStrands * kRows : kRows;
  char copies[kCount][16] = {};
  const char* rows[kCount];
  // No row needs more than the highest has.
  const int64_t bytes = batch.limit - *std::max_element(batch.from, batch.from + kCount) - x;
  for (int r = 0; r < kCount; ++r) {
    copy_short(copies[r], batch.from[r] + x, bytes);
    rows[r] = copies[r];
  }
  const int64_t start[] = {0};
  stage<kStrands, kPlanar>(rows, start, gather, staged);
}

struct BlockSum {
  const RawVector* staged;
  int64_t origin;  // The number of the pair at `staged`.
  const int64_t* first_pairs;
  const int16_t* weights;
  int64_t count, pairs;
  int bits;
  int target_step, strand_step;  // Between the results.
};

template <int kStrands, bool kSplit, int kPairs>
void sum_block(const BlockSum block, RawVector* __restrict results) {
  const int64_t pairs = kPairs == kAnyPairs ? block.pairs : kPairs;
  const RawVector half = RawVector(Sums{} + rounding_half(block.bits));
  const int16_t* weights = block.weights;
  for (int64_t t = 0; t < block.count; ++t, results += block.target_step) {
    const RawVector* from = block.staged + (block.first_pairs[t] - block.origin) * kStrands;
    RawVector low[kStrands], high[kStrands] = {};
    for (RawVector& sum : low) sum = half;
#pragma GCC unroll 2
    for (int64_t k = 0; k < pairs; ++k, from += kStrands, weights += 2) {
      for (int s = 0; s < kStrands; ++s) {
        low[s] = add_pair_products(low[s], from[s], weights);
        if constexpr (kSplit) high[s] = add_pair_products(high[s], from[s], weights + 2 * pairs);
      }
    }
    if constexpr (kSplit) weights += 2 * pairs;
    for (int s = 0; s < kStrands; ++s) {
      const Sums sum = Sums(low[s]) + (Sums(high[s]) << PairedWeights::kLowBits);
      results[s * block.strand_step] = RawVector(sum >> block.bits);
    }
  }
}

template <int kStrands>
auto sum_kernel(const PairedWeights& weights) {
  if (weights.is_split()) return sum_block<kStrands, true, kAnyPairs>;
  switch (weights.pairs()) {
    case 1:
      return sum_block<kStrands, false, 1>;
    case 2:
      return sum_block<kStrands, false, 2>;
    case 3:
      return sum_block<kStrands, false, 3>;
    case 4:
      return sum_block<kStrands, false, 4>;
    default:
      return sum_block<kStrands, false, kAnyPairs>;
  }
}

// Writes 16 results to each of a strand's rows, at `x`.
INTERP_INLINE void write_columns(const RawVector* results, char* const* rows, int64_t x) {
  const RawVector by_row = shuffle_control([](int i) { return i % 4 * 4 + i / 4; });
  RawVector quads[4];
  for (int i = 0; i < 4; ++i) quads[i] = shuffle(pack_dwords(results + 4 * i), by_row);
  Dwords::store_columns(quads, rows, x);
}

// Fetches the next batch while this one is worked on. The hardware can't follow so many rows, and
// memory serves one row after another faster than it serves all at once.
class RowPrefetcher {
 public:
  RowPrefetcher(const WidthFilter::Batch& batch, int64_t bytes)
      : row_(batch.upcoming), end_(row_ + batch.upcoming_count), bytes_(bytes) {}

  INTERP_INLINE void fetch(int64_t lines) {
    for (; lines > 0 && row_ < end_; ++row_, x_ = 0) {
      for (const char* row = *row_; x_ < bytes_; x_ += kCacheLine) {
        if (lines-- == 0) return;
        __builtin_prefetch(row + x_, 0, 2);
      }
    }
  }

 private:
  const char *const *row_, *const *end_;
  const int64_t bytes_;
  int64_t x_ = 0;
};

}  // namespace

WidthFilter::WidthFilter(const Table& table, int bits, PixelFormat source, bool interleaved,
                         bool mirrored)
    : source_(source),
      target_{source.channels, interleaved ? source.channels : 1},
      mirrored_(mirrored),
      first_pairs_(table.size()) {
  const int per_load = 2 * pairs_per_load(source.is_planar());
  load_offsets_.reserve(table.sources().size() / per_load + table.size());
  end_loads_.reserve(ceil_div(table.size(), kBlock));
  // At first `first_pairs_` counts pixels, in which an odd number means the middle of a pair.
  int64_t end = 0;  // Of the sources that are loaded so far.
  for (int64_t d = 0; d < table.size(); ++d) {
    const Span window = table.windows[d];
    end = std::max(end, window.first);
    first_pairs_[d] = load_offsets_.size() * per_load - (end - window.first);
    for (; end < window.end; end += per_load) load_offsets_.push_back(end * source.bytes);
    if ((d + 1) % kBlock == 0 || d + 1 == table.size()) end_loads_.push_back(load_offsets_.size());
  }
  weights_ = PairedWeights(table, bits, [&](int64_t d) { return first_pairs_[d] & 1; });
  for (int64_t& first : first_pairs_) first /= 2;
  for (size_t b = 0; b < end_loads_.size(); ++b) {
    most_pairs_ = std::max(most_pairs_, end_loads_[b] * per_load / 2 - first_pairs_[b * kBlock]);
  }
}

int64_t WidthFilter::table_bytes() const {
  return weights_.bytes() +
         (load_offsets_.capacity() + first_pairs_.capacity() + end_loads_.capacity()) * 8;
}

void WidthFilter::filter(const Batch& batch, Buffer& scratch) const {
  if (source_.channels == 4) {
    return source_.is_planar() ? filter_blocks<4, true>(batch, scratch)
                               : filter_blocks<4, false>(batch, scratch);
  }
  source_.is_planar() ? filter_blocks<3, true>(batch, scratch)
                      : filter_blocks<3, false>(batch, scratch);
}

template <int kStrands, bool kPlanar>
void WidthFilter::filter_blocks(const Batch& batch, Buffer& scratch) const {
  constexpr int kPairs = pairs_per_load(kPlanar), kSourceRows = kPlanar ? kStrands * kRows : kRows;
  const int64_t room =
      std::max<int64_t>(most_pairs_ + kPairs, kStagedBytes / sizeof(RawVector) / kStrands);
  // The padding of a target's weights may reach past what is staged.
  RawVector* const staged = scratch.reserve<RawVector>((room + weights_.pairs()) * kStrands);
  const RawVector gather = shuffle_control([&](int i) {
    constexpr int kPixels[] = {0, 2, 1, 3};
    return kPixels[i % 4] * source_.bytes + source_.order[i / 4];
  });
  const auto sum = sum_kernel<kStrands>(weights_);
  const int64_t last_safe =
      batch.limit - *std::max_element(batch.from, batch.from + kSourceRows) - 16;
  const bool interleaves = !target_.is_planar();
  const int target_step = interleaves ? kStrands : 1, direction = mirrored_ ? -1 : 1;

  int64_t next_load = 0, origin = 0;
  const int64_t bytes = load_offsets_.back() + 16;
  RowPrefetcher prefetcher(batch, bytes + kCacheLine);
  const int64_t lines_per_block =
      ceil_div((bytes / kCacheLine + 2) * kSourceRows, end_loads_.size());
  RawVector results[kBlock * kStrands];
  for (int64_t d = 0; d < targets(); d += kBlock) {
    prefetcher.fetch(lines_per_block);
    const int64_t end_load = end_loads_[d / kBlock];
    const auto place_of = [&](int64_t pair) { return staged + (pair - origin) * kStrands; };
    if (end_load * kPairs - origin > room) {
      std::copy(place_of(first_pairs_[d]), place_of(next_load * kPairs), staged);
      origin = first_pairs_[d];
    }
    int64_t end_safe = end_load;
    while (end_safe > next_load && load_offsets_[end_safe - 1] > last_safe) --end_safe;
    stage<kStrands, kPlanar>(batch.from,
                             {load_offsets_.data() + next_load, size_t(end_safe - next_load)},
                             gather, place_of(next_load * kPairs));
    for (next_load = end_safe; next_load < end_load; ++next_load) {
      stage_last<kStrands, kPlanar>(batch, load_offsets_[next_load], gather,
                                    place_of(next_load * kPairs));
    }

    sum({staged, origin, &first_pairs_[d], weights_.of(d), std::min<int64_t>(kBlock, targets() - d),
         weights_.pairs(), weights_.bits(), direction * target_step, interleaves ? 1 : kBlock},
        results + (mirrored_ ? (kBlock - 1) * target_step : 0));

    const int64_t x = (mirrored_ ? targets() - d - kBlock : d) * target_step;
    for (int s = 0; s < kStrands; ++s) {
      write_columns(results + s * kBlock, batch.to + (interleaves ? 0 : s * kRows),
                    x + (interleaves ? s * kBlock : 0));
    }
  }
}

}  // namespace interp_ext::cpu
