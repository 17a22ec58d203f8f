#include "ops/groups.h"

#include <limits>
#include <span>

namespace interp_ext {
namespace {

// Data narrower than the sums is converted in pieces of about this many elements, to save memory.
constexpr int64_t kPieceElements = 1 << 18;

// Indices into a pass's changes.
using Group = std::span<const int64_t>;

Changes changes_of(const Pass& pass, Group group) {
  c10::DimVector sorted(group.begin(), group.end());
  std::ranges::sort(sorted);
  Changes changes;
  for (const int64_t i : sorted) {
    changes.dims.push_back(pass.changes.dims[i]);
    changes.axes.push_back(pass.changes.axes[i]);
  }
  return changes;
}

// The product of the tensor's lengths along the group's axes.
double volume(const Pass& pass, const at::Tensor& tensor, Group group) {
  double volume = 1;
  for (const int64_t i : group) volume *= tensor.size(pass.changes.dims[i]);
  return volume;
}

// How many axes the first and the last group take, so that the temporaries are smallest.
std::pair<size_t, size_t> choose_outer_groups(const Pass& pass, Group order, bool converts) {
  const auto elements_after = [&](size_t count) {
    const Group done = order.first(count);
    return pass.source.numel() / volume(pass, pass.source, done) * volume(pass, pass.target, done);
  };
  std::pair<size_t, size_t> best;
  double fewest = std::numeric_limits<double>::infinity();
  for (size_t first = kMaxAxes; first > 0; --first) {
    for (size_t last = std::min<size_t>(kMaxAxes, order.size() - first); last > 0; --last) {
      double elements = elements_after(first);
      if (first + last < order.size()) elements += elements_after(order.size() - last);
      if (converts) {  // A converted piece cannot be cut along its group's axes.
        elements += std::max({volume(pass, pass.source, order.first(first)),
                              volume(pass, pass.target, order.last(last)), double(kPieceElements)});
      }
      if (elements < fewest) fewest = elements, best = {first, last};
    }
  }
  return best;
}

// The dimension with the longest stride that the pass leaves alone and that can be cut in two.
std::optional<int64_t> dim_to_cut(const Pass& pass, const at::Tensor& tensor) {
  std::optional<int64_t> best;
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (tensor.size(d) == 1 || std::ranges::count(pass.changes.dims, d) > 0) continue;
    if (!best || tensor.stride(d) > tensor.stride(*best)) best = d;
  }
  return best;
}

// Runs one group. Either its source or its target may be narrower than `sum`, the sums' dtype.
void run_group(const Pass& pass, at::ScalarType sum, Summation summation, RunPass* run) {
  const auto& [source, target, changes, adjoint, arithmetic] = pass;
  if (source.scalar_type() == target.scalar_type()) return run(pass);
  const bool widens = target.scalar_type() == sum;
  const at::Tensor& narrow = widens ? source : target;
  if (const auto dim = dim_to_cut(pass, narrow); dim && narrow.numel() > kPieceElements) {
    const auto sources = source.chunk(2, *dim), targets = target.chunk(2, *dim);
    for (const int half : {0, 1}) {
      run_group({sources[half], targets[half], changes, adjoint, arithmetic}, sum, summation, run);
    }
  } else if (widens) {
    run({source.to(sum), target, changes, adjoint, arithmetic});
  } else {
    const at::Tensor sums = source.new_empty(target.sizes());
    run({source, sums, changes, adjoint, arithmetic});
    store_sums(sums, target, summation);
  }
}

// Whether one long axis shrinks to almost nothing while another grows as long. Together they would
// need two long tables at once, and apart they need only a tiny intermediate.
bool trades_long_axes(const Pass& pass) {
  constexpr int64_t kLong = 1 << 15, kRatio = 64;
  bool shrinks = false, grows = false;
  for (const Axis& axis : pass.changes.axes) {
    shrinks |= axis.in >= kLong && axis.in / kRatio >= axis.out;
    grows |= axis.out >= kLong && axis.out / kRatio >= axis.in;
  }
  // Bytes must be filtered in torch's order.
  return shrinks && grows && pass.source.scalar_type() != at::kByte;
}

}  // namespace

void run_in_groups(const Pass& pass, RunPass* run) {
  const bool fits = pass.changes.dims.size() <= kMaxAxes;
  if (fits && !trades_long_axes(pass)) return run(pass);
  Summation summation = choose_summation(pass);
  if (summation.method == Method::fixed_point) summation = {Method::float32, 0.5};
  const at::ScalarType sum = sum_dtype(pass, summation);
  const c10::DimVector order = shrinking_first(pass);
  Group left(order.data(), order.size());
  const auto [first, last] =
      fits ? std::pair(size_t{1}, left.size() - 1)
           : choose_outer_groups(pass, left, sum != pass.source.scalar_type());

  at::Tensor source = pass.source;
  for (size_t count = first; left.size() > last;
       left = left.subspan(count), count = std::min<size_t>(kMaxAxes, left.size() - last)) {
    const Changes changes = changes_of(pass, left.first(count));
    c10::DimVector sizes(source.sizes());
    for (const int64_t dim : changes.dims) sizes[dim] = pass.target.size(dim);
    const at::Tensor sums = source.new_empty(sizes, sum);
    run_group({source, sums, changes, pass.adjoint, pass.arithmetic}, sum, summation, run);
    source = sums;
  }
  run_group({source, pass.target, changes_of(pass, left), pass.adjoint, pass.arithmetic}, sum,
            summation, run);
}

}  // namespace interp_ext
