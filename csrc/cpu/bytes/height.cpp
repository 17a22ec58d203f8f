#include "cpu/bytes/height.h"

#include "cpu/simd/simd.h"

namespace interp_ext::cpu {
namespace {

constexpr int kLanes = sizeof(RawVector), kAnyPairs = 0;

struct RowSum {
  const char* const* rows;
  const int16_t *low, *high;
  int64_t pairs, offset, run;
  int bits;
};

template <bool kSplit, int kPairs>
void sum_rows(const RowSum sum, char* __restrict to) {
  const auto vector = [&](auto load) INTERP_LAMBDA {
    FixedPointSums low(rounding_half(sum.bits)), high(0);
    for (int64_t k = 0; k < 2 * (kPairs == kAnyPairs ? sum.pairs : kPairs); k += 2) {
      const RawVector a = load(sum.rows[k] + sum.offset), b = load(sum.rows[k + 1] + sum.offset);
      low.add(a, b, sum.low + k);
      if constexpr (kSplit) high.add(a, b, sum.high + k);
    }
    if constexpr (kSplit) low.add_shifted(high, PairedWeights::kLowBits);
    return low.to_bytes(sum.bits);
  };
  if (kPairs == kAnyPairs && sum.run < kLanes) {
    return store_bytes(to, vector([&](const char* row) { return load_bytes(row, sum.run); }),
                       sum.run);
  }
  for_each_vector<kLanes>(0, sum.run, [&](int64_t x) INTERP_LAMBDA {
    store_bytes(to + x, vector([&](const char* row) { return load_bytes(row + x); }));
  });
}

}  // namespace

HeightFilter::HeightFilter(const Table& table, int bits)
    : windows_(table.windows), weights_(table, bits, table.size(), [&](int64_t d) {
        return PairedWeights::Entry{table.starts[d], table.windows[d].size()};
      }) {}

void HeightFilter::filter(int64_t target, const char* const* rows, int64_t offset, int64_t run,
                          char* to) const {
  const int16_t* low = weights_.of(target);
  const int64_t pairs = (windows_[target].size() + 1) / 2;
  const RowSum sum{rows, low, low + 2 * weights_.pairs(), pairs, offset, run, weights_.bits()};
  if (weights_.is_split()) return sum_rows<true, kAnyPairs>(sum, to);
  if (pairs > 3 || run < kLanes) return sum_rows<false, kAnyPairs>(sum, to);
  (pairs == 1 ? sum_rows<false, 1> : pairs == 2 ? sum_rows<false, 2> : sum_rows<false, 3>)(sum, to);
}

}  // namespace interp_ext::cpu
