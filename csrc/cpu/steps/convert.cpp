#include "cpu/steps/convert.h"

#include "cpu/simd/convert.h"

namespace interp_ext::cpu {
namespace {

template <class From, class To>
class Convert final : public Step {
 public:
  explicit Convert(double byte_bias) : byte_bias_(byte_bias) {}

  int64_t table_bytes() const override { return 0; }

  void run(const View& from, const View& to, StepContext& context) const override {
    const LinesAround around(from, to, -1);
    around.for_each([&](const Lines lines) {
      for (int64_t line = 0; line < lines.count; ++line) {
        convert_run(reinterpret_cast<const From*>(lines.from + line * lines.from_stride),
                    reinterpret_cast<To*>(lines.to + line * lines.to_stride), around.run,
                    byte_bias_);
      }
    });
  }

 private:
  const double byte_bias_;
};

}  // namespace

StepPointer make_convert(Scalar from, Scalar to, double byte_bias) {
  const bool widens = size_of(from) < size_of(to);
  return with_type(widens ? from : to, [&]<class T>(T) {
    const auto with_sum = [&]<class Sum>(Sum) -> StepPointer {
      if (widens) return std::make_unique<Convert<T, Sum>>(byte_bias);
      return std::make_unique<Convert<Sum, T>>(byte_bias);
    };
    return (widens ? to : from) == Scalar::float64 ? with_sum(double{}) : with_sum(float{});
  });
}

}  // namespace interp_ext::cpu
