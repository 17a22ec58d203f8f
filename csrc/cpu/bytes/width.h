// Filters rows of bytes along their width, a batch of rows at a time.
//
// Each row gets one dword of a vector, so all lanes share a weight and no sum is folded across
// lanes. A "strand" is one channel of those rows. Three or four strands share each load of a
// weight. A block of 16 targets goes through three phases:
//   stage  transposes the sources, and widens each two neighbours into the halves of a dword
//   sum    multiplies and adds those pairs, two taps an instruction
//   write  packs the sums into bytes, and transposes them back
// So a source is shuffled once, however many windows hold it.
#pragma once

#include <array>

#include "cpu/bytes/weights.h"
#include "cpu/runtime/buffer.h"
#include "cpu/simd/target.h"

namespace interp_ext::cpu {

// How the channels that are filtered together lie in a row.
struct PixelFormat {
  int channels;  // 1, 3 or 4.
  int bytes;     // Of a pixel: 3 or 4, or 1 if each channel has its own rows.
  std::array<int, 4> order{0, 1, 2, 3};  // Each channel's byte in the pixel.

  bool is_planar() const { return bytes == 1; }
  int planes() const { return is_planar() ? channels : 1; }
  bool operator==(const PixelFormat&) const = default;
};

class WidthFilter {
 public:
  static constexpr int kBlock = 16, kStrandRows = kCanPermute ? kVectorBytes / 4 : 4;

  // The rows of one call, strand after strand. Interleaved channels use only the first strand's.
  struct Batch {
    const char *from[4 * kStrandRows], *limit;  // Nothing is read at or past `limit`.
    char* to[4 * kStrandRows];
    // What the next batch will read: `upcoming_count` rows, at `upcoming`.
    const char* upcoming[4 * kStrandRows];
    int upcoming_count;
  };

  // The result is planar, or has its channels `interleaved` without gaps. If it is `mirrored`, the
  // targets are written from the last to the first.
  WidthFilter(const Table& table, int bits, PixelFormat source, bool interleaved, bool mirrored);

  PixelFormat source_format() const { return source_; }
  PixelFormat target_format() const { return target_; }
  // A single channel makes its three strands from three times as many rows.
  int batch_rows() const { return source_.channels == 1 ? 3 * kStrandRows : kStrandRows; }
  int64_t targets() const { return first_pairs_.size(); }
  int64_t table_bytes() const;

  // Writes up to a block more than the targets, on the side of the last one.
  void filter(const Batch& batch, Buffer& scratch) const;

 private:
  template <int kStrands, bool kPlanar>
  void filter_blocks(const Batch& batch, Buffer& scratch) const;

  const PixelFormat source_, target_;
  const bool mirrored_;
  // Sources are staged in loads of 16 bytes from each row. Those that no window needs are skipped.
  std::vector<int64_t> load_offsets_;
  std::vector<int64_t> first_pairs_;  // For each target, counted in the pairs of all loads.
  std::vector<int64_t> end_loads_;    // For each block, how many loads it and all before it need.
  int64_t most_pairs_ = 0;            // That one block reads.
  PairedWeights weights_;
};

}  // namespace interp_ext::cpu
