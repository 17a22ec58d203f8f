#include "cuda/kernels/bytes.h"
#include "cuda/tables/weights.cuh"

namespace interp_ext::cuda {
namespace {

// The dot-product instruction takes signed bytes, so shared memory holds each byte minus 128.
constexpr uint32_t kSignBits = 0x80808080;

// A separate sum for each byte of `words` words. Each byte of each tap takes one instruction.
template <int words>
struct ByteSums {
  int sums[words * kWordBytes] = {};
  int total_weight = 0;

  __device__ __forceinline__ void add(int weight, const uint32_t (&bytes)[words]) {
    const int even = weight & 0xffff, odd = uint32_t(weight) << 16;
    total_weight += weight;
#pragma unroll
    for (int w = 0; w < words; ++w) {
      int* sum = sums + w * kWordBytes;
      sum[0] = __dp2a_lo(even, int(bytes[w]), sum[0]);
      sum[1] = __dp2a_lo(odd, int(bytes[w]), sum[1]);
      sum[2] = __dp2a_hi(even, int(bytes[w]), sum[2]);
      sum[3] = __dp2a_hi(odd, int(bytes[w]), sum[3]);
    }
  }

  __device__ __forceinline__ uint8_t rounded(int i, int bits) const {
    return to_byte(sums[i] + (128 * total_weight + rounding_half(bits)), bits);
  }
};

// This block's part of the target, and the part of the source under it.
struct Tile {
  const uint8_t* source;
  uint8_t* target;
  int first_row, rows, first_pixel, columns;
  int first_source_row, source_rows, first_source_column, source_columns;
  int vertical_bits, horizontal_bits;
};

__device__ __forceinline__ Tile locate_tile(const Bytes& plan, const Table<int>& vertical,
                                            const Table<int>& horizontal) {
  const auto [rest, pixel_tile] = divide(int(blockIdx.x), plan.pixel_tiles);
  const auto [plane, row_tile] = divide(rest, plan.row_tiles);
  const int channels = plan.channels.divisor;
  Tile tile;
  tile.vertical_bits = fraction_bits(plan.bands.of[kVerticalBand], plan.bands.memory);
  tile.horizontal_bits = fraction_bits(plan.bands.of[kHorizontalBand], plan.bands.memory);
  tile.first_row = row_tile * plan.rows;
  tile.rows = min(plan.rows, int(plan.bands.of[kVerticalBand].length) - tile.first_row);
  tile.first_source_row = vertical.first(tile.first_row);
  tile.source_rows = vertical.end(tile.first_row + tile.rows - 1) - tile.first_source_row;

  tile.first_pixel = pixel_tile * plan.pixels;
  const int pixels =
      min(plan.pixels, int(plan.bands.of[kHorizontalBand].length) - tile.first_pixel);
  tile.columns = pixels * channels;
  tile.first_source_column = horizontal.first(tile.first_pixel) * channels & -kWordBytes;
  tile.source_columns =
      horizontal.end(tile.first_pixel + pixels - 1) * channels - tile.first_source_column;

  const Place<int> place = locate(plane, plan.planes);
  tile.source = plan.source + place.source + tile.first_source_row * plan.from.row_stride +
                tile.first_source_column * plan.from.column_stride;
  tile.target = plan.target + place.target + tile.first_row * plan.to.row_stride +
                tile.first_pixel * channels * plan.to.column_stride;
  return tile;
}

// Transposes 4x4 bytes: four words that each hold a row become four that each hold a column.
__device__ __forceinline__ void transpose(uint32_t* words) {
  const uint32_t low01 = __byte_perm(words[0], words[1], 0x5140);
  const uint32_t high01 = __byte_perm(words[0], words[1], 0x7362);
  const uint32_t low23 = __byte_perm(words[2], words[3], 0x5140);
  const uint32_t high23 = __byte_perm(words[2], words[3], 0x7362);
  words[0] = __byte_perm(low01, low23, 0x5410);
  words[1] = __byte_perm(low01, low23, 0x7632);
  words[2] = __byte_perm(high01, high23, 0x5410);
  words[3] = __byte_perm(high01, high23, 0x7632);
}

// Loads `strips` strips into shared memory, starting at row `top` of the tile's source. Past the
// tile's edges, the last row or column is repeated.
template <bool in_words>
__device__ __forceinline__ void stage_strips(const Bytes& plan, const Tile& tile, int top,
                                             int strips, uint2* staged) {
  for (int item = threadIdx.x; item < strips * int(plan.source_words.divisor);
       item += kByteThreads) {
    const auto [strip, word] = divide(item, plan.source_words);
    const int column = word * kWordBytes;
    if (column >= tile.source_columns) continue;
    uint32_t words[kStripRows];
#pragma unroll
    for (int r = 0; r < kStripRows; ++r) {
      const int row = min(top + strip * kStripRows + r, tile.source_rows - 1);
      const uint8_t* from = tile.source + row * plan.from.row_stride;
      if constexpr (in_words) {
        words[r] = __ldg(reinterpret_cast<const uint32_t*>(from + column));
      } else {
        words[r] = 0;
#pragma unroll
        for (int b = 0; b < kWordBytes; ++b) {
          const int offset = min(column + b, tile.source_columns - 1) * plan.from.column_stride;
          words[r] |= uint32_t(__ldg(from + offset)) << 8 * b;
        }
      }
    }
    transpose(words);
    transpose(words + 4);
#pragma unroll
    for (int b = 0; b < kWordBytes; ++b) {
      staged[padded_strip(item * kWordBytes) + b] = {words[b] ^ kSignBits,
                                                     words[4 + b] ^ kSignBits};
    }
  }
}

__device__ __forceinline__ void filter_horizontally(const Bytes& plan, const Tile& tile,
                                                    const Table<int>& horizontal, int strips,
                                                    const uint2* staged, uint8_t* filtered) {
  const int channels = plan.channels.divisor, pitch = plan.target_words.divisor * kWordBytes;
  for (int item = threadIdx.x; item < strips * int(plan.target_columns.divisor);
       item += kByteThreads) {
    const auto [strip, column] = divide(item, plan.target_columns);
    if (column >= tile.columns) continue;
    const auto [tile_pixel, channel] = divide(column, plan.channels);
    const int pixel = tile.first_pixel + tile_pixel, taps = horizontal.count(pixel);
    const int start = strip * int(plan.source_words.divisor) * kWordBytes +
                      horizontal.first(pixel) * channels + channel - tile.first_source_column;
    ByteSums<2> sums;
#pragma unroll 4
    for (int tap = 0; tap < taps; ++tap) {
      const uint2 bytes = staged[padded_strip(start + tap * channels)];
      sums.add(horizontal.weight(pixel, tap), {bytes.x, bytes.y});
    }
#pragma unroll
    for (int r = 0; r < kStripRows; ++r) {
      filtered[(strip * kStripRows + r) * pitch + column] =
          sums.rounded(r, tile.horizontal_bits) ^ 0x80;
    }
  }
}

__device__ __forceinline__ void filter_vertically(const Bytes& plan, const Tile& tile,
                                                  const Table<int>& vertical,
                                                  const uint32_t* filtered) {
  const int pitch = plan.target_words.divisor;
  for (int item = threadIdx.x; item < tile.rows * pitch; item += kByteThreads) {
    const auto [tile_row, word] = divide(item, plan.target_words);
    const int column = word * kWordBytes, row = tile.first_row + tile_row;
    if (column >= tile.columns) continue;
    const uint32_t* start = filtered + (vertical.first(row) - tile.first_source_row) * pitch + word;
    const int taps = vertical.count(row);
    ByteSums<1> sums;
#pragma unroll 4
    for (int tap = 0; tap < taps; ++tap) sums.add(vertical.weight(row, tap), {start[tap * pitch]});

    uint8_t* to = tile.target + tile_row * plan.to.row_stride + column * plan.to.column_stride;
    uint32_t packed = 0;
#pragma unroll
    for (int b = 0; b < kWordBytes; ++b) {
      const uint8_t byte = sums.rounded(b, tile.vertical_bits);
      packed |= uint32_t(byte) << 8 * b;
      if (!plan.to.in_words && column + b < tile.columns) to[b * plan.to.column_stride] = byte;
    }
    if (plan.to.in_words) *reinterpret_cast<uint32_t*>(to) = packed;
  }
}

__global__ void __launch_bounds__(kByteThreads, threads_with(kByteRegisters) / kByteThreads)
    byte_kernel(const __grid_constant__ Bytes plan) {
  const Table<int> vertical(plan.bands, kVerticalBand), horizontal(plan.bands, kHorizontalBand);
  const Tile tile = locate_tile(plan, vertical, horizontal);
  uint2* staged = shared_at<uint2>(0);
  uint8_t* filtered = shared_at<uint8_t>(plan.filtered_offset);

  for (int top = 0; top < tile.source_rows; top += plan.strips * kStripRows) {
    const int strips = min(plan.strips, (tile.source_rows - top + kStripRows - 1) / kStripRows);
    if (plan.from.in_words) {
      stage_strips<true>(plan, tile, top, strips, staged);
    } else {
      stage_strips<false>(plan, tile, top, strips, staged);
    }
    __syncthreads();
    filter_horizontally(plan, tile, horizontal, strips, staged,
                        filtered + top * plan.target_words.divisor * kWordBytes);
    __syncthreads();
  }
  filter_vertically(plan, tile, vertical, reinterpret_cast<const uint32_t*>(filtered));
}

const char* const kSources[] = {"from bytes", "from words"};
const char* const kTargets[] = {"to bytes", "to words"};

}  // namespace

void launch_bytes(const Bytes& bytes, const Context& context) {
  launch(byte_kernel, bytes, bytes.blocks, kByteThreads, bytes.shared_bytes, context, [&] {
    return Work{
        "bytes", {kSources[bytes.from.in_words], kTargets[bytes.to.in_words]}, bytes.longest_loop};
  });
}

void list_bytes(std::vector<Work>& all) {
  all.push_back({"bytes", {kSources[0], kSources[1], kTargets[0], kTargets[1]}});
}

}  // namespace interp_ext::cuda
