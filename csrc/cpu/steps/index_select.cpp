#include "cpu/steps/index_select.h"

#include <bit>
#include <span>

#include "cpu/simd/transpose.h"

namespace interp_ext::cpu {
namespace {

class IndexSelect : public Step {
 public:
  explicit IndexSelect(SlotIndices indices) : indices_(std::move(indices)) {
    for (int s = 0; s < kSlots; ++s) {
      const std::vector<int64_t>& chosen = indices_[s];
      is_worth_transposing_[s] = chosen.empty() || (chosen.back() < 2 * std::ssize(chosen) &&
                                                    std::ranges::is_sorted(chosen));
    }
  }

  Span sources(int slot, Span targets) const final {
    // Starts at 0, so that the indices can be used without subtracting an offset.
    return indices_[slot].empty() ? targets : Span{0, indices_[slot][targets.end - 1] + 1};
  }

  void run(const View& from, const View& to, StepContext& context) const override {
    // Unchanged inner slots that are contiguous on both sides are copied as one pixel of `bytes`.
    int slot = kSlots - 1;
    int64_t bytes = to.element_size;
    for (; slot > 0 && indices_[slot].empty(); --slot) {
      const int64_t length = to.box[slot].size();
      if (length > 1 && (from.stride[slot] != bytes || to.stride[slot] != bytes)) break;
      bytes *= length;
    }
    if (bytes == to.element_size && (transpose<4>(from, to) || transpose<2>(from, to) ||
                                     transpose<8>(from, to) || transpose<1>(from, to))) {
      return;
    }
    // A row of one pixel would be all overhead, so the slot outside it becomes the row.
    View moved = from;
    for (; slot > 0 && to.box[slot].size() == 1; --slot)
      moved.data += loop(from, to, slot).from_offset(0);
    const auto with = [&](auto copy) { copy_pixels<0>(moved, to, slot, bytes, copy); };
    const auto exactly = [&]<int N>() {
      const auto copy = [](char* target, const char* source) { std::memcpy(target, source, N); };
      const bool dense = from.stride[slot] == N && to.stride[slot] == N;
      dense ? copy_pixels<N>(moved, to, slot, N, copy) : with(copy);
    };
    const auto at_least = [&]<int N>() {
      with([=](char* target, const char* source) { copy_ends<N>(target, source, bytes); });
    };
    if (bytes == 1) return exactly.template operator()<1>();
    if (bytes == 2) return exactly.template operator()<2>();
    if (bytes == 4) return exactly.template operator()<4>();
    if (bytes == 8) return exactly.template operator()<8>();
    if (bytes < 4) return at_least.template operator()<2>();
    if (bytes < 8) return at_least.template operator()<4>();
    if (bytes <= 16) return at_least.template operator()<8>();
    if (bytes <= 32) return at_least.template operator()<16>();
    if (bytes >= kLongCopy / 2) {
      return with([=](char* target, const char* source) { std::memcpy(target, source, bytes); });
    }
    if (bytes <= 64) return at_least.template operator()<32>();
    with([=](char* target, const char* source) {
      for_each_vector<kLanes>(0, bytes,
                              [&](int64_t x) { store_bytes(target + x, load_bytes(source + x)); });
    });
  }

  int64_t table_bytes() const override {
    return std::apply([](const auto&... indices) { return bytes_of(indices...); }, indices_);
  }

 protected:
  static constexpr int kLanes = sizeof(RawVector);

  // One slot's loop.
  struct Loop {
    const int64_t* indices = nullptr;
    int64_t count = 1, from_stride = 0, to_stride = 0;

    int64_t from_offset(int64_t i) const { return (indices ? indices[i] : i) * from_stride; }
  };

  Loop loop(const View& from, const View& to, int slot) const {
    if (slot < 0) return {};
    return {indices_[slot].empty() ? nullptr : indices_[slot].data() + to.box[slot].first,
            to.box[slot].size(), from.stride[slot], to.stride[slot]};
  }

