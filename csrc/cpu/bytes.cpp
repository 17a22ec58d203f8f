// Filters uint8 in fixed point. Within a row, a block of rows is transposed first: every lane then
// has the same weight, whatever the ratio and the channel count, and one sum serves both
// directions.
#include <bit>

#include "core/fixed_point.h"
#include "cpu/transpose.h"

namespace interp_ext::cpu {
namespace {

constexpr int kLanes = sizeof(Bytes);

class ByteFilter : public FilterStep {
 public:
  ByteFilter(const Table& table, int slot, int bits)
      : FilterStep(table, slot, 1), bits_(bits), targets_(table.size()) {
    weights_.resize(table.weights.size() + table.size());
    int16_t* weights = weights_.data();
    for (int64_t i = 0; i < table.size(); ++i) {
      const Table::Run run = table.run(i);
      targets_[i] = {run.first, run.count, weights};
      for (int64_t k = 0; k < run.count; ++k) weights[k] = quantize(run.weights[k], bits);
      weights += run.count + run.count % 2;
      longest_ = std::max(longest_, table.windows[i].size());
    }
  }

 protected:
  struct Target {
    int64_t first, count;
    const int16_t* weights;  // Padded with 0 to whole pairs.
  };

  // `read(k)` gives the vector of tap k.
  template <class Read>
  INTERP_INLINE static Bytes sum(const Target& target, int bits, Read read) {
    ByteSums sums(rounding_half(bits));
    int64_t k = 0;
    for (; k + 1 < target.count; k += 2) sums.add(read(k), read(k + 1), target.weights + k);
    if (k < target.count) sums.add(read(k), Bytes{}, target.weights + k);
    return sums.to_bytes(bits);
  }

  const int bits_;
  int64_t longest_ = 0;
  std::vector<Target> targets_;

 private:
  std::vector<int16_t> weights_;
};

class ByteBlend final : public ByteFilter {
 public:
  using ByteFilter::ByteFilter;

  void run(const View& from, const View& to, Context& context) const override {
    const LinesAround around(from, to, slot_);
    const int64_t run = around.run, stride = from.stride[slot_];
    const int bits = bits_;
    around.for_each([&](const Lines lines) {
      for (int64_t line = 0; line < lines.count; ++line) {
        char* row = lines.to + line * lines.to_stride;
        for (int64_t d = to.box[slot_].first; d < to.box[slot_].end; ++d, row += to.stride[slot_]) {
          const Target target = targets_[d];
          const char* first = lines.from + line * lines.from_stride +
                              (target.first - from.box[slot_].first) * stride;
          if (run < kLanes) {
            const auto read = [&](int64_t k) { return load_bytes(first + k * stride, run); };
            store_bytes(row, sum(target, bits, read), run);
            continue;
          }
          for_each_vector<kLanes>(0, run, [&](int64_t x) INTERP_LAMBDA {
            const auto read = [&](int64_t k) { return load_bytes(first + k * stride + x); };
            store_bytes(row + x, sum(target, bits, read));
          });
        }
      }
    });
  }
};

// One row for each lane, moved to and from column vectors 16 at a time.
struct RowBlock {
  const char* from[kLanes];
  char* to[kLanes];
  int count = 0;

  void read_columns(int64_t x, int64_t available, Bytes* columns) const {
    if (available >= 16) return Transposer<1>::gather(from, x, columns);
    char tails[kLanes][16] = {};
    const char* rows[kLanes];
    for (int r = 0; r < kLanes; ++r) rows[r] = tails[r < count ? r : 0];
    for (int r = 0; r < count; ++r) copy_short(tails[r], from[r] + x, available);
    Transposer<1>::gather(rows, 0, columns);
  }

  void write_columns(int64_t x, int64_t available, const Bytes* columns) const {
    if (available >= 16) return Transposer<1>::scatter(columns, to, x);
    char tails[kLanes][16];
    char* rows[kLanes];
    for (int r = 0; r < kLanes; ++r) rows[r] = tails[r];
    Transposer<1>::scatter(columns, rows, 0);
    for (int r = 0; r < count; ++r) copy_short(to[r] + x, tails[r], available);
  }
};

class ByteAcross final : public ByteFilter {
 public:
  using ByteFilter::ByteFilter;

  void run(const View& from, const View& to, Context& context) const override {
    const LinesAround around(from, to, slot_);
    RowBlock block;
    const auto flush = [&] {
      // Spare lanes repeat the first row.
      std::fill(block.from + block.count, block.from + kLanes, block.from[0]);
      std::fill(block.to + block.count, block.to + kLanes, block.to[0]);
      filter(block, from.box[slot_], to.box[slot_], around.run, context.scratch);
      block.count = 0;
    };
    around.for_each([&](const Lines& lines) {
      for (int64_t line = 0; line < lines.count; ++line) {
        block.from[block.count] = lines.from + line * lines.from_stride;
        block.to[block.count] = lines.to + line * lines.to_stride;
        if (++block.count == kLanes) flush();
      }
    });
    if (block.count > 0) flush();
  }

 private:
  void filter(const RowBlock& block, Span sources, Span targets, int64_t channels,
              Buffer& scratch) const {
    // Source columns are transposed into a ring just ahead of the window that needs them.
    const int64_t ring_mask = std::bit_ceil(uint64_t(longest_ * channels + 32)) - 1;
    Bytes* ring = scratch.reserve<Bytes>(ring_mask + 1);
    const int64_t source_columns = sources.size() * channels;
    const int bits = bits_;
    Bytes results[16];
    int64_t read = 0, written = 0;
    for (int64_t d = targets.first; d < targets.end; ++d) {
      const Target target = targets_[d];
      const int64_t first = (target.first - sources.first) * channels;
      for (; read < first + target.count * channels; read += 16) {
        if (read + 16 <= first - longest_ * channels) continue;  // No window reaches back this far.
        prefetch(block, read);
        block.read_columns(read, source_columns - read, ring + (read & ring_mask));
      }
      for (int64_t column = first; column < first + channels; ++column) {
        results[written % 16] = sum(target, bits, [&](int64_t k) INTERP_LAMBDA {
          return ring[(column + k * channels) & ring_mask];
        });
        if (++written % 16 == 0) block.write_columns(written - 16, 16, results);
      }
    }
    if (written % 16) block.write_columns(written & ~15, written % 16, results);
  }

  // These are more streams than the hardware follows. Four calls cover the rows once.
  static void prefetch(const RowBlock& block, int64_t x) {
    const char* const* rows = block.from + x / 16 % 4 * (kLanes / 4);
    for (int r = 0; r < kLanes / 4; ++r) __builtin_prefetch(rows[r] + x + 2 * kCacheLine);
  }
};

}  // namespace

StepPointer make_byte_blend(const Table& table, int slot, int fraction_bits) {
  return std::make_unique<ByteBlend>(table, slot, fraction_bits);
}

StepPointer make_byte_across(const Table& table, int slot, int fraction_bits) {
  return std::make_unique<ByteAcross>(table, slot, fraction_bits);
}

double byte_across_cycles(const Table& table, int64_t channels) {
  const double columns =
      std::min<double>(table.sources().size(), table.weights.size() + 16.0 * table.size());
  return (1.5 * (columns + table.size()) + 0.7 * table.weights.size() + 3 * table.size()) *
             channels / kLanes +
         10;
}

}  // namespace interp_ext::cpu
