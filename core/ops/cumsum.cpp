#include <wick/core/graph/record.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/run.h>
#include <wick/kernels/scan/scan.h>

namespace wick {
namespace {

/// The running sums along the middle of three dimensions.
Tensor running_sums(const Tensor& lines, bool backwards) {
  constexpr int64_t piece = 128;
  const int64_t outer = lines.size(0);
  const int64_t size = lines.size(1);
  const int64_t inner = lines.size(2);
  const TensorOptions options{lines.dtype(), lines.device()};
  if (size <= 4 * piece) {
    const Tensor dense = lines.contiguous();
    Tensor sums = Tensor::empty(lines.shape(), options);
    kernels::run(lines.device(),
                 kernels::Scan{lines.dtype(), outer, size, inner, backwards, dense.data(), sums.data()});
    return sums;
  }
  // The pieces of a long line are summed side by side. Then each gets the total of those before it.
  const int64_t pieces = ceil_div(size, piece);
  const Tensor padded = Tensor::zeros({outer, pieces * piece, inner}, options);
  padded.slice(1, 0, size).copy_(lines);
  const Tensor sums = running_sums(padded.view({outer * pieces, piece, inner}), backwards)
                          .view({outer, pieces, piece, inner});
  const Tensor totals = running_sums(sums.select(2, backwards ? 0 : -1), backwards).unsqueeze(2);
  backwards ? sums.slice(1, 0, -1).add_(totals.slice(1, 1)) : sums.slice(1, 1).add_(totals.slice(1, 0, -1));
  return sums.flatten(1, 2).slice(1, 0, size).contiguous();
}

struct CumulativeSum {
  static constexpr const char* name = "cumsum";
  int dim;
  bool backwards = false;

  void list(Attributes& attributes) const { attributes("dim", dim)("backwards", backwards); }
  static Tensor describe(const Tensors& inputs) {
    const Tensor& x = inputs[0];
    return planned(x.shape(), {is_floating(x.dtype()) ? x.dtype() : DType::int64, x.device()});
  }
  void compute(const Record& record) const {
    const Tensor& x = record.inputs[0];
    const Shape shape = x.dim() == 0 ? Shape{1} : x.shape();
    const Shape lines{count_elements({shape.begin(), shape.begin() + dim}), shape[dim],
                      count_elements({shape.begin() + dim + 1, shape.end()})};
    const DType wide = is_floating(x.dtype()) ? DType::float32 : DType::int64;
    const Tensor sums = running_sums(x.to(wide).reshape(lines), backwards).view(x.shape());
    record.set_result(sums);
  }
  autograd::Backward derivative(const Record& /*record*/) const {
    return [reversed = CumulativeSum{dim, !backwards}](const Tensor& gradient, autograd::Gradients& inputs) {
      inputs.add(0, call(reversed, gradient));
    };
  }
};

}  // namespace

Tensor Tensor::cumsum(int dim) const {
  return call(CumulativeSum{wrap_dim("cumsum", dim, this->dim())}, autocast_to_float(*this));
}

}  // namespace wick
