#include <thread>

#include <wick/core/autograd.h>
#include <wick/core/engine/arena.h>
#include <wick/core/engine/hooks.h>
#include <wick/core/ops/functional.h>
#include <wick/kernels/runtime/allocator.h>
#include <wick/kernels/runtime/context.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/seeded.h>

using namespace wick;
using autograd::Gradients;
using autograd::Saved;

namespace {

Tensor leaf(const std::vector<double>& values, Device device = Device::cpu) {
  return Tensor::from(values, {std::ssize(values)}, {.device = device, .requires_grad = true});
}

/// The identity, which calls `visit` as backward passes it.
Tensor probe(const Tensor& x, const std::function<void()>& visit) {
  return autograd::record("probe", x.detach(), {x}, [visit](Tensor gradient, Gradients& inputs) {
    visit();
    inputs.add(0, std::move(gradient));
  });
}

size_t allocated() { return context().allocator(Device::cpu)->usage().allocated; }

}  // namespace

TEST_CASE("gradients add up over uses and passes, until zero_grad") {
  const Tensor x = leaf({1, 2}, EACH_DEVICE());
  CHECK_FALSE(x.grad().defined());
  const Tensor square = x * x;
  (square * x + square).sum().backward();
  CHECK(test::equal(x.grad(), {5, 16}));
  x.sum().backward(0.5);
  CHECK(test::equal(x.grad(), {5.5, 16.5}));
  x.zero_grad();
  CHECK_FALSE(x.grad().defined());
  x.mean().backward();
  CHECK(test::equal(x.grad(), {0.5, 0.5}));
  CHECK(x.is_leaf());
  CHECK_FALSE(square.is_leaf());
  CHECK_FALSE(x.grad().requires_grad());
}

TEST_CASE("leaves that get one gradient don't share its memory with each other or the caller") {
  const Device device = EACH_DEVICE();
  const Tensor first = leaf({0, 0}, device);
  const Tensor second = leaf({0, 0}, device);
  const Tensor gradient = Tensor::from({1, 2}, {2}, {.device = device});
  const Tensor middle = first + 0;
  (middle + second + middle).backward(gradient);
  first.backward(gradient);
  CHECK(test::equal(first.grad(), {3, 6}));
  CHECK(test::equal(second.grad(), {1, 2}));
  CHECK(test::equal(gradient, {1, 2}));
}

TEST_CASE("EnableGrad records again inside a NoGrad, for its own scope") {
  const NoGrad no_grad;
  const Tensor x = leaf({3});
  const Tensor before = x * x;
  CHECK_ERROR(autograd::grad(before, {x}), "grad", "EnableGrad");
  {
    const EnableGrad enable_grad;
    CHECK(autograd::grad(before * x * x, {x})[0].item() == 54);
  }
  CHECK_FALSE((x * x).requires_grad());
}

TEST_CASE("NoGrad, detach and freezing each cut the graph") {
  const Tensor x = leaf({3});
  {
    const NoGrad outer;
    {
      const NoGrad inner;
    }
    CHECK_FALSE((x * x).requires_grad());
    bool enabled_elsewhere = false;
    std::thread([&] { enabled_elsewhere = grad_enabled(); }).join();
    CHECK(enabled_elsewhere);
    x.mul_(2);
  }
  const Tensor frozen = leaf({5}).requires_grad_(false);
  (x * x.detach() * frozen).backward();
  CHECK(x.grad().item() == 30);
  CHECK_FALSE(frozen.grad().defined());
  CHECK(x.detach().data() == x.data());
  CHECK_FALSE(x.argmax().requires_grad());
  CHECK_FALSE(x.to(DType::int64).requires_grad());
}

TEST_CASE("hooks see a tensor's whole gradient, in order, and may replace it") {
  const Tensor x = leaf({1, 2}, EACH_DEVICE());
  const Tensor middle = x * 2;
  std::vector<std::vector<double>> seen;
  const auto watch = [&seen](const Tensor& gradient) {
    seen.push_back(gradient.to_vector());
    return Tensor();
  };
  middle.register_hook(watch);
  middle.register_hook([](const Tensor& gradient) { return gradient * 10; });
  x.register_hook(watch);
  (middle + middle * 3 + x).sum().backward();
  x.sum().backward();
  CHECK(seen == std::vector<std::vector<double>>{{4, 4}, {81, 81}, {1, 1}});
  CHECK(test::equal(x.grad(), {82, 82}));
}

