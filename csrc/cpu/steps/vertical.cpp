#include "cpu/steps/vertical.h"

#include "cpu/simd/simd.h"
#include "cpu/steps/weighted.h"

namespace interp_ext::cpu {
namespace {

template <class From, class Sum, class To>
class Vertical final : public WeightedStep<Sum> {
  using Base = WeightedStep<Sum>;
  using Base::kAnyTaps, Base::slot_, Base::targets_;
  using typename Base::Target;

 public:
  using Base::Base;

  void run(const View& from, const View& to, StepContext& context) const override {
    const LinesAround around(from, to, slot_);
    const Geometry geometry{to.box[slot_], from.box[slot_].first, from.stride[slot_],
                            to.stride[slot_], around.run};
    auto kernel = &Vertical::filter<Length::ample>;
    if (around.run < 4 * kLanes) kernel = &Vertical::filter<Length::brief>;
    if (around.run < kLanes) kernel = &Vertical::filter<Length::partial>;
    around.for_each([&](Lines lines) {
      Geometry rest = geometry;
      if (const int64_t count = overlapping_targets(lines, geometry, from.limit); count > 0) {
        Geometry whole = geometry;
        whole.run = kLanes;
        whole.targets.end = rest.targets.first += count;
        context.prefetcher = filter<Length::brief>(lines, whole, context.prefetcher);
        lines.to += count * geometry.to_stride;
      }
      context.prefetcher = (this->*kernel)(lines, rest, context.prefetcher);
    });
  }

 private:
  static constexpr int kLanes = Vec<Sum>::size();

  struct Geometry {
    Span targets;
    int64_t origin, from_stride, to_stride, run;
  };

  // A run's length: under one vector, under four, or more.
  enum class Length { partial, brief, ample };

  // A run that is shorter than a vector is faster to read and write as a whole one, where the
  // excess lands on targets that are written later. Returns how many of the first targets allow
  // that.
  int64_t overlapping_targets(const Lines& lines, const Geometry& geometry,
                              const char* limit) const {
    if (geometry.run >= kLanes || geometry.to_stride != geometry.run * int64_t{sizeof(To)})
      return 0;
    const int64_t readable =
        limit - lines.from - (lines.count - 1) * lines.from_stride - kLanes * sizeof(From);
    const auto last_source = [&](int64_t count) {
      return (this->window(geometry.targets.first + count - 1).end - 1 - geometry.origin) *
             geometry.from_stride;
    };
    int64_t count = geometry.targets.size() - (kLanes - 1) / geometry.run;
    while (count > 0 && last_source(count) > readable) --count;
    return count;
  }

  template <Length kLength>
  __attribute__((noinline)) Prefetcher filter(const Lines all, const Geometry geometry,
                                              Prefetcher prefetcher) const {
    // Short runs share the cost of fetching a target's taps among several lines.
    constexpr int64_t kGroup = kLength == Length::ample ? 1 : 8;
    for (int64_t line = 0; line < all.count; line += kGroup) {
      Lines lines = all;
      lines.count = kGroup == 1 ? 1 : std::min(kGroup, all.count - line);
      lines.to += line * all.to_stride;
      const char* from = all.from + line * all.from_stride - geometry.origin * geometry.from_stride;
      const Target* end = targets_.data() + geometry.targets.end;
      for (const Target* target = targets_.data() + geometry.targets.first; target < end;
           ++target) {
        lines.from = from + target->first * geometry.from_stride;
        if (target->unrolled == 2) {
          sum_runs<2, kLength>(lines, *target, geometry, prefetcher);
        } else if (target->unrolled == 4) {
          sum_runs<4, kLength>(lines, *target, geometry, prefetcher);
        } else if (target->unrolled == 3) {
          sum_runs<3, kLength>(lines, *target, geometry, prefetcher);
        } else if (target->unrolled == 1) {
          sum_runs<1, kLength>(lines, *target, geometry, prefetcher);
        } else {
          sum_runs<kAnyTaps, kLength>(lines, *target, geometry, prefetcher);
        }
        lines.to += geometry.to_stride;
      }
    }
    return prefetcher;
  }

