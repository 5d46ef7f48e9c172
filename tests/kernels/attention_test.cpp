#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include <wick/core/autograd.h>
#include <wick/core/captured_step.h>
#include <wick/core/generator.h>
#include <wick/core/ops/attention.h>
#include <wick/core/random.h>
#include <wick/kernels/attention/cuda.h>
#include <wick/kernels/runtime/context.h>
#include <wick/layers/functional.h>
#include <wick/tests/kernels/plain_attention.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/devices.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/errors.h>

namespace wick {
namespace {

using nn::scaled_dot_product_attention;
using test::seeded;

/// For a scope, the CPU has so many threads, and the GPU's blocks have about so many queries.
class Split {
 public:
  Split(int threads, int64_t queries) {
    set_num_threads(threads);
    context().state<kernels::attention::BlockSize>() = {0, queries};
  }
  ~Split() {
    set_num_threads(threads_);
    context().state<kernels::attention::BlockSize>() = {};
  }
  Split(const Split&) = delete;
  Split& operator=(const Split&) = delete;

 private:
  int threads_ = num_threads();
};

/// Seeded values in any of the layouts that heads come in.
Tensor any_heads(test::Dice& dice, const Shape& shape, const TensorOptions& options) {
  const auto [b, h, n, e] = std::array{shape[0], shape[1], shape[2], shape[3]};
  const auto seed = static_cast<uint32_t>(dice.between(0, 1'000'000));
  switch (dice.between(0, 11)) {
    case 0: return seeded({b, h, e, n}, seed, options).transpose(2, 3);
    case 1: return seeded({b, h, n, e + 1}, seed, options).slice(3, 1, e + 1);
    case 2:
    case 3: return seeded({n, b, h, e}, seed, options).permute({1, 2, 0, 3});
    case 4:
    case 5:
    case 6: return seeded({b, n, 2, h, e}, seed, options).select(2, 1).transpose(1, 2);
    default: return seeded(shape, seed, options);
  }
}

/// Draws a problem of up to `longest` queries and keys, and compares all its results with the plain loops'.
void check_random_attention(uint32_t seed, Device device, int longest) {
  test::Dice dice(seed);
  const TensorOptions options{dice.among({DType::float32, DType::float16, DType::bfloat16}), device};
  const bool is_long = dice.one_in(4);
  const auto length = [&] { return is_long ? dice.between(longest / 3, longest) : dice.between(0, 40); };
  const bool is_odd = dice.one_in(device == Device::cpu ? 2 : 4);  // cuDNN takes multiples of 8.
  const auto width = [&] { return is_odd ? dice.between(0, 19) : 8 * dice.between(1, is_long ? 2 : 9); };
  const int64_t batch = is_long ? 1 : dice.one_in(30) ? 0 : dice.between(1, 3);
  const int64_t key_heads = dice.between(1, is_long ? 2 : 3);
  const int64_t heads = key_heads * dice.among({1, 1, 2});
  const int64_t queries = length();
  const int64_t keys = dice.one_in(3) ? queries : length();
  const int64_t features = width();
  const int64_t value_features = dice.one_in(2) ? features : width();
  const int64_t key_batch = dice.one_in(8) ? 1 : batch;
  std::vector<Tensor> inputs{any_heads(dice, {batch, heads, queries, features}, options),
                             any_heads(dice, {key_batch, key_heads, keys, features}, options),
                             any_heads(dice, {key_batch, key_heads, keys, value_features}, options)};
  nn::AttentionOptions given{.dropout_p = dice.one_in(4) ? 0.25 : 0,
                             .is_causal = dice.one_in(2),
                             .scale = dice.among({0.25, 1.0, -0.5}),
                             .enable_gqa = heads != key_heads};

  Shape mask_shape{batch, heads, queries, keys};
  for (int64_t& size : mask_shape) size = dice.one_in(3) ? 1 : size;
  const Tensor drawn = any_heads(dice, mask_shape, {dice.among({options.dtype, DType::float32}), device});
  const double share = dice.among({-0.8, 0.0, 0.9});
  Tensor terms = Tensor::zeros({1, 1, 1, 1});
  const int mask_kind = dice.between(0, 2);
  if (mask_kind == 1) {
    given.attn_mask = drawn.gt(share);
    terms = where(given.attn_mask, 0, -INFINITY);
  } else if (mask_kind == 2) {
    terms = given.attn_mask = inputs.emplace_back(where(drawn.gt(share), drawn * 3, -INFINITY));
  }
  for (Tensor& input : inputs) input.requires_grad_();
  const Tensor gradient = any_heads(dice, {batch, heads, queries, value_features}, options);
  const int threads = dice.between(1, 5);
  const Split split(threads, dice.between(is_long ? 50 : 5, 60));
  const bool spelled_out = !is_long && dice.one_in(5);
  INFO(fmt::format("seed {}: {} {} {} {}, mask {} of {}, dropout {}, causal {}, {} threads, spelled out {}",
                   seed, to_string(options.dtype), inputs[0].shape(), inputs[1].shape(), inputs[2].shape(),
                   mask_kind, mask_shape, given.dropout_p, given.is_causal, threads, spelled_out));

  manual_seed(seed);
  const Tensor ones = Tensor::ones({batch, heads, queries, round_up(keys, 8)});
  // With four dimensions, dropout would count the elements channels-last.
  const Tensor factors = nn::dropout(ones.flatten(1), given.dropout_p).view(ones.shape());
  const auto expected = test::PlainAttention{inputs[0], inputs[1], inputs[2],    terms,
                                             factors,   gradient,  *given.scale, given.is_causal}
                            .compute();
  manual_seed(seed);
  std::vector<Tensor> results{scaled_dot_product_attention(inputs[0], inputs[1], inputs[2], given)};
  REQUIRE(results[0].shape() == gradient.shape());
  for (const Tensor& each :
       autograd::grad(results[0], inputs, {.gradient = gradient, .create_graph = spelled_out}))
    results.push_back(each);
  for (size_t i = 0; i < results.size(); ++i) {
    // Sums cancel, so an error is measured by the tensor's largest element, or by its terms' size of about 1.
    double size = 1;
    for (const double value : expected[i]) size = std::max(size, std::abs(value));
    const double error = options.dtype == DType::float32 ? 1e-5 : 4 * test::rounding_error(options.dtype);
    INFO("result " << i);
    std::vector<double> bounds(expected[i].size(), error * size);
    // A mask's gradient sums the rounding of many outputs, even where it is itself 0.
    for (size_t j = 0; i == 4 && j < bounds.size(); ++j)
      bounds[j] += test::rounding_error(options.dtype) * expected[5][j];
    CHECK(test::within(results[i], expected[i], bounds));
  }
}

TEST_CASE("attention on the CPU agrees with plain loops", "[simd]") {
  for (int seed = 0; seed < test::sweep_rounds(120); ++seed) check_random_attention(seed, Device::cpu, 600);
}

TEST_CASE("attention on a GPU agrees with plain loops") {
  for (int seed = 0; seed < test::sweep_rounds(80) && cuda_available(); ++seed)
    check_random_attention(seed, Device::cuda, 280);
}

TEST_CASE("attention's threads give the same sums each time", "[simd]") {
  const Split split(4, 128);
  const Tensor x = seeded({1, 1, 800, 8}, 1).requires_grad_();
  const auto gradient = [&] {
    return autograd::grad(scaled_dot_product_attention(x, x, x, {.is_causal = true}).square().sum(), {x})[0];
  };
  const Tensor first = gradient();
  for (int repeat = 0; repeat < 3; ++repeat) CHECK(test::equal(gradient(), first));
}

TEST_CASE("attention takes any number of leading dimensions, and broadcasts them") {
  const TensorOptions options{.device = EACH_DEVICE()};
  struct Shapes {
    Shape query, key, mask;
  };
  for (const Shapes& each : {Shapes{{3, 4}, {5, 4}, {5}},
                             {{2, 3, 4}, {5, 4}, {2, 1, 5}},
                             {{3, 4}, {2, 1, 5, 4}, {6, 3, 5}},
                             {{2, 3, 2, 3, 4}, {2, 1, 2, 5, 4}, {3, 1, 3, 5}},
                             {{1, 2, 1, 2, 3, 4}, {2, 1, 3, 1, 5, 4}, {}}}) {
    const std::vector<Tensor> in{seeded(each.query, 1, options).requires_grad_(),
                                 seeded(each.key, 2, options).requires_grad_(),
                                 seeded(each.mask, 3, options).requires_grad_()};
    const Tensor fused = scaled_dot_product_attention(in[0], in[1], in[1], {in[2]});
    const Tensor plain = matmul(nn::softmax(matmul(in[0], in[1].transpose(-1, -2)) / 2 + in[2], -1), in[1]);
    CHECK(test::close(fused, plain));
    const std::vector<Tensor> expected = autograd::grad(plain.square().sum(), in);
    const std::vector<Tensor> actual = autograd::grad(fused.square().sum(), in);
    for (size_t i = 0; i < in.size(); ++i) CHECK(test::close(actual[i], expected[i], {1e-4, 1e-5}));
  }

  const Tensor query = seeded({2, 3, 6, 3, 4}, 1, options);
  const Tensor key = seeded({2, 3, 2, 5, 4}, 2, options);
  const auto repeated = [](const Tensor& heads) {
    return heads.unsqueeze(3).expand({-1, -1, -1, 6 / heads.size(2), -1, -1}).flatten(2, 3);
  };
  for (const Tensor& value : {key + 1, seeded({2, 1, 3, 5, 4}, 3, options)}) {
    CHECK(test::close(scaled_dot_product_attention(query, key, value, {.enable_gqa = true}),
                      scaled_dot_product_attention(query, repeated(key), repeated(value))));
  }
  CHECK_ERROR(scaled_dot_product_attention(query, key, key), "attention", "[2, 3, 6]", "[2, 3, 2]");
  CHECK_ERROR(scaled_dot_product_attention(key, key, key, {Tensor::ones({5, 4}, options)}), "mask [5, 4]",
              "5 keys");
}

TEST_CASE("a query that a huge penalty leaves all its keys weights them evenly, in backward too") {
  const TensorOptions options{GENERATE(DType::float32, DType::bfloat16), EACH_DEVICE()};
  const Tensor x = seeded({1, 1, 4, 8}, 1, options);
  const Tensor value = seeded({1, 1, 4, 8}, 2, options).requires_grad_();
  scaled_dot_product_attention(x, x, value, {Tensor::full({4}, -3e38, options)}).sum().backward();
  CHECK(test::equal(value.grad(), Tensor::ones_like(x)));
}

TEST_CASE("attention copies no heads, and its result may be changed in place") {
  const Tensor tokens = seeded({2, 5, 3, 4, 8}, 1, {.device = EACH_DEVICE()}).requires_grad_();
  const auto attend = [&] {
    const auto heads = [&](int part) { return tokens.select(2, part).transpose(1, 2); };
    return scaled_dot_product_attention(heads(0), heads(1), heads(2));
  };
  CHECK(attend().transpose(1, 2).is_contiguous());
  CHECK(test::close(autograd::grad(attend().add_(5).sum(), {tokens})[0],
                    autograd::grad(attend().sum(), {tokens})[0]));
}

TEST_CASE("attention's memory is linear in the length") {
  const Device device = EACH_DEVICE();
  const Split split(2, 16);
  const Tensor x =
      seeded({1, 1, device == Device::cpu ? 2048 : 512, 8}, 1, {.device = device}).requires_grad_();
  const auto step = [](const Tensor& in) {
    scaled_dot_product_attention(in, in, in, {.dropout_p = 0.5, .is_causal = true}).sum().backward();
  };
  step(x.slice(2, 0, 2));  // The libraries take their workspaces.
  set_memory_limit(device, memory_allocated(device) + x.size(2) * x.size(2) * sizeof(float) / 2);
  CHECK_NOTHROW(step(x));
  set_memory_limit(device);
}

TEST_CASE("attention's dropout doesn't depend on the number of ranks") {
  const Tensor x = seeded({4, 2, 5, 8}, 1, {.device = EACH_DEVICE()});
  const auto attend = [](const Tensor& in) {
    manual_seed(3);
    return scaled_dot_product_attention(in, in, in, {.dropout_p = 0.5});
  };
  const Tensor whole = attend(x);
  generator().rank = 1;
  generator().ranks = 2;
  const Tensor share = attend(x.slice(0, 1, 4, 2));
  generator().rank = 0;
  generator().ranks = 1;
  CHECK(test::equal(share, whole.slice(0, 1, 4, 2)));
}

TEST_CASE("a captured attention replays, and draws anew") {
  if (!cuda_available()) return;
  const double dropout = GENERATE(0.0, 0.5);
  const Tensor x = seeded({2, 2, 5, 8}, 1, {DType::float16, Device::cuda}).requires_grad_();
  const Tensor sum = Tensor::zeros(x.shape(), {.device = Device::cuda});
  const auto step = [&] {
    const Tensor y = scaled_dot_product_attention(x, x, x, {.dropout_p = dropout, .is_causal = true});
    sum.add_(autograd::grad(y.sum(), {x})[0]);
  };
  manual_seed(1);
  for (int repeat = 0; repeat < 3; ++repeat) step();
  const Tensor expected = sum.clone();
  sum.zero_();
  manual_seed(1);
  step();
  CapturedStep graph(step);
  graph.replay();
  graph.replay();
  CHECK(test::close(sum, expected, test::tolerance(DType::float16)));
}

}  // namespace
}  // namespace wick
