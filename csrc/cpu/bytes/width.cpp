// Stages as many sources as fit the first-level cache, by transposing them into pairs, and then
// sums their targets. So a source is shuffled only once, however many windows hold it.
#include "cpu/bytes/width.h"

#include <span>

#include "core/integers.h"
#include "cpu/bytes/weights.h"
#include "cpu/simd/transpose.h"

namespace interp_ext::cpu {
namespace {

using Dwords = Transposer<4>;
constexpr int kBlock = WidthFilter::kBlock, kRows = WidthFilter::kStrandRows;
static_assert(kRows == Dwords::kRows);
constexpr int64_t kStagedBytes = 12 << 10;
constexpr int kAnyPairs = 0;

// A control for `shuffle` that does the same in every 16 bytes. A negative index gives 0.
template <class SourceOf>
INTERP_INLINE RawVector shuffle_control(SourceOf source_of) {
  int8_t indices[sizeof(RawVector)];
  for (size_t i = 0; i < sizeof(RawVector); ++i) indices[i] = source_of(i % 16);
  return load_bytes(indices);
}

// Sources are staged in loads of 16 bytes from each row.
constexpr int pairs_per_load(bool planar) { return planar ? 8 : 2; }

// Stages four pixels. `gather` puts each channel into a dword of its own, as pixels 0, 2, 1 and 3.
template <int kStrands>
INTERP_INLINE void stage_interleaved(const char* const* rows, int64_t x, RawVector gather,
                                     RawVector* pairs) {
  RawVector quads[4];
  for (int i = 0; i < 4; ++i) quads[i] = shuffle(load_pieces<4>(rows + i, x), gather);
  Dwords::transpose_squares(quads);
  for (int s = 0; s < kStrands; ++s) pairs[s] = RawVector(Words(quads[s]) & 0xff);
  for (int s = 0; s < kStrands; ++s) pairs[kStrands + s] = RawVector(Words(quads[s]) >> 8);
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

template <int kStrands, bool kPlanar>
void stage(const WidthFilter::Batch& batch, std::span<const int64_t> offsets, RawVector gather,
           RawVector* __restrict staged) {
  const int64_t next = batch.next;
  for (int s = 0; s < (kPlanar ? kStrands : 1); ++s) {
    const char* rows[kRows];
    std::copy_n(batch.from + s * kRows, kRows, rows);
    RawVector* pairs = staged + s;
    int64_t fetched = 0;
    for (const int64_t x : offsets) {
      // The hardware is slow to start prefetching this many rows.
      if (x >= fetched) {
        for (const char* row : rows) __builtin_prefetch(row + (x + next), 0, 2);
        fetched = x + (kCacheLine - 16 + 1);
      }
      kPlanar ? stage_planar<kStrands>(rows, x, pairs)
              : stage_interleaved<kStrands>(rows, x, gather, pairs);
      pairs += kStrands * pairs_per_load(kPlanar);
    }
  }
}

// Writes 16 columns to each of a strand's rows, at `x`. Each of `packed` holds four of them.
INTERP_INLINE void write_columns(const RawVector* packed, char* const* rows, int64_t x) {
  const RawVector by_row = shuffle_control([](int i) { return i % 4 * 4 + i / 4; });
  RawVector quads[4];
  for (int i = 0; i < 4; ++i) quads[i] = shuffle(packed[i], by_row);
  Dwords::store_columns(quads, rows, x);
}

// Blocks whose sources are all staged.
struct Blocks {
  const RawVector* staged;
  const int64_t* offsets;  // Of each target's first pair in `staged`, in bytes.
  const int16_t* weights;
  int64_t count, pairs;
  int bits;
  char* const* rows;
  int64_t x, x_step;  // Where the first is written, and the distance to the next.
};

// Sums kTargets at once, into `results` with the strands of each side by side.
template <int kStrands, int kTargets, bool kSplit>
INTERP_INLINE void sum_targets(const Blocks& blocks, int64_t pairs, RawVector* results) {
  const int64_t stride = pairs * (kSplit ? 4 : 2);
  const RawVector* from[kTargets];
  Sums low[kTargets][kStrands], high[kTargets][kStrands] = {};
  for (int t = 0; t < kTargets; ++t) {
    from[t] = reinterpret_cast<const RawVector*>(reinterpret_cast<const char*>(blocks.staged) +
                                                 blocks.offsets[t]);
    for (Sums& sum : low[t]) sum = Sums{} + rounding_half(blocks.bits);
  }
  int64_t k = 0;
  do {
    for (int t = 0; t < kTargets; ++t) {
      const int16_t* pair = blocks.weights + t * stride + 2 * k;
      for (int s = 0; s < kStrands; ++s) {
        RawVector words = from[t][k * kStrands + s];
#ifdef INTERP_CAN_PERMUTE
        if constexpr (kSplit) asm("" : "+v"(words));  // Without this, GCC loads it twice.
#endif
        add_pair_products(low[t][s], words, pair);
        if constexpr (kSplit) add_pair_products(high[t][s], words, pair + 2 * pairs);
      }
    }
  } while (++k < pairs);
  for (int t = 0; t < kTargets; ++t) {
    for (int s = 0; s < kStrands; ++s) {
      *results++ = shift_sums(low[t][s] + (high[t][s] << PairedWeights::kLowBits), blocks.bits);
    }
  }
}

template <int kStrands, bool kInterleaves, bool kSplit, int kPairs>
void sum_blocks(const Blocks& given) {
  constexpr int kTargets = kSplit || kPairs != kAnyPairs ? 1 : 2;
  Blocks blocks = given;
  const int64_t pairs = kPairs == kAnyPairs ? blocks.pairs : kPairs;
  for (; blocks.count > 0; --blocks.count, blocks.x += blocks.x_step) {
    RawVector packed[4 * kStrands];
#pragma GCC unroll 1
    for (int quad = 0; quad < 4; ++quad) {
      RawVector sums[4 * kStrands];
#pragma GCC unroll 4
      for (int t = 0; t < 4; t += kTargets) {
        sum_targets<kStrands, kTargets, kSplit>(blocks, pairs, sums + t * kStrands);
        blocks.offsets += kTargets;
        blocks.weights += kTargets * pairs * (kSplit ? 4 : 2);
        // Packing as early as possible frees registers.
        for (int s = t * kStrands / 4; kInterleaves && s < (t + kTargets) * kStrands / 4; ++s) {
          packed[quad * kStrands + s] = pack_dwords(sums + 4 * s);
        }
      }
      for (int s = 0; !kInterleaves && s < kStrands; ++s)
        packed[4 * s + quad] = pack_dwords(sums + s, kStrands);
    }
#pragma GCC unroll 1
    for (int s = 0; s < kStrands; ++s) {
      write_columns(packed + 4 * s, blocks.rows + (kInterleaves ? 0 : s * kRows),
                    blocks.x + (kInterleaves ? s * kBlock : 0));
    }
  }
}

template <int kStrands, bool kInterleaves, bool kSplit>
auto unrolled(const PairedWeights& weights) {
  if constexpr (kStrands == 3) {
    if (weights.pairs() == 1) return sum_blocks<kStrands, kInterleaves, kSplit, 1>;
    if (weights.pairs() == 2) return sum_blocks<kStrands, kInterleaves, kSplit, 2>;
    if (weights.pairs() == 3) return sum_blocks<kStrands, kInterleaves, kSplit, 3>;
  }
  return sum_blocks<kStrands, kInterleaves, kSplit, kAnyPairs>;
}

template <int kStrands, bool kInterleaves>
auto sum_kernel(const PairedWeights& weights) {
  return weights.is_split() ? unrolled<kStrands, kInterleaves, true>(weights)
                            : unrolled<kStrands, kInterleaves, false>(weights);
}

template <int kStrands>
class StagedWidth final : public WidthFilter {
 public:
  StagedWidth(const Table& table, int bits, const WidthFormat& format)
      : WidthFilter(format, table.size()), per_load_(pairs_per_load(format.source.is_planar())) {
    const std::vector<int64_t> starts = plan_loads(table);
    plan_chunks(starts, table);
    weights_ = PairedWeights(table, bits, offsets_.size(), [&](int64_t place) {
      const int64_t d = target_at(place);
      return PairedWeights::Entry{table.starts[d], table.windows[d].size(), bool(starts[d] & 1)};
    });
    constexpr int kQuadOrder[] = {0, 2, 1, 3};
    gather_ = shuffle_control([&](int i) {
      return kQuadOrder[i % 4] * format.source.bytes + format.source.order[i / 4];
    });
  }

  int64_t bytes_read() const override { return loads_.back() + 16; }

  int64_t table_bytes() const override {
    return weights_.bytes() + bytes_of(loads_, chunks_, offsets_);
  }

  void filter(const Batch& batch, Buffer& scratch) const override {
    // The padding of a target's weights may reach past what is staged.
    RawVector* const staged =
        scratch.reserve<RawVector>((most_pairs_ + weights_.pairs()) * kStrands);
    const auto stage_loads =
        format_.source.is_planar() ? stage<kStrands, true> : stage<kStrands, false>;
    const auto sum = format_.interleaves ? sum_kernel<kStrands, true>(weights_)
                                         : sum_kernel<kStrands, false>(weights_);
    const int pixel = format_.target().bytes;
    const int64_t x_step = (format_.mirrors ? -kBlock : kBlock) * pixel;
    const int64_t first_x = format_.mirrors ? (targets_ - kBlock) * pixel : 0;
    Span held{0, 0};
    for (const auto& [blocks, pairs, loads] : chunks_) {
      RawVector* fresh = std::copy(staged + (pairs.first - held.first) * kStrands,
                                   staged + held.size() * kStrands, staged);
      stage_loads(batch, {loads_.data() + loads.first, size_t(loads.size())}, gather_, fresh);
      held = pairs;
      sum({staged, &offsets_[blocks.first * kBlock], weights_.of(blocks.first * kBlock),
           blocks.size(), weights_.pairs(), weights_.bits(), batch.to,
           first_x + blocks.first * x_step, x_step});
    }
  }

 private:
  // What is staged and summed in one go. Pairs are counted as all of the loads give them.
  struct Chunk {
    Span blocks, pairs, loads;
  };

  // The target at a place in the order of summing. The last block is filled up with the last one.
  int64_t target_at(int64_t place) const {
    return std::min(place ^ (format_.mirrors ? kBlock - 1 : 0), targets_ - 1);
  }

  // Loads skip the sources that no window holds. Returns where each window starts among the loaded
  // pixels, which is the middle of a pair if it is odd.
  std::vector<int64_t> plan_loads(const Table& table) {
    std::vector<int64_t> starts(targets_);
    loads_.reserve(table.sources().size() / (2 * per_load_) + 1);
    int64_t end = 0;  // Of the sources that are loaded so far.
    for (int64_t d = 0; d < targets_; ++d) {
      const Span window = table.windows[d];
      end = std::max(end, window.first);
      starts[d] = loads_.size() * 2 * per_load_ - (end - window.first);
      for (; end < window.end; end += 2 * per_load_) loads_.push_back(end * format_.source.bytes);
    }
    return starts;
  }

  void plan_chunks(const std::vector<int64_t>& starts, const Table& table) {
    constexpr int64_t kPairBytes = kStrands * sizeof(RawVector);
    offsets_.resize(round_up(targets_, kBlock));
    for (int64_t first = 0; first < targets_; first += kBlock) {
      const int64_t last = std::min(first + kBlock, targets_) - 1, block = first / kBlock;
      const int64_t loads = ceil_div(starts[last] + table.windows[last].size(), 2 * per_load_);
      if (chunks_.empty() ||
          (loads * per_load_ - chunks_.back().pairs.first) * kPairBytes > kStagedBytes) {
        chunks_.push_back(
            {{block}, {starts[first] / 2}, {chunks_.empty() ? 0 : chunks_.back().loads.end}});
      }
      Chunk& chunk = chunks_.back();
      chunk.blocks.end = block + 1, chunk.loads.end = loads, chunk.pairs.end = loads * per_load_;
      most_pairs_ = std::max(most_pairs_, chunk.pairs.size());
      for (int64_t place = first; place < first + kBlock; ++place) {
        offsets_[place] = (starts[target_at(place)] / 2 - chunk.pairs.first) * kPairBytes;
      }
    }
  }

  const int per_load_;
  RawVector gather_;
  std::vector<int64_t> loads_;  // Where each starts in the row, in bytes.
  std::vector<Chunk> chunks_;
  int64_t most_pairs_ = 0;
  std::vector<int64_t> offsets_;  // See Blocks.
  PairedWeights weights_;
};

}  // namespace

WidthFilterPointer make_width_filter(const Table& table, int bits, const WidthFormat& format) {
  if (format.source.channels == 4) return std::make_unique<StagedWidth<4>>(table, bits, format);
  return std::make_unique<StagedWidth<3>>(table, bits, format);
}

}  // namespace interp_ext::cpu
