#include <algorithm>
#include <array>
#include <bit>

#include <wick/core/engine/node.h>
#include <wick/core/engine/weight_cast.h>
#include <wick/core/formula.h>
#include <wick/core/graph/record.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/head.h>
#include <wick/core/ops/matmul.h>
#include <wick/core/shape.h>
#include <wick/core/split_step.h>
#include <wick/kernels/loss/loss.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/host_device.h>
#include <wick/kernels/runtime/run.h>

namespace wick::nn {
namespace {

/// A weight's values in a dtype, with zeros added along the first dimension.
Tensor with_padded_rows(const Tensor& weight, int64_t rows, DType dtype) {
  if (!weight.defined()) return weight;
  if (rows == weight.size(0)) return cast_weight(weight, dtype).contiguous();
  Shape shape = weight.shape();
  shape[0] = rows;
  Tensor padded = Tensor::empty(shape, {dtype, weight.device()});
  padded.slice(0, 0, weight.size(0)).copy_(cast_weight(weight, dtype));
  padded.slice(0, weight.size(0)).zero_();
  return padded;
}

/// The inputs are the rows, the weight, the bias and a vector of labels. The result is the rows' losses, or
/// their sum.
struct LinearLoss {
  static constexpr const char* name = "linear_cross_entropy";
  enum Input : uint8_t { kRows, kWeight, kBias, kLabels };
  /// Whether each input but the labels needs a gradient.
  using Wanted = std::array<bool, kLabels>;

  DType dtype;  ///< Of the products' operands, and of the logits.
  bool is_per_row;
  double smoothing;
  int64_t ignore_index, chunk_rows;
  Tensors sum_gradients;  ///< Those of a sum, which compute() has found.

  void list(Attributes& attributes) {
    attributes.text("reduction", is_per_row ? "none" : "sum");
    attributes("dtype", dtype)("label_smoothing", smoothing)("ignore_index", ignore_index);
    attributes("chunk_rows", chunk_rows);
  }

  Tensor describe(const Tensors& inputs) const {
    return planned(is_per_row ? inputs[kLabels].shape() : Shape{}, {.device = inputs[kRows].device()});
  }

  /// The chunks are about equal. Products' tiles divide a multiple of 128 rows.
  int64_t rows_in_chunk(int64_t rows, int64_t columns, Device device) const {
    if (chunk_rows > 0 || rows == 0) return std::max<int64_t>(chunk_rows, 1);
    const int64_t bytes = device == Device::cuda ? 1 << 30 : 1 << 27;
    const auto most = std::bit_floor<uint64_t>(std::max<int64_t>(bytes / columns / size_of(dtype), 1));
    return std::min<int64_t>(most, round_up(ceil_div(rows, ceil_div(rows, static_cast<int64_t>(most))), 128));
  }

