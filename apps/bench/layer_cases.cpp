#include <algorithm>
#include <cmath>
#include <numbers>

#include <wick/apps/bench/peers.h>
#include <wick/apps/bench/verify.h>
#include <wick/apps/bench/workload.h>
#include <wick/core/ops/attention.h>
#include <wick/core/ops/head.h>
#include <wick/core/ops/resize.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/functional.h>

namespace wick::bench {
namespace {

using Inputs = std::vector<Tensor>;

double bytes_of(const Tensor& tensor) { return static_cast<double>(tensor.nbytes()); }

/// Sets the vendor's layer beside a workload's forward and backward passes.
Workload beside(Layer layer, const Tensor& x, int window, Workload workload) {
  PeerProblem problem{layer, x.shape(), x.dtype(), window};
  problem.shape.resize(4, 1);
  Peer peer;
  if constexpr (WICK_ONEDNN_PEERS) {
    if (layer != Layer::none && x.device() == Device::cpu) peer = onednn_peer(problem);
  }
  if constexpr (WICK_CUDNN_PEERS) {
    if (layer != Layer::none && x.device() == Device::cuda) peer = cudnn_peer(problem);
  }
  workload.passes[0].peer = peer.forward;
  workload.passes[1].peer = peer.backward;
  return workload;
}

struct EpilogueCase {
  const char* name;
  Shape shape;
  bool bias = false, relu = false;
  int window = 1;
  double dropout = 0;
  Layer peer = Layer::none;
};

Workload epilogue(const EpilogueCase& c, const Setting& setting) {
  Inputs inputs{setting.random(setting.sized(c.shape))};
  if (c.bias) inputs.push_back(setting.random({c.shape[1]}, DType::float32));
  const Differentiated call(inputs, [c](const Inputs& in) {
    nn::Epilogue steps{.bias = c.bias ? in[1] : Tensor(),
                       .activation = c.relu ? Activation::relu : Activation::none,
                       .dropout = c.dropout};
    if (c.window > 1) steps.max_pool = {c.window};
    return nn::epilogue(in[0], steps);
  });
  const auto expected = [&, x = Values(inputs[0]), bias = Values(inputs.back())](const Shape& at) {
    double value = c.window == 1 ? x(at) : -INFINITY;
    for (int tap = 0; c.window > 1 && tap < c.window * c.window; ++tap) {
      value = std::max(
          value, x({at[0], at[1], at[2] * c.window + tap / c.window, at[3] * c.window + tap % c.window}));
    }
    if (c.bias) value += bias({at[1]});
    return c.relu ? std::max(value, 0.0) : value;
  };
  check_samples(call.output(), expected, c.dropout);
  call.check_homogeneous(c.bias ? std::vector{0, 1} : std::vector{0});

  // Backward also reads a pool's routes, or else a ReLU's output.
  const double routes = c.window > 1 ? static_cast<double>(call.output().numel()) : 0;
  const double forward = bytes_of(inputs[0]) + bytes_of(call.output()) + routes;
  const double backward = forward + (c.relu && c.window == 1 ? bytes_of(call.output()) : 0);
  return beside(c.peer, inputs[0], c.window,
                {call, {{{"epilogue"}, forward}, {{"epilogue_gradient"}, backward}}});
}

Workload average_pool(const Shape& shape, int side, const Setting& setting) {
  const Tensor x = setting.random(setting.sized(shape));
  const int64_t window = shape[2] / side;
  const Differentiated call({x}, [side](const Inputs& in) { return nn::adaptive_avg_pool2d(in[0], side); });
  call.check_against([&](const Inputs& in) {
    return in[0].reshape({-1, shape[1], side, window, side, window}).mean({3, 5});
  });
  const double bytes = bytes_of(x) + bytes_of(call.output());
  // The CPU takes a whole image's mean, whose gradient is a view of one quotient for each channel.
  if (side == 1 && x.device() == Device::cpu)
    return {call, {{{"reduce"}, bytes}, {{"map"}, 2 * bytes_of(call.output())}}};
  return beside(Layer::average_pool, x, static_cast<int>(window),
                {call, {{{"average_pool"}, bytes}, {{"average_pool_gradient"}, bytes}}});
}

/// ReLU or ReLU6 in tensor arithmetic.
Tensor clamp(const Tensor& x, Activation activation) {
  const auto positive_part = [](const Tensor& value) { return (value + value.abs()) / 2; };
  if (activation == Activation::none) return x;
  return activation == Activation::relu ? positive_part(x) : positive_part(x) - positive_part(x - 6);
}

struct NormCase {
  const char* name;
  Shape shape;
  Activation before = Activation::none, after = Activation::none;
  bool residual = false;
  bool training = true;
};

Workload batch_norm(const NormCase& c, const Setting& setting) {
  // Away from 0, where the plain ReLU's slope would be a half.
  const Tensor drawn = setting.random(setting.sized(c.shape));
  const Tensor x = drawn + drawn.eq(drawn * 0);
  Inputs inputs{x, setting.random({x.size(1)}, DType::float32), setting.random({x.size(1)}, DType::float32)};
  if (c.residual) inputs.push_back(setting.random(x.shape()));
  const Tensor mean = Tensor::zeros({x.size(1)}, {.device = setting.device});
  const Differentiated call(inputs, [c, mean, variance = mean + 1](const Inputs& in) {
    return nn::batch_norm(in[0], {.running_mean = mean,
                                  .running_var = variance,
                                  .weight = in[1],
                                  .bias = in[2],
                                  .training = c.training,
                                  .before = c.before,
                                  .residual = c.residual ? in[3] : Tensor(),
                                  .after = c.after});
  });
  call.check_against([&](const Inputs& in) {
    const auto last = [&](const Tensor& tensor) { return tensor.transpose(1, -1); };
    Tensor y = last(clamp(in[0], c.before));
    const auto average = [&](const Tensor& tensor) { return tensor.flatten(0, -2).mean(0); };
    if (c.training) y = y - average(y);
    y = last((c.training ? y / (average(y * y) + 1e-5).sqrt() : y / std::sqrt(1 + 1e-5)) * in[1] + in[2]);
    return clamp(c.residual ? y + in[3] : y, c.after);
  });

  // The statistics need a pass over the input before any output can be written, and so do the gradient's
  // sums.
  Pass forward{{"batch_norm"}, bytes_of(x) * (2 + int{c.training} + int{c.residual})};
  if (!c.training) forward.kernels.emplace_back("finalize_statistics");
  const Pass backward{{"batch_norm_gradient"}, bytes_of(x) * 5};
  const bool plain = c.training && c.before == Activation::none && c.after == Activation::none && !c.residual;
  return beside(plain ? Layer::batch_norm : Layer::none, x, 1, {call, {forward, backward}});
}

Tensor plain_softmax(const Tensor& x) { return x.exp() / x.exp().sum(1, true); }

Workload softmax(const Shape& shape, const Setting& setting) {
  const Tensor x = setting.random(setting.sized(shape));
  const Differentiated call({x}, [](const Inputs& in) { return nn::softmax(in[0]); });
  call.check_against([](const Inputs& in) { return plain_softmax(in[0]); });
  return beside(Layer::softmax, x, 1,
                {call, {{{"softmax"}, 2 * bytes_of(x)}, {{"softmax_gradient"}, 3 * bytes_of(x)}}});
}

/// Heads of 64 features, cut out of tokens [batch, length, heads, 64] as MultiheadAttention cuts them.
Workload attention(Shape shape, bool is_causal, const Setting& setting) {
  if (setting.tiny) shape = {2, 24, 2, 64};
  Inputs heads(3);
  for (Tensor& each : heads) each = setting.random(shape).contiguous().transpose(1, 2);
  const Differentiated call(heads, [=](const Inputs& in) {
    return nn::scaled_dot_product_attention(in[0], in[1], in[2], {.is_causal = is_causal});
  });
  const int64_t length = shape[1];
  call.check_against([=](const Inputs& in) {
    const Tensor scores = matmul(in[0], in[1].transpose(2, 3)) / 8;
    const Tensor hidden = Tensor::full({length, length}, is_causal ? -INFINITY : 0).triu(1);
    return matmul(nn::softmax(scores + hidden, -1), in[2]);
  });
  // Forward has two products and backward five, of which a causal mask hides half.
  const double product = static_cast<double>(heads[0].numel() * length) * (is_causal ? 1 : 2);
  return {call, {{{"attention"}, 0, 2 * product}, {{"attention_gradient"}, 0, 5 * product}}};
}

/// Its loss is made of formulas, so this times only the report of probabilities that are out of range.
Workload probability_check(const Shape& shape, const Setting& setting) {
  const Tensor half = Tensor::full(shape, 0.5, {setting.dtype, setting.device});
  const auto loss = [half] { return nn::binary_cross_entropy(half, half); };
  check(std::abs(loss().item() - std::numbers::ln2) < 1e-5, "wrong result: the loss isn't ln 2");
  return {loss, {{{"report_count"}}}};
}

/// LayerNorm is the case of a matrix and one group.
Workload group_norm(const Shape& shape, int groups, const Setting& setting) {
  const Tensor x = setting.random(setting.sized(shape));
  const Differentiated call({x}, [=](const Inputs& in) { return nn::group_norm(in[0], groups); });
  call.check_against([=](const Inputs& in) {
    const Tensor sets = in[0].reshape({x.size(0), groups, -1});
    return ((sets - sets.mean(2, true)) * (sets.var(2, {0, true}) + 1e-5).rsqrt()).view(x.shape());
  });
  return {call, {{{"group_norm"}, 2 * bytes_of(x)}, {{"group_norm_gradient"}, 3 * bytes_of(x)}}};
}

Workload embedding(const Shape& shape, const Setting& setting) {
  const Tensor table = setting.random(setting.sized(shape));
  const Tensor words = Tensor::randint(0, table.size(0), {table.size(0)}, {DType::int64, setting.device});
  const Differentiated call({table}, [=](const Inputs& in) { return nn::embedding(words, in[0]); });
  check_samples(call.output(), [rows = Values(table), index = words.to_vector()](const Shape& at) {
    return rows({static_cast<int64_t>(index[at[0]]), at[1]});
  });
  call.check_homogeneous({0});
  return {call, {{{"gather"}, 2 * bytes_of(table)}, {{"scatter"}, 2 * bytes_of(table)}}};
}

Workload upsampling(const Shape& shape, const Setting& setting) {
  const Tensor x = setting.random(setting.sized(shape));
  const Differentiated call({x}, [](const Inputs& in) {
    return nn::interpolate(in[0], {.scale_factor = 2, .mode = nn::Interpolation::bilinear});
  });
  check_samples(call.output(), [pixels = Values(x), last = x.size(3) - 1](Shape at) {
    const auto neighbour = [&](int64_t place, int far) {
      return std::clamp<int64_t>(place / 2 + far * (place % 2 * 2 - 1), 0, last);
    };
    double sum = 0;
    for (const int down : {0, 1}) {
      for (const int across : {0, 1})
        sum += (3 - 2 * down) * (3 - 2 * across) *
               pixels({at[0], at[1], neighbour(at[2], down), neighbour(at[3], across)}) / 16;
    }
    return sum;
  });
  call.check_homogeneous({0});
  return {call, {{{"blend"}, 18.0 * static_cast<double>(x.numel()) * sizeof(float)}}};
}

Workload loss(const Shape& shape, const Setting& setting) {
  const Tensor x = setting.random(setting.sized(shape));
  const Tensor labels = Tensor::ones({x.size(0)}, {DType::int64, setting.device});
  // Summed, since the gradients of a large batch's mean underflow in float16.
  const Differentiated call({x}, [labels](const Inputs& in) {
    return nn::cross_entropy(in[0], labels, {.reduction = nn::Reduction::sum});
  });
  call.check_against([](const Inputs& in) { return -plain_softmax(in[0]).select(1, 1).log().sum(); });
  return {call, {{{"loss"}, bytes_of(x)}, {{"loss_gradient"}, 2 * bytes_of(x)}}};
}

/// Few features keep the products beside the loss short.
Workload linear_loss(const Shape& shape, const Setting& setting) {
  const Shape sizes = setting.sized(shape);
  const Tensor labels = Tensor::ones({sizes[0]}, {DType::int64, setting.device});
  const Differentiated call(
      {setting.random({sizes[0], 8}), setting.random({sizes[1], 8})}, [labels](const Inputs& in) {
        return nn::linear_cross_entropy(in[0], in[1], labels, {.reduction = nn::Reduction::sum});
      });
  call.check_against(
      [](const Inputs& in) { return -plain_softmax(nn::linear(in[0], in[1])).select(1, 1).log().sum(); });
  return {call, {{{"loss_in_place"}, 2 * static_cast<double>(sizes[0] * sizes[1] * size_of(setting.dtype))}}};
}

}  // namespace

void add_layer_cases(std::vector<Case>& cases) {
  const auto add = [&](const std::string& name, auto prepare, const auto&... arguments) {
    cases.push_back({name, {"forward", "backward"}, std::bind_front(prepare, arguments...)});
  };
  const Shape large{512, 64, 32, 32};  // Far beyond any cache.

  const EpilogueCase epilogues[] = {
      {"epilogue/mnist.conv1", {64, 32, 26, 26}, true, true},
      {"epilogue/mnist.conv2", {64, 64, 24, 24}, true, true, 2, 0.25},
      {"epilogue/mnist.fc1", {64, 128}, true, true, 1, 0.5},
      {"epilogue/cifar10-cnn.conv1", {32, 32, 32, 32}, true, true, 2},
      {"epilogue/cifar100-ddp.conv2", {64, 32, 28, 28}, true, true, 2, 0.25},
      {"epilogue/large", large, true, true, 2, 0.25},
      {.name = "relu/large", .shape = large, .relu = true, .peer = Layer::relu},
      {.name = "dropout/large", .shape = large, .dropout = 0.5, .peer = Layer::dropout},
      {.name = "max_pool/large", .shape = large, .window = 2, .peer = Layer::max_pool},
  };
  for (const EpilogueCase& c : epilogues) add(c.name, epilogue, c);

  add("average_pool/thinnet", average_pool, Shape{512, 128, 14, 14}, 2);
  add("average_pool/mobilenet", average_pool, Shape{32, 3840, 5, 5}, 1);
  add("average_pool/global", average_pool, Shape{32, 32, 112, 112}, 1);
  add("average_pool/large", average_pool, large, 16);

  const NormCase norms[] = {
      {.name = "batch_norm/cifar100-ddp", .shape = {64, 128}, .after = Activation::relu},
      {.name = "batch_norm/thinnet.0", .shape = {512, 32, 30, 30}, .before = Activation::relu},
      {.name = "batch_norm/thinnet.8", .shape = {512, 128, 14, 14}, .before = Activation::relu},
      {.name = "batch_norm/mobilenet.stage2.widen", .shape = {32, 288, 34, 34}, .after = Activation::relu6},
      {.name = "batch_norm/mobilenet.stage6.widen", .shape = {32, 2880, 5, 5}, .after = Activation::relu6},
      {.name = "batch_norm/mobilenet.stage2.narrow", .shape = {32, 72, 17, 17}, .residual = true},
      {.name = "batch_norm/large", .shape = large},
      {.name = "batch_norm/large.eval", .shape = large, .training = false},
  };
  for (const NormCase& c : norms) add(c.name, batch_norm, c);

  add("layer_norm/vit", group_norm, Shape{12608, 768}, 1);
  add("group_norm/large", group_norm, Shape{64, 256, 32, 32}, 8);
  add("embedding/large", embedding, Shape{32768, 768});
  cases.push_back({"interpolate/unet", {"both ways"}, std::bind_front(upsampling, Shape{16, 128, 64, 64})});
  add("attention/vit", attention, Shape{16, 197, 12, 64}, false);
  add("attention/gpt2", attention, Shape{4, 1024, 12, 64}, true);
  add("softmax/mnist", softmax, Shape{64, 10});
  add("softmax/large", softmax, Shape{16384, 1000});
  add("loss/mnist", loss, Shape{64, 10});
  add("loss/cifar100-ddp", loss, Shape{64, 100});
  add("loss/large", loss, Shape{16384, 1000});
  cases.push_back({"linear_loss/gpt2", {"forward"}, std::bind_front(linear_loss, Shape{512, 50257})});
  cases.push_back({"probabilities/mnist", {"forward"}, std::bind_front(probability_check, Shape{64, 784})});
}

}  // namespace wick::bench
