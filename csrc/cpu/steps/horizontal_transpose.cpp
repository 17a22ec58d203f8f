#include "cpu/steps/horizontal_transpose.h"

#include "cpu/steps/weighted.h"

namespace interp_ext::cpu {
namespace {

template <class T>
class FloatFilter : public WeightedStep<T> {
 public:
  using WeightedStep<T>::WeightedStep;

 protected:
  static constexpr int kSize = sizeof(T);

  static auto summer() {
    return [](const auto& target, auto read) INTERP_LAMBDA {
      if (target.count == 2)
        return add_lanes(add_lanes(RawVector{}, target.weights[0], read(0)), target.weights[1],
                         read(1));
      RawVector sum{};
      for (int64_t k = 0; k < target.count; ++k) {
        // A weight of 0 would spread NaN.
        if (target.weights[k] != 0) sum = add_lanes(sum, target.weights[k], read(k));
      }
      return sum;
    };
  }
};

}  // namespace

StepPointer make_horizontal_transpose(const Table& table, int slot, Scalar sum) {
  if (sum == Scalar::float64)
    return std::make_unique<TransposingHorizontal<FloatFilter<double>>>(table, slot);
  return std::make_unique<TransposingHorizontal<FloatFilter<float>>>(table, slot);
}

int transposed_rows(Scalar sum) { return sizeof(RawVector) / size_of(sum); }

double horizontal_transpose_cycles(const Table& table, const RowFormat& format) {
  const double read = std::min<double>(
      table.sources().size(), table.weights.size() + 16.0 / size_of(format.sum) * table.size());
  const double moved = read + table.size(), taps = table.weights.size(), targets = table.size();
  const int lanes = transposed_rows(format.sum);
  if (format.sum == Scalar::uint8)
    return (1.5 * moved + 0.7 * taps + 3 * targets) * format.channels / lanes + 10;
  // On x86, wider vectors take more work to transpose, and the other kernels are faster.
  constexpr double kHandicap = kCanPermute ? 1.5 + sizeof(RawVector) / 32.0 : 0.75;
  return kHandicap * (moved + taps + 2 * targets) * format.channels /
             std::min<double>(lanes, format.rows) +
         10;
}

}  // namespace interp_ext::cpu