  // Calls row(target, source) for each position of the slots outside `slot`.
  template <class Row>
  INTERP_INLINE void for_each_row(const View& from, const View& to, int slot, Row row) const {
    const Loop a = loop(from, to, slot - 4), b = loop(from, to, slot - 3),
               c = loop(from, to, slot - 2), d = loop(from, to, slot - 1);
    for (int64_t i = 0; i < a.count; ++i) {
      for (int64_t j = 0; j < b.count; ++j) {
        for (int64_t k = 0; k < c.count; ++k) {
          const char* source = from.data + a.from_offset(i) + b.from_offset(j) + c.from_offset(k);
          char* target = to.data + i * a.to_stride + j * b.to_stride + k * c.to_stride;
          for (int64_t l = 0; l < d.count; ++l, target += d.to_stride) {
            row(target, source + d.from_offset(l));
          }
        }
      }
    }
  }

  const SlotIndices indices_;

 private:
  // Whether a slot's sources are taken in order, and at least half of them.
  std::array<bool, kSlots> is_worth_transposing_;

  // Copies by transposing blocks, if the source and target are contiguous along different slots.
  // Returns false, having done nothing, otherwise.
  template <int kSize>
  bool transpose(const View& from, const View& to) const {
    const auto dense_slot = [&](const View& view) {
      int s = kSlots - 1;
      while (s >= 0 && (view.stride[s] != kSize || to.box[s].size() < 16 / kSize)) --s;
      return s;
    };
    if (to.element_size != kSize) return false;
    const int read = dense_slot(from), written = dense_slot(to);
    if (read < 0 || written < 0 || read == written) return false;
    if (!is_worth_transposing_[read]) return false;
    // How many source columns there are to read.
    const int64_t width = indices_[read].empty() ? to.box[read].size() : from.box[read].end;
    if (width < 16 / kSize) return false;
    if (to.box[read].size() * to.box[written].size() < 32) return false;

    View corners = to;
    for (const int s : {read, written}) corners.box[s].end = corners.box[s].first + 1;
    const Loop rows = loop(from, to, written), columns = loop(from, to, read);
    const Loop last = loop(from, corners, kSlots - 1);
    for_each_row(from, corners, kSlots - 1, [&](char* target, const char* source) {
      for (int64_t i = 0; i < last.count; ++i) {
        transpose_plane<kSize>(
            target + i * last.to_stride,
            source + last.from_offset(i) - rows.from_offset(0) - columns.from_offset(0), rows,
            columns, width);
      }
    });
    return true;
  }

  template <int kSize>
  static void transpose_plane(char* target, const char* source, const Loop rows, const Loop columns,
                              int64_t width) {
    using Blocks = Transposer<kSize>;
    const int64_t count = std::clamp<int64_t>(rows.count, 1, Blocks::kRows);
    for (int64_t next = 0; next < rows.count; next += count) {
      const int64_t first = std::min(next, rows.count - count);
      const char* starts[Blocks::kRows];
      for (int r = 0; r < Blocks::kRows; ++r) {
        starts[r] = source + rows.from_offset(first + std::min<int64_t>(r, count - 1));
      }
      const auto write = [&](int64_t column, RawVector vector) INTERP_LAMBDA {
        char* to = target + column * columns.to_stride + first * kSize;
        count == Blocks::kRows ? store_bytes(to, vector) : store_bytes(to, vector, count * kSize);
      };
      for (int64_t c = 0; c < columns.count;) {
        const int64_t x =
            std::min(columns.indices ? columns.indices[c] : c, width - Blocks::kColumns);
        RawVector vectors[Blocks::kColumns];
        Blocks::load_columns(starts, x * kSize, vectors);
        if (columns.indices) {
          for (; c < columns.count && columns.indices[c] < x + Blocks::kColumns; ++c)
            write(c, vectors[columns.indices[c] - x]);
        } else {
          for (int i = 0; i < Blocks::kColumns; ++i) write(x + i, vectors[i]);
          c = x + Blocks::kColumns;
        }
      }
    }
  }

