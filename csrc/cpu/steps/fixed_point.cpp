#include "cpu/steps/fixed_point.h"

#include "core/fixed_point.h"
#include "cpu/steps/horizontal_transpose.h"

namespace interp_ext::cpu {
namespace {

constexpr int kLanes = sizeof(RawVector);

// The quantised taps and the sum that both fixed-point steps use.
class FixedPointFilter : public FilterStep {
 public:
  FixedPointFilter(const Table& table, int slot, int bits)
      : FilterStep(table, slot, 1), bits_(bits), targets_(table.size()) {
    weights_.resize(table.weights.size() + table.size());
    int16_t* weights = weights_.data();
    for (int64_t i = 0; i < table.size(); ++i) {
      const Table::TapList list = table.taps(i);
      targets_[i] = {list.first, list.count, weights};
      for (int64_t k = 0; k < list.count; ++k) weights[k] = quantize(list.weights[k], bits);
      weights += list.count + list.count % 2;
    }
  }

  int64_t table_bytes() const override {
    return FilterStep::table_bytes() + bytes_of(targets_, weights_);
  }

 protected:
  static constexpr int kSize = 1;

  struct Target {
    int64_t first, count;
    const int16_t* weights;  // Padded with 0 to an even count, as taps are added in pairs.
  };

  // Returns a function that sums one target's taps, where `read(k)` gives the vector of tap k.
  auto summer() const {
    return [bits = bits_](const Target& target, auto read) INTERP_LAMBDA {
      FixedPointSums sums(rounding_half(bits));
      int64_t k = 0;
      for (; k + 1 < target.count; k += 2) sums.add(read(k), read(k + 1), target.weights + k);
      if (k < target.count) sums.add(read(k), RawVector{}, target.weights + k);
      return sums.to_bytes(bits);
    };
  }

  const int bits_;
  std::vector<Target> targets_;

 private:
  std::vector<int16_t> weights_;
};

class FixedPointVertical final : public FixedPointFilter {
 public:
  using FixedPointFilter::FixedPointFilter;

  void run(const View& from, const View& to, StepContext& context) const override {
    const LinesAround around(from, to, slot_);
    const int64_t run = around.run, stride = from.stride[slot_];
    const auto sum = summer();
    around.for_each([&](const Lines lines) {
      for (int64_t line = 0; line < lines.count; ++line) {
        char* row = lines.to + line * lines.to_stride;
        for (int64_t d = to.box[slot_].first; d < to.box[slot_].end; ++d, row += to.stride[slot_]) {
          const Target target = targets_[d];
          const char* first = lines.from + line * lines.from_stride +
                              (target.first - from.box[slot_].first) * stride;
          if (run < kLanes) {
            const auto read = [&](int64_t k) { return load_bytes(first + k * stride, run); };
            store_bytes(row, sum(target, read), run);
            continue;
          }
          for_each_vector<kLanes>(0, run, [&](int64_t x) INTERP_LAMBDA {
            const auto read = [&](int64_t k) { return load_bytes(first + k * stride + x); };
            store_bytes(row + x, sum(target, read));
          });
        }
      }
    });
  }
};

}  // namespace

StepPointer make_fixed_point_vertical(const Table& table, int slot, int fraction_bits) {
  return std::make_unique<FixedPointVertical>(table, slot, fraction_bits);
}

StepPointer make_fixed_point_horizontal(const Table& table, int slot, int fraction_bits) {
  return std::make_unique<TransposingHorizontal<FixedPointFilter>>(table, slot, fraction_bits);
}

}  // namespace interp_ext::cpu
