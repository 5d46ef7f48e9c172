// The operations of layers: products, activations, norms, attention, recurrent layers and losses.
#include <cmath>
#include <numbers>

#include <wick/core/ops/batch_norm.h>
#include <wick/core/ops/conv.h>
#include <wick/core/ops/epilogue.h>
#include <wick/core/ops/matmul.h>
#include <wick/data/onnx/save/step.h>

namespace wick::onnx::saving {
namespace {

Shape both_sizes(nn::Size2 size) { return {size.height, size.width}; }
Shape both_sides(nn::Size2 size) { return {size.height, size.width, size.height, size.width}; }

Term float_input(Step& step, size_t index) { return step.nodes.cast(step.input(index), DType::float32); }

/// An input as floats or, if it is absent, so many of one number.
Term input_or(Step& step, size_t index, double absent, const Term& shape) {
  const Term given = float_input(step, index);
  return given.defined() ? given : step.nodes.add("Expand", {step.nodes.scalar(absent), shape});
}

/// A convolution or a product of matrices takes the bias itself.
Term with_bias(NodeBuilder& nodes, const Term& x, const Term& bias, int rank, bool by_rows) {
  if (!bias.defined()) return x;
  const bool is_images = rank == 4 && !by_rows;
  for (const char* op_type : {"Conv", "ConvTranspose", "Gemm"}) {
    const std::optional<Node> maker = nodes.maker_of(x, op_type);
    if (maker && maker->inputs.size() == 2 && is_images == (rank == 4))
      return nodes.add(op_type, {{maker->inputs[0]}, {maker->inputs[1]}, bias}, maker->attributes);
  }
  return nodes.add("Add", {x, is_images ? nodes.unsqueeze(bias, {1, 2}) : bias});
}

Term with_activation(NodeBuilder& nodes, const Term& x, Activation activation, double negative_slope) {
  switch (activation) {
    case Activation::relu6: return nodes.add("Clip", {x, nodes.scalar(0), nodes.scalar(6)});
    case Activation::leaky_relu:
      return nodes.add("LeakyRelu", {x}, {{"alpha", static_cast<float>(negative_slope)}});
    case Activation::hardswish: return nodes.add("HardSwish", {x});
    case Activation::hardsigmoid: return nodes.add("HardSigmoid", {x}, {{"alpha", 1.0F / 6}});
    case Activation::softplus: return nodes.add("Softplus", {x});
    case Activation::gelu: {  // Runtimes recognize it in this order of steps.
      const Element own = detail::input_element(0);
      return write_expressions(nodes, {own * (erf(own / std::numbers::sqrt2) + 1) * 0.5}, {x})[0];
    }
    case Activation::none:
    case Activation::relu:
    case Activation::gelu_tanh:
    case Activation::silu:
    case Activation::sigmoid:
    case Activation::tanh: return write_formula(nodes, activation_formula(activation), {x});
  }
  __builtin_unreachable();
}

Terms write_batched_product(Step& step) { return {step.nodes.add("MatMul", {step.input(0), step.input(1)})}; }

Terms write_softmax(Step& step) {
  const char* op_type = step.name() == "softmax" ? "Softmax" : "LogSoftmax";
  if (step.rank(0) > 0) return {step.nodes.add(op_type, {step.input(0)})};
  return {step.nodes.reshape(step.nodes.add(op_type, {step.nodes.unsqueeze(step.input(0), {0})}), Shape())};
}

Terms write_batch_norm(Step& step) {
  using enum ops::BatchNorm::Input;
  NodeBuilder& nodes = step.nodes;
  const ops::BatchNorm& op = *step.as<ops::BatchNorm>();
  if (op.training) throw Unwritable("in training mode");
  const Term channels = nodes.list({step.fixed_size(kInput, 1)});
  const auto statistic = [&](size_t index) {
    return step.rank(index) == 1 ? step.input(index) : nodes.reshape(step.input(index), Shape{-1});
  };
  Term x = with_bias(nodes, step.input(kInput), float_input(step, kInputBias), step.rank(kInput), false);
  x = nodes.add(
      "BatchNormalization",
      {with_activation(nodes, x, op.before, op.negative_slope), input_or(step, kWeight, 1, channels),
       input_or(step, kBias, 0, channels), statistic(kRunningMean), statistic(kRunningVar)},
      {{"epsilon", static_cast<float>(op.eps)}});
  if (step.input(kResidual).defined()) x = nodes.add("Add", {x, step.input(kResidual)});
  return {with_activation(nodes, x, op.after, op.negative_slope)};
}

Attribute epsilon_of(const Step& step) { return {"epsilon", static_cast<float>(step.traced("eps")[0])}; }

Terms write_layer_norm(Step& step) {
  NodeBuilder& nodes = step.nodes;
  const int64_t dims = step.integer("dims");
  Terms sizes;
  for (int dim = step.rank(0) - static_cast<int>(dims); dim < step.rank(0); ++dim)
    sizes.push_back(step.size(0, dim));
  const auto shaped = [&](size_t index, double absent) {
    const Term values = input_or(step, index, absent, nodes.list_of(sizes));
    return dims == 1 ? values : nodes.reshape(values, nodes.list_of(sizes));
  };
  return {nodes.add("LayerNormalization", {step.input(0), shaped(1, 1), shaped(2, 0)},
                    {{"axis", -dims}, epsilon_of(step)})};
}

/// Its input is [samples, pixels, channels].
Terms write_group_norm(Step& step) {
  NodeBuilder& nodes = step.nodes;
  const int64_t groups = step.integer("groups");
  const Term x = nodes.transpose(step.input(0), {0, 2, 1});
  const Term group_size = nodes.add("Mul", {step.size(0, 1), nodes.whole(step.fixed_size(0, 2) / groups)});
  const Term grouped = nodes.reshape(x, nodes.list_of({step.size(0, 0), nodes.whole(groups), group_size}));
  Term y =
      nodes.add("InstanceNormalization",
                {grouped, nodes.constant(Tensor::ones({groups})), nodes.constant(Tensor::zeros({groups}))},
                {epsilon_of(step)});
  y = nodes.reshape(y, nodes.list_of({step.size(0, 0), step.size(0, 2), step.size(0, 1)}));
  if (step.input(1).defined()) y = nodes.add("Mul", {y, nodes.unsqueeze(float_input(step, 1), {1})});
  if (step.input(2).defined()) y = nodes.add("Add", {y, nodes.unsqueeze(float_input(step, 2), {1})});
  return {nodes.transpose(y, {0, 2, 1})};
}

Terms write_attention(Step& step) {
  NodeBuilder& nodes = step.nodes;
  if (step.traced("dropout")[0] != 0) throw Unwritable("with dropout");
  const auto for_each_head = [&](size_t index) {
    if (!step.has("groups") || step.fixed_size(index, 1) == 1) return step.input(index);
    const int64_t heads = step.fixed_size(0, 1), sharers = heads / step.fixed_size(index, 1);
    const Term shared = nodes.add("Div", {nodes.range(nodes.whole(heads)), nodes.whole(sharers)});
    return sharers == 1 ? step.input(index) : nodes.gather(step.input(index), shared, 1);
  };
  Term scores = nodes.add("MatMul", {step.input(0), nodes.transpose(for_each_head(1), {0, 1, 3, 2})});
  scores = nodes.add("Mul", {scores, step.number("scale", DType::float32)});
  const Term zero = nodes.scalar(0), never = nodes.scalar(-INFINITY);
  const auto add_mask = [&](const Term& mask) {
    scores = nodes.add("Add", {scores, is_floating(mask.dtype) ? mask : nodes.where(mask, zero, never)});
  };
  if (step.input(3).defined()) add_mask(step.input(3));
  if (step.has("causal"))
    add_mask(nodes.compare("LessOrEqual", nodes.range(step.size(1, 2)),
                           nodes.unsqueeze(nodes.range(step.size(0, 2)), {1})));
  Term weights = nodes.add("Softmax", {scores});
  if (step.input(3).defined()) {  // A query that may see no key gives zeros.
    const Term is_blind = nodes.compare("Equal", nodes.reduce("ReduceMax", scores, {3}, true), never);
    weights = nodes.where(is_blind, zero, weights);
  }
  return {nodes.add("MatMul", {weights, for_each_head(2)})};
}

/// The inputs are the sequences, the mask of their steps, the four weights and the states.
Terms write_recurrent(Step& step) {
  NodeBuilder& nodes = step.nodes;
  const bool is_lstm = step.name() == "lstm_layer";
  const int64_t hidden = step.fixed_size(3, 1);
  const Shape gate_order = is_lstm ? Shape{0, 3, 1, 2} : Shape{1, 0, 2};
  const auto reordered = [&](size_t index) {
    const Terms gates = nodes.add_with_results("Split", {step.input(index)}, {{"axis", int64_t{0}}},
                                               std::vector(gate_order.size(), DType::float32));
    Terms in_order;
    for (const int64_t gate : gate_order) in_order.push_back(gates[gate]);
    return nodes.unsqueeze(nodes.add("Concat", in_order, {{"axis", int64_t{0}}}), {0});
  };
  Terms inputs{step.input(0), reordered(2), reordered(3), {}, {}};
  if (step.input(4).defined())
    inputs[3] = nodes.add("Concat", {reordered(4), reordered(5)}, {{"axis", int64_t{1}}});
  Term lengths;
  if (step.input(1).defined()) {
    lengths = nodes.reduce("ReduceSum", nodes.cast(step.input(1), DType::int64), {0}, false);
    inputs[4] = nodes.add("Cast", {nodes.reshape(lengths, Shape{-1})},
                          {{"to", static_cast<int64_t>(ElementType::int32)}});
  }
  constexpr size_t first_state = 6;
  for (size_t state = first_state; state < step.count_inputs(); ++state)
    inputs.push_back(nodes.unsqueeze(step.input(state), {0}));
  std::vector<Attribute> attributes{{"hidden_size", hidden},
                                    {"direction", std::string(step.has("reverse") ? "reverse" : "forward")}};
  if (!is_lstm) attributes.push_back({"linear_before_reset", int64_t{1}});
  Terms results = nodes.add_with_results(is_lstm ? "LSTM" : "GRU", inputs, attributes,
                                         std::vector(step.count_results(), DType::float32));
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = nodes.add("Squeeze", {results[i], nodes.list({i == 0 ? 1 : 0})});
    // An empty sequence keeps its initial states, where runtimes may give zeros.
    if (i > 0 && lengths.defined())
      results[i] = nodes.where(lengths, results[i], step.input(first_state + i - 1));
  }
  return results;
}

/// The loss of rows of scores. It also adds to `loss_and_correct`, if that is defined.
Terms write_loss_of_rows(Step& step, const Term& given, const Term& labels, const Term& loss_and_correct) {
  NodeBuilder& nodes = step.nodes;
  const Term scores = step.name() == "nll_loss" ? given : nodes.add("LogSoftmax", {given});
  const Term counted = nodes.add("Not", {nodes.compare("Equal", labels, step.number("ignore_index"))});
  const Term index = nodes.unsqueeze(nodes.where(counted, labels, nodes.whole(0)), {1});
  const Term own = nodes.add("GatherElements", {scores, index}, {{"axis", int64_t{1}}});
  const double smoothing = step.traced("label_smoothing")[0];
  const auto operand = detail::input_element;
  const Element loss = smoothing == 0 ? -operand(1) : (smoothing - 1) * operand(1) - smoothing * operand(2);
  const Term losses = write_expressions(nodes, {where(operand(0), loss, 0)},
                                        {counted, nodes.add("Squeeze", {own, nodes.list({1})}),
                                         nodes.reduce("ReduceMean", scores, {1}, false)})[0];
  const auto total = [&](const Term& rows) {
    return nodes.reduce("ReduceSum", nodes.cast(rows, DType::float32), {}, false);
  };
  const std::string reduction = step.text("reduction");
  Terms results{reduction == "none" ? losses : total(losses)};
  if (reduction == "mean")
    results = write_expressions(nodes, {operand(0) / maximum(operand(1), 1)}, {results[0], total(counted)});
  if (!loss_and_correct.defined()) return results;
  const Term guesses =
      nodes.add("ArgMax", {given}, {{"axis", int64_t{1}}, {"keepdims", int64_t{0}}}, DType::int64);
  const Term right = nodes.add("And", {counted, nodes.compare("Equal", guesses, labels)});
  const Term sums = nodes.list_of({total(losses), total(right), total(counted)});
  results.push_back(nodes.add("Add", {loss_and_correct, nodes.reshape(sums, step.value(2).shape)}));
  return results;
}

Terms write_label_loss(Step& step) {
  NodeBuilder& nodes = step.nodes;
  const Term rows = step.rank(0) == 2 ? step.input(0)
                                      : nodes.add("Flatten", {nodes.transpose(step.input(0), {0, 2, 1})},
                                                  {{"axis", int64_t{2}}});
  return write_loss_of_rows(step, rows, step.input(1), step.input(2));
}

Terms write_linear_loss(Step& step) {
  const Term logits = step.nodes.add("Gemm", {step.input(0), step.input(1)}, {{"transB", int64_t{1}}});
  return write_loss_of_rows(step, with_bias(step.nodes, logits, step.input(2), 2, true), step.input(3), {});
}

Terms write_binary_loss(Step& step) {
  return {write_formula(step.nodes, binary_cross_entropy_formula(), {step.input(0), step.input(1)})};
}

// clang-format off
constexpr NamedTranslation kLayerTranslations[] = {
    {"matmul", write_batched_product}, {"softmax", write_softmax}, {"log_softmax", write_softmax},
    {"batch_norm", write_batch_norm}, {"layer_norm", write_layer_norm}, {"group_norm", write_group_norm},
    {"attention", write_attention}, {"lstm_layer", write_recurrent}, {"gru_layer", write_recurrent},
    {"cross_entropy", write_label_loss}, {"nll_loss", write_label_loss},
    {"linear_cross_entropy", write_linear_loss}, {"binary_cross_entropy", write_binary_loss},
};
// clang-format on

}  // namespace

