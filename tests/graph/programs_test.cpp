// Deferral must not be seen: a random program gives the same results whether its operations wait to be fused
// or run at the call, whatever it does with their tensors meanwhile.

#include <cmath>
#include <optional>
#include <thread>

#include <wick/kernels/runtime/memory.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/dice.h>
#include <wick/wick.h>

namespace wick::test {
namespace {

/// Large enough for the CPU to defer arithmetic on it.
const Shape kImages{2, 8, 16, 16};

class Program {
 public:
  /// The program depends only on its number, and the values only on their seed and their `size`.
  Program(int number, int seed, Device device, double size = 1)
      : dice_(number),
        size_(size),
        seed_(seed * 1000),
        device_(device),
        has_layers_(number % 3 != 0),
        is_narrow_(number % 5 == 0) {
    manual_seed(seed);
    for (int count = dice_.between(1, 3); count > 0; --count) tensors_.push_back(fresh_images());
    for (int steps = dice_.one_in(10) ? 90 : dice_.between(3, 30); steps > 0; --steps)
      dice_.one_in(4) ? disturb() : compute();
    no_grad_.reset();
    autocast_.reset();
    range_.reset();
    Tensor loss = Tensor::zeros({}, {.device = device_});
    for (const Tensor& tensor : tensors_) loss = loss + (tensor * values(tensor.shape())).sum();
    for (const std::vector<Tensor>* kept : {&tensors_, &buffers_})
      results.insert(results.end(), kept->begin(), kept->end());
    try {
      if (loss.requires_grad()) loss.backward();
    } catch (const Error& error) {
      failure = error.what();
    }
    for (const Tensor& watched : watched_)
      gradients.push_back(watched.grad().defined() ? watched.grad()
                                                   : Tensor::zeros({0}));  // None is not zero.
    gradients.insert(gradients.end(), hooked_->begin(), hooked_->end());
  }

  /// Layers' kernels keep digits between their steps, but a fused formula rounds as its parts do.
  double value_tolerance() const { return !has_layers_ ? 0 : is_narrow_ ? 0.05 : 1e-4; }
  bool is_narrow() const { return is_narrow_; }
  double gradient_tolerance() const { return is_narrow_ ? 0.1 : 1e-3; }

  std::vector<Tensor> results, gradients;
  std::string failure;  ///< Of backward.

 private:
  Tensor values(const Shape& shape, double scale = 1) {
    const int64_t count = element_count(shape);
    const Tensor places = Tensor::arange(count, {.device = device_}).view(shape);
    const NoGrad no_grad;
    ++seed_;
    return ((places * (0.37 + 0.001 * seed_) + seed_).sin() * 1000).sin().mul_(scale * size_);
  }

  Tensor leaf(const Shape& shape, double scale = 1) {
    Tensor made = values(shape, scale);
    if (!dice_.one_in(4)) watched_.push_back(made.requires_grad_());
    return made;
  }

  Tensor fresh_images() {
    const bool is_last = dice_.one_in(2);
    const Tensor images = leaf(kImages);
    return is_last ? images.contiguous(Layout::channels_last) : images;
  }

  Tensor& any() { return tensors_[dice_.between(0, static_cast<int>(tensors_.size()) - 1)]; }

  Tensor operand() {
    switch (dice_.between(0, 5)) {
      case 0: return leaf({8, 1, 1});
      case 1: return leaf({16});
      case 2: return leaf({8, 1, 1}).exp();
      default: return any();
    }
  }

  /// Usually the newest tensor's last handle, as when a variable is assigned to.
  void compute() {
    Tensor x = dice_.one_in(6) ? any() : tensors_.back();
    const bool replaces = x.is(tensors_.back()) && !dice_.one_in(5);
    Tensor y = has_layers_ && !dice_.one_in(3) ? layer(x) : arithmetic(x);
    replaces ? void(tensors_.back() = y) : tensors_.push_back(y);
  }

  Tensor arithmetic(const Tensor& x) {
    const Tensor other = dice_.one_in(2) ? operand() : x;
    switch (dice_.between(0, 11)) {
      case 0: return x * 0.7;
      case 1: return 0.3 - x;
      case 2:
      case 3: return x + other;
      case 4: return other + x;
      case 5: return x * other.tanh();
      case 6: return x / (other.square() + 1);
      case 7: return x.sin();
      case 8: return dice_.one_in(2) ? where(x.gt(0.1), x, other) : x * other.gt(0);
      case 9: return x.clamp(-1, 1);
      case 10:
        return is_narrow_ ? x.to(dice_.among({DType::float16, DType::bfloat16, DType::float32})) : x.abs();
      default: return dice_.one_in(2) ? x.transpose(2, 3) : x.lerp(other, 0.25);
    }
  }

