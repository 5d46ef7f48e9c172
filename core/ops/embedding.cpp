#include <wick/core/autograd.h>
#include <wick/core/ops/functional.h>
#include <wick/kernels/runtime/check.h>

namespace wick::nn {

Tensor embedding(const Tensor& index, const Tensor& weight, std::optional<int64_t> padding_index) {
  check(weight.dim() == 2, "embedding: the weight must be [count, features], but is {}", weight.shape());
  Shape shape = index.shape();
  shape.push_back(weight.size(1));
  Tensor rows = weight.index_select(0, index.flatten()).view(shape);
  if (!padding_index || !grad_enabled()) return rows;
  const int64_t padding = *padding_index + (*padding_index < 0 ? weight.size(0) : 0);
  return where(index.contiguous().eq(padding).unsqueeze(-1), rows.detach(), rows);
}

Tensor one_hot(const Tensor& index, int64_t classes) {
  if (classes == -1) classes = static_cast<int64_t>(index.amax().item()) + 1;
  // Looking the indices up checks their range.
  const Tensor numbers = Tensor::arange(classes, {DType::int64, index.device()});
  return embedding(index, numbers.unsqueeze(1)).eq(numbers).to(DType::int64);
}

}  // namespace wick::nn
