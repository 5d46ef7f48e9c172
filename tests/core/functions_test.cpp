// What the tables of cases can't show: whole ranges, noise, errors and dtypes.
#include <bit>
#include <cmath>

#include <wick/core/autocast.h>
#include <wick/core/autograd.h>
#include <wick/core/captured_step.h>
#include <wick/core/generator.h>
#include <wick/core/linalg.h>
#include <wick/core/random.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/seeded.h>

namespace wick::test::functions {
namespace {

TEST_CASE("the mathematical functions are exact to a few roundings, over all of float32's range", "[sweep]") {
  struct Row {
    const char* name;
    Tensor (Tensor::*ours)() const;
    double (*exact)(double);
  };
  const Row table[] = {{"log", &Tensor::log, std::log},       {"log1p", &Tensor::log1p, std::log1p},
                       {"expm1", &Tensor::expm1, std::expm1}, {"sin", &Tensor::sin, std::sin},
                       {"cos", &Tensor::cos, std::cos},       {"erf", &Tensor::erf, std::erf},
                       {"tanh", &Tensor::tanh, std::tanh}};
  std::vector<double> values{0, 1, -1, INFINITY, -INFINITY, NAN, 1e-44, M_PI, M_PI_2};
  for (int i = 0; i < sweep_rounds(4000); ++i)
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(seeded_bits(1, i))));
  std::ranges::copy(seeded_values(sweep_rounds(4000), 2, -4, 4), std::back_inserter(values));
  const Tensor x = Tensor::from(values, {std::ssize(values)}, {.device = EACH_DEVICE()});
  for (const Row& row : table) {
    CAPTURE(row.name);
    std::vector<double> expected = x.to_vector();
    for (double& value : expected) value = static_cast<float>(row.exact(value));
    CHECK(close((x.*row.ours)(), expected, {6e-7, 1e-44}));
  }
}

TEST_CASE("sequences have PyTorch's values and dtypes") {
  const Device device = EACH_DEVICE();
  CHECK(equal(Tensor::arange(3), Tensor::from({0, 1, 2}, {3}, {DType::int64})));
  CHECK(equal(Tensor::arange(5, 0, -2), Tensor::from({5, 3, 1}, {3}, {DType::int64})));
  CHECK(equal(Tensor::arange(0, 1, 0.5), Tensor::from({0, 0.5}, {2})));
  CHECK(equal(Tensor::arange(2.5, {DType::float16, device}), {0, 1, 2}));
  CHECK(equal(Tensor::linspace(1, -1, 5, {.device = device}), {1, 0.5, 0, -0.5, -1}));
  CHECK(equal(Tensor::eye(3, 2, {.device = device}), {1, 0, 0, 1, 0, 0}));
  CHECK_ERROR(Tensor::arange(0, 3, -1), "arange");
}

TEST_CASE("counted noise has the right moments, and is the same on each device and for any number of ranks") {
  const Device device = EACH_DEVICE();
  const bool normal = GENERATE(false, true);
  const int64_t width = GENERATE(3'001, 3'000);
  const auto draw = [&](int64_t rows, Device on) {
    const Tensor like = Tensor::empty({rows, width}, {.device = on});
    return normal ? Tensor::randn_like(like) : Tensor::rand_like(like);
  };
  manual_seed(5);
  const Tensor all = draw(6, Device::cpu);
  const Tensor standard = normal ? all : (all - 0.5) * std::sqrt(12);
  const double error = 4 / std::sqrt(all.numel());
  CHECK(std::abs(standard.mean().item()) < error);
  CHECK(std::abs(standard.square().mean().item() - 1) < 1.5 * error);
  CHECK(std::abs(standard.pow(4).mean().item() - (normal ? 3 : 1.8)) < 10 * error);
  for (const int shift : {1, 2, 4}) CHECK(std::abs((standard * standard.roll(shift)).mean().item()) < error);
  CHECK(std::abs((standard * draw(6, Device::cpu)).mean().item()) < error);

  set_dropout_calls(0);
  generator().rank = 1;
  generator().ranks = 3;
  CHECK(close(draw(2, device), all.slice(0, 1, 6, 3)));
  generator().rank = 0;
  generator().ranks = 1;
  CHECK(Tensor::rand_like(all.to(DType::bfloat16).to(device)).amax().item() < 1);
}

