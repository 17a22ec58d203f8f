// Converts a run of elements to another type.
#pragma once

#include "cpu/simd/simd.h"

namespace interp_ext::cpu {

template <class From, class To>
void convert_run(const From* __restrict from, To* __restrict to, int64_t run,
                 double byte_bias = 0) {
  constexpr int kLanes = Vec<float>::size();
  if constexpr (std::is_same_v<To, uint8_t>) {
    const From bias = byte_bias;
    for (int64_t x = 0; x < run; ++x) to[x] = int(clamped<From>(from[x] + bias, 0, 255));
  } else if constexpr (std::is_same_v<From, double> || std::is_same_v<To, double>) {
    std::copy_n(from, run, to);
  } else if (run < kLanes) {
    store(to, load<float>(from, run), run);
  } else if (run < 2 * kLanes) {
    for_each_vector<kLanes>(0, run, [&](int64_t x) { store(to + x, load<float>(from + x)); });
  } else {
    for_each_vector<2 * kLanes>(0, run, [&](int64_t x) {
      store(to + x, load<float>(from + x), load<float>(from + x + kLanes));
    });
  }
}

}  // namespace interp_ext::cpu
