// Which kernels ordinary code runs.

#include <algorithm>
#include <optional>

#include <wick/kernels/runtime/range_listener.h>
#include <wick/tests/layers/training.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/errors.h>
#include <wick/wick.h>

namespace wick::test {
namespace {

using Names = std::vector<std::string>;

Names kernels_of(const std::function<void()>& work) {
  struct Listener : RangeListener {
    Listener() { set_range_listener(this); }
    ~Listener() override { set_range_listener(nullptr); }
    void begin(const char* name, Device /*device*/) override { names.emplace_back(name); }
    void end() noexcept override {}
    Names names;
  } listener;
  work();
  synchronize(Device::cpu);
  return listener.names;
}

/// A network as PyTorch's functions would spell it, on a built-in one's tensors.
class Spelled {
 public:
  explicit Spelled(const nn::Module& model) {
    for (const NamedTensors& named : {model.named_parameters(), model.named_buffers()}) {
      for (const auto& [name, tensor] : named) tensors_[name] = tensor;
    }
  }

  Tensor resnet(Tensor x) {
    x = conv("conv1", x, 2, 3);
    x = norm("bn1", x);
    x = nn::relu(x);
    x = nn::max_pool2d(x, 3, {.stride = 2, .padding = 1});
    for (int stage = 1; stage <= 4; ++stage) {
      for (int block = 0; block < 2; ++block)
        x = basic_block("layer" + std::to_string(stage) + "." + std::to_string(block), x,
                        stage > 1 && block == 0);
    }
    x = nn::adaptive_avg_pool2d(x, 1);
    x = x.flatten(1);
    return nn::linear(x, tensors_["fc.weight"], tensors_["fc.bias"]);
  }

  Tensor mobilenet(Tensor x) {
    x = nn::relu6(norm("pre.1", conv("pre.0", x, 1, 1)));
    x = bottleneck("stage1", x, 1);
    for (int stage = 2; const int blocks : {2, 3, 4, 3, 3}) {
      for (int block = 0; block < blocks; ++block)
        x = bottleneck("stage" + std::to_string(stage) + "." + std::to_string(block), x,
                       block == 0 && stage < 5 ? 2 : 1);
      if (stage % 3 == 0) x = nn::dropout(x, 0.2);
      ++stage;
    }
    x = bottleneck("stage7", x, 1);
    x = nn::relu6(norm("conv1.1", conv("conv1.0", x)));
    return conv("conv2", nn::adaptive_avg_pool2d(x, 1)).flatten(1);
  }

 private:
  Tensor conv(const std::string& key, const Tensor& x, int stride = 1, int padding = 0) {
    const Tensor& weight = tensors_[key + ".weight"];
    return nn::conv2d(
        x, weight, tensors_[key + ".bias"],
        {.stride = stride, .padding = padding, .groups = static_cast<int>(x.size(1) / weight.size(1))});
  }

  Tensor norm(const std::string& key, const Tensor& x) {
    return nn::batch_norm(x, {tensors_[key + ".running_mean"], tensors_[key + ".running_var"],
                              tensors_[key + ".num_batches_tracked"], tensors_[key + ".weight"],
                              tensors_[key + ".bias"], true});
  }

  Tensor basic_block(const std::string& key, const Tensor& x, bool halves) {
    Tensor identity = x;
    Tensor out = conv(key + ".conv1", x, halves ? 2 : 1, 1);
    out = norm(key + ".bn1", out);
    out = nn::relu(out);
    out = conv(key + ".conv2", out, 1, 1);
    out = norm(key + ".bn2", out);
    if (halves) identity = norm(key + ".downsample.1", conv(key + ".downsample.0", x, 2));
    out = out + identity;
    return nn::relu(out);
  }

  Tensor bottleneck(const std::string& block, const Tensor& x, int stride) {
    const std::string key = block + ".residual.";
    const Tensor wide = nn::relu6(norm(key + "1", conv(key + "0", x)));
    const Tensor filtered = nn::relu6(norm(key + "4", conv(key + "3", wide, stride, 1)));
    const Tensor residual = norm(key + "7", conv(key + "6", filtered));
    return residual.shape() == x.shape() ? x + residual : residual;
  }

