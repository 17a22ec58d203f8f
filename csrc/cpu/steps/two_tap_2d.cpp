#include "cpu/steps/two_tap_2d.h"

#include <span>

#include "cpu/simd/simd.h"

namespace interp_ext::cpu {
namespace {

constexpr int kRowSlot = kSlots - 3, kColumnSlot = kSlots - 2;
// With fewer channels, two vertical steps are faster.
constexpr int kFewestChannels = 64;

struct Pair {
  int64_t first, second;
  float first_weight, second_weight;
};

// A single tap is split into two of half the weight. Padding it with a weight of 0 would turn an
// infinity into NaN.
std::vector<Pair> pairs_of(const Table& table) {
  std::vector<Pair> pairs(table.size());
  for (int64_t i = 0; i < table.size(); ++i) {
    const auto [first, count, weights] = table.taps(i);
    pairs[i] = {first, first + count - 1, float(weights[0] * count / 2),
                float(weights[count - 1] * count / 2)};
  }
  return pairs;
}

template <class T>
class TwoTap2d final : public Step {
 public:
  TwoTap2d(const Table& rows, const Table& columns)
      : rows_(pairs_of(rows)), columns_(pairs_of(columns)) {}

  Span sources(int slot, Span targets) const override {
    if (slot != kRowSlot && slot != kColumnSlot) return targets;
    // Starts at 0, so that the indices can be used without subtracting an offset.
    return {0, (slot == kRowSlot ? rows_ : columns_)[targets.end - 1].second + 1};
  }

  void run(const View& from, const View& to, StepContext&) const override {
    const Span rows = to.box[kRowSlot];
    for (int64_t i = 0; i < to.box[0].size(); ++i) {
      for (int64_t j = 0; j < to.box[1].size(); ++j) {
        const char* source = from.data + i * from.stride[0] + j * from.stride[1];
        char* target = to.data + i * to.stride[0] + j * to.stride[1];
        for (int64_t y = rows.first; y < rows.end;) {
          // Counts up to four rows with the same two sources. Every row is compared: taps of weight
          // 0 are dropped, so a row between two that match may still differ.
          int alike = 1;
          while (alike < 4 && y + alike < rows.end && rows_[y + alike].first == rows_[y].first &&
                 rows_[y + alike].second == rows_[y].second) {
            ++alike;
          }
          const int count = alike == 3 ? 2 : alike;
          const auto kernel = count == 4   ? &TwoTap2d::write<4>
                              : count == 2 ? &TwoTap2d::write<2>
                                           : &TwoTap2d::write<1>;
          (this->*kernel)(&rows_[y], source, target, from, to);
          target += count * to.stride[kRowSlot];
          y += count;
        }
      }
    }
  }

  int64_t table_bytes() const override { return bytes_of(rows_, columns_); }

 private:
  static constexpr int kLanes = Vec<float>::size(), kVectors = 2;
  static_assert(kVectors * kLanes <= kFewestChannels);

  // Writes kRows target rows that lie between the same two source rows, which are filtered along
  // the width only once.
  template <int kRows>
  void write(const Pair* rows, const char* source, char* target, const View& from,
             const View& to) const {
    const auto elements = [](int64_t bytes) { return bytes / int64_t{sizeof(T)}; };
    const T* above = reinterpret_cast<const T*>(source + rows->first * from.stride[kRowSlot]);
    const T* below = reinterpret_cast<const T*>(source + rows->second * from.stride[kRowSlot]);
    const int64_t from_pixel = elements(from.stride[kColumnSlot]),
                  to_pixel = elements(to.stride[kColumnSlot]);
    const int64_t to_row = elements(to.stride[kRowSlot]), channels = to.box.back().size();
    Vec<float> up[kRows], down[kRows];
    for (int r = 0; r < kRows; ++r) up[r] = rows[r].first_weight, down[r] = rows[r].second_weight;

    T* pixel = reinterpret_cast<T*>(target);
    for (const Pair column :
         std::span(columns_).subspan(to.box[kColumnSlot].first, to.box[kColumnSlot].size())) {
      const auto along = [&](const T* row) INTERP_LAMBDA {
        return at::vec::fmadd(
            Vec<float>(column.second_weight), load<float>(row + column.second * from_pixel),
            Vec<float>(column.first_weight) * load<float>(row + column.first * from_pixel));
      };
      for_each_vector<kVectors * kLanes>(0, channels, [&](int64_t c) INTERP_LAMBDA {
        Vec<float> top[kVectors], bottom[kVectors];
        for (int i = 0; i < kVectors; ++i) {
          top[i] = along(above + c + i * kLanes), bottom[i] = along(below + c + i * kLanes);
        }
        for (int r = 0; r < kRows; ++r) {
          const auto sum = [&](int i) INTERP_LAMBDA {
            return at::vec::fmadd(down[r], bottom[i], up[r] * top[i]);
          };
          store(pixel + r * to_row + c, sum(0), sum(1));
        }
      });
      pixel += to_pixel;
    }
  }

  const std::vector<Pair> rows_, columns_;
};

bool has_pairs(const Table& table) {
  for (int64_t i = 0; i < table.size(); ++i) {
    if (const int64_t count = table.taps(i).count; count < 1 || count > 2) return false;
  }
  return true;
}

}  // namespace

StepPointer make_two_tap_2d(const Table& rows, const Table& columns, int64_t channels,
                            Scalar type) {
  if (channels < kFewestChannels || !has_pairs(rows) || !has_pairs(columns)) return nullptr;
  if (type == Scalar::float32) return std::make_unique<TwoTap2d<float>>(rows, columns);
  // Every tap converts its source anew, which pays only if no source is read twice.
  const auto halves = [](const Table& table) { return table.sources().size() >= 2 * table.size(); };
  if (size_of(type) != 2 || !halves(rows) || !halves(columns)) return nullptr;
  return with_16_bit_type(type, [&]<class T>(T) -> StepPointer {
    return std::make_unique<TwoTap2d<T>>(rows, columns);
  });
}

}  // namespace interp_ext::cpu