  Tensor layer(const Tensor& given) {
    const Tensor x = autocast_dtype() == DType::float32 ? given.to(DType::float32) : given;
    const int kind = dice_.between(0, 11);
    const Tensor bias = dice_.one_in(3) ? Tensor() : leaf({kind >= 9 ? 16 : 8});
    switch (kind) {
      case 0: return nn::conv2d(x, leaf({8, 8, 3, 3}, 0.1), bias, {.padding = 1});
      case 1: return nn::conv2d(x, leaf({8, 8, 1, 1}, 0.3), bias);
      case 2:
      case 3: return normalized(x, bias);
      case 4: return nn::relu(x);
      case 5: return nn::leaky_relu(x, dice_.among({0.1, 0.2}));
      case 6: return dice_.among({nn::gelu, nn::silu, nn::relu6, nn::hardswish, nn::tanh})(x);
      case 7: return nn::max_pool2d(x, 3, {.stride = 1, .padding = 1});
      case 8: return nn::dropout(x, 0.25);
      case 9: return nn::linear(x, leaf({16, 16}, 0.2), bias);
      case 10: return bias.defined() ? matmul(x, leaf({16, 16}, 0.2)) + bias : x.contiguous();
      default: return nn::layer_norm(x, {16}, leaf({16}), bias, 0.1);
    }
  }

  Tensor normalized(const Tensor& x, const Tensor& bias) {
    if (buffers_.empty()) buffers_ = {values({8}), values({8}).abs().add_(0.5)};
    const Tensor weight = leaf({8});
    return nn::batch_norm(x, {.running_mean = buffers_[0],
                              .running_var = buffers_[1],
                              .weight = weight,
                              .bias = bias,
                              .training = !dice_.one_in(3),
                              .eps = 0.1});
  }

  /// Overwrites a few elements as a program's own code would, unseen by wick until it is told.
  void write_through(const Tensor& tensor, void* pointer) const {
    const std::vector<char> zeros(64);
    copy_bytes(pointer, device_, zeros.data(), Device::cpu, zeros.size());
    tensor.mark_changed();
  }

  /// On a GPU, a thread synchronizes before it hands a tensor over.
  void on_other_thread(const std::function<void()>& work) const {
    if (device_ == Device::cuda) synchronize(device_);
    std::thread([&, fuses = nn::fusion_enabled()] {
      nn::set_fusion(fuses);
      work();
      if (device_ == Device::cuda) synchronize(device_);
    }).join();
  }

  template <class Guard, class... Arguments>
  static void toggle(std::optional<Guard>& guard, Arguments... arguments) {
    guard ? guard.reset() : void(guard.emplace(arguments...));
  }

  void disturb() {
    const Tensor tensor = dice_.one_in(4) && !watched_.empty() ? watched_.back() : any();
    switch (dice_.between(0, 14)) {
      case 0: return void(tensor.detach().mul_(0.5));
      case 1: return void(pointers_.emplace_back(tensors_[0], tensors_[0].data()));
      case 2:
        return pointers_.empty() ? void() : write_through(pointers_.back().first, pointers_.back().second);
      case 3: {
        const auto memory = std::make_shared<Buffer>(element_count(kImages) * sizeof(float), device_);
        tensors_.push_back(
            Tensor::wrap(memory->data(), kImages, {.device = device_}, memory).copy_(values(kImages)));
        return void(pointers_.emplace_back(tensors_.back(), memory->data()));
      }
      case 4: return hook(tensors_.back());
      case 5: return toggle(no_grad_);
      case 6:
        return is_narrow_ && has_layers_ ? toggle(autocast_, DType::bfloat16) : toggle(range_, "program");
      case 7: return on_other_thread([&] { results.push_back(tensor.detach().clone()); });
      case 8: return on_other_thread([&] { tensor.detach().add_(0.25); });
      case 9: return on_other_thread([&] { tensors_.push_back((tensors_.back() * 0.5).cos()); });
      case 10: return results.push_back(buffers_.empty() ? tensor.detach().sum() : buffers_[0] * 1);
      case 11: return tensors_.size() > 1 ? void(tensors_.erase(tensors_.begin())) : void();
      case 12: return tensor.is_leaf() ? void(tensor.requires_grad_(dice_.one_in(2))) : retain(tensor);
      case 13: return tensors_.push_back(fresh_images());
      default: CHECK_THROWS_AS(tensors_.back() + Tensor::zeros({5}, {.device = device_}), Error);
    }
  }

  void retain(const Tensor& tensor) {
    tensor.retain_grad();
    watched_.push_back(tensor);
  }