  // Copies one pixel at a time. A kStride other than 0 is the stride of both source and target.
  template <int kStride, class Copy>
  __attribute__((noinline)) void copy_pixels(const View& from, const View& to, int slot,
                                             int64_t bytes, Copy copy) const {
    const Loop row = loop(from, to, slot);
    const bool is_slow = bytes < kLanes && row.count > 8;
    // A row with the same source as the one before is copied from that one, where this is faster.
    const bool repeats_cheaply =
        row.to_stride == bytes && (is_slow || row.count * bytes >= kLongCopy);
    const char *last_source = nullptr, *last_target = nullptr;
    for_each_row(from, to, slot, [&, row](char* target, const char* source) INTERP_LAMBDA {
      if (source == last_source && repeats_cheaply) {
        std::memcpy(target, last_target, row.count * bytes);
        return;
      }
      last_source = source;
      last_target = target;
      const int64_t from_stride = kStride ? kStride : row.from_stride,
                    to_stride = kStride ? kStride : row.to_stride;
      if (row.indices) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < row.count; ++i, target += to_stride) {
          copy(target, source + row.indices[i] * from_stride);
        }
      } else {
#pragma GCC unroll 4
        for (int64_t i = 0; i < row.count; ++i, target += to_stride) {
          copy(target, source + i * from_stride);
        }
      }
    });
  }
};

#ifdef INTERP_CAN_PERMUTE

// Makes each vector of a target row from one or two consecutive vectors of the source. Pixels made
// of whole dwords take one permutation. Other pixels take rounds, because a byte shuffle cannot
// leave its 16 bytes: a permutation brings four dwords to each 16, and a shuffle picks from them.
class ShufflingIndexSelect final : public IndexSelect {
 public:
  ShufflingIndexSelect(SlotIndices indices, const PixelRow& row)
      : IndexSelect(std::move(indices)), row_(row) {
    const std::vector<int64_t>& pixels = indices_[row.slot];
    unit_ = row.pixel_bytes % 4 == 0 && row.source_stride % 4 == 0 ? 4 : 1;
    const int64_t bytes = pixels.size() * row.pixel_bytes;
    source_bytes_ = (row.source_length - 1) * row.source_stride + row.pixel_bytes;
    const int per_vector = kLanes / unit_;
    load_starts_.resize(ceil_div(bytes, kLanes));

    // Where each unit, a dword or a byte, of the target row lies in the source row. The last offset
    // is repeated to fill its vector.
    std::vector<int64_t> offsets(load_starts_.size() * per_vector);
    auto offset = offsets.begin();
    for (const int64_t pixel : pixels) {
      for (int64_t x = 0; x < row.pixel_bytes; x += unit_)
        *offset++ = pixel * row.source_stride + x;
    }
    std::fill(offset, offsets.end(), offset[-1]);

    int64_t reach = 0;
    for (size_t v = 0; v < load_starts_.size(); ++v) {
      const auto [low, high] = std::ranges::minmax(std::span(&offsets[v * per_vector], per_vector));
      load_starts_[v] = low;
      reach = std::max(reach, high + unit_ - low);
    }
    if (reach > 2 * kLanes) return;
    loaded_bytes_ = round_up(reach, kLanes);
    for (size_t v = 0; v < load_starts_.size(); ++v) {
      // The last loads are moved back, so that they end with the row.
      load_starts_[v] =
          std::max<int64_t>(0, std::min(load_starts_[v], source_bytes_ - loaded_bytes_));
      for (int i = 0; i < per_vector; ++i) offsets[v * per_vector + i] -= load_starts_[v];
    }
    unit_ == 4 ? pack_dwords(offsets) : pack_bytes(offsets);
  }

  void run(const View& from, const View& to, StepContext& context) const override {
    if (loaded_bytes_ == 0) return IndexSelect::run(from, to, context);
    if (loaded_bytes_ > kLanes) {
      unit_ == 4 ? shuffle_rows<2, false>(from, to) : shuffle_rows<2, true>(from, to);
    } else {
      unit_ == 4 ? shuffle_rows<1, false>(from, to) : shuffle_rows<1, true>(from, to);
    }
  }

  int64_t table_bytes() const override {
    return IndexSelect::table_bytes() + bytes_of(load_starts_) + controls_.capacity();
  }

 private:
  void pack_dwords(const std::vector<int64_t>& offsets) {
    std::ranges::transform(offsets, controls_.reserve<int32_t>(offsets.size()),
                           [](int64_t offset) { return offset >> 2; });
  }

