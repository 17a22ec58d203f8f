// Filters rows of bytes along their width, a batch of rows at a time.
//
// Each channel of each row gets one dword of a vector, so all lanes share a weight and no sum is
// folded across lanes. Such a vector is a "strand", and three or four strands share each load of a
// weight. A dword holds a "pair" of neighbouring pixels, which one instruction multiplies and adds.
#pragma once

#include <array>
#include <memory>

#include "core/table.h"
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

struct WidthFormat {
  PixelFormat source;
  bool interleaves;  // Whether the result has its channels side by side, rather than in planes.
  bool mirrors;      // Whether the targets are written from the last to the first.

  PixelFormat target() const { return {source.channels, interleaves ? source.channels : 1}; }
  bool operator==(const WidthFormat&) const = default;
};

class WidthFilter {
 public:
  static constexpr int kBlock = 16, kStrandRows = kCanPermute ? kVectorBytes / 4 : 4;

  // The rows of one call, plane after plane.
  struct Batch {
    const char* from[4 * kStrandRows];
    char* to[4 * kStrandRows];
    int64_t next;  // How many bytes further on the next batch's rows probably are.
  };

  virtual ~WidthFilter() = default;

  const WidthFormat& format() const { return format_; }
  int64_t targets() const { return targets_; }
  // A single channel makes its three strands from three times as many rows.
  int batch_rows() const { return format_.source.channels == 1 ? 3 * kStrandRows : kStrandRows; }

  // How much of each row is read, which is more than its windows cover.
  virtual int64_t bytes_read() const = 0;
  virtual int64_t table_bytes() const = 0;
  // Writes up to a block of targets too many, on the side of the last one.
  virtual void filter(const Batch& batch, Buffer& scratch) const = 0;

 protected:
  WidthFilter(const WidthFormat& format, int64_t targets) : format_(format), targets_(targets) {}

  const WidthFormat format_;
  const int64_t targets_;
};
using WidthFilterPointer = std::unique_ptr<const WidthFilter>;

// The first window must start at source 0.
WidthFilterPointer make_width_filter(const Table& table, int bits, const WidthFormat& format);

}  // namespace interp_ext::cpu
