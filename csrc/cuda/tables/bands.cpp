#include "cuda/tables/bands.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/rounding_error.h"

namespace interp_ext::cuda {
namespace {

// The total of a longer window is computed once, by the survey, and not again for each weight.
constexpr int64_t kShortWindow = 16;
// A sampler's adjoint finds a total for each weight. Past this window, float64 from core/taps.h is
// faster even on a GPU that runs it slowly.
constexpr int64_t kLongestRepeatedTotal = 64;
constexpr int64_t kSmallTableBytes = 1 << 20;
constexpr double kLeastStep = 0x1p-63;

// Extra sources to allow in a span, because window starts are rounded down and may be inexact.
double span_slack(const Band& band) {
  // A sampler adds an antialiasing filter's support in float32.
  const double support = band.sampler.kind == Kind::stretched ? band.sampler.support : 0;
  return 1 + (rounding_error(band.axis) + support * kFloat32Error) *
                 (band.adjoint ? sources_per_target(band) : 1);
}

// An upper bound on how many outputs read one input.
int64_t most_readers(const Axis& axis) {
  const int64_t window = window_bound(axis);
  if (window >= axis.in || axis.step <= 0) return axis.out;
  const double inside = (window + rounding_error(axis)) / axis.step + 1;
  // Outputs that sample past an edge all read its pixel, and there can be any number of them.
  const auto count_readers = [&](int64_t j) { return readers_of(axis, {j, j + 1}).size(); };
  return std::max(
      {int64_t(std::min<double>(inside, axis.out)), count_readers(0), count_readers(axis.in - 1)});
}

Band describe_band(const Problem& problem, const Dim& dim, Method method, Sampling sampling) {
  Band band{};
  band.totals = band.votes = band.firsts = band.counts = band.weights = kAbsent;
  if (dim.axis == kUnchanged) {
    band.axis = repeating_axis(1, 1);
    band.sampler.kind = Kind::identity;
    band.length = band.width = 1;
    return band;
  }
  band.axis = problem.axes[dim.axis];
  band.adjoint = problem.adjoint;
  band.length = dim.target_length;
  if (sampling != Sampling::none && method != Method::fixed_point) {
    band.sampler = make_sampler(band.axis, problem.type, band.adjoint);
  }
  if (band.sampler.kind != Kind::tabulated) {
    band.width = most_taps(band.sampler, band.axis, problem.type, band.adjoint);
    if (sampling == Sampling::all || band.sampler.kind != Kind::stretched) return band;
    const bool too_costly = band.adjoint && window_bound(band.axis) > kLongestRepeatedTotal;
    if (!too_costly && !repays_table(problem, band, method)) return band;
  }
  band.sampler = {};
  band.width = band.adjoint ? most_readers(band.axis) : window_bound(band.axis);
  return band;
}

int64_t reserve(Bands& bands, int64_t bytes) {
  return std::exchange(bands.bytes, bands.bytes + round_up(bytes, 16));
}

}  // namespace

bool sums_long_windows(const Axis& axis) {
  return window_bound(axis) > kShortWindow && axis.filter != Filter::pool &&
         Taps<double>(axis, 0).needs_total();
}

bool Bands::needs_survey() const {
  return std::ranges::any_of(of, [](auto& b) { return b.totals != kAbsent || b.votes != kAbsent; });
}

double sources_per_target(const Band& band) {
  const double step = std::max(band.axis.step, kLeastStep);
  return band.adjoint ? 1 / step : step;
}

int64_t span_bound(const Band& band, int64_t targets) {
  if (targets == 1) return band.width;
  const double span = band.width + (targets - 1) * sources_per_target(band) + span_slack(band);
  return targets < band.length && span < source_length(band) ? int64_t(span) : source_length(band);
}

int64_t targets_within(const Band& band, int64_t sources) {
  if (sources >= source_length(band)) return band.length;
  if (sources < band.width) return 0;
  const double steps = (sources - band.width - span_slack(band)) / sources_per_target(band);
  return int64_t(std::clamp<double>(1 + steps, 1, std::max<int64_t>(band.length - 1, 1)));
}

double table_bytes(const Band& band, Method method) {
  return band.length *
         (sizeof(int64_t) + sizeof(int32_t) + double(band.width) * weight_size(method));
}

bool repays_table(const Problem& problem, const Band& band, Method method) {
  return table_bytes(band, method) <=
         std::clamp<double>(data_bytes(problem) / 2, kSmallTableBytes, kMaxInt32);
}

Bands describe_bands(const Problem& problem, const Dim* const (&dims)[kMaxAxes], Method method,
                     Sampling sampling, TableOrder order) {
  Bands bands{{}, method, order};
  for (int i = 0; i < kMaxAxes; ++i) {
    Band& band = bands.of[i] = describe_band(problem, *dims[i], method, sampling);
    if (band.sampler.kind != Kind::tabulated) continue;
    if (sums_long_windows(band.axis)) band.totals = reserve(bands, band.axis.out * sizeof(double));
    if (method == Method::fixed_point) band.votes = reserve(bands, kVoters * sizeof(uint32_t));
  }
  return bands;
}

void lay_out_tables(Bands& bands, int first, const Context& context) {
  const int64_t threads = resident_threads(context) / kMaxAxes;
  const bool by_tap = bands.order == TableOrder::by_tap;
  int jobs = 0;
  for (Band& band : std::span(bands.of).subspan(first)) {
    band.first_job = band.end_job = jobs;
    if (band.sampler.kind != Kind::tabulated) continue;
    if (table_bytes(band, bands.method) > kMaxInt32)
      throw std::length_error("interp_ext: at most one axis can have over 2 GiB of taps on CUDA");
    band.firsts = reserve(bands, band.length * (by_tap ? sizeof(int32_t) : sizeof(int64_t)));
    band.counts = reserve(bands, band.length * sizeof(int32_t));
    band.weights = reserve(bands, band.length * band.width * weight_size(bands.method));
    band.target_stride = by_tap ? 1 : band.width;
    band.tap_stride = by_tap ? band.length : 1;
    band.lane_bits = ceil_log2(std::clamp<int64_t>(threads / band.length, 1, band.width));
    // A warp has only one band.
    band.end_job = jobs += round_up(band.length << band.lane_bits, kWarp);
  }
}

std::optional<Bands> tabulate(const Problem& problem, const Dim* const (&dims)[kMaxAxes],
                              Method method, Sampling sampling, const Context& context) {
  Bands bands = describe_bands(problem, dims, method, sampling, TableOrder::by_tap);
  for (const Band& band : bands.of) {
    if (band.sampler.kind != Kind::tabulated) continue;
    if (!repays_table(problem, band, method) || source_length(band) > kMaxIndex)
      return std::nullopt;
  }
  lay_out_tables(bands, 0, context);
  return bands;
}

}  // namespace interp_ext::cuda
