// A GPU's row kernels take some operands without a cast or a copy. The results must be those with one.

#include <cmath>

#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/seeded.h>
#include <wick/wick.h>

namespace wick::test {
namespace {

TEST_CASE("under autocast, a LayerNorm before a product gives what casts on both its sides give") {
  const Device device = EACH_DEVICE();
  const DType narrow = GENERATE(DType::float16, DType::bfloat16);
  const DType stream = GENERATE(DType::float32, DType::bfloat16);
  const bool twice = GENERATE(false, true);
  CAPTURE(to_string(narrow), to_string(stream), twice);
  const auto leaf = [&](const Shape& shape, uint32_t seed, DType dtype = DType::float32) {
    return seeded(shape, seed, {dtype, device}).requires_grad_();
  };
  const Tensor x = leaf({2, 5, 24}, 1, stream);
  const Tensor weight = leaf({24}, 2);
  const Tensor bias = leaf({24}, 3);
  const Tensor matrix = leaf({8, 24}, 4);
  const auto results = [&](bool casts) {
    Tensor y;
    {
      const Autocast autocast(narrow);
      y = nn::layer_norm(casts ? x.to(DType::float32) : x, {24}, weight, bias);
      CHECK(y.dtype() == DType::float32);
      y = nn::linear(casts ? y.to(narrow) : y, matrix);
    }
    std::vector<Tensor> found = autograd::grad(
        y, {x, weight, bias, matrix}, {.gradient = seeded(y.shape(), 5, y.options()), .create_graph = twice});
    if (twice) found.push_back(autograd::grad(found[0].to(DType::float32).square().sum(), {weight})[0]);
    found.push_back(y);
    return found;
  };
  const std::vector<Tensor> expected = results(true);
  const std::vector<Tensor> found = results(false);
  for (size_t i = 0; i < found.size(); ++i) {
    CAPTURE(i);
    CHECK(found[i].dtype() == expected[i].dtype());
    CHECK(close(found[i], expected[i]));
  }
}

TEST_CASE("softmax and cross-entropy over pixels give the same with the classes first in memory as last") {
  const Device device = EACH_DEVICE();
  const Shape shape = GENERATE(Shape{2, 5, 6, 7}, Shape{1, 2, 1, 33}, Shape{0, 3, 8, 8});
  const bool twice = GENERATE(false, true);
  const Tensor labels = (seeded({shape[0], shape[2], shape[3]}, 2, {.device = device}) + 1).to(DType::int64);
  const auto results = [&](Layout layout) {
    const Tensor x = seeded(shape, 1, {.device = device, .layout = layout}).requires_grad_();
    std::vector found{nn::softmax(x, 1), nn::log_softmax(x, 1),
                      nn::cross_entropy(x, labels, {.ignore_index = 0}),
                      nn::cross_entropy(x, labels, {nn::Reduction::none, 0.1}), nn::nll_loss(x, labels)};
    for (const Tensor& y : std::vector(found)) {
      const Tensor gradient = seeded(y.shape(), 3, {.device = device, .layout = Layout::channels_last});
      found.push_back(autograd::grad(y, {x}, {.gradient = gradient, .create_graph = twice})[0]);
    }
    return found;
  };
  const std::vector<Tensor> expected = results(Layout::channels_last);
  const std::vector<Tensor> found = results(Layout::contiguous);
  for (size_t i = 0; i < found.size(); ++i) {
    CAPTURE(shape, twice, i);
    CHECK(close(found[i], expected[i]));
  }
}

TEST_CASE("softmax of a long row passes over scores of minus infinity, unless there are no others") {
  const Tensor x = Tensor::full({3, 9'001}, -INFINITY, {.device = EACH_DEVICE()});
  x[0].slice(0, 8'000, 8'004).fill_(-3e38);
  x[1].slice(0, 0, 2).fill_(3e38);
  const Tensor y = nn::softmax(x);
  CHECK(equal(y.slice(0, 0, 2).amax(1), {0.25, 0.5}));
  CHECK(equal(y.sum(1), {1, 1, NAN}));
}

}  // namespace
}  // namespace wick::test