TEST_CASE("a ready hook fires once in each backward, after a shared weight's last use") {
  const Tensor shared = leaf({2});
  const Tensor last = leaf({1});
  const Tensor unused = leaf({1});
  std::string events;
  const auto note = [&events](const Tensor& weight, const std::string& name) {
    return autograd::on_gradient_ready(weight, [&events, &weight, name] {
      events += name + "=" + std::to_string(static_cast<int>(weight.grad().item())) + " ";
      autograd::after_backward([&events](bool succeeded) { events += succeeded ? "end " : "failure "; });
    });
  };
  auto hooks = std::vector{note(shared, "shared"), note(last, "last"), note(unused, "unused")};
  // Early gradients are reported while backward is still running, which is what lets all-reduces overlap it.
  (probe(shared * shared, [&events] { events += "probe "; }) * shared * last).backward();
  CHECK(events == "last=8 probe shared=12 end end ");

  events.clear();
  CHECK_ERROR((probe(shared, [] { throw Error("planted"); }) * last).backward(), "planted");
  CHECK(events == "last=10 failure ");
  CHECK(grad_enabled());

  events.clear();
  hooks.clear();
  (shared * last).backward();
  CHECK(events.empty());
}

TEST_CASE("a user's function gives gradients by add or into a target") {
  const Device device = EACH_DEVICE();
  const auto scaled = [](const Tensor& x, const Tensor& factor) {
    const auto backward = [x = Saved(x), factor = Saved(factor)](const Tensor& gradient, Gradients& inputs) {
      CHECK_FALSE(grad_enabled());
      CHECK_FALSE(inputs.wanted(2));
      inputs.add(1, gradient * *x);
      if (!inputs.wanted(0)) return;
      const auto [target, accumulate] = inputs.target(0);
      accumulate ? target.add_(gradient * *factor) : target.copy_(gradient * *factor);
    };
    return autograd::record("scaled", x.detach() * factor.detach(), {x, factor, {}}, backward);
  };
  const Tensor x = leaf({1, 2}, device);
  const Tensor factor =
      Tensor::full({}, 3, {.dtype = DType::bfloat16, .device = device, .requires_grad = true});
  scaled(scaled(x, factor) + x, factor).sum().backward();
  CHECK(test::equal(x.grad(), {12, 12}));
  CHECK(test::equal(factor.grad(), Tensor::full({}, 21, {.dtype = DType::bfloat16})));
  scaled(x, factor.detach()).sum().backward();
  scaled(x.detach(), factor).sum().backward();
  CHECK(test::equal(x.grad(), {15, 15}));
  CHECK(factor.grad().item() == 24);
  CHECK_FALSE(scaled(x.detach(), factor.detach()).requires_grad());
}

TEST_CASE("a saved tensor that was changed in place is an error") {
  const Tensor factor = Tensor::ones({2});
  const Tensor loss = (leaf({1, 2}) * factor).sum();
  SECTION("through a view") { factor[1].add_(Tensor::ones({})); }
  SECTION("by a copy") { factor.copy_(Tensor::zeros({2}, {.device = test::devices().back()})); }
  SECTION("by a fill") { factor.detach().zero_(); }
  SECTION("through its address") { factor.mark_changed(); }
  CHECK_ERROR(loss.backward(), "in place");
}

TEST_CASE("misuse of autograd is named") {
  const Tensor x = leaf({1, 2});
  const Tensor loss = (x * x).sum();
  loss.backward();
  CHECK_ERROR(loss.backward(), "backward", "freed");
  CHECK_ERROR((loss + x.sum()).backward(), "backward", "freed");
  CHECK(test::equal(x.grad(), {2, 4}));
  CHECK_ERROR((x * x).backward(), "backward", "[2]");
  CHECK_ERROR((x * x).backward(Tensor::ones({3})), "[2]", "[3]");
  CHECK_ERROR(Tensor::ones({}).backward(), "backward", "gradient");
  CHECK_ERROR(x.mul_(2), "mul_", "NoGrad");
  CHECK_ERROR(x[0].add_(1), "add_", "NoGrad");
  CHECK_ERROR((x * x).requires_grad_(false), "lea");
  CHECK_ERROR(autograd::after_backward([](bool) {}), "backward");

  const auto wrong = [](const Tensor&, Gradients& inputs) { inputs.add(0, Tensor::ones({3})); };
  CHECK_ERROR(autograd::record("wrong", Tensor::ones({}), {x}, wrong).backward(), "wrong", "[2]", "[3]");
  const Tensor hooked = x * x;
  hooked.register_hook([](const Tensor&) { return Tensor::ones({3}); });
  CHECK_ERROR(hooked.sum().backward(), "hook", "[2]", "[3]");
}

