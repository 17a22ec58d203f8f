#include "cpu/fused/contenders.h"

#include <limits>
#include <numeric>

#include "cpu/simd/lanes.h"

namespace interp_ext::cpu {
namespace {

constexpr int kLongestSide = 3;
// A smaller part has fewer contenders, but more of its rows are also read for the next part.
constexpr int64_t kPartRows = 12;

int side_of(const Sweep& sweep) { return std::max<int64_t>(sweep.averaged_side, 2); }

}  // namespace

template <class Sum>
Contenders<Sum>::Contenders(const Sweep& sweep)
    : sweep_(sweep),
      staging_(sweep, sweep.logits.data, sweep.logits.strides, size_of(sweep.logits.type)),
      all_(sweep.tile_classes) {
  std::iota(all_.begin(), all_.end(), 0);
  if (!may_pay(sweep)) return;
  rows_.reserve<Sum>(side_of(sweep) * sweep.tile_classes * sweep.staged_pitch);
  floors_.reserve<Sum>(sweep.staged_pitch);
  bars_.reserve<Sum>(sweep.staged_pitch);
}

template <class Sum>
bool Contenders<Sum>::may_pay(const Sweep& sweep) {
  const FusedAxis &height = sweep.logits.axes[1], &width = sweep.logits.axes[2];
  const double growth = double(height.out()) / sweep.staging.size() * width.out() / width.in();
  return sweep.averaged_side > 0 && sweep.averaged_side <= kLongestSide && growth >= 3;
}

template <class Sum>
std::span<const RowGroup> Contenders<Sum>::first_part(std::span<const RowGroup> groups) {
  const int64_t end = groups.front().window.end + kPartRows;
  if (groups.back().window.end < end + kPartRows / 2) return groups;
  return {groups.begin(),
          std::ranges::find_if(groups, [&](auto& g) { return g.window.end >= end; })};
}

template <class Sum>
std::span<const int64_t> Contenders<Sum>::find(const Tile& part, int64_t plane) {
  const Span staged{part.groups.front().window.first, part.groups.back().window.end};
  const int64_t columns = part.columns.sources.size(), classes = all_.size(),
                side = side_of(sweep_);
  if (staged.size() < side || columns < side) return {};
  staging_.start(part, plane);
  contends_.assign(classes, false);
  Sum* rows[kLongestSide];
  for (int i = 0; i < side; ++i) rows[i] = rows_.data<Sum>() + i * classes * sweep_.staged_pitch;

  for (int64_t i = 0, count = 0; i < staged.size(); ++i) {
    if (!staging_.read(staged.first + i, rows[i % side])) return {};
    staging_.expect(staged.first + i + 1);
    if (i + 1 < side) continue;
    count +=
        side == 2 ? add_contenders<2>(rows, columns) : add_contenders<kLongestSide>(rows, columns);
    if (count > classes * 2 / 3) return {};
  }
  found_.clear();
  std::ranges::copy_if(all_, std::back_inserter(found_), [&](int64_t c) { return contends_[c]; });
  return found_;
}

template <class Sum>
template <int kSide>
int64_t Contenders<Sum>::add_contenders(const Sum* const* rows, int64_t columns) {
  constexpr int kLanes = kLaneCount<Sum>;
  const int64_t classes = all_.size(), pitch = sweep_.staged_pitch, squares = columns - kSide + 1;

  // The winner of the square that starts at a column is at least its floor.
  Sum* floors = floors_.data<Sum>();
  for (int64_t x = 0; x < squares; x += kLanes) {
    Lookahead lookahead = staging_.look_ahead();
    Lanes<Sum> floor = broadcast(-Staging<Sum>::kLargestTame);
    for (int64_t at = x; at < classes * pitch; at += pitch) {
      lookahead.fetch();
      Lanes<Sum> least = load_lanes(rows[0] + at);
#pragma GCC unroll 8
      for (int i = 1; i < kSide * kSide; ++i)
        least = smaller(load_lanes(rows[i / kSide] + at + i % kSide), least);
      floor = larger(least, floor);
    }
    store_lanes(floors + x, floor);
  }

  // A logit must reach the floor of some square that it is in. Nothing reaches the NaN of the
  // padding.
  Sum* bars = bars_.data<Sum>();
  for (int64_t x = 0; x < columns; ++x) {
    bars[x] = floors[std::min(x, squares - 1)];
    for (int i = 1; i < kSide; ++i)
      bars[x] = std::min(bars[x], floors[std::clamp<int64_t>(x - i, 0, squares - 1)]);
  }
  std::fill(bars + columns, bars + pitch, std::numeric_limits<Sum>::quiet_NaN());

  int64_t added = 0;
  for (int64_t c = 0; c < classes; ++c) {
    if (contends_[c]) continue;
    Lanes<IntegerAs<Sum>> reaches{};
    for (int64_t x = 0; x < columns; x += kLanes) {
      Lanes<Sum> largest = load_lanes(rows[0] + c * pitch + x);
      for (int i = 1; i < kSide; ++i)
        largest = larger(load_lanes(rows[i] + c * pitch + x), largest);
      reaches |= largest >= load_lanes(bars + x);
    }
    added += contends_[c] = any_lane(reaches);
  }
  return added;
}

template class Contenders<float>;
template class Contenders<double>;

}  // namespace interp_ext::cpu
