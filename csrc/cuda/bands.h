// The banded matrices of one launch, and where their tables lie. Tables are computed on the device,
// so there is nothing to upload, cache or wait for.
#pragma once

#include <optional>

#include "cuda/resize.h"
#include "cuda/walk.h"

namespace interp_ext::cuda {

constexpr int64_t kAbsent = -1;
constexpr int kTableThreads = 256;
// The blocks that look for the largest weight of a fixed-point axis. Each leaves one vote.
constexpr int kVoters = 32;

// Target `i` is a weighted sum over a window of sources. With `adjoint`, that window is the
// outputs that read input `i`.
struct Band {
  Axis axis;
  bool adjoint;
  int64_t length;  // How many targets there are.
  int64_t width;   // No window is longer.

  // Offsets in bytes, or kAbsent.
  int64_t totals;   // double[axis.out], what each window's raw weights sum to.
  int64_t votes;    // uint32[kVoters], each 1 << the fraction bits that its rows allow.
  int64_t firsts;   // [length], of the type that the TableOrder names. kAbsent without a table.
  int64_t counts;   // int32[length].
  int64_t weights;  // [length * width], zero past the end of each window.
  int target_stride, tap_stride;  // Through `weights`.

  // The table is filled by the jobs first_job <= j < end_job, with 1 << lane_bits for each target.
  int first_job, end_job, lane_bits;

  INTERP_HOST_DEVICE bool tabulated() const { return firsts != kAbsent; }
};

enum class TableOrder : uint8_t {
  by_tap,     // For neighbouring threads on neighbouring targets. Firsts are int32.
  by_target,  // For neighbouring threads on neighbouring taps. Firsts are int64.
};

// Those of axes that the problem lacks are the matrix [1].
struct Bands {
  Band of[kMaxAxes];
  Method method;
  TableOrder order;
  int64_t bytes;
  std::byte* memory;

  INTERP_HOST_DEVICE int jobs() const { return of[kMaxAxes - 1].end_job; }
  bool needs_survey() const;
};

int64_t source_length(const Band& band);

double sources_per_target(const Band& band);

// The most sources that `targets` neighbouring targets can span.
int64_t span_bound(const Band& band, int64_t targets);

// The most neighbouring targets that cannot span more than `sources`. May be 0.
int64_t targets_within(const Band& band, int64_t sources);

// The size of a weight, and of a sum.
constexpr int sum_size(Method method) { return method == Method::float64 ? 8 : 4; }

double table_bytes(const Band& band, Method method);

// False for an axis so long that its table would rival the data, and be read about once.
bool repays_table(const Problem& problem, const Band& band, Method method);

// With no tables yet.
Bands describe_bands(const Problem& problem, const Dim* const (&dims)[kMaxAxes], Method method,
                     TableOrder order);

// Adds the tables of the bands from `first` on, with work for about `threads` threads on each.
void lay_out_tables(Bands& bands, int first, int64_t threads);

// The same for all bands, by tap, if each repays its table.
std::optional<Bands> tabulate(const Problem& problem, const Dim* const (&dims)[kMaxAxes],
                              Method method, const Context& context);

// About how many threads the device runs at once.
inline int64_t resident_threads(const Context& context) { return 768 * context.multiprocessors; }

// Gives `bands` their memory, and enqueues the kernels that fill it.
void build_tables(Bands& bands, const Context& context);

}  // namespace interp_ext::cuda