  std::map<std::string, Tensor> tensors_;
};

TEST_CASE("a ResNet and a MobileNetV2 that are written as in PyTorch run the built-in ones' kernels") {
  const Device device = EACH_DEVICE();
  const bool is_resnet = GENERATE(true, false);
  manual_seed(0);
  nn::Sequential model = is_resnet
                             ? models::resnet({.blocks = {2, 2, 2, 2}, .bottleneck = false, .channels = 8}, 4)
                             : models::mobilenet_v2(4, 0.125);
  model.to(device);
  Spelled spelled(model);
  const int side = is_resnet ? 34 : 6;
  const Tensor images = seeded({2, 3, side, side}, 1, {.device = device, .layout = Layout::channels_last});
  const auto step = [&](const std::function<Tensor(Tensor)>& forward, Tensor& output) {
    model.zero_grad();
    set_dropout_calls(0);
    return kernels_of([&] { (output = forward(images)).sum().backward(); });
  };
  Tensor expected;
  Tensor output;
  const Names built_in = step([&](const Tensor& x) { return model(x); }, expected);
  CHECK(step([&](const Tensor& x) { return is_resnet ? spelled.resnet(x) : spelled.mobilenet(x); }, output) ==
        built_in);
  CHECK(equal(output, expected));
  // Activations and residuals have no passes of their own. The CPU pools in one, and dropout takes one.
  CHECK(std::ranges::count(built_in, "epilogue") <= 3);
  nn::set_fusion(false);
  CHECK(std::ranges::count(step([&](const Tensor& x) { return model(x); }, output), "epilogue") > 15);
  nn::set_fusion(true);
}

TEST_CASE("a run of element-wise operations is one pass each way") {
  const TensorOptions options{.device = EACH_DEVICE(), .requires_grad = true};
  const Tensor x = seeded({64, 64}, 1, options);
  const Tensor y = seeded({64, 64}, 2, options);
  const Tensor row = seeded({64}, 3, {.device = options.device});
  Tensor z;
  CHECK(kernels_of([&] { z = nn::silu(where(x.gt(0), x * 2 + row, y).to(DType::bfloat16) * y - 1).exp(); }) ==
        Names{"map"});
  const Tensor gradient = Tensor::ones_like(z);
  CHECK(kernels_of([&] { autograd::grad(z, {x, y}, {gradient}); }) == Names{"map"});
  CHECK(kernels_of([&] { (-(x * y + 1).abs().log1p() / 2).exp().sum().item(); }) == Names{"map", "reduce"});
  // One that is too long for a kernel takes a few.
  const Names long_run = kernels_of([&] {
    z = x;
    for (int step = 0; step < 50; ++step) z = (z * 0.5 + y).sin();
  });
  CHECK(long_run.size() <= 15);
}

TEST_CASE("a bias joins the product before it, and an addition the LayerNorm after it") {
  const TensorOptions options{.device = EACH_DEVICE()};
  const Tensor x = seeded({2, 64, 32}, 1, options);
  const Tensor weight = seeded({32, 32}, 2, options);
  const Tensor bias = seeded({32}, 3, options);
  CHECK(kernels_of([&] { nn::linear(x, weight, bias); }) == Names{"matmul"});
  CHECK(kernels_of([&] { bias + matmul(x, weight); }) == Names{"matmul"});
  CHECK(kernels_of([&] { nn::dropout(nn::gelu(nn::linear(x, weight, bias))); }) ==
        Names{"matmul", "epilogue"});

  const Tensor branch = seeded(x.shape(), 4, {GENERATE(DType::float32, DType::bfloat16), options.device});
  Tensor sum;
  Tensor normalized;
  CHECK(kernels_of([&] { normalized = nn::layer_norm(sum = x + branch, {32}, bias, bias); }) ==
        Names{"group_norm"});
  const Tensor plain_sum = (x + branch).clone();
  CHECK(equal(sum, plain_sum));
  CHECK(close(normalized, nn::layer_norm(plain_sum, {32}, bias, bias)));
}

TEST_CASE("an input that only fusion keeps for backward may still be changed") {
  const TensorOptions options{.device = EACH_DEVICE()};
  const Tensor x = Tensor::full({4096}, 3, options);
  const Tensor weight = Tensor::ones({4096}, options).requires_grad_();
  const Tensor y = x * 2 * weight;
  x.zero_();
  y.sum().backward();
  CHECK(equal(weight.grad(), Tensor::full({4096}, 6, options)));
}

TEST_CASE("a fused conversion to 16 bits doesn't round the slope before it") {
  const Tensor x = Tensor::full({4096}, 4, {.device = EACH_DEVICE(), .requires_grad = true});
  x.tanh().to(DType::bfloat16).sum().backward();
  CHECK(x.grad().mean().item() == Approx(0.00134095).epsilon(1e-3));
}

TEST_CASE("an average of a model's state leaves its layers fused") {
  nn::Sequential model{nn::Conv2d(8, 8, 1), nn::BatchNorm2d(8), nn::ReLU()};
  const Tensor x = seeded({2, 8, 4, 4}, 1, {.layout = Layout::channels_last});
  const Names before = kernels_of([&] { model(x); });
  optim::WeightAverage average(model.state_dict());
  average.update();
  CHECK(kernels_of([&] { model(x); }) == before);
}

TEST_CASE("a fused layer that ran out of memory is right when it runs again") {
  const bool has_norm = GENERATE(true, false);
  nn::Sequential model{nn::Conv2d(8, 8, 1),
                       has_norm ? nn::Sequential::Entry(nn::BatchNorm2d(8)) : nn::GELU()};
  const Tensor x = seeded({8, 8, 32, 32}, 1, {.layout = Layout::channels_last});
  const Tensor expected = model(x).detach();
  set_memory_limit(Device::cpu, memory_allocated(Device::cpu) + x.nbytes() * 3 / 2);
  const Tensor output = model(x);
  CHECK_THROWS_AS(synchronize(Device::cpu), OutOfMemory);
  set_memory_limit(Device::cpu);
  CHECK(equal(output, expected));
}

TEST_CASE("a result that can't fit fails at its call, and deferred ones wait for memory to be freed") {
  const Device device = EACH_DEVICE();
  const Tensor x = Tensor::ones({1 << 16}, {.device = device});
  std::optional ballast = Tensor::empty({1 << 17}, {.device = device});
  set_memory_limit(device, memory_allocated(device) + x.nbytes() * 3 / 2);
  CHECK_THROWS_AS(x.expand({2, -1}) * 2, OutOfMemory);
  const Tensor first = x * 2;
  const Tensor second = x * 3;
  CHECK_THROWS_AS(synchronize(device), OutOfMemory);
  ballast.reset();
  synchronize(device);
  set_memory_limit(device);
  CHECK((first + second).mean().item() == 5);
}

}  // namespace
}  // namespace wick::test
