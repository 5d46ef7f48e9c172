#include <fmt/core.h>

#include <wick/core/ops/head.h>
#include <wick/tests/layers/cases.h>

namespace wick::test {
namespace {

using enum Memory;

/// The values along one axis, through the index `at`.
std::vector<Real> line(Array& x, Shape at, size_t axis) {
  std::vector<Real> values;
  for (at[axis] = 0; at[axis] < x.shape[axis]; ++at[axis]) values.push_back(x[at]);
  return values;
}

Array log_softmax_reference(Array& x, int dim) {
  const size_t axis = x.axis(dim);
  Array logarithms(with(x.shape, axis, 1), [&](const Shape& at) {
    Real sum;
    for (const Real& value : line(x, at, axis)) sum += exp(value);
    return log(sum);
  });
  return {x.shape, [&](const Shape& at) { return x[at] - logarithms[at]; }};
}

std::vector<Case> softmaxes(bool logarithm) {
  const std::vector<std::pair<Input, int>> table{
      {input({1}), 0},
      {input({3, 1}), -1},
      {input({0, 5}), 1},
      {input({3, 10}), 1},
      {input({3, 10}), 0},
      {input({5, 64}), -1},
      {input({5, 64}, unaligned), -1},
      {input({3, 4, 5}, strided), 1},
      {input({3, 4, 5}, transposed), -1},
      {input({2, 8, 3, 5}, channels_last), 1},
      {input({2, 8, 3, 5}, channels_last), 2},
      {input({2, 2'051}), 1},
      {input({20'011}), 0},
      {input({330, 100}), 1},
      {input({2, 3}).starting_with({100, 99, 98, -120, -121, -122}), 1},
      {input({3, 3}).starting_with({kNaN, 1, 2, -kInfinity}), 1},
  };
  std::vector<Case> cases;
  for (const std::pair<Input, int>& row : table) {
    const int dim = row.second;
    cases.push_back({
        .pytorch = fmt::format("F.{}softmax(x[0], {})", logarithm ? "log_" : "", dim),
        .inputs = {row.first},
        .run = [=](Tensors& x) { return logarithm ? nn::log_softmax(x[0], dim) : nn::softmax(x[0], dim); },
        .reference =
            [=](Arrays& x) {
              Array result = log_softmax_reference(x[0], dim);
              for (Real& value : result.values) value = logarithm ? value : exp(value);
              return result;
            },
        // Backward reads the stored output, as PyTorch's does. A logarithm's error grows with its size.
        .narrowings = logarithm ? 12. : 2.,
    });
  }
  return cases;
}

/// x[0] holds the scores, x[1] the labels and x[2] loss_and_correct.
Array loss_reference(Array log_probabilities, Arrays& x, const nn::LossOptions& options) {
  double samples = 0;
  double correct = 0;
  Array losses(x[1].shape, [&](const Shape& at) -> Real {
    const auto label = static_cast<int64_t>(x[1][at].value());
    if (label == options.ignore_index) return 0;
    samples += 1;
    correct += static_cast<int64_t>(first_maximum(line(x[0], {at[0], 0}, 1))) == label ? 1 : 0;
    const std::vector<Real> row = line(log_probabilities, {at[0], 0}, 1);
    const double smoothing = options.label_smoothing;
    if (smoothing == 0) return 0 - row[label];
    return (smoothing - 1) * row[label] - smoothing * total(row) / static_cast<double>(row.size());
  });
  const Real sum = total(losses.values);
  if (x[2].present) x[2].values = {x[2].values[0] + sum, x[2].values[1] + correct, x[2].values[2] + samples};
  if (options.reduction == nn::Reduction::none) return losses;
  return {{}, [&](auto&) {
            return options.reduction == nn::Reduction::mean && samples > 0 ? sum / samples : sum;
          }};
}

constexpr std::array kReductionNames{"mean", "sum", "none"};

struct Scored {
  Input scores;
  nn::LossOptions options;
  std::vector<double> first_labels;
  bool loss_and_correct = true;
};

std::vector<Case> losses(bool from_logits) {
  using enum nn::Reduction;
  const std::vector<Scored> table{
      {input({1, 1})},
      {input({0, 10})},
      {input({0, 10}), {.reduction = none}},
      {input({7, 10})},
      {input({7, 10}), {}, {}, false},
      {input({7, 10}), {.reduction = sum}},
      {input({7, 10}), {.reduction = none}},
      {input({7, 10}), {.label_smoothing = 0.1}},
      {input({7, 10}), {}, {-100, 3, -100}},
      {input({7, 3}), {.reduction = none, .label_smoothing = 0.25, .ignore_index = 1}},
      {input({7, 3}), {.label_smoothing = 1, .ignore_index = 0}},
      {input({2, 3}), {}, {-100, -100}},
      {input({5, 64}, unaligned)},
      {input({5, 3}, strided), {.reduction = none}},
      {input({5, 3}, transposed)},
      {input({2, 2'051}), {.label_smoothing = 0.1}},
      {input({330, 100})},
      {input({2'100, 3}), {.reduction = sum}},
      {input({2, 3}).starting_with({100, 99, 98, -120, -121, -122})},
      {input({2, 3}).starting_with({1, 1, 0, 0, 1, 1}), {}, {0, 2}},
      {input({3, 3}).starting_with({1, kNaN, 2, -kInfinity}), {.reduction = none}, {1, 1}},
      {input({3, 2}).starting_with({kNaN, kNaN, kNaN, kNaN, 1, kNaN}), {}, {0, 1, 0}},
  };
  std::vector<Case> cases;
  for (const Scored& row : table) {
    const Shape& shape = row.scores.shape;
    const nn::LossOptions options = row.options;
    const Input labels = input({shape[0]}, row.scores.memory).between(0, static_cast<double>(shape[1]));
    cases.push_back({
        .pytorch = fmt::format("loss({}, *x, '{}', {}, {})", from_logits ? "F.cross_entropy" : "nll_loss",
                               kReductionNames.at(static_cast<size_t>(options.reduction)),
                               options.label_smoothing, options.ignore_index),
        .inputs = {row.scores, labels.as(DType::int64).starting_with(row.first_labels).constant(),
                   row.loss_and_correct ? input({3}).as(DType::float32).changed() : Input{}},
        .run =
            [=](Tensors& x) {
              nn::LossOptions summing = options;
              summing.loss_and_correct = x[2];
              return (from_logits ? nn::cross_entropy : nn::nll_loss)(x[0], x[1], summing);
            },
        .reference =
            [=](Arrays& x) {
              return loss_reference(from_logits ? log_softmax_reference(x[0], 1) : x[0], x, options);
            },
        .dtype = always<DType::float32>,
        .roundings = 16,
    });
  }
  return cases;
}

/// x holds the rows, the weight, the bias and the labels.
std::vector<Case> linear_losses() {
  using enum nn::Reduction;
  const std::vector<std::pair<std::vector<Input>, nn::LinearLossOptions>> table{
      {{input({7, 3}), input({5, 3}), input({5})}, {.chunk_rows = 3}},
      {{input({0, 3}), input({5, 3}), input({5})}, {.reduction = sum}},
      {{input({7, 3}, strided), input({5, 3}, transposed), {}}, {.reduction = sum, .ignore_index = 1}},
      {{input({7, 3}).constant(), input({3, 3}), {}}, {.label_smoothing = 0.25, .ignore_index = 0}},
      {{input({3, 8}, unaligned), input({131, 8}).constant(), input({131})},
       {.reduction = none, .chunk_rows = 2}},
  };
  std::vector<Case> cases;
  for (const auto& row : table) {
    const nn::LinearLossOptions options = row.second;
    std::vector<Input> inputs = row.first;
    for (Input& each : inputs) each = each.between(-0.5, 0.5);
    inputs.push_back(input({inputs[0].shape[0]})
                         .between(0, static_cast<double>(inputs[1].shape[0]))
                         .as(DType::int64)
                         .constant());
    cases.push_back({
        .pytorch = fmt::format(
            "F.cross_entropy(F.linear(*x[:3]), x[3], reduction='{}', label_smoothing={}, ignore_index={})",
            kReductionNames.at(static_cast<size_t>(options.reduction)), options.label_smoothing,
            options.ignore_index),
        .inputs = inputs,
        .run =
            [=](Tensors& x) {
              nn::LinearLossOptions own = options;
              own.bias = x[2];
              return nn::linear_cross_entropy(x[0], x[1], x[3], own);
            },
        .reference =
            [=](Arrays& x) {
              Arrays scored{linear_reference(x), x[3], x[3]};
              scored[2].present = false;
              return loss_reference(log_softmax_reference(scored[0], 1), scored,
                                    {options.reduction, options.label_smoothing, options.ignore_index});
            },
        .dtype = always<DType::float32>,
        .autocast = true,
        .roundings = 64,
        .narrowings = 3,  // The logits, their gradients, and the input's.
    });
  }
  return cases;
}

}  // namespace

std::vector<Operation> loss_operations() {
  return {
      {"softmax", softmaxes(false)},
      {"log_softmax", softmaxes(true)},
      {"cross_entropy", losses(true)},
      {"nll_loss", losses(false)},
      {"linear_cross_entropy", linear_losses()},
  };
}

}  // namespace wick::test
