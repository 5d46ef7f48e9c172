#include <cmath>

#include <wick/core/autocast.h>
#include <wick/core/random.h>
#include <wick/tests/layers/cases.h>
#include <wick/tests/layers/pytorch_results.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/operation_tests.h>
#include <wick/tests/support/seeded.h>

using namespace wick;
using test::kInfinity;
using test::kNaN;
using test::kPyTorch;

OPERATION_TESTS("convolutions and linear layers", test::product_operations, kPyTorch)
OPERATION_TESTS("activations and pools", test::epilogue_operations, kPyTorch)
OPERATION_TESTS("batch norms", test::batch_norm_operations, kPyTorch)
OPERATION_TESTS("operations within a sample", test::sample_operations, kPyTorch)
OPERATION_TESTS("losses against targets", test::target_operations, kPyTorch)
OPERATION_TESTS("composed operations", test::composed_operations, kPyTorch)
OPERATION_TESTS("softmaxes and losses", test::loss_operations, kPyTorch)

TEST_CASE("a GPU agrees with the CPU on more elements than its largest grid has threads") {
  NEEDS_CUDA();
  using Function = Tensor (*)(const Tensor&);
  const auto [name, function] = GENERATE(table<const char*, Function>({
      {"arithmetic", [](const Tensor& x) { return x * x[0][0]; }},
      {"flatten", [](const Tensor& x) { return x.flatten(1); }},
      {"sum", [](const Tensor& x) { return x.unsqueeze(0).expand({2, -1, -1, -1, -1}).sum(0); }},
      {"epilogue",
       [](const Tensor& x) {
         return nn::epilogue(x, {.activation = Activation::relu, .max_pool = {{2}}, .dropout = 0.5});
       }},
      {"avg_pool2d", [](const Tensor& x) { return nn::avg_pool2d(x, 1); }},
      {"batch_norm", [](const Tensor& x) { return nn::batch_norm(x, {.training = true}); }},
      {"softmax", [](const Tensor& x) { return nn::softmax(x.flatten(1)); }},
  }));
  CAPTURE(name);
  // An odd number of channels keeps each thread to one element at a time.
  const int64_t threads = int64_t{32} * 256 * gpu_info().multiprocessors;
  const Tensor values = test::seeded({threads / 36 + 5'000, 9, 2, 2}, 1, {.layout = Layout::channels_last});
  const auto run = [&, call = function](Device device) {
    manual_seed(1);
    const Tensor x = values.to(device).detach().requires_grad_();
    const Tensor y = call(x);
    y.backward(y.detach().abs());
    return std::pair{y, x.grad()};
  };
  const auto [output, gradient] = run(Device::cuda);
  const auto [cpu_output, cpu_gradient] = run(Device::cpu);
  CHECK(test::close(output, cpu_output));
  CHECK(test::close(gradient, cpu_gradient));
}

TEST_CASE("batch_norm keeps its precision far from zero") {
  const Device device = EACH_DEVICE();
  // Few rows, and enough of them to be shared among threads and blocks; scalar and vector channels.
  const auto [repeats, channels] =
      GENERATE(table<int64_t, int64_t>({{1, 1}, {1, 8}, {4'000, 3}, {2'000, 8}}));
  CAPTURE(device, repeats, channels);
  const auto rows = [&, shape = Shape{repeats, 3, channels}](const std::vector<double>& three) {
    return Tensor::from(three, {3, 1}, {.device = device}).expand(shape).reshape({-1, shape[2]});
  };
  const Tensor normalized = nn::batch_norm(rows({9'999, 10'000, 10'001}), {.training = true});
  const double spread = 1 / std::sqrt(2. / 3 + 1e-5);
  CHECK(test::close(normalized, rows({-spread, 0, spread}), {.absolute = 1e-4}));
}

TEST_CASE("max_pool2d lets NaN through, and gives a tie's gradient to its first element") {
  const TensorOptions options{.device = EACH_DEVICE(), .requires_grad = true};
  const Tensor windows = Tensor::from(
      {1, 2, kNaN, 3, -kInfinity, -kInfinity, -kInfinity, -kInfinity, 5, 5, 5, 5}, {3, 1, 2, 2}, options);
  const Tensor pooled = nn::max_pool2d(windows, 2);
  CHECK(test::equal(pooled, {kNaN, -kInfinity, 5}));
  pooled.sum().backward();
  CHECK(test::equal(windows.grad(), {0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 0, 0}));
}

TEST_CASE("under autocast, softmaxes and losses are float32") {
  const Device device = EACH_DEVICE();
  const DType dtype = GENERATE(DType::float16, DType::bfloat16);
  const Tensor logits = test::seeded({3, 10}, 1, {.dtype = dtype, .device = device});
  const Tensor labels = Tensor::from({1, 9, 0}, {3}, {.dtype = DType::int64, .device = device});
  const Tensor exact = logits.to(DType::float32);
  const Autocast autocast(dtype);
  CHECK(test::equal(nn::softmax(logits), nn::softmax(exact)));
  CHECK(test::equal(nn::log_softmax(logits), nn::log_softmax(exact)));
  CHECK(test::equal(nn::cross_entropy(logits, labels), nn::cross_entropy(exact, labels)));
}

TEST_CASE("an activation works in a temporary's memory, and never in that of a tensor with another handle") {
  const TensorOptions options{.device = EACH_DEVICE()};
  Tensor temporary = Tensor::from({-1, 2}, {2}, options);
  const void* memory = temporary.data();
  const Tensor result = nn::relu(std::move(temporary));
  CHECK(result.data() == memory);

  const Tensor kept = Tensor::from({-1, 2, -3}, {3}, options);
  CHECK(test::equal(nn::relu(kept.slice(0, 0, 2)), {0, 2}));
  CHECK(test::equal(nn::relu(kept.detach()), {0, 2, 0}));
  CHECK(test::equal(kept, {-1, 2, -3}));
  CHECK(test::equal(nn::relu(Tensor::full({1}, 2, options).expand({3})), {2, 2, 2}));

  std::vector<float> borrowed{-1, 2};
  CHECK(test::equal(nn::relu(Tensor::wrap(borrowed.data(), {2})), {0, 2}));
  CHECK(borrowed[0] == -1);

  // exp() has saved its result for backward.
  const Tensor leaf = Tensor::from({0, 2}, {2}, options).requires_grad_();
  nn::relu6(leaf.exp()).sum().backward();
  CHECK(test::equal(leaf.grad(), {1, 0}));
}

TEST_CASE("wrong arguments to convolutions and linear layers are named") {
  const Tensor images = Tensor::zeros({2, 4, 5, 5});
  const Tensor weight = Tensor::zeros({6, 4, 3, 3});
  CHECK_ERROR(nn::conv2d(images, Tensor::zeros({6, 1, 3, 3})), "conv2d", "[2, 4, 5, 5]", "[6, 1, 3, 3]");
  CHECK_ERROR(nn::conv2d(Tensor::zeros({2, 4}), weight), "conv2d", "[2, 4]");
  CHECK_ERROR(nn::conv2d(images, Tensor::zeros({6, 4})), "conv2d", "[6, 4]");
  CHECK_ERROR(nn::conv2d(images, weight, Tensor::zeros({5})), "bias", "[5]");
  CHECK_ERROR(nn::conv2d(images, weight, {}, {.stride = 2, .dilation = 3}), "conv2d", "[2, 4, 5, 5]");
  CHECK_ERROR(nn::conv2d(images, weight, {}, {.stride = 0}), "conv2d", "stride");
  CHECK_ERROR(nn::conv2d(images, weight, {}, {.padding = -1}), "conv2d", "padding");
  CHECK_ERROR(nn::conv2d(images, weight, {}, {.dilation = 0}), "conv2d", "dilation");
  CHECK_ERROR(nn::conv2d(images, weight, {}, {.groups = 0}), "conv2d", "groups");
  CHECK_ERROR(nn::conv2d(images, Tensor::zeros({6, 1, 3, 3}), {}, {.groups = 4}), "conv2d", "groups");
  CHECK_ERROR(nn::conv2d(images.to(DType::uint8), weight), "conv2d", "uint8");
  CHECK_ERROR(nn::conv2d(images.to(DType::float16), weight), "conv2d", "float16", "float32");
  CHECK_ERROR(nn::linear(Tensor::zeros({2, 7}), Tensor::zeros({3, 8})), "linear", "[2, 7]", "[3, 8]");
  CHECK_ERROR(nn::linear(Tensor::zeros({}), Tensor::zeros({3, 1})), "linear", "scalar");
  CHECK_ERROR(nn::linear(Tensor::zeros({2, 8}), Tensor::zeros({3, 8}), Tensor::zeros({8})), "bias", "[8]");
}

TEST_CASE("wrong arguments to pools, activations and dropout are named") {
  const Tensor images = Tensor::zeros({2, 4, 5, 5});
  CHECK_ERROR(nn::max_pool2d(Tensor::zeros({2, 4}), 2), "max_pool2d", "[2, 4]");
  CHECK_ERROR(nn::max_pool2d(images, 6), "max_pool2d", "[2, 4, 5, 5]");
  CHECK_ERROR(nn::max_pool2d(images, 0), "max_pool2d");
  CHECK_ERROR(nn::max_pool2d(images, 2, {.padding = 2}), "max_pool2d", "padding");
  CHECK_ERROR(nn::avg_pool2d(images, 2, {.stride = 0}), "avg_pool2d", "stride");
  CHECK_ERROR(nn::avg_pool2d(images.to(DType::int64), 2), "avg_pool2d", "int64");
  CHECK_ERROR(nn::adaptive_avg_pool2d(images, -1), "adaptive_avg_pool2d", "-1");
  CHECK_ERROR(nn::adaptive_avg_pool2d(Tensor::zeros({2, 4, 0, 5}), 1), "adaptive_avg_pool2d", "[2, 4, 0, 5]");
  CHECK_ERROR(nn::gelu(images.to(DType::int64)), "int64");
  CHECK_ERROR(nn::dropout(images, 1.5), "dropout", "1.5");
  CHECK_ERROR(nn::dropout(images, -0.5, false), "dropout", "-0.5");
  CHECK_ERROR(nn::dropout(images, kNaN), "dropout", "nan");
  CHECK_ERROR(nn::epilogue(images, {.bias = Tensor::zeros({5})}), "bias", "[5]");
}

TEST_CASE("wrong arguments to batch_norm are named") {
  const Tensor values = Tensor::zeros({2, 4});
  const Tensor four = Tensor::ones({4});
  CHECK_ERROR(nn::batch_norm(four, {.training = true}), "batch_norm", "[4]");
  CHECK_ERROR(nn::batch_norm(values, {.weight = Tensor::ones({3}), .training = true}), "weight", "[3]");
  CHECK_ERROR(nn::batch_norm(values, {four.to(DType::float16), four}), "running_mean", "float16");
  CHECK_ERROR(nn::batch_norm(values, {four, four, Tensor::zeros({}), {}, {}, true}), "num_batches_tracked");
  CHECK_ERROR(nn::batch_norm(values, {.training = false}), "batch_norm", "running");
  CHECK_ERROR(nn::batch_norm(values, {.training = true, .residual = four}), "residual", "[4]");
}

TEST_CASE("training batch_norm on one value per channel is an error that changes nothing") {
  const TensorOptions options{.device = EACH_DEVICE()};
  const Tensor mean = Tensor::ones({4}, options);
  CHECK_ERROR(nn::batch_norm(Tensor::zeros({1, 4}, options), {mean, mean.clone(), {}, {}, {}, true}),
              "per channel");
  CHECK(test::equal(mean, {1, 1, 1, 1}));
}

TEST_CASE("wrong arguments to losses are named") {
  const Tensor scores = Tensor::zeros({2, 4});
  const Tensor labels = Tensor::zeros({2}, {.dtype = DType::int64});
  CHECK_ERROR(nn::softmax(scores, 2), "softmax", "2");
  CHECK_ERROR(nn::softmax(scores.unsqueeze(0)), "name the dimension");
  CHECK_ERROR(nn::log_softmax(labels), "softmax", "int64");
  CHECK_ERROR(nn::cross_entropy(scores, labels.slice(0, 1)), "cross_entropy", "[2, 4]", "[1]");
  CHECK_ERROR(nn::cross_entropy(scores, Tensor::zeros({2})), "cross_entropy", "int64", "float32");
  CHECK_ERROR(nn::nll_loss(Tensor::zeros({2}), labels), "nll_loss", "[2]");
  CHECK_ERROR(nn::cross_entropy(scores, labels, {.label_smoothing = 1.5}), "smoothing", "1.5");
  CHECK_ERROR(nn::cross_entropy(scores, labels, {.loss_and_correct = Tensor::zeros({2})}), "loss_and_correct",
              "[2]");
}

TEST_CASE("a label out of range is named, and the next loss works") {
  const Device device = EACH_DEVICE();
  const auto function = GENERATE(nn::cross_entropy, nn::nll_loss);
  const auto loss = [&](double label) {
    const Tensor labels = Tensor::from({1, label}, {2}, {.dtype = DType::int64, .device = device});
    return function(Tensor::zeros({2, 17}, {.device = device}), labels, {}).item();
  };
  CHECK_ERROR(loss(17), "label", "17");
  CHECK_ERROR(loss(-3), "label", "-3", "17");
  CHECK_ERROR(loss(0x1p40), "label");
  CHECK(std::isfinite(loss(16)));
}

TEST_CASE("layers name tensors on different devices") {
  NEEDS_CUDA();
  const Tensor images = Tensor::zeros({2, 4, 5, 5}, {.device = Device::cuda});
  const Tensor scores = images.flatten(1);
  const Tensor labels = Tensor::zeros({2}, {.dtype = DType::int64});
  CHECK_ERROR(nn::conv2d(images, Tensor::zeros({6, 4, 3, 3})), "conv2d", "cuda", "cpu");
  CHECK_ERROR(nn::linear(scores, scores, Tensor::zeros({2})), "cuda", "cpu");
  CHECK_ERROR(nn::batch_norm(images, {.weight = Tensor::ones({4}), .training = true}), "cuda", "cpu");
  CHECK_ERROR(nn::cross_entropy(scores, labels), "cross_entropy", "cuda", "cpu");
}

TEST_CASE("the average of a million pixels keeps its digits") {
  const Device device = EACH_DEVICE();
  // One window over all, windows that overlap, and a single row.
  const auto [height, width, outputs] =
      GENERATE(table<int64_t, int64_t, int>({{1000, 1000, 1}, {1001, 501, 2}, {1, 500'000, 1}}));
  const Tensor x = Tensor::full({1, 1, height, width}, 0.1, {.device = device});
  CHECK(test::close(nn::adaptive_avg_pool2d(x, outputs), std::vector(size_t{1} * outputs * outputs, 0.1),
                    {.relative = 4e-6}));
}
