#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include <wick/core/autograd.h>
#include <wick/core/linalg.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/matmul/eigen.h>
#include <wick/kernels/runtime/check.h>

namespace wick::linalg {
namespace {

Tensor gradient_of_matrices(const Tensor& values, const Tensor& vectors,
                            const std::vector<Tensor>& gradients) {
  const Tensor diagonal = Tensor::eye(values.size(-1), -1, {DType::boolean, values.device()});
  Tensor inner = Tensor::zeros_like(vectors);
  if (gradients[1].defined()) {
    const Tensor turned = matmul(vectors.transpose(-1, -2), gradients[1]);
    inner = (turned - turned.transpose(-1, -2)) / (2 * (values.unsqueeze(-2) - values.unsqueeze(-1)));
  }
  inner = where(diagonal, gradients[0].defined() ? Operand(gradients[0].unsqueeze(-1)) : 0, inner);
  return matmul(matmul(vectors, inner), vectors.transpose(-1, -2));
}

}  // namespace

Eigensystem eigh(const Tensor& matrices, bool upper) {
  check_floating("eigh", matrices);
  check(matrices.dim() >= 2 && matrices.size(-1) == matrices.size(-2) && matrices.size(-1) <= 1024,
        "eigh: the matrices must be square, with at most 1024 rows, but are {}", matrices.shape());
  const int64_t n = matrices.size(-1);
  const Tensor lower = upper ? matrices.detach().transpose(-1, -2) : matrices.detach();
  std::vector<double> all = (lower.tril() + lower.tril(-1).transpose(-1, -2)).to_vector();
  check(std::ranges::all_of(all, [](double x) { return std::isfinite(x); }),
        "eigh: a matrix has a NaN or an infinity");
  std::vector<double> values;
  std::vector<double> vectors;
  for (size_t start = 0; start < all.size(); start += n * n) {
    const auto [found, rows] = kernels::diagonalize(std::span(all).subspan(start, n * n), n);
    std::vector<int64_t> order(n);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&own = found](int64_t i) { return own[i]; });
    for (const int64_t i : order) {
      values.push_back(found[i]);
      const auto row = std::span(rows).subspan(i * n, n);
      const double sign = std::copysign(1, std::ranges::max(row, {}, [](double x) { return std::fabs(x); }));
      for (const double x : row) vectors.push_back(sign * x);
    }
  }
  const TensorOptions options{matrices.dtype(), matrices.device()};
  std::vector<Tensor> results{
      Tensor::from(values, {matrices.shape().begin(), matrices.shape().end() - 1}, options),
      Tensor::from(vectors, matrices.shape(), options).transpose(-1, -2).contiguous()};
  auto backward = [l = autograd::Saved(results[0]), v = autograd::Saved(results[1])](
                      const std::vector<Tensor>& gradients, autograd::Gradients& inputs) {
    inputs.add(0, gradient_of_matrices(*l, *v, gradients));
  };
  results = autograd::record_outputs("eigh", std::move(results), {matrices}, std::move(backward));
  return {results[0], results[1]};
}

}  // namespace wick::linalg
