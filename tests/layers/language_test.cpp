#include <cmath>
#include <vector>

#include <wick/core/autocast.h>
#include <wick/core/autograd.h>
#include <wick/core/ops/attention.h>
#include <wick/core/ops/functional.h>
#include <wick/core/ops/head.h>
#include <wick/core/random.h>
#include <wick/layers/models/gpt2.h>
#include <wick/layers/sampling.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/seeded.h>
#include <wick/tests/support/strict.h>

using namespace wick;

namespace {

Tensor random_labels(int64_t classes, const Shape& shape, Device device) {
  return Tensor::randint(0, classes, shape).to(device);
}

/// The value and the gradients, with weights on the value's elements.
std::vector<Tensor> value_and_gradients(const Tensor& value, const std::vector<Tensor>& inputs) {
  const Tensor weights = test::seeded(value.shape(), 9, {.device = value.device()});
  std::vector<Tensor> results = autograd::grad((value * weights).sum(), inputs);
  results.push_back(value.detach());
  return results;
}

models::Gpt2 small_gpt2(Device device) {
  manual_seed(3);
  models::Gpt2 model =
      models::gpt2({.layers = 2, .heads = 2, .features = 16, .context = 12, .vocabulary = 37});
  for (const Tensor& parameter : model.parameters()) parameter.detach().normal_(0, 0.4);
  model.to(device);
  return model;
}

}  // namespace

TEST_CASE("linear_cross_entropy equals its two parts, however it is cut into chunks", "[sweep]") {
  const Device device = EACH_DEVICE();
  const test::Strict strict;
  for (int round = 0; round < test::sweep_rounds(40); ++round) {
    CAPTURE(round);
    test::Dice dice(round);
    manual_seed(round);
    const int64_t rows = dice.between(1, 20), features = dice.between(1, 9);
    const int64_t classes = dice.one_in(8) ? dice.between(4'000, 9'000) : dice.between(1, 200);
    std::vector<Tensor> in{Tensor::randn({rows, features}), Tensor::randn({classes, features}),
                           Tensor::randn({classes})};
    for (Tensor& each : in) each = each.to(device).requires_grad_();
    const Tensor labels = random_labels(classes, {rows}, device);
    const nn::LinearLossOptions options{
        in[2],
        dice.among({nn::Reduction::mean, nn::Reduction::sum, nn::Reduction::none, nn::Reduction::batchmean}),
        dice.among({0.0, 0.2}),
        dice.among<int64_t>({nn::kIgnoreNothing, static_cast<int64_t>(labels[0].item())}),
        dice.between(0, 7)};
    const std::vector<Tensor> fused =
        value_and_gradients(nn::linear_cross_entropy(in[0], in[1], labels, options), in);
    const std::vector<Tensor> parts = value_and_gradients(
        nn::cross_entropy(nn::linear(in[0], in[1], in[2]), labels,
                          {options.reduction, options.label_smoothing, options.ignore_index}),
        in);
    for (size_t i = 0; i < fused.size(); ++i)
      CHECK(test::close(fused[i], parts[i], {.relative = 1e-4, .absolute = 3e-5}));
  }
}

