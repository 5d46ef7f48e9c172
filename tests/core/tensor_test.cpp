#include <numeric>
#include <sstream>

#include <wick/tests/support/errors.h>
#include <wick/tests/support/input.h>
#include <wick/tests/support/seeded.h>

using namespace wick;

namespace {

Tensor counting(const Shape& shape, const TensorOptions& options = {}) {
  std::vector<double> values(test::element_count(shape));
  std::iota(values.begin(), values.end(), 0);
  return Tensor::from(values, shape, options);
}

std::string printed(const Tensor& tensor) {
  std::ostringstream text;
  text << tensor;
  return text.str();
}

}  // namespace

TEST_CASE("new tensors have the values and options asked for") {
  const Device device = EACH_DEVICE();
  const DType dtype = GENERATE(DType::float32, DType::float16, DType::bfloat16, DType::int64, DType::uint8);
  const TensorOptions options{dtype, device, Layout::channels_last};
  CHECK(test::equal(Tensor::zeros({3}, options), {0, 0, 0}));
  CHECK(test::equal(Tensor::ones({2, 1}, options), {1, 1}));
  CHECK(Tensor::full({}, 7, options).item() == 7);
  CHECK(Tensor::empty({4, 0}, options).to_vector().empty());

  const Tensor images = counting({1, 2, 1, 3}, options);
  CHECK(test::equal(images, {0, 1, 2, 3, 4, 5}));
  CHECK(test::equal(images.permute({0, 2, 3, 1}).view({6}), {0, 3, 1, 4, 2, 5}));
  CHECK(images.nbytes() == 6 * size_of(dtype));
  CHECK(images.size(-1) == 3);
  CHECK_FALSE(images.is_contiguous());
  const Tensor alike = Tensor::empty(images.shape(), images.options());
  CHECK(alike.dtype() == dtype);
  CHECK(alike.device() == device);
  CHECK(alike.strides() == Shape{6, 1, 6, 2});
}

TEST_CASE("wrapped memory is shared, and its owner lives as long as any view") {
  auto owner = std::make_shared<std::vector<float>>(4);
  const std::weak_ptr<std::vector<float>> watched = owner;
  float* memory = owner->data();
  Tensor row = Tensor::wrap(memory, {2, 2}, {}, std::move(owner))[1];
  row.fill_(5);
  CHECK(*watched.lock() == std::vector<float>{0, 0, 5, 5});
  row = {};
  CHECK(watched.expired());
}

TEST_CASE("views share memory, and conversions copy only when they must") {
  const Tensor base = counting({2, 3}, {.device = EACH_DEVICE()});
  base.transpose(0, 1)[2].zero_();
  base.view({6}).slice(0, 0, 2).mul_(10);
  CHECK(test::equal(base, {0, 10, 0, 3, 4, 0}));
  CHECK(base.reshape({3, 2}).data() == base.data());
  CHECK(base.transpose(0, 1).reshape({6}).data() != base.data());
  CHECK(base.clone().data() != base.data());
  CHECK(base.contiguous().is(base));
  CHECK(base.contiguous(Layout::channels_last).is(base));
  CHECK(base.to(DType::float32).is(base));
  CHECK(base.to(base.device()).is(base));
  CHECK(base.unsqueeze(1).expand({2, 5, 3}).strides() == Shape{3, 0, 1});
}

TEST_CASE("arithmetic and copies keep images channels-last") {
  const Tensor images = counting({2, 3, 4, 5}, {.device = EACH_DEVICE(), .layout = Layout::channels_last});
  for (const Tensor& result : {images + images, 2 * images, images.exp(), images.clone(),
                               images.to(DType::float16), images.to(Device::cpu), images * images[0][0]}) {
    CHECK(result.strides() == images.strides());
  }
}

TEST_CASE("copy_ broadcasts, converts and crosses devices into any view") {
  const Device from = EACH_DEVICE();
  const Device to = EACH_DEVICE();
  const Tensor target = Tensor::zeros({2, 4}, {.dtype = DType::bfloat16, .device = to});
  target.slice(1, 0, 4, 2).copy_(counting({2, 3}, {.dtype = DType::int64, .device = from}).select(1, 2));
  CHECK(test::equal(target, {2, 0, 5, 0, 2, 0, 5, 0}));
}

