// Bounds on the bytes that the row kernels move for each element, at the widths of a language model.

#include <functional>

#include <wick/tests/cudasim/cudasim.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/seeded.h>
#include <wick/wick.h>

namespace cudasim::test {
namespace {

using namespace wick;

constexpr int64_t kWords = 50'257, kFeatures = 768;

/// Bytes for each element of a tensor.
struct Traffic {
  double moved;    ///< Read and written, if the cache serves all repeats within a launch.
  double loaded;   ///< With the repeats.
  double busiest;  ///< Loaded by each launch's busiest block.
  int64_t launches;
};

Traffic traffic_of(int64_t elements, const std::function<void()>& work) {
  synchronize(Device::cuda);
  const Counters before = counters();
  work();
  synchronize(Device::cuda);
  const Counters spent = counters() - before;
  const auto each = [&](int64_t bytes) { return static_cast<double>(bytes) / static_cast<double>(elements); };
  return {each(spent.kernel_bytes_read + spent.kernel_bytes_written), each(spent.kernel_bytes_loaded),
          each(spent.kernel_bytes_in_busiest_blocks), spent.kernel_launches};
}

Tensor drawn(const Shape& shape, DType dtype = DType::float32) {
  return wick::test::seeded(shape, 1, {dtype, Device::cuda}).requires_grad_();
}

Tensor labels_of(const Shape& shape) { return Tensor::ones(shape, {DType::int64, Device::cuda}); }

/// Runs backward as far as some tensors, without the copies into leaves' gradients.
void differentiate(const Tensor& output, const Tensor& gradient, const std::vector<Tensor>& inputs) {
  autograd::grad(output, inputs, {.gradient = gradient});
}

TEST_CASE("under autocast, a LayerNorm between a sum and a product takes no pass for a cast") {
  const DType stream = GENERATE(DType::bfloat16, DType::float32);
  CAPTURE(to_string(stream));
  const Tensor x = drawn({256, kFeatures}, stream);
  const Tensor branch = drawn(x.shape(), DType::bfloat16);
  const Tensor weight = drawn({kFeatures});
  const Tensor bias = drawn({kFeatures});
  const Tensor matrix = drawn({8, kFeatures}, DType::bfloat16).detach();
  Tensor sum;
  Tensor y;
  const Traffic forward = traffic_of(x.numel(), [&] {
    const Autocast autocast(DType::bfloat16);
    y = nn::linear(nn::layer_norm(sum = x + branch, {kFeatures}, weight, bias), matrix);
  });
  const Tensor gradient = Tensor::ones_like(y);
  const Traffic backward = traffic_of(x.numel(), [&] { differentiate(y, gradient, {sum, weight, bias}); });

  // Forward reads two terms, and writes their sum and the result. Backward reads the sum and a gradient and
  // writes one, and its blocks' partial sums take a byte. Loads include the parameters, from the cache.
  const auto size = static_cast<double>(size_of(stream));
  CHECK(forward.launches == 1);
  CHECK(forward.moved < 2 * size + 4.1);
  CHECK(forward.loaded < size + 2 + 8.1);
  CHECK(backward.moved < 2 * size + 2 + 1.2);
  CHECK(backward.loaded < size + 2 + 8 + 1.5);
}

TEST_CASE("self-attention lets the LayerNorm before it store 16 bits") {
  nn::LayerNorm norm(64);
  nn::MultiheadAttention attention(64, 1);
  norm.to(Device::cuda);
  attention.to(Device::cuda);
  const Tensor x = drawn({8, 2, 64});
  const Autocast autocast(DType::bfloat16);
  const auto launches = [&](const std::function<void()>& work) { return traffic_of(1, work).launches; };
  Tensor held;
  const int64_t with_a_cast = launches([&] { attention(held = norm(x)); });
  CHECK(launches([&] { attention(norm(x)); }) == with_a_cast - 1);
}

TEST_CASE("cross-entropy reads its logits once each way, and gives a long row a whole block") {
  const Tensor logits = drawn({8, kWords}, DType::bfloat16);
  const Tensor labels = labels_of({8});
  const Tensor sums = Tensor::zeros({3}, {.device = Device::cuda});
  const Tensor one = Tensor::ones({}, {.device = Device::cuda});
  const Traffic both = traffic_of(logits.numel(), [&] {
    differentiate(nn::cross_entropy(logits, labels, {.label_smoothing = 0.1, .loss_and_correct = sums}), one,
                  {logits});
  });
  CHECK(both.moved < 3 * 2.01);
  CHECK(both.loaded < 2 * 2.15);
  CHECK(both.busiest < 2 * 2.15 / 8);
}

TEST_CASE("softmax reads a row once if it fits in the registers, and less than twice otherwise") {
  const int64_t columns = GENERATE(as<int64_t>{}, 197, 1'024, 8'191, kWords);
  CAPTURE(columns);
  const Tensor x = drawn({9, columns}, DType::bfloat16);
  const Tensor gradient = Tensor::ones_like(x);
  const double passes = columns == kWords ? 1.85 : 1;
  Tensor y;
  CHECK(traffic_of(x.numel(), [&] { y = nn::softmax(x); }).loaded <= 2 * passes);
  CHECK(traffic_of(x.numel(), [&] { differentiate(y, gradient, {x}); }).loaded <= 4 * passes);
}

TEST_CASE("scores whose classes aren't last are read where they lie") {
  const Tensor x = drawn({2, 21, 16, 24});
  const Tensor labels = labels_of({2, 16, 24});
  const Tensor gradient = Tensor::ones_like(x);
  const Tensor one = Tensor::ones({}, {.device = Device::cuda});
  CHECK(traffic_of(x.numel(), [&] { differentiate(nn::softmax(x, 1), gradient, {x}); }).moved <= 5 * 4);
  // A pixel's label and its two statistics add a byte and a half to each of its 21 scores.
  CHECK(traffic_of(x.numel(), [&] { differentiate(nn::cross_entropy(x, labels), one, {x}); }).moved < 13.6);
}

TEST_CASE("topk of a vocabulary makes two passes over it") {
  const Tensor logits = Tensor::randn({2, kWords}, {.device = Device::cuda});
  const Traffic selection = traffic_of(logits.numel(), [&] { logits.topk(50); });
  CHECK(selection.moved < 4.1);
  CHECK(selection.loaded < 2 * 4.05);
}

TEST_CASE("no block adds up all the gradients of an embedding's commonest token") {
  const Tensor table = drawn({64, 256});
  const Tensor rows = nn::embedding(labels_of({2'048}), table);
  const Tensor gradient = Tensor::ones_like(rows);
  const Traffic backward = traffic_of(rows.numel(), [&] { differentiate(rows, gradient, {table}); });
  CHECK(backward.busiest < 2);
  CHECK(backward.moved < 5.2);
}

}  // namespace
}  // namespace cudasim::test
