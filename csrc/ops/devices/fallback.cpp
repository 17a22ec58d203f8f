#include "ops/devices/fallback.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <bit>
#include <map>

#include "core/fixed_point.h"
#include "ops/backend.h"

namespace interp_ext {
namespace {

// Some rows of a sparse matrix: target `targets[t]` is the sum over k of
// weights[t, k] * source[indices[t, k]]. Short rows end in zeros.
struct Rows {
  at::Tensor targets, indices, weights;
};

// Rows are grouped by length, within a factor of two. With one width for all, a single long row
// would make the matrix as large as a dense one.
using Matrix = std::vector<Rows>;

template <class Real>
Matrix matrix_in(const Axis& axis, bool adjoint) {
  std::vector<double> row(window_bound(axis));
  const auto for_each_entry = [&](auto visit) {
    for (int64_t d = 0; d < axis.out; ++d) {
      const Taps<Real> taps(axis, d);
      taps.write_weights(row.data());
      for (int64_t j = taps.window.first; j < taps.window.end; ++j) {
        const double weight = row[j - taps.window.first];
        if (weight != 0) visit(adjoint ? j : d, adjoint ? d : j, weight);
      }
    }
  };
  std::vector<uint64_t> lengths(adjoint ? axis.in : axis.out);
  for_each_entry([&](int64_t target, int64_t, double) { ++lengths[target]; });
  std::map<int, std::vector<int64_t>> groups;
  for (size_t target = 0; target < lengths.size(); ++target) {
    groups[std::bit_width(std::max<uint64_t>(lengths[target], 1) - 1)].push_back(target);
  }

  Matrix matrix;
  std::vector<std::pair<int64_t*, double*>> next_entry(lengths.size());
  for (const auto& [_, targets] : groups) {
    uint64_t width = 1;
    for (const int64_t target : targets) width = std::max(width, lengths[target]);
    const int64_t shape[] = {std::ssize(targets), int64_t(width)};
    const Rows& rows =
        matrix.emplace_back(Rows{at::tensor(targets, at::kLong), at::zeros(shape, at::kLong),
                                 at::zeros(shape, at::kDouble)});
    int64_t* indices = rows.indices.mutable_data_ptr<int64_t>();
    double* weights = rows.weights.mutable_data_ptr<double>();
    for (size_t t = 0; t < targets.size(); ++t) {
      next_entry[targets[t]] = {indices + t * width, weights + t * width};
    }
  }
  for_each_entry([&](int64_t target, int64_t source, double weight) {
    *next_entry[target].first++ = source;
    *next_entry[target].second++ = weight;
  });
  return matrix;
}

Matrix make_matrix(const Axis& axis, bool adjoint) {
  return axis.precision == Precision::float32 ? matrix_in<float>(axis, adjoint)
                                              : matrix_in<double>(axis, adjoint);
}

at::Tensor multiply(const Rows& rows, const at::Tensor& source, int64_t dim) {
  const int64_t targets = rows.indices.size(0), width = rows.indices.size(1);
  const at::ScalarType real = c10::toRealValueType(source.scalar_type());
  const at::Tensor indices = rows.indices.to(source.device());
  const at::Tensor weights = rows.weights.to(real).to(source.device());
  // As many taps at once as keep the gathered values about as large as the source.
  const int64_t batch = std::max<int64_t>(1, source.size(dim) / targets);
  at::Tensor sums;
  for (int64_t first = 0; first < width; first += batch) {
    const int64_t count = std::min(batch, width - first);
    c10::DimVector shape(source.dim() - dim + 1, 1);
    shape[0] = targets;
    shape[1] = count;
    const at::Tensor factors = weights.narrow(1, first, count).reshape(shape);
    at::Tensor terms = source.index_select(dim, indices.narrow(1, first, count).flatten())
                           .unflatten(dim, {targets, count});
    // Zero times a NaN would spread it beyond its window.
    terms.mul_(factors).masked_fill_(factors.eq(0), 0);
    terms = count == 1 ? terms.squeeze(dim + 1) : terms.sum(dim + 1, false, terms.scalar_type());
    sums = sums.defined() ? sums.add_(terms) : terms;
  }
  return sums;
}

at::Tensor multiply(const Matrix& matrix, const at::Tensor& source, int64_t dim) {
  if (matrix.size() == 1) return multiply(matrix[0], source, dim);
  std::vector<at::Tensor> parts, targets;
  for (const Rows& rows : matrix) {
    parts.push_back(multiply(rows, source, dim));
    targets.push_back(rows.targets);
  }
  const at::Tensor grouped = at::cat(std::exchange(parts, {}), dim);
  return grouped.index_select(dim, at::cat(targets).argsort().to(source.device()));
}

at::Tensor multiply_bytes(const Matrix& matrix, const at::Tensor& bytes, int64_t dim) {
  double largest = 0;
  for (const Rows& rows : matrix) largest = std::max(largest, rows.weights.max().item<double>());
  const int bits = fraction_bits(largest);
  for (const Rows& rows : matrix) {
    for (double& weight :
         std::span(rows.weights.mutable_data_ptr<double>(), rows.weights.numel())) {
      weight = quantize(weight, bits);
    }
  }
  at::Tensor sums = multiply(matrix, bytes.to(at::kInt), dim).add_(rounding_half(bits));
  return sums.clamp_(0, 255 << bits).div_(1 << bits, "trunc");
}

at::Tensor allocate(const at::Tensor& input, c10::IntArrayRef sizes, c10::MemoryFormat format) {
  return at::empty(sizes, input.options(), format);
}

}  // namespace

void run_with_torch_ops(const Pass& pass) {
  const auto& [dims, axes] = pass.changes;
  const Summation summation = choose_summation(pass);
  if (summation.method == Method::fixed_point) {
    at::Tensor bytes = pass.source;
    for (int64_t i = std::ssize(dims) - 1; i >= 0; --i) {
      bytes = multiply_bytes(make_matrix(axes[i], false), bytes, dims[i]);
    }
    return void(pass.target.copy_(bytes));
  }
  const bool copies = summation.method == Method::copy;
  at::Tensor sums = copies ? as_movable(pass.source) : pass.source.to(sum_dtype(pass, summation));
  for (const size_t i : shrinking_first(pass)) {
    const Matrix matrix = make_matrix(axes[i], pass.adjoint);
    sums = copies ? sums.index_select(dims[i], matrix[0].indices.flatten().to(sums.device()))
                  : multiply(matrix, sums, dims[i]);
  }
  store_sums(sums, as_movable(pass.target), summation);
}

TORCH_LIBRARY_IMPL(interp_ext, CompositeExplicitAutograd, library) {
  register_backend<allocate, run_with_torch_ops>(library);
}

}  // namespace interp_ext
