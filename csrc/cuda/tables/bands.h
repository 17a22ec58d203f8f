// The banded matrices of one launch, one for each axis, and where their tables lie in memory.
// Tables are computed on the device, so there is nothing to upload, cache or wait for.
#pragma once

#include <optional>

#include "cuda/context.h"
#include "cuda/tables/sampler.h"
#include "cuda/walk.h"

namespace interp_ext::cuda {

constexpr int64_t kAbsent = -1;
constexpr int kTableThreads = 256;
// How many blocks search a fixed-point axis for its largest weight. Each writes a "vote": the most
// fraction bits that the weights it saw allow.
constexpr int kVoters = 32;

// One axis's matrix. Target `i` is a weighted sum over a window of sources. With `adjoint`, that
// window is the outputs that read input `i`.
struct Band {
  Axis axis;
  Sampler sampler;  // Unless its kind is `tabulated`, the kernel computes the taps itself.
  bool adjoint;
  int64_t length;  // How many targets there are.
  int64_t width;   // No window is longer.

  // Offsets in bytes into Bands::memory, or kAbsent.
  int64_t totals;   // double[axis.out], what each window's raw weights sum to.
  int64_t votes;    // uint32[kVoters], each 1 << the fraction bits that one block allows.
  int64_t firsts;   // [length], each window's first source. kAbsent without a table.
  int64_t counts;   // int32[length], each window's length.
  int64_t weights;  // [length * width], zero past the end of each window.
  int target_stride, tap_stride;  // Of `weights`, in elements.

  // A job is one thread's part of filling the tables. This table's are first_job <= j < end_job,
  // and 1 << lane_bits of them share each target.
  int first_job, end_job, lane_bits;

  INTERP_HOST_DEVICE bool tabulated() const { return firsts != kAbsent; }
};

// How the weights lie in memory, chosen so that a warp's loads coalesce.
enum class TableOrder : uint8_t {
  by_tap,     // For neighbouring threads on neighbouring targets. Firsts are int32.
  by_target,  // For neighbouring threads on neighbouring taps. Firsts are int64.
};

// There are always kMaxAxes bands. For an axis that the problem lacks, it is the 1x1 identity.
struct Bands {
  Band of[kMaxAxes];
  Method method;
  TableOrder order;
  int64_t bytes;
  std::byte* memory;

  INTERP_HOST_DEVICE int jobs() const { return of[kMaxAxes - 1].end_job; }
  // Whether a launch must first find the windows' totals or the votes. See tables.cu.
  bool needs_survey() const;
};

INTERP_HOST_DEVICE int64_t source_length(const Band& band) {
  return band.adjoint ? band.axis.out : band.axis.in;
}

// Whether a table needs the survey to find its windows' totals.
bool sums_long_windows(const Axis& axis);

double sources_per_target(const Band& band);

// The most sources that `targets` neighbouring targets can span.
int64_t span_bound(const Band& band, int64_t targets);

// The most neighbouring targets that cannot span more than `sources`. May be 0.
int64_t targets_within(const Band& band, int64_t sources);

constexpr int sum_size(Method method) { return method == Method::float64 ? 8 : 4; }

constexpr int weight_size(Method method) { return method == Method::copy ? 0 : sum_size(method); }

double table_bytes(const Band& band, Method method);

// False for an axis so long that its table would be nearly as large as the data. Each entry would
// then be read only about once.
bool repays_table(const Problem& problem, const Band& band, Method method);

// Which bands get a sampler instead of a table, of those that can have one.
enum class Sampling : uint8_t {
  none,
  plain,  // The antialiased ones only if they are too long to repay a table.
  all,
};

// Reserves memory for totals and votes, but not yet for tables.
Bands describe_bands(const Problem& problem, const Dim* const (&dims)[kMaxAxes], Method method,
                     Sampling sampling, TableOrder order);

// Reserves tables for the bands from `first` on that have no sampler.
void lay_out_tables(Bands& bands, int first, const Context& context);

// describe_bands and lay_out_tables, in by_tap order. Returns nothing if some axis is too long.
std::optional<Bands> tabulate(const Problem& problem, const Dim* const (&dims)[kMaxAxes],
                              Method method, Sampling sampling, const Context& context);

// How many launches `build_tables` makes.
inline int table_launches(const Bands& bands) { return bands.needs_survey() + (bands.jobs() > 0); }

inline const Work kSurveyWork{"survey", {"of totals", "of votes"}}, kTablesWork{"tables"};

// Gives `bands` their memory, and enqueues the kernels that fill it.
void build_tables(Bands& bands, const Context& context);

}  // namespace interp_ext::cuda