  void pack_bytes(const std::vector<int64_t>& offsets) {
    // For each 16 target bytes, a bit for every loaded dword that they use.
    std::vector<uint32_t> used(offsets.size() / 16);
    for (size_t i = 0; i < offsets.size(); ++i) used[i / 16] |= 1u << (offsets[i] >> 2);
    for (const uint32_t bits : used) rounds_ = std::max(rounds_, (std::popcount(bits) + 3) / 4);

    struct Round {
      int32_t dwords[kLanes / 4];
      int8_t bytes[kLanes];  // A negative index gives 0.
    };
    Round* rounds = controls_.zeros<Round>(load_starts_.size() * rounds_);
    for (size_t r = 0; r < load_starts_.size() * rounds_; ++r)
      std::ranges::fill(rounds[r].bytes, -1);
    for (size_t i = 0; i < offsets.size(); ++i) {
      const int dword = offsets[i] >> 2, lane = i % kLanes;
      const int rank = std::popcount(used[i / 16] & ((1u << dword) - 1));
      Round& round = rounds[i / kLanes * rounds_ + rank / 4];
      round.dwords[lane / 16 * 4 + rank % 4] = dword;
      round.bytes[lane] = rank % 4 * 4 + offsets[i] % 4;
    }
  }

  template <int kVectors, bool kBytes>
  void shuffle_rows(const View& from, const View& to) const {
    const Span pixels = to.box[row_.slot];
    const int64_t first = pixels.first * row_.pixel_bytes / kLanes;
    const int64_t bytes = pixels.size() * row_.pixel_bytes, whole = bytes / kLanes;
    const int rounds = rounds_, controls_per_vector = kBytes ? 2 * rounds : 1;
    const int64_t* load_starts = load_starts_.data() + first;
    const RawVector* controls = controls_.data<RawVector>() + first * controls_per_vector;
    const char* last_safe_row = from.limit - kVectors * kLanes;
    char padded[kVectors * kLanes] = {};

    for_each_row(from, to, row_.slot, [&](char* target, const char* source) INTERP_LAMBDA {
      // A load reads past its row only if the row is shorter than the load. Near the end of the
      // tensor, such a row is read from a padded copy.
      if (source > last_safe_row) [[unlikely]] {
        source = static_cast<char*>(std::memcpy(padded, source, source_bytes_));
      }
      const auto vector = [&](int64_t v) INTERP_LAMBDA {
        const LoadedVectors<kVectors> loaded(source + load_starts[v]);
        const RawVector* control = controls + v * controls_per_vector;
        RawVector result = loaded.dwords(control[0]);
        if constexpr (kBytes) {
          result = shuffle(result, control[1]);
          for (int r = 1; r < rounds; ++r) {
            result |= shuffle(loaded.dwords(control[2 * r]), control[2 * r + 1]);
          }
        }
        return result;
      };
      for (int64_t v = 0; v < whole; ++v) store_bytes(target + v * kLanes, vector(v));
      if (bytes % kLanes) store_bytes(target + whole * kLanes, vector(whole), bytes % kLanes);
    });
  }

  const PixelRow row_;
  int unit_, rounds_ = 1;
  int64_t source_bytes_;
  int64_t loaded_bytes_ = 0;          // Stays 0 if some vector's sources lie too far apart.
  std::vector<int64_t> load_starts_;  // For each target vector, where its load starts.
  Buffer controls_;
};

#endif

}  // namespace

StepPointer make_index_select(SlotIndices indices) {
  return std::make_unique<IndexSelect>(std::move(indices));
}

StepPointer make_index_select(SlotIndices indices, [[maybe_unused]] const PixelRow& row) {
#ifdef INTERP_CAN_PERMUTE
  const int64_t row_bytes = indices[row.slot].size() * row.pixel_bytes;
  // Source bytes for each target byte. Much above 2, a vector's sources do not fit two vectors.
  const double spread = double(row.source_length) * row.source_stride / row_bytes;
  if (row.pixel_bytes < kVectorBytes / 2 && spread < 2.2 && row_bytes <= kMostLaneEntries) {
    return std::make_unique<ShufflingIndexSelect>(std::move(indices), row);
  }
#endif
  return make_index_select(std::move(indices));
}

}  // namespace interp_ext::cpu
