#include <wick/core/engine/background.h>
#include <wick/core/engine/weight_cast.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/epilogue.h>
#include <wick/core/ops/matmul.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/matmul/matmul.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>

namespace wick {
namespace {

using autograd::Saved;

Shape leading(const Tensor& matrices) { return {matrices.shape().begin(), matrices.shape().end() - 2}; }

/// Matrices as the kernel reads them, if it can where they lie: each dense or transposed, and evenly spaced.
std::optional<kernels::Factor> as_factor(const Tensor& matrices) {
  const Shape& strides = matrices.strides();
  const auto is_dense = [&](int rows, int columns) {
    return (matrices.size(columns) == 1 || strides.end()[columns] == 1) &&
           (matrices.size(rows) == 1 || strides.end()[rows] == matrices.size(columns));
  };
  if (matrices.numel() == 0) return kernels::Factor{matrices.data()};
  if (!is_dense(-2, -1) && !is_dense(-1, -2)) return std::nullopt;
  const int64_t batch = count_elements(leading(matrices));
  const std::optional<Shape> spacing =
      batch == 1 ? Shape{0} : view_strides(leading(matrices), {strides.begin(), strides.end() - 2}, {batch});
  if (!spacing) return std::nullopt;
  return kernels::Factor{matrices.data(), !is_dense(-2, -1), spacing->front()};
}

struct BatchedProduct {
  static constexpr const char* name = "matmul";
  DType dtype;  ///< Of the result.

  void list(Attributes& attributes) const { attributes("dtype", dtype); }
  Tensor describe(const Tensors& inputs) const {
    Shape shape = broadcast_shape("matmul's batches", leading(inputs[0]), leading(inputs[1]));
    shape.insert(shape.end(), {inputs[0].size(-2), inputs[1].size(-1)});
    return planned(shape, {dtype, inputs[0].device()});
  }
  static void compute(const Record& record) {
    Shape batch = leading(record.outputs[0]);
    batch.insert(batch.end(), {-1, -1});
    multiply_into(record.result(), record.inputs[0].expand(batch), record.inputs[1].expand(batch));
  }
  static autograd::Backward derivative(const Record& record) {
    return [a = Saved(record.inputs[0]), b = Saved(record.inputs[1])](const Tensor& gradient,
                                                                      autograd::Gradients& inputs) {
      const Tensor dy = gradient.to(a->dtype());
      if (inputs.wanted(0)) inputs.add(0, multiply_batches(dy, b().transpose(-1, -2), dy.dtype()));
      if (inputs.wanted(1)) inputs.add(1, multiply_batches(a().transpose(-1, -2), dy, dy.dtype()));
    };
  }
};

/// The whole batch as one tall matrix.
Tensor as_matrix(const Tensor& rows) {
  if (rows.dim() == 2) return rows;
  return rows.reshape({count_elements({rows.shape().begin(), rows.shape().end() - 1}), rows.size(-1)});
}

}  // namespace

Tensor ops::Product::describe(const Tensors& inputs) const {
  Shape shape = inputs[0].shape();
  shape.back() = inputs[1].size(transposed ? 0 : 1);
  return planned(shape, {dtype, inputs[0].device()});
}

void ops::Product::compute(const Record& record) {
  const Tensors& inputs = record.inputs;
  rows = inputs[0].to(dtype);
  if (rows.dim() > 2) rows = rows.contiguous();
  matrix = cast_weight(inputs[1], dtype);
  const Tensor bias = inputs[2].defined() ? cast_weight(inputs[2], dtype).contiguous() : Tensor();
  multiply_into(as_matrix(record.result()), as_matrix(rows), transposed ? matrix.transpose(0, 1) : matrix,
                false, bias);
}

autograd::Backward ops::Product::derivative(const Record& record) const {
  return [whole = record.inputs[0].shape(), flipped = transposed, narrow = dtype,
          x = Saved(record.inputs[0], rows),
          w = Saved(record.inputs[1], matrix)](const Tensor& gradient, autograd::Gradients& inputs) {
    const Tensor dy = as_matrix(inputs.wanted(2) ? gradient.contiguous() : gradient).to(narrow);
    if (inputs.wanted(2)) grad_enabled() ? inputs.add(2, dy) : write_bias_gradient(dy, dy.size(1), inputs, 2);
    if (inputs.wanted(1)) {
      const Tensor left = (flipped ? dy : as_matrix(x())).transpose(0, 1);
      const Tensor right = flipped ? as_matrix(x()) : dy;
      if (grad_enabled()) {
        inputs.add(1, multiply_batches(left, right, DType::float32));
      } else {
        autograd::write_gradient(inputs, 1, Layout::contiguous, {left, right},
                                 [&](const autograd::Gradients::Target& dw) {
                                   multiply_into(dw.tensor, left, right, dw.accumulate);
                                 });
      }
    }
    if (!inputs.wanted(0)) return;
    Tensor dx = call(Product{"matmul", dy.dtype(), !flipped}, dy, w(), Tensor());
    if (gradient.dim() != 2) dx = dx.view(whole);
    inputs.add(0, std::move(dx));
  };
}

Tensor multiply_batches(const Tensor& left, const Tensor& right, DType result_dtype) {
  return call(BatchedProduct{result_dtype}, left, right);
}

void multiply_into(const Tensor& result, const Tensor& left, const Tensor& right, bool accumulate,
                   const Tensor& bias) {
  const auto readable = [](const Tensor& matrices) {
    return as_factor(matrices) ? matrices : matrices.contiguous();
  };
  const Tensor a = readable(left);
  const Tensor b = readable(right);
  kernels::run(result.device(), kernels::Matmul{.dtype = a.dtype(),
                                                .result_dtype = result.dtype(),
                                                .rows = a.size(-2),
                                                .columns = b.size(-1),
                                                .depth = a.size(-1),
                                                .left = *as_factor(a),
                                                .right = *as_factor(b),
                                                .result = result.data(),
                                                .accumulate = accumulate,
                                                .batch = count_elements(leading(result)),
                                                .bias = data_or_null(bias)});
}

Tensor matmul(const Tensor& left, const Tensor& right) {
  const DType dtype = product_dtype("matmul", left, right);
  check(left.dim() > 0 && right.dim() > 0 && left.size(-1) == right.size(right.dim() == 1 ? 0 : -2),
        "matmul: the shapes {} and {} can't be multiplied", left.shape(), right.shape());
  if (right.dim() == 2) return call(ops::Product{"matmul", dtype, false}, left, right, Tensor());
  if (right.dim() == 1) return matmul(left, right.unsqueeze(1)).squeeze(-1);
  const Tensor a = (left.dim() == 1 ? left.unsqueeze(0) : left).to(dtype);
  const Tensor product = multiply_batches(a, right.to(dtype), dtype);
  return left.dim() == 1 ? product.squeeze(-2) : product;
}

Tensor nn::linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  const DType dtype = product_dtype("linear", input, weight);
  check(weight.dim() == 2, "linear: the weight must be [out_features, in_features], but is {}",
        weight.shape());
  check(input.dim() > 0, "linear: the input is a scalar");
  check(input.size(-1) == weight.size(1),
        "linear: the input {} has {} features, but the weight {} expects {}", input.shape(), input.size(-1),
        weight.shape(), weight.size(1));
  Tensor output = call(ops::Product{"linear", dtype, true}, input, weight, Tensor());
  check_per_channel("linear", "bias", bias, output, weight.size(0));
  return bias.defined() ? call(ops::Epilogue{.by_rows = true}, std::move(output), bias) : std::move(output);
}

}  // namespace wick