  /// Writes the rows' losses, and returns the wanted float32 gradients of their sum. In that, each loss is
  /// multiplied by its factor, if there are any.
  Tensors go_through_chunks(const Tensors& in, const Tensor& losses, const Tensor& factors,
                            const Wanted& wanted) const {
    const Device device = losses.device();
    const int64_t rows = losses.numel();
    const int64_t classes = in[kWeight].size(0);
    // Tensor cores are fastest on rows of a multiple of 128 bytes. The added classes have weights of zero,
    // and the loss doesn't touch their logits, which therefore serve as their gradients too.
    const int64_t columns = device == Device::cuda ? round_up(classes, 64) : classes;
    const Tensor x = in[kRows].to(dtype).contiguous();
    const Tensor weight = with_padded_rows(in[kWeight], columns, dtype);
    const Tensor bias = with_padded_rows(in[kBias], columns, dtype);
    const Tensor labels = in[kLabels].contiguous();

    Tensors gradients(wanted.size());
    if (wanted[kRows]) gradients[kRows] = Tensor::empty(x.shape(), {.device = device});
    if (wanted[kWeight]) gradients[kWeight] = Tensor::empty(weight.shape(), {.device = device});
    if (wanted[kWeight] && rows == 0) gradients[kWeight].zero_();
    if (wanted[kBias]) gradients[kBias] = Tensor::zeros({columns}, {.device = device});

    const int64_t step = rows_in_chunk(rows, columns, device);
    const Tensor memory = Tensor::empty({std::min(step, rows), columns}, {dtype, device});
    for (int64_t first = 0; first < rows; first += std::min(step, rows)) {
      const Tensor logits = memory.slice(0, 0, rows - first);
      const auto chunk_of = [&](const Tensor& all) { return all.slice(0, first, first + logits.size(0)); };
      multiply_into(logits, chunk_of(x), weight.transpose(0, 1), false, bias);
      kernels::run(
          device, kernels::LossInPlace{.batch = {.dtype = dtype,
                                                 .rows = logits.size(0),
                                                 .classes = static_cast<int>(classes),
                                                 .scores = logits.data(),
                                                 .logits = true,
                                                 .labels = labels.data<int64_t>() + first,
                                                 .ignored_label = ignore_index,
                                                 .smoothing = static_cast<float>(smoothing)},
                                       .row_stride = columns,
                                       .each = losses.data<float>() + first,
                                       .gradient = wanted == Wanted{} ? nullptr : logits.data(),
                                       .factors = factors.defined() ? factors.data<float>() + first : nullptr,
                                       .fault = fault_word(device)});
      if (device == Device::cpu) throw_if_faulted(device);
      if (wanted[kRows]) multiply_into(chunk_of(gradients[kRows]), logits, weight);
      if (wanted[kWeight]) multiply_into(gradients[kWeight], logits.transpose(0, 1), chunk_of(x), first > 0);
      if (wanted[kBias]) {
        multiply_into(gradients[kBias].unsqueeze(0), Tensor::ones({1, logits.size(0)}, {dtype, device}),
                      logits, true);
      }
    }
    for (const Input input : {kWeight, kBias}) {
      if (wanted[input]) gradients[input] = gradients[input].slice(0, 0, classes);
    }
    return gradients;
  }

  void compute(const Record& record) {
    Wanted wanted{};
    for (size_t i = 0; i < wanted.size() && record.with_gradients && !is_per_row; ++i)
      wanted[i] = record.inputs[i].defined() && record.inputs[i].requires_grad();
    const Tensor losses =
        Tensor::empty(record.inputs[kLabels].shape(), {.device = record.outputs[0].device()});
    sum_gradients = go_through_chunks(record.inputs, losses, {}, wanted);
    record.set_result(is_per_row ? losses : losses.sum());
  }

  autograd::Backward derivative(const Record& record) const {
    return [op = *this, saved = std::vector<autograd::Saved>(record.inputs.begin(), record.inputs.end())](
               const Tensor& gradient, autograd::Gradients& inputs) {
      if (!grad_enabled() && !op.is_per_row)
        return op.scale_sum_gradients(saved[kRows]->dtype(), gradient, inputs);
      Tensors in;
      for (const autograd::Saved& each : saved) in.push_back(each());
      if (grad_enabled()) {
        return autograd::differentiate_spelled_out(gradient, inputs, in,
                                                   [&](const Tensors& terms) { return op.unfused(terms); });
      }
      Tensors found =
          op.go_through_chunks(in, Tensor::empty(gradient.shape(), gradient.options()), gradient.contiguous(),
                               {inputs.wanted(kRows), inputs.wanted(kWeight), inputs.wanted(kBias)});
      for (int input = 0; input < kLabels; ++input) inputs.add(input, std::move(found[input]));
    };
  }

