#include <algorithm>
#include <cmath>
#include <memory>

#include <wick/apps/bench/verify.h>
#include <wick/apps/bench/workload.h>
#include <wick/config.h>
#include <wick/core/formula.h>
#include <wick/data/loader.h>
#include <wick/kernels/compiler/generated_kernel.h>
#include <wick/kernels/conv/widen.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>
#include <wick/kernels/status/status.h>
#include <wick/optim/optimizer.h>
#include <wick/optim/weight_average.h>

namespace wick::bench {
namespace {

/// One tensor function, checked against a formula for its elements.
Workload arithmetic(const char* kernel, double bytes_read, const std::function<Tensor()>& compute,
                    const std::function<double(const Shape&)>& expected) {
  const Tensor result = compute();
  check_samples(result, expected);
  if constexpr (WICK_HAS_CUDA) {
    if (result.device() == Device::cuda) {  // A formula's second run has it compiled, if it is large enough.
      compute().data();
      GeneratedKernel::wait_for_wanted();
    }
  }
  return {compute, {{{kernel}, bytes_read + static_cast<double>(result.nbytes())}}};
}

Workload add(const Shape& shape, const Setting& setting) {
  const Tensor a = setting.random(setting.sized(shape));
  const Tensor b = setting.random(a.shape());
  return arithmetic(
      "map", 2.0 * static_cast<double>(a.nbytes()), [=] { return a + b; },
      [x = Values(a), y = Values(b)](const Shape& at) { return x(at) + y(at); });
}

/// A formula of several operations, as a user would write it.
Workload swish(const Shape& shape, const Setting& setting) {
  const Tensor a = setting.random(setting.sized(shape));
  const Tensor b = setting.random(a.shape());
  const Formula formula("swish", [](const Element& x, const Element& beta) { return x * sigmoid(beta * x); });
  return arithmetic(
      "map", 2.0 * static_cast<double>(a.nbytes()), [=] { return formula(a, b); },
      [x = Values(a), y = Values(b)](const Shape& at) { return x(at) / (1 + std::exp(-y(at) * x(at))); });
}

/// Eight ordinary operations, which fuse into one pass.
Workload chain(const Shape& shape, const Setting& setting) {
  const Tensor a = setting.random(setting.sized(shape));
  const Tensor b = setting.random(a.shape());
  return arithmetic(
      "map", 2.0 * static_cast<double>(a.nbytes()),
      [=] { return (((a * 0.5 + b) * 0.5 - 0.25).abs() * b + 1) * 0.5; },
      [x = Values(a), y = Values(b)](const Shape& at) {
        return (std::abs((x(at) * 0.5 + y(at)) * 0.5 - 0.25) * y(at) + 1) * 0.5;
      });
}

Workload running_sums(const Shape& shape, const Setting& setting) {
  const Tensor x = setting.random(setting.sized(shape));
  return arithmetic(
      "scan", static_cast<double>(x.nbytes()), [=] { return x.cumsum(1); },
      [values = Values(x)](Shape at) {
        double sum = 0;
        for (; at[1] >= 0; --at[1]) sum += values(at);
        return sum;
      });
}

Workload sorted_rows(const Shape& shape, const Setting& setting) {
  const Tensor x = setting.random(setting.sized(shape));
  return arithmetic(
      "sort", static_cast<double>(x.nbytes()), [=] { return x.sort().values; },
      [&](const Shape& at) {
        std::vector<double> row = x[at[0]].to_vector();
        std::ranges::sort(row);
        return row[at[1]];
      });
}

/// Only one word has a weight, so it is always drawn.
Workload choices(const Shape& shape, const Setting& setting) {
  const Tensor weights = Tensor::zeros(setting.sized(shape), {.device = setting.device});
  weights.select(1, 7).fill_(1);
  return arithmetic(
      "choose", 0, [=] { return weights.multinomial(16, true); }, [](const Shape&) { return 7; });
}

Workload counting(const Shape& shape, const Setting& setting) {
  return arithmetic(
      "sequence", 0, [=] { return Tensor::arange(setting.sized(shape)[0], {.device = setting.device}); },
      [](const Shape& at) { return at[0]; });
}

Workload noise(const Shape& shape, const Setting& setting) {
  const Tensor x = Tensor::empty(setting.sized(shape), {.device = setting.device});
  check(std::abs(Tensor::randn_like(x).square().mean().item() - 1) < 0.02,
        "wrong result: the noise's variance isn't 1");
  return {[=] { Tensor::randn_like(x); }, {{{"noise"}, static_cast<double>(x.nbytes())}}};
}

/// A batch that is all of a set of tensors, in order.
Workload gather(const Shape& shape, const Setting& setting) {
  const Tensor x = setting.random(setting.sized(shape));
  const auto loader = std::make_shared<data::Loader>(
      data::tensor_dataset({{"x", x}}),
      data::LoaderOptions{.sampling = {.batch_size = x.size(0)}, .device = setting.device});
  return arithmetic(
      "gather_samples", static_cast<double>(x.nbytes()),
      [loader] { return (*loader->epoch(0).begin()).images; }, Values(x));
}

Workload flatten(const Shape& shape, const Setting& setting) {
  const Tensor x = setting.random(setting.sized(shape));
  return arithmetic("copy", static_cast<double>(x.nbytes()), [=] { return x.contiguous(); }, Values(x));
}

/// Autocast's conversion of a weight.
Workload cast(const Shape& shape, const Setting& setting) {
  const Tensor x = setting.random(setting.sized(shape), DType::float32);
  const Tensor result = Tensor::empty(x.shape(), {setting.dtype, setting.device});
  return arithmetic("copy", static_cast<double>(x.nbytes()), [=] { return result.copy_(x); }, Values(x));
}

/// The way back, for a convolution's gradient. In float32 there is none, so that setting takes bfloat16's.
Workload widen(const Shape& shape, const Setting& setting) {
  const Tensor x =
      setting.random(setting.sized(shape), setting.dtype == DType::float32 ? DType::bfloat16 : setting.dtype);
  const Tensor result = Tensor::empty(x.shape(), {.device = setting.device});
  const auto compute = [=] {
    kernels::WidenGradients op;
    op.gradients.push_back({x.data(), x.dtype(), result.data<float>(), x.numel(), false});
    kernels::run(x.device(), op);
    return Tensor(result);
  };
  return arithmetic("widen_gradients", static_cast<double>(x.nbytes()), compute, Values(x));
}

Workload sum_rows(const Shape& shape, const Setting& setting) {
  const Tensor x = setting.random(setting.sized(shape));
  return arithmetic(
      "reduce", static_cast<double>(x.nbytes()), [=] { return x.sum(1); },
      [&, values = Values(x)](const Shape& at) {
        double sum = 0;
        for (int64_t column = 0; column < x.size(1); ++column) sum += values({at[0], column});
        return sum;
      });
}

/// Each image is one shade, its label, so its centre is known whatever the augmentation draws.
Workload batch(const Shape& shape, const std::vector<data::Augmentation>& augment, const Setting& setting) {
  const int64_t size = setting.sized(shape)[0];
  const Tensor labels = Tensor::empty({16 * size}).uniform_(0, 255).to(DType::int64);
  const Tensor images =
      labels.view({-1, 1, 1, 1}).expand({-1, shape[1], shape[2], shape[3]}).to(DType::uint8);
  const auto loader = std::make_shared<data::Loader>(
      data::Dataset(images, labels),
      data::LoaderOptions{
          {.batch_size = size, .shuffle = true}, {.augment = augment}, setting.device, setting.dtype});
  const data::Batch first = loader->next();
  check_samples(first.images.select(3, shape[3] / 2).select(2, shape[2] / 2),
                [shades = Values(first.labels)](const Shape& at) { return shades({at[0]}) / 255; });
  const auto draw = [loader] {
    if (loader->done()) loader->begin_epoch(0);
    loader->next();
  };
  return {draw, {{{"assemble_batch"}, static_cast<double>(first.images.numel() + first.images.nbytes())}}};
}

struct Rule {
  const char* name;
  optim::Optimizer (*make)(const Tensor& parameter);
  double (*first_move)(double gradient);  ///< Of the first step, at a rate of 1.
  int states;                             ///< Running averages, each read and written.
};

constexpr Rule kRules[] = {
    {"sgd", [](const Tensor& w) -> optim::Optimizer { return optim::SGD({w}, {.lr = 1}); },
     [](double g) { return g; }, 0},
    {"momentum",
     [](const Tensor& w) -> optim::Optimizer { return optim::SGD({w}, {.lr = 1, .momentum = 0.9}); },
     [](double g) { return g; }, 1},
    {"adam", [](const Tensor& w) -> optim::Optimizer { return optim::Adam({w}, {.lr = 1}); },
     [](double g) { return g / (std::fabs(g) + 1e-8); }, 2},
    {"adadelta", [](const Tensor& w) -> optim::Optimizer { return optim::Adadelta({w}); },
     [](double g) { return g * 1e-3 / std::sqrt(0.1 * g * g + 1e-6); }, 2},
    {"rmsprop", [](const Tensor& w) -> optim::Optimizer { return optim::RMSprop({w}, {.lr = 1}); },
     [](double g) { return g / (0.1 * std::fabs(g) + 1e-8); }, 2},
};

Workload update(const Rule& rule, int64_t parameters, const Setting& setting) {
  const Tensor weight =
      Tensor::zeros({setting.tiny ? 1000 : parameters}, {.device = setting.device, .requires_grad = true});
  const Tensor gradient = setting.random(weight.shape());
  const auto optimizer = std::make_shared<optim::Optimizer>(rule.make(weight));
  optimizer->set_max_grad_norm(1e9);  // It never clips, but takes the norm.
  weight.backward(gradient);
  optimizer->step();
  check_samples(weight, [&, g = Values(gradient)](const Shape& at) { return -rule.first_move(g(at)); });
  check_samples(optimizer->grad_norm(),
                [norm = (gradient * gradient).sum().sqrt().item()](const Shape&) { return norm; });

  const auto step = [optimizer] {
    optimizer->set_lr(optimizer->lr() == 1 ? 0.5 : 1);
    optimizer->step();
  };
  const auto bytes = static_cast<double>(weight.nbytes());
  return {step,
          {{{"optimizer_update"}, bytes * (3 + 2 * rule.states)},
           {{"optimizer_prepare"}, bytes},
           {{"optimizer_settings"}}}};
}

Workload average(int64_t parameters, const Setting& setting) {
  const Tensor first = setting.random({setting.tiny ? 1000 : parameters});
  const Tensor weight = first.clone();
  const auto kept = std::make_shared<optim::WeightAverage>(NamedTensors{{"weight", weight}},
                                                           optim::WeightAverageOptions{0.5});
  kept->update();
  weight.zero_();
  kept->update();
  check_samples(kept->averages()[0].tensor,
                [values = Values(first)](const Shape& at) { return values(at) / 2; });
  return {[kept] { kept->update(); }, {{{"weight_average"}, 3 * static_cast<double>(weight.nbytes())}}};
}

/// Two kernels of one thread: what a launch costs.
Workload status(const Setting& setting) {
  const Tensor sums = Tensor::ones({sizeof(kernels::StepSums) / sizeof(float)}, {.device = setting.device});
  const Tensor ring =
      Tensor::zeros({sizeof(kernels::StepStatus) / sizeof(float)}, {.device = setting.device});
  const Tensor flags = Tensor::zeros({}, {DType::int64, setting.device});
  const auto publish = [=] {
    kernels::run(sums.device(), kernels::RaiseFlags{sums.data<kernels::StepSums>(), flags.data<FaultWord>(),
                                                    flags.data<int32_t>()});
    kernels::run(sums.device(), kernels::PublishStatus{sums.data<kernels::StepSums>(), nullptr,
                                                       ring.data<kernels::StepStatus>(), 1});
  };
  publish();
  check(ring.slice(0, 0, 6).to_vector() == std::vector<double>{1, 1, 1, 0, 0, 1},
        "wrong result: the status didn't reach the ring");
  return {publish, {{{"raise_flags", "publish_status"}}}};
}

}  // namespace

void add_step_cases(std::vector<Case>& cases) {
  const auto single = [&](const char* name, auto prepare, const auto&... arguments) {
    cases.push_back({name, {"forward"}, std::bind_front(prepare, arguments...)});
  };
  single("add/mobilenet.stage2", add, Shape{32, 72, 17, 17});
  single("add/large", add, Shape{512, 64, 32, 32});
  single("formula/large", swish, Shape{512, 64, 32, 32});
  single("chain/large", chain, Shape{512, 64, 32, 32});
  single("gather/images", gather, Shape{512, 3, 32, 32});
  single("flatten/mnist", flatten, Shape{64, 64, 12, 12});
  single("cast/mnist.fc1", cast, Shape{128, 9216});
  single("widen/mobilenet", widen, Shape{2048, 9600});
  single("sum/large", sum_rows, Shape{8192, 4096});
  single("cumsum/large", running_sums, Shape{64, 256, 1024});
  single("sort/scores", sorted_rows, Shape{512, 1000});
  single("multinomial/words", choices, Shape{64, 50257});
  single("arange/large", counting, Shape{1 << 24});
  single("noise/large", noise, Shape{512, 64, 32, 32});

  using Augment = std::vector<data::Augmentation>;
  single("batch/mnist", batch, Shape{64, 1, 28, 28}, Augment{});
  single("batch/cifar10-cnn", batch, Shape{32, 3, 32, 32},
         Augment{data::random_flip(), data::random_crop(32, 4)});
  single("batch/thinnet", batch, Shape{512, 3, 32, 32}, Augment{});
  single("batch/mobilenet", batch, Shape{32, 3, 32, 32},
         Augment{data::random_crop(32, 4), data::random_flip(), data::random_rotation(15)});
  // A grey image keeps its shade under these changes of colour.
  single("batch/speedrun.jitter", batch, Shape{2000, 3, 32, 32},
         Augment{data::alternating_flip(), data::random_shift(2),
                 data::color_jitter({.contrast = 0.001F, .hue = 0.1F})});

  // About the parameters of wick-mnist, and half as many again as MobileNetV2's.
  for (const auto& [size, parameters] : {std::pair("mnist", 1'200'000), std::pair("large", 32'000'000)}) {
    for (const Rule& rule : kRules) {
      cases.push_back({fmt::format("optimizer/{}.{}", size, rule.name),
                       {"update", "norm", "settings"},
                       std::bind_front(update, rule, parameters),
                       true});
    }
  }
  cases.push_back({"optimizer/large.average", {"update"}, std::bind_front(average, 32'000'000), true});
  cases.push_back({"status/step", {"publish"}, status, true});
}

}  // namespace wick::bench
