// Integer division and rounding, upwards.
#pragma once

#include <cstdint>

namespace interp_ext {

constexpr int64_t ceil_div(int64_t n, int64_t divisor) { return (n + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t n, int64_t unit) { return ceil_div(n, unit) * unit; }

}  // namespace interp_ext
