#include <wick/core/random.h>
#include <wick/tests/core/cases.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/operation_tests.h>

using namespace wick;

namespace {

const test::Results kTensorResults{
#include <wick/tests/core/pytorch_results.inc>
};

}  // namespace

OPERATION_TESTS("arithmetic operations", test::arithmetic_operations, kTensorResults)
OPERATION_TESTS("reductions", test::reduction_operations, kTensorResults)
OPERATION_TESTS("functions of each element", test::function_operations, kTensorResults)
OPERATION_TESTS("operations along a dimension", test::line_operations, kTensorResults)
OPERATION_TESTS("views and copies", test::shape_operations, kTensorResults)

TEST_CASE("operators promote dtypes as PyTorch does") {
  const Device device = EACH_DEVICE();
  // Each dtype with a dimension and without, in pytorch_results.py's order. Results are the dtypes' numbers.
  std::vector<Tensor> operands;
  for (const Shape& shape : {Shape{2}, Shape{}}) {
    for (int dtype = 0; dtype <= static_cast<int>(DType::uint8); ++dtype) {
      operands.push_back(Tensor::full(shape, 3, {.dtype = static_cast<DType>(dtype), .device = device}));
    }
  }
  std::vector<double> products;
  std::vector<double> quotients;
  for (const Tensor& left : operands) {
    for (const Tensor& right : operands) {
      const Tensor product = left * right;
      CHECK(test::equal(product, std::vector<double>(product.numel(), 9)));
      products.push_back(static_cast<int>(product.dtype()));
      quotients.push_back(static_cast<int>((left / right).dtype()));
    }
  }
  CHECK(products == kTensorResults["dtypes of products"]);
  CHECK(quotients == kTensorResults["dtypes of quotients"]);
}

TEST_CASE("uniform_ continues PyTorch's sequence, in logical order") {
  const Device device = EACH_DEVICE();
  manual_seed(7);
  CHECK(
      test::close(Tensor::empty({5}, {.device = device}).uniform_(-1, 3), kTensorResults["uniform"], {1e-8}));
  // More values than the Mersenne Twister makes at a time.
  const Tensor images = Tensor::empty({2, 3, 11, 11}, {.device = device, .layout = Layout::channels_last});
  images.uniform_(-0.1, 0.1);
  CHECK(test::close(images.flatten().slice(0, 0, INT64_MAX, 100), kTensorResults["uniform images"], {1e-8}));
}

TEST_CASE("normal_ continues PyTorch's sequence, for few values and for many") {
  const TensorOptions options = {.device = EACH_DEVICE()};
  manual_seed(7);
  const Tensor drawn =
      cat({Tensor::randn({3}, options), Tensor::randn({2}, options), Tensor::randn({16}, options),
           Tensor::empty({40}, options).normal_(1, 2), Tensor::rand({2}, options)});
  CHECK(test::close(drawn, kTensorResults["normal"], {.absolute = 1e-5}));
  CHECK(Tensor::randn({2}, {.requires_grad = true}).requires_grad());
  CHECK_ERROR(drawn.normal_(0, -1), "normal_", "-1");
  CHECK_ERROR(Tensor::randn({2}, {.dtype = DType::int64}), "normal_", "int64");
}

TEST_CASE("randint and randperm continue PyTorch's sequence") {
  manual_seed(7);
  const TensorOptions options{DType::int64, EACH_DEVICE()};
  const Tensor small = Tensor::randint(-3, 9, {5}, options);
  const Tensor large = Tensor::randint(0, 1 << 30, {2}, options);
  CHECK(test::equal(cat({small, large, Tensor::randperm(9, options)}), kTensorResults["integers"]));
}