std::span<const NamedTranslation> layer_translations() { return kLayerTranslations; }

Terms translate_epilogue(Step& step) {
  NodeBuilder& nodes = step.nodes;
  const ops::Epilogue& op = *step.as<ops::Epilogue>();
  if (op.dropout != 0) throw Unwritable(op.pool ? "with dropout" : "in training mode");
  const Term biased = with_bias(nodes, step.input(0), float_input(step, 1), step.rank(0), op.by_rows);
  const Term x = with_activation(nodes, biased, op.activation, op.negative_slope);
  if (!op.pool) return {x};
  const auto& [window, options] = *op.pool;
  return {nodes.add("MaxPool", {x},
                    {{"kernel_shape", both_sizes(window)},
                     {"strides", both_sizes(options.stride.value_or(window))},
                     {"pads", both_sides(options.padding)}})};
}

Terms translate_convolution(Step& step) {
  const ops::Convolution& op = *step.as<ops::Convolution>();
  const Terms inputs{step.nodes.rounded(step.input(0), op.dtype),
                     step.nodes.rounded(step.input(1), op.dtype)};
  const Shape kernel{step.fixed_size(1, 2), step.fixed_size(1, 3)};
  const Shape strides = both_sizes(op.options.stride), dilations = both_sizes(op.options.dilation);
  const Shape pads = both_sides(op.options.padding);
  std::vector<Attribute> attributes{{"kernel_shape", kernel},
                                    {"strides", strides},
                                    {"pads", pads},
                                    {"dilations", dilations},
                                    {"group", int64_t{op.options.groups}}};
  if (op.makes == ops::Convolution::kOutput) return {step.nodes.add("Conv", inputs, attributes)};
  Shape extra;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t reach =
        (step.value(0).shape[axis + 2] - 1) * strides[axis] + (kernel[axis] - 1) * dilations[axis];
    extra.push_back(op.shape[axis + 2] - (reach + 1 - 2 * pads[axis]));
  }
  attributes.push_back({"output_padding", extra});
  step.accept_varying("shape");
  return {step.nodes.add("ConvTranspose", inputs, attributes)};
}

Terms translate_product(Step& step) {
  NodeBuilder& nodes = step.nodes;
  const ops::Product& op = *step.as<ops::Product>();
  const Term rows = nodes.rounded(step.input(0), op.dtype), matrix = nodes.rounded(step.input(1), op.dtype);
  if (step.rank(0) == 2 && op.transposed)
    return {nodes.add("Gemm", {rows, matrix}, {{"transB", int64_t{1}}})};
  return {nodes.add("MatMul", {rows, op.transposed ? nodes.transpose(matrix, {1, 0}) : matrix})};
}

}  // namespace wick::onnx::saving
