// Recorded changes in place. scripts/pytorch/programs.py also compares random ones with PyTorch's.
#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/seeded.h>
#include <wick/wick.h>

namespace wick::test {
namespace {

using Function = std::function<Tensor(const std::vector<Tensor>&)>;

/// Each takes two tensors [3, 4].
const std::vector<Function>& changing_functions() {
  static const std::vector<Function> functions{
      [](const auto& in) { return (in[0] * 2).mul_(in[1]).add_(in[1][0]).div_(in[0].exp()); },
      [](const auto& in) { return (in[0] + in[1]).relu_().square(); },
      [](const auto& in) { return (in[0] * in[1]).masked_fill_(in[0].gt(0), 2).sin(); },
      [](const auto& in) {  // A tensor is filled row by row.
        const Tensor rows = Tensor::zeros({3, 4}, in[0].options());
        Tensor state = in[1][0];
        for (int row = 0; row < 3; ++row) rows[row].copy_(state = (state * in[0][row]).tanh());
        return rows * in[1];
      },
      [](const auto& in) {  // Views from before a change follow it, even those whose elements repeat.
        const Tensor whole = (in[0] * 1.5).transpose(0, 1).contiguous();
        const Tensor column = whole.select(1, 1);
        const Tensor windows = whole.unfold(0, 2, 1);
        whole.slice(0, 1, 4, 2).mul_(in[1].select(1, 0));
        whole[0].fill_(0.5);
        return windows.square().sum() + column * whole.sum(1);
      },
      [](const auto& in) {
        const Tensor whole = in[0] * 3;
        const std::vector<Tensor> halves = whole.chunk(2, 1);
        halves[1].mul_(halves[0]).add_(in[1].slice(1, 2));
        whole.mul_(in[1]);
        return cat({whole, halves[0], halves[1]}, 1);
      },
      [](const auto& in) {  // The operand overlaps the target.
        Tensor whole = in[0] * in[1];
        whole.slice(1, 1).mul_(whole.slice(1, 0, 3));
        return whole;
      }};
  return functions;
}

TEST_CASE("changes in place have first and second derivatives, traced too") {
  const Device device = EACH_DEVICE();
  const size_t number = GENERATE(range<size_t>(0, changing_functions().size()));
  CAPTURE(number);
  const Function& function = changing_functions()[number];
  const std::vector<Tensor> inputs{seeded({3, 4}, 1).to(device).requires_grad_(),
                                   seeded({3, 4}, 2).to(device).requires_grad_()};
  CHECK_NOTHROW(autograd::gradcheck(function, inputs));
  const Graph graph = trace([&](const std::vector<Tensor>& in) { return std::vector{function(in)}; }, inputs,
                            {.free_batch = false});
  CHECK_NOTHROW(autograd::gradcheck([&](const auto& in) { return graph.run(in)[0]; }, inputs));

  // The slope along a direction is compared with finite differences of the first derivative.
  const auto slope_at = [&](double shift, bool create_graph) {
    const Tensor x = (inputs[0].detach() + shift).requires_grad_();
    const Tensor slope =
        autograd::grad(function({x, inputs[1]}).square().sum(), {x}, {.create_graph = create_graph})[0].sum();
    return create_graph ? autograd::grad(slope, {x})[0].sum().item() : slope.item();
  };
  const double expected = (slope_at(1e-3, false) - slope_at(-1e-3, false)) / 2e-3;
  CHECK(std::abs(slope_at(0, true) - expected) < 0.02 * (1 + std::abs(expected)));
}

TEST_CASE("a change in place that can't be recorded is refused, and changes nothing") {
  const Tensor leaf = Tensor::ones({2, 2}, {.requires_grad = true});
  CHECK_ERROR(leaf.mul_(2), "is a leaf", "NoGrad");
  CHECK_ERROR(leaf[0].zero_(), "a view of one");
  const Tensor plain = Tensor::ones({2, 2});
  const Tensor row = [&] {
    const NoGrad no_grad;
    return plain[0];
  }();
  CHECK_ERROR(row.add_(leaf[0]), "made under NoGrad");
  CHECK((equal(leaf, {1, 1, 1, 1}) && equal(plain, {1, 1, 1, 1})));

  const Tensor result = leaf.exp();
  result.add_(1);
  CHECK_ERROR(result.sum().backward(), "changed in place");
}

}  // namespace
}  // namespace wick::test