TEST_CASE("draws for a batch are counted noise, and whole numbers fill their range evenly") {
  const Device device = EACH_DEVICE();
  const Tensor like = Tensor::empty({4, 3}, {DType::float16, device});
  manual_seed(5);
  const Tensor uniform = Tensor::rand_like(like);
  const Tensor normal = Tensor::randn_like(like);
  manual_seed(5);
  CHECK(equal(batch_rand({4, 3}, like.options()), uniform));
  CHECK(equal(batch_randn({4, 3}, like.options()), normal));
  CHECK(batch_randn({2}, {.device = device, .requires_grad = true}).requires_grad());

  manual_seed(5);
  const Tensor all = batch_randint(-2, 3, {6, 1000}, device);
  CHECK(all.dtype() == DType::int64);
  CHECK((all.amin().item() == -2 && all.amax().item() == 2));
  for (int value = -2; value < 3; ++value) CHECK(std::abs(all.eq(value).sum().item() - 1200) < 4 * 31);
  set_dropout_calls(0);
  generator().rank = 1;
  generator().ranks = 3;
  CHECK(equal(batch_randint(-2, 3, {2, 1000}, device), all.slice(0, 1, 6, 3)));
  generator().rank = 0;
  generator().ranks = 1;

  CHECK(batch_randint(INT64_MAX - 1, INT64_MAX, {3}, device).eq(INT64_MAX - 1).all().item() == 1);
  CHECK_ERROR(batch_randint(3, 3, {1}), "batch_randint", "from 3 up to 3");
  CHECK_ERROR(batch_randint(INT64_MIN, INT64_MAX, {1}), "batch_randint", "1048576");
  CHECK_ERROR(batch_rand({1}, {DType::int64}), "batch_rand", "floating");
}

TEST_CASE("a replay draws the noise that an eager step would") {
  NEEDS_CUDA();
  const Tensor noise = Tensor::zeros({2, 5}, {.device = Device::cuda});
  const auto step = [&] { noise.add_(Tensor::randn_like(noise)); };
  manual_seed(5);
  for (int count = 0; count < 2; ++count) step();
  const Tensor eager = noise.clone();
  manual_seed(5);
  noise.zero_();
  CapturedStep graph(step);
  for (int count = 0; count < 2; ++count) graph.replay();
  CHECK(equal(noise, eager));
}

TEST_CASE("an index out of range is an error, and touches nothing") {
  const Device device = EACH_DEVICE();
  const Tensor x = Tensor::ones({3, 2}, {.device = device});
  const int bad = GENERATE(-1, 3);
  const Tensor index = Tensor::full({1, 2}, bad, {DType::int64, device});
  const std::string message =
      "the index " + std::to_string(bad) + " is out of range for a dimension of size 3";
  CHECK_ERROR((x.index_select(0, index[0]), synchronize(device)), message.c_str());
  CHECK_ERROR((x.scatter_add(0, index, x), synchronize(device)), message.c_str());
  CHECK_ERROR(x.gather(1, index.expand({4, 2})), "[4, 2]", "[3, 2]");
  CHECK_ERROR(x.gather(0, x), "int64");
}

TEST_CASE("an empty list of dimensions is none of them in flip, any and all") {
  const Tensor x = Tensor::from({0, 1, 2, 3}, {2, 2}, {.device = EACH_DEVICE()});
  CHECK(equal(x.flip({}), x));
  CHECK(equal(x.flip(), {3, 2, 1, 0}));
  CHECK(equal(x.any({}), {0, 1, 1, 1}));
  CHECK(equal(x.all({}), {0, 1, 1, 1}));
  CHECK(x.any().item() == 1);
  CHECK(x.all().item() == 0);
}