  void hook(const Tensor& tensor) {
    if (!tensor.requires_grad()) return;
    hooked_->push_back(Tensor::zeros_like(tensor));
    tensor.register_hook([seen = hooked_, place = hooked_->size() - 1](const Tensor& gradient) {
      (*seen)[place] = gradient.clone();
      return gradient * 0.5;
    });
  }

  Dice dice_;
  double size_;
  int seed_;
  Device device_;
  bool has_layers_, is_narrow_;
  std::vector<Tensor> tensors_, buffers_, watched_;
  std::shared_ptr<std::vector<Tensor>> hooked_ = std::make_shared<std::vector<Tensor>>();
  std::vector<std::pair<Tensor, void*>> pointers_;
  std::optional<NoGrad> no_grad_;
  std::optional<Autocast> autocast_;
  std::optional<Range> range_;
};

/// Each tensor may be off by a share of its own size, or of a tenth of the largest's.
Verdict all_near(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected, double share,
                 const char* what, const std::vector<Tensor>& as_good = {}) {
  if (actual.size() != expected.size()) return {std::string("the numbers differ of ") + what};
  const auto size = [](const Tensor& tensor) { return tensor.detach().to(DType::float32).norm().item(); };
  double largest = 0;
  for (const Tensor& tensor : expected) largest = std::max(largest, size(tensor));
  for (size_t i = 0; i < actual.size(); ++i) {
    const bool is_alike =
        actual[i].dtype() == expected[i].dtype() && actual[i].shape() == expected[i].shape();
    const double error = is_alike ? size(actual[i].to(DType::float32) - expected[i]) : INFINITY;
    const double leeway = as_good.empty() ? 0 : size(as_good[i].to(DType::float32) - expected[i]);
    if (!(error <= share * (size(expected[i]) + largest / 10) + leeway))
      return {std::string(what) + " " + std::to_string(i) + " is off by " + std::to_string(error) + " of " +
              std::to_string(size(expected[i]))};
  }
  return {};
}

Verdict compare_with_unfused(int number, int seed, Device device) {
  nn::set_fusion(false);
  const Program plain(number, seed, device);
  nn::set_fusion(true);
  const Program fused(number, seed, device);
  if (Verdict verdict = all_near(fused.results, plain.results, plain.value_tolerance(), "result"); !verdict)
    return verdict;
  // Fused operations may not need a tensor that was changed, and then their gradients are still right.
  if (plain.failure.find("changed in place") != std::string::npos) return {};
  if (!plain.failure.empty() || !fused.failure.empty())
    return {"backward failed: " + plain.failure + " / " + fused.failure};
  Verdict verdict = all_near(fused.gradients, plain.gradients, plain.gradient_tolerance(), "gradient");
  if (verdict || !plain.is_narrow()) return verdict;
  // In 16 bits, rounding chooses among a max-pool's near ties. Each gradient may then move about as far as it
  // does in the unfused program when all its values move by less than one such rounding.
  nn::set_fusion(false);
  const Program nudged(number, seed, device, 1 + 0x1p-9);
  nn::set_fusion(true);
  return all_near(fused.gradients, plain.gradients, plain.gradient_tolerance(), "gradient", nudged.gradients);
}

TEST_CASE("random programs give the same results deferred as at once", "[sweep]") {
  const Device device = EACH_DEVICE();
  for (int number = 0; number < sweep_rounds(device == Device::cpu ? 100 : 6); ++number) {
    INFO("program " << number);
    // A value within rounding of a corner may fall on either side of it. That is rare, where a fault would
    // repeat.
    const Verdict first = compare_with_unfused(number, 1, device);
    CHECK((first ? first : compare_with_unfused(number, 2, device)));
  }
}

TEST_CASE("the bias of a frozen first convolution gets its gradient when it is fused") {
  const Device device = EACH_DEVICE();
  const auto gradient = [&](bool fuses) {
    nn::set_fusion(fuses);
    manual_seed(1);
    const Tensor bias = Tensor::randn({8}, {.device = device, .requires_grad = true});
    const Tensor images = Tensor::randn(kImages, {.device = device});
    const Tensor output = nn::gelu(nn::conv2d(images, Tensor::randn({8, 8, 2, 2}, {.device = device}), bias));
    return autograd::grad(output.square().sum(), {bias});
  };
  const std::vector<Tensor> plain = gradient(false);
  CHECK(all_near(gradient(true), plain, 1e-4, "gradient"));
}

TEST_CASE("programs that long sweeps have found fault with") {
  for (const int number : {8368, 9395, 19250}) CHECK(compare_with_unfused(number, 2, Device::cpu));
}

}  // namespace
}  // namespace wick::test
