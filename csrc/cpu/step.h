// The operations that a tile is made by. Each reads one view and writes another.
#pragma once

#include <memory>
#include <vector>

#include "cpu/lookahead.h"
#include "cpu/table.h"

namespace interp_ext::cpu {

#ifdef CPU_CAPABILITY_AVX512
constexpr int kVectorBytes = 64;
#else
constexpr int kVectorBytes = 32;
#endif

#if defined(CPU_CAPABILITY_AVX512) || defined(CPU_CAPABILITY_AVX2)
constexpr bool kCanPermute = true;
#else
constexpr bool kCanPermute = false;
#endif

// A step that packs several targets into a vector must start at a multiple of this many.
constexpr int kGranule = kVectorBytes;

constexpr int size_of(Scalar type) {
  return type == Scalar::float64 ? 8 : type == Scalar::float32 ? 4 : type == Scalar::uint8 ? 1 : 2;
}

// What a thread lends to the step that it runs.
struct Context {
  Buffer scratch;
  Lookahead lookahead;
};

template <class... Items>
int64_t bytes_of(const std::vector<Items>&... tables) {
  return (0 + ... + (tables.capacity() * sizeof(Items)));
}

// Steps that permute a row have table entries for every channel, not only for every pixel. Past
// this many, the tables would cost more memory and time than the permuting saves.
constexpr int64_t kMostLaneEntries = 1 << 21;

class Step {
 public:
  virtual ~Step() = default;
  // What must be read in `slot` to write `targets` there.
  virtual Span sources(int slot, Span targets) const { return targets; }
  virtual void run(const View& from, const View& to, Context& context) const = 0;
  // The memory that it holds, which the cache of plans is bounded by.
  virtual int64_t table_bytes() const = 0;
};
using StepPointer = std::unique_ptr<const Step>;

// A step that applies a table along one slot.
class FilterStep : public Step {
 public:
  Span sources(int slot, Span targets) const final {
    if (slot != slot_) return targets;
    return {windows_[targets.first >> granule_bits_].first,
            windows_[(targets.end - 1) >> granule_bits_].end};
  }

  int64_t table_bytes() const override { return bytes_of(windows_); }

 protected:
  FilterStep(const Table& table, int slot, int granule)
      : slot_(slot),
        granule_bits_(__builtin_ctz(granule)),
        windows_(ceil_div(table.size(), granule)) {
    for (size_t i = 0; i < windows_.size(); ++i) {
      const int64_t end = std::min<int64_t>((i + 1) * granule, table.size());
      windows_[i] = {table.windows[i * granule].first, table.windows[end - 1].end};
    }
  }

  Span window(int64_t granule) const { return windows_[granule]; }

  const int slot_;

 private:
  const int granule_bits_;
  std::vector<Span> windows_;
};

// From about here memcpy beats vector stores: it writes lines without reading them first.
constexpr int64_t kLongCopy = 32 << 10;

// Copies bits between any strides. In a slot that has indices, target i is source indices[i].
using SlotIndices = std::array<std::vector<int64_t>, kSlots>;
StepPointer make_pick(SlotIndices indices);

// The same, by shuffles, where `slot` is dense in the target and holds pixels of `pixel_bytes`.
struct PixelRow {
  int slot;
  int64_t pixel_bytes, source_stride, source_length;
};
StepPointer make_pick(SlotIndices indices, const PixelRow& row);

// Changes the type. A uint8 result is the value plus `byte_bias`, clamped and truncated.
StepPointer make_convert(Scalar from, Scalar to, double byte_bias);

// Weighted sums of whole runs: for a slot with a vector or more inside it. Sums are in `sum`.
bool can_blend_from(Scalar from, Scalar sum);
bool can_blend_to(Scalar to, Scalar sum);
StepPointer make_blend(const Table& table, int slot, Scalar from, Scalar sum, Scalar to);
double blend_cycles(const Table& table, int64_t run, Scalar sum);
// A blend into `sum` that reads each source once, for sources beyond the core's own caches. With
// runs of up to kShortPouredRun bytes it fetches memory in order.
constexpr int64_t kShortPouredRun = 4096;
bool pouring_pays(const Table& table, int64_t run, Scalar sum);
StepPointer make_pour(const Table& table, int slot, Scalar from, Scalar sum);

// Both of the two slots outside the innermost at once, from `type` to `type`. Returns null unless
// every target has one or two taps and the innermost slot fills a vector.
StepPointer make_quad(const Table& rows, const Table& columns, int64_t channels, Scalar type,
                      Scalar sum);

// Weighted sums within dense rows of pixels of a few channels. They read and write `sum`, and their
// cycles are those of one row.
struct RowFormat {
  int64_t channels;
  double rows;  // How many a step can count on having at once.
  Scalar sum;
  bool in_order;  // A target's taps must be added one by one.
};
// By permuting. Returns null where the taps lie too far apart to do it in `most_cycles`.
StepPointer make_across(const Table& table, int slot, const RowFormat& format, double most_cycles);
double across_cycles(const Table& table, const RowFormat& format);
// By transposing column_rows() rows at a time.
StepPointer make_columns(const Table& table, int slot, Scalar sum);
double columns_cycles(const Table& table, const RowFormat& format);
int column_rows(Scalar sum);

// Blend and columns in fixed point, from uint8 to uint8.
StepPointer make_byte_blend(const Table& table, int slot, int fraction_bits);
StepPointer make_byte_columns(const Table& table, int slot, int fraction_bits);

}  // namespace interp_ext::cpu
