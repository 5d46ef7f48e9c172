#include <wick/apps/bench/peers.h>
#include <wick/apps/bench/verify.h>
#include <wick/apps/bench/workload.h>
#include <wick/core/ops/matmul.h>
#include <wick/kernels/runtime/run.h>
#include <wick/layers/functional.h>

namespace wick::bench {
namespace {

struct Convolution {
  const char* name;
  int batch, inputs, extent, outputs, kernel = 3, padding = 0, stride = 1, groups = 1;
};

// All of the small networks' and ThinNet's, and MobileNetV2's of each kind, early and late.
constexpr Convolution kConvolutions[] = {
    {"mnist.conv1", 64, 1, 28, 32},
    {"mnist.conv2", 64, 32, 26, 64},
    {"cifar10-cnn.conv1", 32, 3, 32, 32, 3, 1},
    {"cifar10-cnn.conv2", 32, 32, 16, 64, 3, 1},
    {"cifar10-cnn.conv3", 32, 64, 8, 64, 3, 1},
    {"cifar100-ddp.conv1", 64, 3, 32, 32},
    {"cifar100-ddp.conv2", 64, 32, 30, 32},
    {"thinnet.0", 512, 3, 32, 32},
    {"thinnet.1", 512, 32, 30, 32},
    {"thinnet.2", 512, 32, 28, 32},
    {"thinnet.3", 512, 32, 26, 64},
    {"thinnet.4", 512, 64, 24, 64},
    {"thinnet.5", 512, 64, 22, 64},
    {"thinnet.6", 512, 64, 20, 128},
    {"thinnet.7", 512, 128, 18, 128},
    {"thinnet.8", 512, 128, 16, 128},
    {"mobilenet.pre", 32, 3, 32, 96, 1, 1},
    {"mobilenet.stage2.widen", 32, 48, 34, 288, 1},
    {"mobilenet.stage2.strided", 32, 288, 34, 288, 3, 1, 2, 288},
    {"mobilenet.stage2.depthwise", 32, 432, 17, 432, 3, 1, 1, 432},
    {"mobilenet.stage2.narrow", 32, 432, 17, 72, 1},
    {"mobilenet.stage6.widen", 32, 480, 5, 2880, 1},
    {"mobilenet.stage6.depthwise", 32, 2880, 5, 2880, 3, 1, 1, 2880},
    {"mobilenet.stage6.narrow", 32, 2880, 5, 480, 1},
};

struct Product {
  const char* name;
  int64_t batch, inputs, outputs;
};

constexpr Product kProducts[] = {
    {"mnist.fc1", 64, 9216, 128},        {"mnist.fc2", 64, 128, 10},   {"cifar10-cnn.fc1", 32, 1024, 512},
    {"cifar100-ddp.fc1", 64, 6272, 128}, {"thinnet.fc", 512, 512, 10}, {"odd-vocabulary", 8192, 128, 5003},
};

/// The CPU's backward is one pass. This adds each of its two halves alone to the workload, and oneDNN's
/// passes beside all. On a GPU, wick's convolutions are cuDNN's.
void add_cpu_passes(Workload& workload, const kernels::ConvShape& shape, const Tensor& x, const Tensor& w,
                    const Tensor& y) {
  workload.run = [=, whole = workload.run, dx = x.detach().clone(),
                  dw = w.detach().to(DType::float32).clone()] {
    whole();
    kernels::run(Device::cpu, kernels::ConvInputGradient{shape, y.data(), w.data(), dx.data()});
    kernels::run(Device::cpu, kernels::ConvWeightGradient{shape, x.data(), y.data(), dw.data<float>()});
  };
  std::vector<Pass>& passes = workload.passes;
  passes[3].kernels = {"conv_gradients"};
  if constexpr (WICK_ONEDNN_PEERS) {
    const ConvPeer peer = onednn_peer(shape);
    if (!peer.forward) return;
    passes[0].peer = peer.forward;
    passes[1].peer = peer.input_gradient;
    passes[2].peer = peer.weight_gradient;
    passes[3].peer = [peer] {
      peer.input_gradient();
      peer.weight_gradient();
    };
  }
}

Workload convolution(const Convolution& c, const Setting& setting) {
  const int per_group = c.inputs / c.groups;
  const Tensor x = setting.random(setting.sized({c.batch, c.inputs, c.extent, c.extent}));
  const Tensor w = setting.random({c.outputs, per_group, c.kernel, c.kernel});
  const Differentiated call({x, w}, [c](const std::vector<Tensor>& in) {
    return nn::conv2d(in[0], in[1], {}, {.stride = c.stride, .padding = c.padding, .groups = c.groups});
  });

  const kernels::Window window{c.extent, c.kernel, c.stride, c.padding};
  check_samples(call.output(), [&, images = Values(x), filters = Values(w)](const Shape& at) {
    double sum = 0;
    for (int term = 0; term < per_group * c.kernel * c.kernel; ++term) {
      const int channel = term % per_group;
      const int i = term / per_group / c.kernel;
      const int j = term / per_group % c.kernel;
      const int row = window.source(static_cast<int>(at[2]), i);
      const int column = window.source(static_cast<int>(at[3]), j);
      if (!window.inside(row) || !window.inside(column)) continue;
      sum += images({at[0], at[1] / (c.outputs / c.groups) * per_group + channel, row, column}) *
             filters({at[1], channel, i, j});
    }
    return sum;
  });
  call.check_homogeneous({0});
  call.check_homogeneous({1});

  // Stems and depthwise layers do little with each element, so memory is their limit.
  const int terms = per_group * c.kernel * c.kernel;
  const double flops = per_group > 3 ? 2.0 * static_cast<double>(call.output().numel()) * terms : 0;
  const auto bytes = static_cast<double>(x.nbytes() + w.nbytes() + call.output().nbytes());
  Workload workload{call,
                    {{{"conv_forward"}, bytes, flops},
                     {{"conv_input_gradient"}, bytes, flops},
                     {{"conv_weight_gradient"}, bytes, flops},
                     {{"conv_input_gradient", "conv_weight_gradient"},
                      bytes + static_cast<double>(x.nbytes()),
                      2 * flops}}};
  if (setting.device == Device::cpu) {
    add_cpu_passes(
        workload, {setting.dtype, static_cast<int>(x.size(0)), c.inputs, c.outputs, c.groups, window, window},
        x, w, call.output());
  }
  return workload;
}

/// A linear layer's three products, which differ in what is transposed.
Workload product(const Product& p, const Setting& setting) {
  const Tensor x = setting.random(setting.sized({p.batch, p.inputs}));
  const Tensor w = setting.random({p.outputs, p.inputs});
  const Tensor dy = setting.random({x.size(0), p.outputs});
  struct Call {
    const char* range;
    Tensor left, right, result;
  };
  const std::vector<Call> calls{{"matmul y", x, w.transpose(0, 1), dy.clone()},
                                {"matmul dx", dy, w, x.clone()},
                                {"matmul dw", dy.transpose(0, 1), x, w.to(DType::float32).clone()}};
  Workload workload{[calls] {
    for (const Call& call : calls) {
      const Range range(call.range, call.result.device());
      multiply_into(call.result, call.left, call.right);
    }
  }};
  workload.run();
  for (const Call& call : calls) {
    check_samples(call.result, [&, a = Values(call.left), b = Values(call.right)](const Shape& at) {
      double sum = 0;
      for (int64_t k = 0; k < call.left.size(1); ++k) sum += a({at[0], k}) * b({k, at[1]});
      return sum;
    });
    workload.passes.push_back({{call.range}, 0, 2.0 * static_cast<double>(x.numel() * p.outputs)});
  }
  return workload;
}

}  // namespace

void add_product_cases(std::vector<Case>& cases) {
  std::vector<std::string> passes{"forward", "input_gradient", "weight_gradient", "backward"};
  for (const Convolution& c : kConvolutions)
    cases.push_back({std::string("conv/") + c.name, passes, std::bind_front(convolution, c)});
  passes.pop_back();
  for (const Product& p : kProducts)
    cases.push_back({std::string("matmul/") + p.name, passes, std::bind_front(product, p)});
}

}  // namespace wick::bench
