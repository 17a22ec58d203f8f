#include "cpu/bytes/height.h"

#include "cpu/simd/simd.h"

namespace interp_ext::cpu {
namespace {

constexpr int kLanes = sizeof(RawVector), kAnyPairs = 0;

template <bool kSplit, int kPairs>
void sum_rows(const PairedWeights& weights, int64_t target, int64_t any_pairs,
              const char* const* rows, const HeightFilter::Planes& planes, char* __restrict to) {
  const int64_t pairs = kPairs == kAnyPairs ? any_pairs : kPairs, run = planes.run;
  const int16_t *low_weights = weights.of(target),
                *high_weights = low_weights + 2 * weights.pairs();
  const int bits = weights.bits();
  const auto vector = [&](auto load) INTERP_LAMBDA {
    FixedPointSums low(rounding_half(bits)), high(0);
    int64_t k = 0;
    do {
      const RawVector a = load(rows[k]), b = load(rows[k + 1]);
      low.add(a, b, low_weights + k);
      if constexpr (kSplit) high.add(a, b, high_weights + k);
    } while ((k += 2) < 2 * pairs);
    if constexpr (kSplit) low.add_shifted(high, PairedWeights::kLowBits);
    return low.to_bytes(bits);
  };
  for (int64_t plane = 0, start = 0; plane < planes.count;
       ++plane, start += planes.from_stride, to += planes.to_stride) {
    if (kPairs == kAnyPairs && run < kLanes) {
      store_bytes(to, vector([&](const char* row) { return load_bytes(row + start, run); }), run);
      continue;
    }
    for_each_vector<kLanes>(0, run, [&](int64_t x) INTERP_LAMBDA {
      store_bytes(to + x, vector([&](const char* row) { return load_bytes(row + (start + x)); }));
    });
  }
}

template <bool kSplit>
constexpr std::array kKernels{sum_rows<kSplit, kAnyPairs>, sum_rows<kSplit, 1>, sum_rows<kSplit, 2>,
                              sum_rows<kSplit, 3>};

}  // namespace

HeightFilter::HeightFilter(const Table& table, int bits)
    : windows_(table.windows), weights_(table, bits, table.size(), [&](int64_t d) {
        return PairedWeights::Entry{table.starts[d], table.windows[d].size()};
      }) {}

void HeightFilter::filter(int64_t target, const char* const* rows, const Planes& planes,
                          char* to) const {
  const int64_t pairs = (windows_[target].size() + 1) / 2;
  const int unrolled = pairs > 3 || planes.run < kLanes ? kAnyPairs : pairs;
  const auto sum = (weights_.is_split() ? kKernels<true> : kKernels<false>)[unrolled];
  sum(weights_, target, pairs, rows, planes, to);
}

}  // namespace interp_ext::cpu