  void scale_sum_gradients(DType rows_dtype, const Tensor& factor, autograd::Gradients& inputs) const {
    static const Formula scale("scale", [](const Element& x, const Element& by) { return x * by; });
    if (inputs.wanted(kRows)) {
      Tensor scaled = Tensor::empty(sum_gradients[kRows].shape(), {rows_dtype, factor.device()});
      scale.assign_({scaled}, {sum_gradients[kRows], factor});
      inputs.add(kRows, std::move(scaled));
    }
    for (const Input input : {kWeight, kBias}) {
      if (!inputs.wanted(input)) continue;
      const auto [target, accumulate] = inputs.target(input);
      accumulate ? void(target.add_(sum_gradients[input], factor))
                 : scale.assign_({target}, {sum_gradients[input], factor});
    }
  }

  Tensor unfused(const Tensors& in) const {
    return cross_entropy(linear(in[kRows].to(dtype), in[kWeight].to(dtype), in[kBias]), in[kLabels],
                         {is_per_row ? Reduction::none : Reduction::sum, smoothing, ignore_index});
  }
};

/// Returns the dtype of the product.
DType check_head(const char* name, const Tensor& input, const Tensor& weight) {
  const DType dtype = product_dtype(name, input, weight);
  check(weight.dim() == 2 && weight.size(0) > 0 && input.dim() > 0 && input.size(-1) == weight.size(1),
        "{}: the input {} and the weight {} must be [..., features] and [classes, features]", name,
        input.shape(), weight.shape());
  return dtype;
}

Tensor as_feature_rows(const Tensor& input) {
  return input.dim() == 1 ? input.unsqueeze(0) : input.flatten(0, -2);
}

}  // namespace

Tensor linear_cross_entropy(const Tensor& input, const Tensor& weight, const Tensor& labels,
                            const LinearLossOptions& options) {
  const char* name = LinearLoss::name;
  const DType dtype = check_head(name, input, weight);
  check_same_device(name, input, labels);
  check_per_channel(name, "bias", options.bias, input, weight.size(0));
  const Shape leading(input.shape().begin(), input.shape().end() - 1);
  check(labels.shape() == leading && labels.dtype() == DType::int64,
        "{}: the input {} needs int64 labels of shape {}, but got {} {}", name, input.shape(), leading,
        labels.dtype(), labels.shape());
  check(weight.size(0) < 1 << 24, "{}: the weight {} has too many classes", name, weight.shape());
  check(options.label_smoothing >= 0 && options.label_smoothing <= 1,
        "{}: label_smoothing must lie from 0 to 1, but is {}", name, options.label_smoothing);
  check(options.chunk_rows >= 0, "{}: chunk_rows can't be negative, but is {}", name, options.chunk_rows);

  const Tensor flat = labels.flatten();
  const bool is_per_row = options.reduction == Reduction::none;
  Tensor loss =
      call(LinearLoss{dtype, is_per_row, options.label_smoothing, options.ignore_index, options.chunk_rows},
           as_feature_rows(input), weight, options.bias, flat);
  switch (options.reduction) {
    case Reduction::none: return loss.view(leading);
    case Reduction::sum: return loss;
    case Reduction::batchmean: return loss / std::max<int64_t>(leading.empty() ? 1 : leading[0], 1);
    case Reduction::mean: break;
  }
  if (options.ignore_index == kIgnoreNothing) return loss / std::max<int64_t>(flat.numel(), 1);
  return autograd::mark_counted_mean(name, loss / flat.ne(options.ignore_index).sum().clamp_min(1), flat,
                                     options.ignore_index);
}

Tensor linear_logits(const Tensor& input, const Tensor& weight) {
  const DType dtype = check_head("linear_logits", input, weight);
  if (dtype == DType::float32) return linear(input, weight);
  Shape shape = input.shape();
  shape.back() = weight.size(0);
  return multiply_batches(as_feature_rows(input.to(dtype)), weight.to(dtype).transpose(0, 1), DType::float32)
      .view(shape);
}

}  // namespace wick::nn
