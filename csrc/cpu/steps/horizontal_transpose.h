// Filters within rows by transposing a block of them first. Every lane then has the same weight,
// whatever the ratio and the channel count, and no permutation is needed.
#pragma once

#include <bit>

#include "cpu/simd/transpose.h"
#include "cpu/steps/horizontal.h"

namespace interp_ext::cpu {

// As many rows as a vector has lanes. They are read and written 16 bytes of each at a time, as
// column vectors.
template <int kSize>
struct RowBlock {
  using Blocks = Transposer<kSize>;
  static constexpr int kRows = Blocks::kRows, kColumns = Blocks::kColumns;

  const char* from[kRows];
  char* to[kRows];
  int count = 0;

  void read_columns(int64_t x, int64_t available, RawVector* columns) const {
    if (available >= kColumns) return Blocks::load_columns(from, x * kSize, columns);
    char tails[kRows][16] = {};
    const char* rows[kRows];
    for (int r = 0; r < kRows; ++r) rows[r] = tails[r < count ? r : 0];
    for (int r = 0; r < count; ++r) copy_tail(tails[r], from[r] + x * kSize, available);
    Blocks::load_columns(rows, 0, columns);
  }

  void write_columns(int64_t x, int64_t available, const RawVector* columns) const {
    if (available >= kColumns) return Blocks::store_columns(columns, to, x * kSize);
    char tails[kRows][16];
    char* rows[kRows];
    for (int r = 0; r < kRows; ++r) rows[r] = tails[r];
    Blocks::store_columns(columns, rows, 0);
    for (int r = 0; r < count; ++r) copy_tail(to[r] + x * kSize, tails[r], available);
  }

  static void copy_tail(char* to, const char* from, int64_t columns) {
    if constexpr (kSize == 1) return copy_short(to, from, columns);
    for (int64_t i = 0; i < kColumns - 1; ++i) {
      if (i < columns) std::memcpy(to + i * kSize, from + i * kSize, kSize);
    }
  }

  // The hardware prefetcher cannot follow this many rows. Each call fetches for a quarter of them.
  void prefetch(int64_t x) const {
    if constexpr (kRows >= 16) {
      const char* const* rows = from + x / kColumns % 4 * (kRows / 4);
      for (int r = 0; r < kRows / 4; ++r) __builtin_prefetch(rows[r] + x * kSize + 2 * kCacheLine);
    }
  }
};

// `Filter` is a FilterStep that supplies the arithmetic. It has kSize, the bytes of an element;
// `targets_`, each with the `first` and `count` of its taps; and summer(), which returns a function
// sum(target, read), where read(k) gives the vector of tap k.
template <class Filter>
class TransposingHorizontal final : public Filter {
 public:
  template <class... Rest>
  TransposingHorizontal(const Table& table, Rest... rest) : Filter(table, rest...) {
    for (const Span& window : table.windows) longest_ = std::max(longest_, window.size());
  }

  void run(const View& from, const View& to, StepContext& context) const override {
    const int slot = this->slot_;
    const LinesAround around(from, to, slot);
    Block block;
    const auto flush = [&] {
      // Spare lanes repeat the first row.
      std::fill(block.from + block.count, block.from + Block::kRows, block.from[0]);
      std::fill(block.to + block.count, block.to + Block::kRows, block.to[0]);
      const auto kernel = around.run == 1 ? &TransposingHorizontal::filter<true>
                                          : &TransposingHorizontal::filter<false>;
      (this->*kernel)(block, from.box[slot], to.box[slot], around.run, context.scratch);
      block.count = 0;
    };
    around.for_each([&](const Lines& lines) {
      for (int64_t line = 0; line < lines.count; ++line) {
        block.from[block.count] = lines.from + line * lines.from_stride;
        block.to[block.count] = lines.to + line * lines.to_stride;
        if (++block.count == Block::kRows) flush();
      }
    });
    if (block.count > 0) flush();
  }

 private:
  using Block = RowBlock<Filter::kSize>;

  template <bool kPlanar>
  void filter(const Block& block, Span sources, Span targets, int64_t pixel,
              Buffer& scratch) const {
    const int64_t channels = kPlanar ? 1 : pixel;
    constexpr int kColumns = Block::kColumns;
    // Source columns are transposed into a ring buffer just before a window needs them.
    const int64_t reach = longest_ * channels;
    const int64_t ring_mask = std::bit_ceil(uint64_t(reach + 2 * kColumns)) - 1;
    RawVector* ring = scratch.reserve<RawVector>(ring_mask + 1);
    const int64_t source_columns = sources.size() * channels;
    const auto* all_targets = this->targets_.data();
    const auto sum = this->summer();
    RawVector results[kColumns];
    int64_t read = 0;
    uint64_t written = 0;
    for (int64_t d = targets.first; d < targets.end; ++d) {
      const auto target = all_targets[d];
      const int64_t first = (target.first - sources.first) * channels;
      // Skips columns that no later window can need.
      read = std::max(read, (first - reach) & -kColumns);
      for (; read < first + target.count * channels; read += kColumns) {
        block.prefetch(read);
        block.read_columns(read, source_columns - read, ring + (read & ring_mask));
      }
      for (int64_t column = first; column < first + channels; ++column) {
        results[written % kColumns] = sum(target, [&](int64_t k) INTERP_LAMBDA {
          return ring[(column + k * channels) & ring_mask];
        });
        if (++written % kColumns == 0) block.write_columns(written - kColumns, kColumns, results);
      }
    }
    if (const int rest = written % kColumns) block.write_columns(written - rest, rest, results);
  }

  int64_t longest_ = 0;  // The length of the longest window.
};

}  // namespace interp_ext::cpu