  template <int kTaps, Length kLength>
  INTERP_INLINE static void sum_runs(const Lines& lines, const Target target,
                                     const Geometry& geometry, Prefetcher& prefetcher) {
    constexpr bool kPartial = kLength == Length::partial;
    const int64_t run = geometry.run, stride = geometry.from_stride / int64_t{sizeof(From)};
    Vec<Sum> weights[std::max(kTaps, 1)];
    for (int k = 0; k < kTaps; ++k) weights[k] = Vec<Sum>(target.weights[k]);

    // Keeps several independent sums, so that one multiply-add need not wait for the last.
    const auto sum_vectors = [&]<int kVectors>(const From* from, To* to) INTERP_LAMBDA {
      Vec<Sum> sums[kVectors];
      for (Vec<Sum>& sum : sums) sum = Vec<Sum>(0);
      for (int64_t k = 0; k < (kTaps == kAnyTaps ? target.count : kTaps); ++k, from += stride) {
        if (kTaps == kAnyTaps && target.weights[k] == 0) continue;  // It would spread NaN.
        const Vec<Sum> weight = kTaps == kAnyTaps ? Vec<Sum>(target.weights[k]) : weights[k];
        for (int i = 0; i < kVectors; ++i) {
          const Vec<Sum> value = kPartial ? load<Sum>(from, run) : load<Sum>(from + i * kLanes);
          sums[i] = at::vec::fmadd(weight, value, sums[i]);
        }
        if (kTaps == kAnyTaps) prefetcher.tick(kVectors);
      }
      if (kTaps != kAnyTaps) prefetcher.tick(kVectors * (kTaps + 1));
      if constexpr (kVectors > 1) {
        for (int i = 0; i < kVectors; i += 2) store(to + i * kLanes, sums[i], sums[i + 1]);
      } else {
        kPartial ? store(to, sums[0], run) : store(to, sums[0]);
      }
    };

    for (int64_t line = 0; line < lines.count; ++line) {
      const auto* from = reinterpret_cast<const From*>(lines.from + line * lines.from_stride);
      auto* to = reinterpret_cast<To*>(lines.to + line * lines.to_stride);
      const auto at = [&]<int kVectors>(int64_t x) INTERP_LAMBDA {
        sum_vectors.template operator()<kVectors>(from + x, to + x);
      };
      int64_t x = 0;
      if constexpr (kLength == Length::ample) {
        for (; x + 4 * kLanes <= run; x += 4 * kLanes) at.template operator()<4>(x);
      }
      // The last vector is moved back to end with the run, which costs less than a mask.
      if (kPartial) {
        at.template operator()<1>(0);
        continue;
      }
      if (x + 2 * kLanes <= run) at.template operator()<2>(x), x += 2 * kLanes;
      if (x + kLanes < run) at.template operator()<1>(x);
      if (x < run) at.template operator()<1>(run - kLanes);
    }
  }
};

}  // namespace

bool vertical_reads(Scalar from, Scalar sum) {
  return from == sum || from == Scalar::float32 || sum == Scalar::float32;
}

bool vertical_writes(Scalar to, Scalar sum) {
  return to == sum || (sum == Scalar::float32 && to != Scalar::uint8);
}

StepPointer make_vertical(const Table& table, int slot, Scalar from, Scalar sum, Scalar to) {
  if (from == Scalar::float64)
    return std::make_unique<Vertical<double, double, double>>(table, slot);
  if (sum == Scalar::float64) return std::make_unique<Vertical<float, double, double>>(table, slot);
  return with_type(from == sum ? to : from, [&]<class T>(T) -> StepPointer {
    if constexpr (!std::is_same_v<T, uint8_t>) {
      if (from == to) return std::make_unique<Vertical<T, float, T>>(table, slot);
      if (from == sum) return std::make_unique<Vertical<float, float, T>>(table, slot);
    }
    return std::make_unique<Vertical<T, float, float>>(table, slot);
  });
}

double vertical_cycles(const Table& table, int64_t run, Scalar sum) {
  const double vectors = ceil_div(run * size_of(sum), kVectorBytes);
  return table.size() * (2 + vectors) + table.weights.size() * vectors * 0.7;
}

}  // namespace interp_ext::cpu