TEST_CASE("NaN is the largest and the smallest, and sorts last") {
  const Tensor x = Tensor::from({2, NAN, -INFINITY, 2}, {4}, {.device = EACH_DEVICE()});
  CHECK(equal(stack({x.amax(), x.amin()}), {NAN, NAN}));
  CHECK(x.argmin().item() == 1);
  CHECK(equal(x.sort().indices, {2, 0, 3, 1}));
  CHECK(equal(x.sort(0, true).indices, {1, 0, 3, 2}));
  CHECK(x.slice(0, 2, 3).logsumexp().item() == -INFINITY);
}

TEST_CASE("a norm and a deviation of 0 have a gradient of 0") {
  const Tensor x = Tensor::zeros({3}, {.device = EACH_DEVICE(), .requires_grad = true});
  (x.norm() + x.norm({}, false, 0.5) + x.std()).backward();
  CHECK(equal(x.grad(), {0, 0, 0}));
}

TEST_CASE("autocast widens what PyTorch's does") {
  const Tensor x = Tensor::full({300}, 300, {DType::float16, EACH_DEVICE()});
  const Autocast autocast(DType::float16);
  CHECK(x.sum().item() == 90'000);
  for (const Tensor& wide : {x.exp(), x.log(), x.pow(3), x.rsqrt(), x.cumsum(0), x.norm(), x.logsumexp()})
    CHECK(wide.dtype() == DType::float32);
  for (const Tensor& narrow : {x.mean(), x.tanh(), x.amax(), x.var()})
    CHECK(narrow.dtype() == DType::float16);
}

TEST_CASE("eigh decomposes random symmetric matrices, and has the right gradient") {
  const Device device = EACH_DEVICE();
  const int64_t n = GENERATE(1, 2, 5, 24);
  const Tensor drawn = seeded({2, n, n}, 3, {.device = device});
  const auto [values, vectors] = linalg::eigh(drawn);
  const Tensor rows = vectors.transpose(1, 2);
  CHECK(close(matmul(vectors * values.unsqueeze(1), rows), drawn.tril() + drawn.tril(-1).transpose(1, 2),
              {.absolute = 5e-3}));
  CHECK(close(matmul(rows, vectors)[1], Tensor::eye(n), {.absolute = 2e-3}));
  CHECK(equal(values, values.sort().values));
  if (n > 5 || device == Device::cuda) return;
  const auto function = [](const std::vector<Tensor>& in) {
    const auto system = linalg::eigh(in[0] + in[0].transpose(1, 2));
    return system.eigenvectors.square() + system.eigenvalues.unsqueeze(1);
  };
  CHECK_NOTHROW(autograd::gradcheck(function, {drawn.requires_grad_()}));
}

TEST_CASE("eigh decomposes matrices of any scale and rank, with repeated eigenvalues too") {
  for (int seed = 0; seed < 120; ++seed) {
    const int64_t n = 1 + seed * 7 % 41;
    const Tensor factor = seeded({n, 1 + seed % 5 * n / 4}, seed);
    const Tensor product = matmul(factor, factor.transpose(0, 1));
    const Tensor graded = Tensor::linspace(0, -20, n).exp();
    const Tensor kinds[] = {product, product + Tensor::eye(n), product * graded * graded.unsqueeze(1),
                            product.round().tril(1).triu(-1) * product.gt(0)};
    const double scale = std::pow(10.0, seed % 7 * 10 - 30);
    const Tensor matrix = kinds[seed % 4];
    const auto [values, vectors] = linalg::eigh(matrix * scale);
    INFO("seed " << seed);
    const double size = matrix.abs().max().item();
    CHECK(close(matmul(matrix, vectors), vectors * (values / scale), {.absolute = 1e-5 * size}));
    CHECK(close(matmul(vectors.transpose(0, 1), vectors), Tensor::eye(n), {.absolute = 1e-5}));
    CHECK(equal(vectors.amax(0), vectors.abs().amax(0)));
  }
}

}  // namespace
}  // namespace wick::test::functions