TEST_CASE("linear_cross_entropy holds only a chunk's logits, and names what is wrong") {
  const Device device = EACH_DEVICE();
  const Tensor x = Tensor::zeros({512, 2}, {.device = device, .requires_grad = true});
  const Tensor weight = Tensor::zeros({4'001, 2}, {.device = device, .requires_grad = true});
  const Tensor labels = Tensor::full({512}, 4'000, {DType::int64, device});
  nn::linear(x, weight).sum().backward();  // Whatever a first product keeps exists from here on.
  set_memory_limit(device, memory_allocated(device) + (6 << 20));
  const auto loss = [&](int64_t chunk) {
    return nn::linear_cross_entropy(x, weight, labels, {.chunk_rows = chunk}).item();
  };
  CHECK_THROWS_AS(loss(512), OutOfMemory);
  CHECK_NOTHROW(loss(16));
  set_memory_limit(device);
  CHECK(std::abs(loss(16) - std::log(4'001)) < 1e-5);

  // A label among the padded classes is out of range too.
  CHECK_ERROR(nn::linear_cross_entropy(x, weight, labels + 1).item(), "label", "4001");
  CHECK_ERROR(nn::linear_cross_entropy(x, weight, labels.slice(0, 1)), "[512]", "[511]");
  CHECK_ERROR(nn::linear_cross_entropy(x, weight.transpose(0, 1), labels), "[2, 4001]");
  CHECK_ERROR(nn::linear_cross_entropy(x, weight, labels, {.bias = x}), "bias");
  CHECK_ERROR(loss(-1), "chunk_rows");
}

TEST_CASE("linear_logits keeps the digits that 16 bits would lose") {
  const TensorOptions options{.device = EACH_DEVICE()};
  const Autocast autocast(DType::float16);
  const Tensor logits = nn::linear_logits(Tensor::from({4096, 1}, {1, 1, 2}, options),
                                          Tensor::from({1, 1, 1, 0.5}, {2, 2}, options));
  CHECK(test::equal(logits, Tensor::from({4097, 4096.5}, {1, 1, 2}, options)));
}

TEST_CASE("attention's gradients are right for the thirds of any tensor") {
  const Device device = EACH_DEVICE();
  const test::Strict strict;
  const int dim = GENERATE(0, 1, 2, 3);
  const bool has_gaps = GENERATE(false, true), is_turned = GENERATE(false, true);
  CAPTURE(dim, has_gaps, is_turned);
  Shape shape{2, 3, 5, 4};
  shape[dim] *= has_gaps ? 4 : 3;
  const Tensor whole = test::seeded(shape, 1, {.device = device}).requires_grad_();
  const auto attend = [&](bool copies) {
    std::vector<Tensor> parts = whole.chunk(has_gaps ? 4 : 3, dim);
    for (Tensor& part : parts) part = (copies ? part.clone() : part).transpose(1, is_turned ? 2 : 1);
    return value_and_gradients(nn::scaled_dot_product_attention(parts[0], parts[1], parts[2]), {whole})[0];
  };
  CHECK(test::close(attend(false), attend(true)));
}

TEST_CASE("GPT-2's cache and its fused loss agree with its plain logits") {
  const Device device = EACH_DEVICE();
  const test::Strict strict;
  models::Gpt2 model = small_gpt2(device);
  const Tensor tokens = random_labels(37, {2, 12}, device), next = random_labels(37, {2, 12}, device);
  const Tensor logits = model(tokens);
  const test::Tolerance allowed{.relative = 1e-4, .absolute = 2e-5};

  models::Gpt2::Cache cache;
  for (int64_t end = 0; const Tensor& part : tokens.split({2, 1, 4, 1, 1, 3}, 1))
    CHECK(test::close(model.next_logits(part, cache), logits.select(1, (end += part.size(1)) - 1), allowed));
  CHECK_ERROR(model.next_logits(tokens.slice(1, 0, 1), cache), "13 tokens", "context of 12");

  // The table's gradient has a part from each of its two uses, and backward adds to it twice.
  const std::vector<Tensor> parameters = model.parameters();
  const std::vector<Tensor> expected =
      autograd::grad(nn::cross_entropy(logits.transpose(1, 2), next), parameters);
  for (int pass = 0; pass < 2; ++pass) model.loss(tokens, next, {.chunk_rows = 5}).backward(0.5);
  for (size_t i = 0; i < parameters.size(); ++i)
    CHECK(test::close(parameters[i].grad(), expected[i], allowed));
}

TEST_CASE("tokens are drawn as the temperature, top-k and top-p say") {
  const Device device = EACH_DEVICE();
  constexpr int64_t draws = 4'000;
  const Tensor logits =
      Tensor::from({0.1, 0.4, 0, 0.3, 0.2}, {1, 5}, {.device = device}).log().expand({draws, 5});
  const auto [options, weights] = GENERATE(table<nn::SamplingOptions, std::vector<double>>({
      {{}, {1, 4, 0, 3, 2}},
      {{.temperature = 0.5}, {1, 16, 0, 9, 4}},
      {{.temperature = 0}, {0, 1, 0, 0, 0}},
      {{.temperature = 1e-300}, {0, 1, 0, 0, 0}},
      {{.top_k = 3}, {0, 4, 0, 3, 2}},
      {{.top_k = 9, .top_p = 0.65}, {0, 4, 0, 3, 0}},
      {{.top_k = 2, .top_p = 0.5}, {0, 1, 0, 0, 0}},
      {{.top_p = 0}, {0, 1, 0, 0, 0}},
  }));
  manual_seed(0);
  const Tensor expected = Tensor::from(weights, {5});
  const Tensor shares = nn::one_hot(nn::sample_tokens(logits, options), 5).sum(0).to(Device::cpu) / draws;
  CHECK(test::close(shares, expected / expected.sum(), {.relative = 0.2}));
  CHECK_ERROR(nn::sample_tokens(logits, {.top_p = 1.5}), "top_p", "1.5");
}