TEST_CASE("writing in place over an operand reads its old values") {
  const Tensor square = counting({3, 3}, {.device = EACH_DEVICE()});
  CHECK(test::equal(square.add_(square), counting({3, 3}) * 2));
  CHECK(test::equal(square.select(1, 0).copy_(square.select(1, 1)), {2, 8, 14}));
  const Tensor symmetric = square + square.transpose(0, 1);
  CHECK(test::equal(square.add_(square.transpose(0, 1)), symmetric));
  const Tensor row = counting({5}, square.options());
  row.slice(0, 1).copy_(row.slice(0, 0, -1));
  CHECK(test::equal(row, {0, 0, 1, 2, 3}));
  CHECK_ERROR(row.expand({2, 5}).add_(row), "add_");
}

TEST_CASE("move_ takes every handle and the gradient along") {
  const Device device = EACH_DEVICE();
  const std::vector<Tensor> handles(2, counting({2}, {.requires_grad = true}));
  handles[0].sum().backward();
  handles[0].move_(device);
  CHECK(handles[1].device() == device);
  handles[1].sum().backward();
  CHECK(handles[1].grad().device() == device);
  CHECK(test::equal(handles[1].grad(), {2, 2}));
  CHECK(test::equal(handles[1], {0, 1}));
}

TEST_CASE("tensors print in PyTorch's layout") {
  const TensorOptions whole{.dtype = DType::int64};
  CHECK(printed(Tensor::full({}, 3)) == "tensor(3.)");
  CHECK(printed(Tensor::from({1, -2}, {2})) == "tensor([ 1., -2.])");
  CHECK(printed(Tensor::from({1, -20, 3}, {3}, whole)) == "tensor([  1, -20,   3])");
  CHECK(printed(Tensor::from({1, 200}, {2}, {DType::uint8})) == "tensor([  1, 200], dtype=uint8)");
  CHECK(printed(Tensor::from({0.5, 1}, {2}, {DType::float16})) == "tensor([0.5000, 1.0000], dtype=float16)");
  CHECK(printed(Tensor::from({1e-6, 1}, {2})) == "tensor([1.0000e-06, 1.0000e+00])");
  CHECK(printed(Tensor::from({1e9, 1}, {2})) == "tensor([1.0000e+09, 1.0000e+00])");
  CHECK(printed(Tensor::from({test::kNaN, -test::kInfinity, 1.5}, {3})) ==
        "tensor([   nan,   -inf, 1.5000])");
  CHECK(printed(Tensor::full({1}, 1.5).requires_grad_()) == "tensor([1.5000], requires_grad=true)");
  CHECK(printed(Tensor::zeros({0})) == "tensor([])");
  CHECK(printed(Tensor::zeros({0, 3})) == "tensor([], size=[0, 3])");
  CHECK(printed(Tensor::from({0.5, 10, -1.25, 3}, {2, 2}).transpose(0, 1)) == R"(tensor([[ 0.5000, -1.2500],
        [10.0000,  3.0000]]))");
  CHECK(printed(counting({2, 2, 2})) == R"(tensor([[[0., 1.],
         [2., 3.]],

        [[4., 5.],
         [6., 7.]]]))");
  CHECK(printed(counting({20})) ==
        R"(tensor([ 0.,  1.,  2.,  3.,  4.,  5.,  6.,  7.,  8.,  9., 10., 11., 12., 13.,
        14., 15., 16., 17., 18., 19.]))");
  CHECK(printed(counting({40, 40}, whole)) == R"(tensor([[   0,    1,    2,  ...,   37,   38,   39],
        [  40,   41,   42,  ...,   77,   78,   79],
        [  80,   81,   82,  ...,  117,  118,  119],
        ...,
        [1480, 1481, 1482,  ..., 1517, 1518, 1519],
        [1520, 1521, 1522,  ..., 1557, 1558, 1559],
        [1560, 1561, 1562,  ..., 1597, 1598, 1599]]))");
  if (cuda_available())
    CHECK(printed(counting({2}, {.device = Device::cuda})) == "tensor([0., 1.], device=cuda)");
}

