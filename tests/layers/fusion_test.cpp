// On the CPU, BatchNorm and the epilogue run inside the convolutions beside them. The operations' tables
// check each layer alone against fp64, and this checks random chains of them against their layers alone.

#include <algorithm>
#include <map>

#include <wick/core/autocast.h>
#include <wick/core/random.h>
#include <wick/layers/layers.h>
#include <wick/layers/sequential.h>
#include <wick/tests/layers/training.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/guards.h>
#include <wick/tests/support/strict.h>

namespace wick::test {
namespace {

struct Chain {
  nn::Sequential layers;
  Shape input;
  std::vector<std::string> cancelled;  ///< The biases that lie straight before a training BatchNorm.
};

/// A smooth chain has no corner, at which 16-bit rounding would send gradients different ways.
Chain random_chain(int seed, bool smooth) {
  Dice dice(seed);
  manual_seed(seed);
  int channels = dice.among({1, 3, 8, 16, 21});
  Chain chain{{}, {dice.between(2, 4), channels, dice.between(9, 22), dice.between(9, 22)}};
  int side = static_cast<int>(std::min(chain.input[2], chain.input[3]));
  const auto add_activation = [&] {
    const int kind = smooth ? 0 : dice.between(0, 3);
    chain.layers.append(kind == 0   ? nn::Sequential::Entry(nn::GELU())
                        : kind == 1 ? nn::Sequential::Entry(nn::ReLU6())
                                    : nn::ReLU());
  };
  for (int stages = dice.between(1, 3); stages > 0 && side >= 5; --stages) {
    const bool depthwise = dice.one_in(4);
    const int outputs = depthwise ? channels : dice.among({5, 16, 16, 32, side < 10 ? 272 : 24});
    // BatchNorm would undo a filter of one weight, whose gradient would then be nothing but rounding.
    const int kernel = depthwise || channels == 1 ? 3 : channels > 32 ? 1 : dice.among({1, 3, 3});
    const int stride = dice.one_in(5) ? 2 : 1;
    const int padding = dice.between(0, kernel / 2);
    chain.layers.append(nn::Conv2d(
        channels, outputs, kernel,
        {.stride = stride, .padding = padding, .groups = depthwise ? channels : 1, .bias = !dice.one_in(3)}));
    channels = outputs;
    side = (side + 2 * padding - kernel) / stride + 1;
    const size_t convolution = chain.layers.children().size() - 1;
    const bool is_activated = dice.one_in(2);
    if (is_activated) add_activation();
    if (dice.one_in(2)) {
      // A channel that dies at a ReLU has no variance. The usual eps would magnify its rounding 316 times.
      nn::BatchNorm2d norm(channels, {.eps = 0.01});
      norm.weight.detach().uniform_(0.5, 2);
      norm.bias.detach().uniform_(-1, 1);
      norm.train(!dice.one_in(5));
      if (norm.training() && !is_activated) chain.cancelled.push_back(std::to_string(convolution) + ".bias");
      chain.layers.append(norm);
      if (dice.one_in(2)) add_activation();
      continue;
    }
    if (!smooth && side >= 4 && !dice.one_in(3)) {
      chain.layers.append(dice.one_in(4) ? nn::MaxPool2d(3, {.stride = 2, .padding = 1}) : nn::MaxPool2d(2));
      side /= 2;
    }
    if (dice.one_in(3)) chain.layers.append(nn::Dropout(0.25));
  }
  for (const Tensor& parameter : chain.layers.parameters()) parameter.requires_grad_(!dice.one_in(8));
  return chain;
}

/// Two passes, so that the second adds to the first's gradients.
NamedTensors results_of(int seed, bool smooth, int input_seed, DType precision, bool fused) {
  Chain chain = random_chain(seed, smooth);
  const Tensor input = seeded(chain.input, input_seed).requires_grad_(seed % 4 != 0);
  const bool has_residual = seed % 5 == 0;
  nn::set_fusion(fused);
  NamedTensors results;
  const Autocast autocast(precision);
  const Tensor plain = chain.layers(input);
  const Tensor residual = seeded(plain.shape(), 2, plain.options()).requires_grad_();
  const Activation after = smooth ? Activation::gelu : Activation::relu;
  for (const Tensor& output :
       {plain, has_residual ? nn::epilogue(chain.layers(input) + residual, {.activation = after})
                            : chain.layers(input)}) {
    if (output.requires_grad()) output.backward(seeded(output.shape(), 9, output.options()));
    results.push_back({"the output", output.detach()});
  }
  nn::set_fusion(true);
  NamedTensors leaves = chain.layers.named_parameters();
  leaves.insert(leaves.end(), {{"the input", input}, {"the residual", residual}});
  for (const auto& [name, leaf] : leaves) {
    if (!leaf.grad().defined()) continue;
    // Layer by layer, a bias that cancels gets the rounding of a long sum instead of its true gradient.
    if (!fused && std::ranges::count(chain.cancelled, name) > 0) leaf.grad().zero_();
    results.push_back({name + "'s gradient", leaf.grad()});
  }
  for (const NamedTensor& buffer : chain.layers.named_buffers()) results.push_back(buffer);
  return results;
}

TEST_CASE("random chains of layers give the same results fused as one by one", "[sweep]") {
  for (int round = 0; round < sweep_rounds(60); ++round) {
    const Strict strict(1 + round % 3);
    INFO("round " << round << ": " << random_chain(round, false).layers.summary());
    const auto compare = [&](int input_seed) {
      return all_close(results_of(round, false, input_seed, DType::float32, true),
                       results_of(round, false, input_seed, DType::float32, false), 1e-3);
    };
    // A value within rounding of a corner may fall on either side of it. That is rare, where a fault would
    // repeat.
    const Verdict first = compare(1);
    CHECK((first ? first : compare(2)));
    REQUIRE(take_stray_writes() == 0);
  }
}

// BatchNorm magnifies the rounding of a channel that hardly varies, so no fixed tolerance suits every chain.
TEST_CASE("in 16 bits, fused chains are about as near to float32 as their layers one by one", "[sweep]") {
  const auto norm = [](const Tensor& tensor) { return (tensor * tensor).sum().sqrt().item(); };
  for (int round = 0; round < sweep_rounds(20); ++round) {
    const DType precision = round % 2 == 0 ? DType::bfloat16 : DType::float16;
    const Strict strict(1 + round % 3);
    // A small tensor's error may be tiny by luck on one input, so the errors of several add up.
    std::map<std::string, double> errors;
    std::map<std::string, double> bounds;
    for (int input_seed = 1; input_seed <= 6; ++input_seed) {
      const NamedTensors exact = results_of(round, true, input_seed, DType::float32, false);
      const NamedTensors alone = results_of(round, true, input_seed, precision, false);
      const NamedTensors fused = results_of(round, true, input_seed, precision, true);
      REQUIRE(fused.size() == exact.size());
      for (size_t i = 0; i < exact.size(); ++i) {
        const Tensor truth = exact[i].tensor.to(DType::float32);
        errors[exact[i].name] += norm(fused[i].tensor - truth);
        bounds[exact[i].name] +=
            4 * (norm(alone[i].tensor - truth) + rounding_error(precision) * norm(truth));
      }
    }
    for (const auto& [name, error] : errors) {
      INFO(name << " of round " << round << ": " << random_chain(round, true).layers.summary());
      CHECK(error <= bounds[name]);
    }
    REQUIRE(take_stray_writes() == 0);
  }
}

TEST_CASE("results too large for the cache equal those of their parts") {
  const DType dtype = GENERATE(DType::float32, DType::bfloat16);
  const Strict strict;
  const int64_t images = (int64_t{17} << 20) / static_cast<int64_t>(size_t{5} * 33 * 31 * size_of(dtype));
  const Tensor x =
      (seeded({images, 1, 1, 1}, 1) + seeded({5, 33, 31}, 2)).to(dtype).contiguous(Layout::channels_last);
  const auto run = [](const Tensor& part) {
    const Tensor input = part.detach().requires_grad_();
    const Tensor output = nn::relu(input);
    const Tensor pooled = nn::max_pool2d(output, 2);
    pooled.backward(pooled.detach());
    return output.detach() + input.grad();
  };
  const Tensor parts = cat({run(x.slice(0, 0, images / 2)), run(x.slice(0, images / 2))});
  CHECK(run(x).eq(parts).sum().item() == static_cast<double>(x.numel()));
}

}  // namespace
}  // namespace wick::test
