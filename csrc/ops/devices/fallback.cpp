#include "ops/devices/fallback.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <bit>
#include <map>
#include <numeric>

#include "core/fixed_point.h"
#include "core/table.h"
#include "ops/backend.h"
#include "ops/devices/gpus.h"
#include "ops/preprocess/backend.h"

namespace interp_ext {
namespace {

// Some rows of a sparse matrix: target `targets[t]` is the sum over k of weights[t, k] *
// source[indices[t, k]]. Short rows are padded with zeros.
struct Rows {
  at::Tensor targets, indices, weights;
};

// Rows are grouped by length, within a factor of two. If all were padded to the longest, a single
// long row would make the matrix as large as a dense one.
using Matrix = std::vector<Rows>;

Table whole_table(const Axis& axis, bool adjoint) {
  return make_table(axis, adjoint, {0, adjoint ? axis.in : axis.out});
}

Rows pack_rows(const Table& table, const std::vector<int64_t>& targets) {
  int64_t width = 1;
  for (const int64_t target : targets) width = std::max(width, table.taps(target).count);
  const int64_t shape[] = {std::ssize(targets), width};
  const Rows rows{at::tensor(targets, at::kLong), at::zeros(shape, at::kLong),
                  at::zeros(shape, at::kDouble)};
  int64_t* indices = rows.indices.mutable_data_ptr<int64_t>();
  double* weights = rows.weights.mutable_data_ptr<double>();
  for (const int64_t target : targets) {
    const Table::TapList list = table.taps(target);
    std::iota(indices, indices + list.count, list.first);
    std::copy_n(list.weights, list.count, weights);
    indices += width, weights += width;
  }
  return rows;
}

Matrix make_matrix(const Table& table) {
  std::map<int, std::vector<int64_t>> groups;
  for (int64_t target = 0; target < table.size(); ++target) {
    const uint64_t count = std::max<int64_t>(table.taps(target).count, 1);
    groups[std::bit_width(count - 1)].push_back(target);
  }
  Matrix matrix;
  for (const auto& [_, targets] : groups) matrix.push_back(pack_rows(table, targets));
  return matrix;
}

at::Tensor multiply(const Rows& rows, const at::Tensor& source, int64_t dim) {
  const int64_t targets = rows.indices.size(0), width = rows.indices.size(1);
  const at::ScalarType real = c10::toRealValueType(source.scalar_type());
  const at::Tensor indices = rows.indices.to(source.device());
  const at::Tensor weights = rows.weights.to(real).to(source.device());
  // Takes several taps at once, as long as the gathered values stay about as large as the source.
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
    // A NaN times a weight of 0 must give 0, or it would reach targets that do not read it.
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

at::Tensor multiply_bytes(Table table, const at::Tensor& bytes, int64_t dim) {
  const int bits = fraction_bits(table);
  for (double& weight : table.weights) weight = quantize(weight, bits);
  at::Tensor sums = multiply(make_matrix(table), bytes.to(at::kInt), dim).add_(rounding_half(bits));
  return sums.clamp_(0, 255 << bits).div_(1 << bits, "trunc");
}

at::Tensor allocate(const at::Tensor& input, c10::IntArrayRef sizes, c10::MemoryFormat format) {
  return at::empty(sizes, input.options(), format);
}

// Only a build without the CUDA kernels sends their tensors here. Asking makes it say so.
bool has_kernels(c10::Device device) {
  return device.is_cuda() && has_cuda_kernels(device.index());
}

void run(const Pass& pass) {
  has_kernels(pass.source.device());
  run_with_torch_ops(pass);
}

}  // namespace

void run_with_torch_ops(const Pass& pass) {
  const auto& [dims, axes] = pass.changes;
  const Summation summation = choose_summation(pass);
  if (summation.method == Method::fixed_point) {
    at::Tensor bytes = pass.source;
    for (int64_t i = std::ssize(dims) - 1; i >= 0; --i) {
      bytes = multiply_bytes(whole_table(axes[i], false), bytes, dims[i]);
    }
    return void(pass.target.copy_(bytes));
  }
  const bool copies = summation.method == Method::copy;
  at::Tensor sums = copies ? as_movable(pass.source) : pass.source.to(sum_dtype(pass, summation));
  for (const size_t i : shrinking_first(pass)) {
    const Matrix matrix = make_matrix(whole_table(axes[i], pass.adjoint));
    sums = copies ? sums.index_select(dims[i], matrix[0].indices.flatten().to(sums.device()))
                  : multiply(matrix, sums, dims[i]);
  }
  store_sums(sums, copies ? as_movable(pass.target) : pass.target, summation);
}

TORCH_LIBRARY_IMPL(interp_ext, CompositeExplicitAutograd, library) {
  register_backend<allocate, run>(library);
  register_preprocess_backend(library, {nullptr, nullptr, has_kernels});
}

}  // namespace interp_ext