TEST_CASE("wrong shapes and indices are named") {
  const Tensor matrix = Tensor::zeros({2, 3});
  CHECK_ERROR(Tensor().shape(), "undefined");
  CHECK_ERROR(matrix + Tensor(), "undefined");
  CHECK_ERROR(Tensor::zeros({2, -3}), "[2, -3]");
  CHECK_ERROR(Tensor::empty({1L << 40, 1L << 40}), "1099511627776");
  CHECK_ERROR(Tensor::from({1, 2, 3}, {2, 2}), "3", "[2, 2]");
  CHECK_ERROR(matrix.item(), "item", "[2, 3]");
  CHECK_ERROR(matrix.size(2), "size", "dimension 2");
  CHECK_ERROR(matrix.view({4, -1}), "[2, 3]", "[4, -1]");
  CHECK_ERROR(matrix.reshape({-1, -1}), "[-1, -1]");
  CHECK_ERROR(Tensor::zeros({0, 3}).view({0, -1}), "[0, -1]");
  CHECK_ERROR(matrix.transpose(0, 1).view({6}), "view", "reshape");
  CHECK_ERROR(matrix.flatten(1, 0), "flatten");
  CHECK_ERROR(matrix.permute({0, 0}), "permute");
  CHECK_ERROR(matrix.permute({0}), "permute");
  CHECK_ERROR(matrix.unsqueeze(3), "unsqueeze", "3");
  CHECK_ERROR(matrix.expand({2, 4}), "[2, 3]", "[2, 4]");
  CHECK_ERROR(matrix.expand({-1, 2, 3}), "[-1, 2, 3]");
  CHECK_ERROR(matrix.slice(0, 0, 2, 0), "slice", "step");
  CHECK_ERROR(matrix[-3], "-3", "[2, 3]");
  CHECK_ERROR(matrix + Tensor::zeros({2}), "[2, 3]", "[2]");
  CHECK_ERROR(matrix[0].add_(matrix), "add_", "[3]", "[2, 3]");
  CHECK_ERROR(matrix.copy_(Tensor::zeros({4})), "copy_", "[2, 3]", "[4]");
  CHECK_ERROR(matrix.sum({1, -1}), "sum");
  CHECK_ERROR(matrix.mean(5), "mean", "5");
  CHECK_ERROR(Tensor::zeros({0, 3}).argmax(0), "argmax", "[0, 3]");
  CHECK_ERROR(matmul(matrix, matrix), "matmul", "[2, 3]");
  CHECK_ERROR(matmul(matrix, Tensor::zeros({})), "matmul", "[]");
  CHECK_ERROR(matmul(Tensor::zeros({2, 1, 1}), Tensor::zeros({3, 1, 1})), "matmul", "batch", "[2]", "[3]");
  CHECK_ERROR(cat({}), "cat");
  CHECK_ERROR(cat({matrix, Tensor::zeros({2, 4})}), "cat", "[2, 3]", "[2, 4]");
}

TEST_CASE("a view can't be assigned to, since that would leave its tensor unchanged") {
  STATIC_REQUIRE(std::is_assignable_v<Tensor&, Tensor>);
  STATIC_REQUIRE_FALSE(std::is_assignable_v<decltype(Tensor()[0]), Tensor>);
}

TEST_CASE("wrong dtypes and devices are named") {
  const Tensor reals = Tensor::zeros({2, 2});
  const Tensor whole = reals.to(DType::int64);
  CHECK_ERROR(whole.mean(), "mean", "int64");
  CHECK_ERROR(whole.requires_grad_(), "int64");
  CHECK_ERROR(whole.add_(reals), "add_", "int64", "float32");
  CHECK_ERROR(whole.mul_(0.5), "mul_", "int64");
  CHECK_ERROR(whole.uniform_(0, 1), "uniform_", "int64");
  CHECK_ERROR(matmul(reals, reals.to(DType::float16)), "matmul", "float32", "float16");
  if (!cuda_available()) {
    CHECK_ERROR(reals.to(Device::cuda), cuda_unavailable_reason().c_str());
    return;
  }
  const Tensor elsewhere = reals.to(Device::cuda);
  CHECK_ERROR(reals * elsewhere, "cpu", "cuda");
  CHECK_ERROR(elsewhere.add_(reals), "cpu", "cuda");
  CHECK_ERROR(matmul(elsewhere, reals), "matmul", "cpu", "cuda");
  CHECK_ERROR(cat({reals, elsewhere}), "cat", "cpu", "cuda");
}
