#include "cuda/tables/bands.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace interp_ext::cuda {
namespace {

// The total of a longer window is computed once, by the survey, and not again for each weight.
constexpr int64_t kShortWindow = 16;
constexpr int64_t kSmallTableBytes = 1 << 20;
constexpr double kLeastStep = 0x1p-63;

// How far rounding can move two coordinates apart, in input pixels.
double rounding_error(const Axis& axis) {
  const bool wide = axis.precision == Precision::float64 || axis.precision == Precision::exact;
  return (axis.in + std::abs(axis.post)) * (wide ? 0x1p-48 : 0x1p-20);
}

// Extra sources to allow in a span, because window starts are rounded down and may be inexact.
double span_slack(const Band& band) {
  return 1 + rounding_error(band.axis) * (band.adjoint ? sources_per_target(band) : 1);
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

bool sums_long_windows(const Axis& axis) {
  return window_bound(axis) > kShortWindow && axis.filter != Filter::pool &&
         Taps<double>(axis, 0).needs_total();
}

Band describe_band(const Problem& problem, const Dim& dim) {
  Band band{};
  const bool resized = dim.axis != kUnchanged;
  band.axis = resized ? problem.axes[dim.axis] : repeating_axis(1, 1);
  band.adjoint = resized && problem.adjoint;
  band.length = band.adjoint ? band.axis.in : band.axis.out;
  band.width = band.adjoint ? most_readers(band.axis) : window_bound(band.axis);
  band.totals = band.votes = band.firsts = band.counts = band.weights = kAbsent;
  return band;
}

int weight_size(Method method) { return method == Method::copy ? 0 : sum_size(method); }

int64_t reserve(Bands& bands, int64_t bytes) {
  return std::exchange(bands.bytes, bands.bytes + round_up(bytes, 16));
}

}  // namespace

bool Bands::needs_survey() const {
  return std::ranges::any_of(of, [](auto& b) { return b.totals != kAbsent || b.votes != kAbsent; });
}

int64_t source_length(const Band& band) { return band.adjoint ? band.axis.out : band.axis.in; }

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
  double sources = 1, targets = 1;
  for (const Dim& dim : dims_of(problem))
    sources *= dim.source_length, targets *= dim.target_length;
  const double data = (sources + targets) * problem.element_size;
  return table_bytes(band, method) <= std::clamp<double>(data / 2, kSmallTableBytes, kMaxInt32);
}

Bands describe_bands(const Problem& problem, const Dim* const (&dims)[kMaxAxes], Method method,
                     TableOrder order) {
  Bands bands{{}, method, order};
  for (int i = 0; i < kMaxAxes; ++i) {
    Band& band = bands.of[i] = describe_band(problem, *dims[i]);
    if (sums_long_windows(band.axis)) band.totals = reserve(bands, band.axis.out * sizeof(double));
    if (method == Method::fixed_point && dims[i]->axis != kUnchanged) {
      band.votes = reserve(bands, kVoters * sizeof(uint32_t));
    }
  }
  return bands;
}

void lay_out_tables(Bands& bands, int first, int64_t threads) {
  const bool by_tap = bands.order == TableOrder::by_tap;
  int jobs = 0;
  for (Band& band : std::span(bands.of).subspan(first)) {
    if (table_bytes(band, bands.method) > kMaxInt32)
      throw std::length_error("interp_ext: at most one axis can have over 2 GiB of taps on CUDA");
    band.firsts = reserve(bands, band.length * (by_tap ? sizeof(int32_t) : sizeof(int64_t)));
    band.counts = reserve(bands, band.length * sizeof(int32_t));
    band.weights = reserve(bands, band.length * band.width * weight_size(bands.method));
    band.target_stride = by_tap ? 1 : band.width;
    band.tap_stride = by_tap ? band.length : 1;
    band.lane_bits = ceil_log2(std::clamp<int64_t>(threads / band.length, 1, band.width));
    band.first_job = jobs;
    // A warp has only one band.
    band.end_job = jobs += round_up(band.length << band.lane_bits, kWarp);
  }
}

std::optional<Bands> tabulate(const Problem& problem, const Dim* const (&dims)[kMaxAxes],
                              Method method, const Context& context) {
  Bands bands = describe_bands(problem, dims, method, TableOrder::by_tap);
  for (const Band& band : bands.of) {
    if (!repays_table(problem, band, method) || source_length(band) > kMaxIndex)
      return std::nullopt;
  }
  lay_out_tables(bands, 0, resident_threads(context) / kMaxAxes);
  return bands;
}

}  // namespace interp_ext::cuda