TEST_CASE("a chain 100,000 deep overflows the stack neither in backward nor in destruction") {
  const bool differentiate = GENERATE(true, false);
  const Tensor x = leaf({1});
  const size_t before = allocated();
  Tensor end = x;
  for (int depth = 0; depth < 100'000; ++depth) end = end * x;
  if (differentiate) {
    end.backward();
    CHECK(x.grad().item() == 100'001);
  }
  end = {};
  CHECK(allocated() <= before + Allocator::kAlignment);
}

TEST_CASE("many slices of a tensor add up in one gradient, rather than each making a whole one") {
  constexpr int rows = 20;
  const Tensor leaf = Tensor::ones({rows, 1'000}, {.device = EACH_DEVICE(), .requires_grad = true});
  Tensor sum = leaf.slice(0, 0, 2).sum();
  for (int row = 0; row < rows; ++row) sum = sum + leaf[row].sum() * row;
  // The leaf has its gradient's memory already, and there is room for one sum beside that.
  leaf.backward(Tensor::zeros_like(leaf));
  set_memory_limit(leaf.device(), memory_allocated(leaf.device()) + leaf.nbytes() * 3 / 2);
  CHECK_NOTHROW(sum.backward());
  set_memory_limit(leaf.device());
  CHECK(test::equal(leaf.grad().mean(1).slice(0, 0, 4), {1, 2, 2, 3}));
}

TEST_CASE("backward frees each saved tensor as it passes") {
  const Tensor x = Tensor::ones({10'000}, {.requires_grad = true});
  const size_t before = allocated();
  size_t at_first_layer = 0;
  Tensor end = probe(x, [&] { at_first_layer = allocated(); });
  for (int layer = 0; layer < 20; ++layer) end = nn::softmax(end);
  end = end.sum();
  CHECK(allocated() > before + 19 * x.nbytes());
  end.backward();
  CHECK(at_first_layer < before + 2 * x.nbytes());
}

TEST_CASE("an arena holds aligned slices in reverse order, with their values, gradients and layouts") {
  const Device device = EACH_DEVICE();
  const Tensor weight =
      test::seeded({5, 3, 3, 2}, 1, {.device = device, .layout = Layout::channels_last}).requires_grad_();
  const Tensor bias = leaf({1, 2, 3}, device);
  (bias * bias).sum().backward();
  Arena::pack({weight, bias, weight});
  const auto arena = Arena::place_of(bias).arena;
  CHECK(Arena::place_of(bias).offset == 0);
  CHECK(Arena::place_of(weight).offset == Arena::kAlignment);
  CHECK(test::equal(weight, test::seeded(weight.shape(), 1)));
  CHECK(test::equal(arena->values().slice(0, 64, 154), weight.permute({0, 2, 3, 1}).flatten()));
  CHECK(test::equal(arena->values().slice(0, 0, 5), {1, 2, 3, 0, 0}));
  CHECK(test::equal(arena->gradients().slice(0, 0, 5), {2, 4, 6, 0, 0}));
  CHECK_FALSE(weight.grad().defined());
  Arena::pack({bias, leaf({1}, device)});
  CHECK(Arena::place_of(bias).arena == arena);

  SECTION("backward overwrites a slice after zero_grad, and adds to it otherwise") {
    bias.zero_grad();
    for (int pass = 0; pass < 2; ++pass) (bias.sum() + (weight * weight).sum()).backward();
    CHECK(test::equal(arena->gradients().slice(0, 0, 4), {2, 2, 2, 0}));
    CHECK(test::equal(arena->gradients().slice(0, 64, 154), arena->values().slice(0, 64, 154) * 4));
  }
  SECTION("ensure_gradient zeroes only what is stale") {
    arena->gradients().fill_(9);
    Arena::ensure_gradient(weight);
    Arena::ensure_gradient(bias);
    CHECK(test::equal(weight.grad(), Tensor::zeros(weight.shape())));
    CHECK(test::equal(bias.grad(), {9, 9, 9}));
  }
  SECTION("changing a parameter spoils the graphs that saved it, and no others") {
    const Tensor of_bias = (bias * bias).sum();
    const Tensor of_weight = (weight * weight).sum();
    bias.detach().mul_(2);
    CHECK(test::equal(arena->values().slice(0, 0, 3), {2, 4, 6}));
    CHECK_ERROR(of_bias.backward(), "in place");
    CHECK_NOTHROW(of_weight.backward());
  }
}

TEST_CASE("an arena refuses what it can't hold") {
  const Tensor x = leaf({1, 2});
  CHECK_ERROR(Arena::pack({x, x * 2}), "lea");
  CHECK_ERROR(Arena::pack({x, Tensor::zeros({2}, {.dtype = DType::float16})}), "float16");
  if (cuda_available()) CHECK_ERROR(Arena::pack({x, leaf({1}, Device::cuda)}), "cpu", "cuda");
}
