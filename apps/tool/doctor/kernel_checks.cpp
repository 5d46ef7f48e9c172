#include <algorithm>
#include <cmath>
#include <iterator>

#include <wick/apps/tool/doctor/checks.h>
#include <wick/core/captured_step.h>
#include <wick/core/ops/attention.h>
#include <wick/core/ops/head.h>
#include <wick/core/ops/resize.h>
#include <wick/core/random.h>
#include <wick/data/loader.h>
#include <wick/kernels/conv/widen.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>
#include <wick/kernels/status/status.h>
#include <wick/layers/functional.h>
#include <wick/optim/optimizer.h>
#include <wick/optim/weight_average.h>

namespace wick::tool {
namespace {

using Tensors = std::vector<Tensor>;

constexpr DType kPrecisions[] = {DType::float32, DType::float16, DType::bfloat16};

/// float32 on a GPU may be TF32, which has float16's precision.
double tolerance_of(DType dtype) { return dtype == DType::bfloat16 ? 3e-2 : 4e-3; }

double norm(const Tensor& tensor) { return std::sqrt((tensor * tensor).sum().item()); }

/// Values that every precision holds, so that all take the same side of a ReLU's corner.
Tensor draw(const Shape& shape) {
  return Tensor::empty(shape).uniform_(-1, 1).to(DType::bfloat16).to(DType::float32);
}

struct Operation {
  const char* name;
  std::vector<Shape> shapes;  ///< Of its inputs. Those of one dimension are parameters, and stay float32.
  Tensor (*function)(const Tensors& in);
};

Tensor normalize(const Tensors& in, bool training) {
  const Tensor zeros = Tensor::zeros({8}, {.device = in[0].device()});
  return nn::batch_norm(in[0], {.running_mean = zeros,
                                .running_var = zeros + 1,
                                .weight = in[1],
                                .bias = in[2],
                                .training = training});
}

std::vector<Operation> operations() {
  const Shape images{3, 8, 6, 6};
  return {
      {"arithmetic", {{5, 7}, {5, 7}}, [](const Tensors& in) { return (in[0] * in[1].exp()).sum(1); }},
      {"linear", {{6, 16}, {8, 16}, {8}}, [](const Tensors& in) { return nn::linear(in[0], in[1], in[2]); }},
      {"convolution",
       {images, {16, 8, 3, 3}},
       [](const Tensors& in) { return nn::conv2d(in[0], in[1], {}, {.padding = 1}); }},
      {"1x1 convolution",
       {images, {16, 8, 1, 1}},
       [](const Tensors& in) { return nn::conv2d(in[0], in[1]); }},
      {"depthwise convolution",
       {images, {8, 1, 3, 3}},
       [](const Tensors& in) {
         return nn::conv2d(in[0], in[1], {}, {.stride = 2, .padding = 1, .groups = 8});
       }},
      {"bias, ReLU, max pool, dropout",
       {images, {8}},
       [](const Tensors& in) {
         return nn::epilogue(in[0], {in[1], Activation::relu, nn::Epilogue::MaxPool{2}, 0.25});
       }},
      {"average pool", {images}, [](const Tensors& in) { return nn::avg_pool2d(in[0], 2); }},
      {"BatchNorm in training", {images, {8}, {8}}, [](const Tensors& in) { return normalize(in, true); }},
      {"BatchNorm in evaluation", {images, {8}, {8}}, [](const Tensors& in) { return normalize(in, false); }},
      {"GroupNorm",
       {images, {8}, {8}},
       [](const Tensors& in) { return nn::group_norm(in[0], 2, in[1], in[2]); }},
      {"LayerNorm",
       {{20, 768}, {768}, {768}},
       [](const Tensors& in) { return nn::layer_norm(in[0], {768}, in[1], in[2]); }},
      {"topk, and a common index",
       {{2, 8}},
       [](const Tensors& in) {
         const Tensor keys = Tensor::arange(700).sin().to(in[0].device());
         return nn::embedding(keys.topk(100).indices.gt(600).to(DType::int64), in[0]);
       }},
      {"indices and running sums",
       {{5, 7}},
       [](const Tensors& in) {
         return in[0]
             .unfold(1, 3, 2)
             .index_select(0, Tensor::arange(4, {DType::int64, in[0].device()}))
             .cumsum(0);
       }},
      {"sampling from a grid",
       {images, {3, 2, 2, 2}},
       [](const Tensors& in) { return nn::grid_sample(in[0], in[1], {.mode = nn::Interpolation::bicubic}); }},
      {"noise", {{5, 7}}, [](const Tensors& in) { return in[0] * Tensor::randn_like(in[0]); }},
      {"softmax", {{6, 10}}, [](const Tensors& in) { return nn::softmax(in[0]); }},
      {"log-softmax of long rows", {{2, 9'001}}, [](const Tensors& in) { return nn::log_softmax(in[0]); }},
      {"causal attention",
       {{2, 4, 9, 16}, {2, 2, 9, 16}, {2, 2, 9, 16}},
       [](const Tensors& in) {
         return nn::scaled_dot_product_attention(in[0], in[1], in[2],
                                                 {.is_causal = true, .enable_gqa = true});
       }},
      {"attention with hidden keys",
       {{2, 2, 9, 16}, {2, 2, 9, 16}},
       [](const Tensors& in) {  // The first query sees no key.
         const Tensor sees = Tensor::ones({9, 9}, {.device = in[0].device()}).tril(-1).eq(1);
         return nn::scaled_dot_product_attention(in[0], in[1], in[1], {sees});
       }},
      {"attention with a bias, dropout",
       {{2, 2, 9, 6}, {2, 2, 7, 6}, {9, 7}},
       [](const Tensors& in) {
         return nn::scaled_dot_product_attention(in[0], in[1], in[1], {in[2], 0.25});
       }},
      {"probabilities' range",
       {{6, 10}, {6, 10}},
       [](const Tensors& in) { return nn::binary_cross_entropy(in[0].sigmoid(), in[1].sigmoid()); }},
      {"linear cross-entropy",
       {{6, 8}, {133, 8}},
       [](const Tensors& in) {
         return nn::linear_cross_entropy(in[0], in[1], Tensor::ones({6}, {DType::int64, in[0].device()}));
       }},
      {"cross-entropy",
       {{6, 10}},
       [](const Tensors& in) {
         return nn::cross_entropy(in[0], Tensor::ones({6}, {DType::int64, in[0].device()}));
       }},
  };
}

struct Outcome {
  Tensor result;
  double sum;         ///< Of the result's elements, with fixed weights.
  Tensors gradients;  ///< Of that sum.
};

Outcome differentiate(const Operation& operation, Tensors inputs, Device device, DType dtype) {
  for (Tensor& input : inputs)
    input = input.to(input.dim() == 1 ? DType::float32 : dtype).to(device).detach().requires_grad_();
  manual_seed(1);
  const Tensor result = operation.function(inputs).to(DType::float32);
  const Tensor sum = (result * draw(result.shape()).to(device)).sum();
  sum.backward();
  Outcome outcome{result.detach(), sum.item()};
  for (const Tensor& input : inputs) outcome.gradients.push_back(input.grad());
  return outcome;
}

/// Along its gradient, a function rises by the gradient's norm.
void check_slope(const Operation& operation, const Tensors& inputs, size_t which, const Tensor& gradient) {
  constexpr double step = 0.01;
  const double expected = norm(gradient);
  const auto sum_at = [&](double distance) {
    Tensors moved = inputs;
    moved[which] = inputs[which] + gradient * (distance / expected);
    return differentiate(operation, moved, Device::cpu, DType::float32).sum;
  };
  const double slope = (sum_at(step) - sum_at(-step)) / (2 * step);
  check(std::fabs(slope / expected - 1) < 0.05,
        "on the CPU, gradient {} has the norm {:.4g}, but the slope is {:.4g}", which, expected, slope);
}

void check_operation(const Operation& operation, Device device) {
  manual_seed(0);
  Tensors inputs;
  for (const Shape& shape : operation.shapes) inputs.push_back(draw(shape));
  const Outcome expected = differentiate(operation, inputs, Device::cpu, DType::float32);
  for (size_t which = 0; which < inputs.size(); ++which)
    check_slope(operation, inputs, which, expected.gradients[which]);

  for (const DType dtype : kPrecisions) {
    if (device == Device::cpu && dtype == DType::float32) continue;
    const Outcome outcome = differentiate(operation, inputs, device, dtype);
    check_close(fmt::format("the result in {}", to_string(dtype)), outcome.result, expected.result,
                tolerance_of(dtype));
    for (size_t which = 0; which < inputs.size(); ++which) {
      check_close(fmt::format("gradient {} in {}", which, to_string(dtype)), outcome.gradients[which],
                  expected.gradients[which], tolerance_of(dtype));
    }
  }
}

/// A certain flip, which has a plain formula.
void check_batches(Device device) {
  const Tensor images = ((draw({4, 3, 6, 6}) + 1) * 127).to(DType::uint8);
  Tensors columns;
  for (int column = 5; column >= 0; --column) columns.push_back(images.slice(3, column, column + 1));
  const Tensor expected = (cat(columns, 3) / 255 - 0.5) / 0.25;
  for (const DType dtype : kPrecisions) {
    data::Loader loader({images, Tensor::zeros({4}, {DType::int64})},
                        {{.batch_size = 4}, {{data::random_flip(1)}, {0.5}, {0.25}}, device, dtype});
    check_close(fmt::format("the batch in {}", to_string(dtype)), loader.next().images, expected,
                tolerance_of(dtype));
  }
  data::Loader blank({images, Tensor::zeros({4}, {DType::int64})},
                     {{.batch_size = 4}, {{data::cutout(12)}}, device});
  check_close("the erased batch", blank.next().images + 1, Tensor::ones_like(expected), 0);
  data::Loader of_tensors(data::tensor_dataset({{"x", expected}}),
                          {.sampling = {.batch_size = 4}, .device = device});
  check_close("the batch of tensors", of_tensors.next().images, expected, 0);
}

void check_choices(Device device) {
  const Tensor weights = Tensor::from({0, 0, 2, 0, 1, 0}, {2, 3}, {.device = device});
  check_close("the choices", weights.multinomial(2, true), Tensor::from({2, 2, 1, 1}, {2, 2}), 0);
  check_close("the order", weights.sort(1, true).indices, Tensor::from({2, 0, 1, 1, 0, 2}, {2, 3}), 0);
}

void check_average(Device device) {
  const Tensor first = draw({300});
  const Tensor weight = first.clone().to(device);
  optim::WeightAverage average({{"weight", weight}}, {.decay = 0.75});
  average.update();
  weight.add_(4);
  average.update();
  check_close("the average", average.averages()[0].tensor, first + 1, tolerance_of(DType::float32));
}

/// One clipped step of SGD, and one of Adam, which at first moves by the rate against the gradient's sign.
void check_optimizers(Device device) {
  const Tensor gradient = draw({300}) + 1.5;
  const auto update = [&](const auto& make_optimizer) {
    const Tensor weight = Tensor::zeros({300}, {.device = device, .requires_grad = true});
    auto optimizer = make_optimizer(weight);
    optimizer.set_lr(0.5);
    optimizer.set_max_grad_norm(1);
    weight.backward(gradient.to(device));
    optimizer.step();
    return weight.detach();
  };
  check_close("SGD's update", update([](const Tensor& weight) { return optim::SGD({weight}); }),
              gradient * (-0.5 / norm(gradient)), 1e-4);
  check_close("Adam's update", update([](const Tensor& weight) { return optim::Adam({weight}); }),
              Tensor::full({300}, -0.5), 1e-4);
}

void check_widening(Device device) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const Tensor narrow = draw({304}).to(dtype).to(device);
    const Tensor wide = Tensor::ones({304}, {.device = device});
    kernels::WidenGradients widen;
    widen.gradients.push_back({narrow.data(), dtype, wide.data<float>(), wide.numel(), true});
    kernels::run(device, widen);
    check_close(fmt::format("the gradient from {}", to_string(dtype)), wide, narrow.to(DType::float32) + 1,
                0);
  }
}

/// One rank's steps raise their flags along with their status, so check_status() may not get here.
void check_flags(Device device) {
  const Tensor sums = Tensor::ones({5}, {.device = device});
  const Tensor words = Tensor::from({0, 7}, {2}, {DType::int64, device});
  kernels::run(device, kernels::RaiseFlags{sums.data<kernels::StepSums>(), words.data<FaultWord>(),
                                           words[1].data<int32_t>()});
  check_close("the flags", sums, Tensor::from({1, 1, 1, 0, 1}, {5}), 0);
}

void check_graph() {
  const Tensor count = Tensor::zeros({8}, {.device = Device::cuda});
  const Tensor one = count + 1;
  const auto step = [&] { count.add_(one); };
  step();
  CapturedStep graph(step);
  graph.replay();
  graph.replay();
  check_close("the count of replays", count, Tensor::full({8}, 3), 0);
}

}  // namespace

void check_close(const std::string& what, const Tensor& result, const Tensor& expected, double tolerance) {
  const auto on_host = [](const Tensor& tensor) {
    return tensor.detach().to(Device::cpu).to(DType::float32);
  };
  const double error = norm(on_host(result) - on_host(expected)) / norm(on_host(expected));
  check(error <= tolerance, "{} has a relative error of {:.2g}, where {} is allowed", what, error, tolerance);
}

std::vector<Check> kernel_checks(Device device) {
  std::vector<Check> checks;
  for (const Operation& operation : operations())
    checks.push_back({operation.name, [=] { check_operation(operation, device); }});
  checks.push_back({"batches", [=] { check_batches(device); }});
  checks.push_back({"choices by weight", [=] { check_choices(device); }});
  checks.push_back({"optimizers", [=] { check_optimizers(device); }});
  checks.push_back({"an average of weights", [=] { check_average(device); }});
  checks.push_back({"16-bit gradients", [=] { check_widening(device); }});
  checks.push_back({"a step's flags", [=] { check_flags(device); }});
  if (device == Device::cuda) checks.push_back({"graph replay", check_graph});
  if constexpr (WICK_HAS_CUDA) {
    if (device == Device::cuda) std::ranges::move(cuda_checks(), std::back_inserter(checks));
  }
  return checks;
}

}  // namespace wick::tool
