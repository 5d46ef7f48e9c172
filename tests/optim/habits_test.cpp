// What people do in PyTorch without a thought, and which packing mustn't get in the way of.
#include <cmath>

#include <wick/core/autograd.h>
#include <wick/core/random.h>
#include <wick/layers/layers.h>
#include <wick/layers/sequential.h>
#include <wick/optim/grad_scaler.h>
#include <wick/optim/weight_average.h>
#include <wick/tests/optim/training.h>

namespace wick::test::habits {
namespace {

nn::Sequential body_and_head(Device device) {
  manual_seed(1);
  nn::Sequential model{{"body", nn::Linear(4, 6)}, nn::GELU(), {"head", nn::Linear(6, 2)}};
  model.to(device);
  return model;
}

Tensor squares_of(nn::Module& model) {
  const Tensor output = model(seeded({5, 4}, 1, {.device = model.parameters()[0].device()}));
  return (output * output).mean();
}

/// Steps of SGD at a rate of 0.1, by the optimizer or, without one, by hand on parameters that nothing has
/// packed.
void descend(nn::Module& model, const Parameters& trained, optim::Optimizer* optimizer) {
  for (int step = 0; step < 3; ++step) {
    model.zero_grad();
    squares_of(model).backward();
    if (optimizer != nullptr) optimizer->step();
    for (const Tensor& each : optimizer == nullptr ? trained : Parameters())
      each.detach().sub_(each.grad() * 0.1);
  }
}

TEST_CASE("the head trains first and then everything, and a new head goes on a trained body") {
  const Device device = EACH_DEVICE();
  const auto fine_tune = [&](bool by_optimizer) {
    nn::Sequential model = body_and_head(device);
    std::vector<optim::SGD> optimizers;
    const auto phase = [&](const Parameters& trained) {
      descend(model, trained,
              by_optimizer ? &optimizers.emplace_back(trained, optim::SGDOptions{0.1}) : nullptr);
    };
    phase(model.get_submodule("head").parameters());
    phase(model.parameters());
    model.replace({"head", nn::Linear(6, 3)}).to(device);
    phase(model.parameters());
    // An earlier optimizer still trains what is left of its parameters.
    descend(model, model.get_submodule("body").parameters(), by_optimizer ? &optimizers[1] : nullptr);
    return joined(model.parameters());
  };
  CHECK(close(fine_tune(true), fine_tune(false), kRounding));
}

TEST_CASE("an average of the weights that is set up before the optimizer follows the training") {
  nn::Sequential model = body_and_head(EACH_DEVICE());
  const NamedTensors live = model.state_dict();
  const Tensor row = model.parameters()[0].detach()[1];
  const Tensor average = live[0].tensor.clone();
  const Tensor start = average.clone();
  const Tensor recorded_before = squares_of(model);
  optim::SGD optimizer(model.parameters(), {.lr = 0.1});
  CHECK_NOTHROW(recorded_before.backward());
  descend(model, {}, &optimizer);
  average.mul_(0.5).add_(live[0].tensor * 0.5);

  const Tensor trained = model.parameters()[0].detach();
  CHECK_FALSE(equal(trained, start));
  CHECK(close(average, (start + trained) / 2));
  CHECK(equal(row, trained[1]));
}

TEST_CASE("a parameter that is a part or a permutation of another tensor trains in that tensor") {
  const Device device = EACH_DEVICE();
  const Tensor table = Tensor::ones({3, 2}, {.device = device});
  const Tensor matrix = Tensor::from({1, 2, 3, 4, 5, 6}, {2, 3}, {.device = device});
  const Parameters parts{table[1].requires_grad_(), matrix.transpose(0, 1).requires_grad_(),
                         Tensor::ones({1}, {.device = device}).expand({2}).requires_grad_()};
  optim::SGD optimizer(parts, {.lr = 1});
  table.mul_(2);
  (parts[0] * parts[1] * parts[2]).sum().backward();
  optimizer.step();
  CHECK(equal(table, {2, 2, -4, -13, 2, 2}));
  CHECK(equal(matrix, {-1, 0, 1, 2, 3, 4}));
  CHECK(equal(parts[2], {-11, -29}));
}

TEST_CASE("wrapped memory that is given to an optimizer is updated") {
  std::vector<float> memory{1, 2};
  const Tensor weight = Tensor::wrap(memory.data(), {2}, {.requires_grad = true});
  optim::SGD optimizer({weight}, {.lr = 1});
  memory[1] = 5;
  weight.sum().backward();
  optimizer.step();
  CHECK(memory == std::vector<float>{0, 4});
}

TEST_CASE("a gradient that is kept over the next step keeps its values, as do its views") {
  const Tensor weight = Tensor::ones({2}, {.device = EACH_DEVICE(), .requires_grad = true});
  optim::SGD optimizer({weight}, {.lr = 1});
  std::vector<Tensor> kept;
  for (int step = 1; step <= 3; ++step) {
    optimizer.zero_grad();
    (weight * step).sum().backward();
    optimizer.step();
    kept.push_back(step == 2 ? weight.grad().slice(0, 1) : weight.grad());
  }
  CHECK(equal(cat(kept), {1, 1, 2, 3, 3}));
  CHECK(equal(weight, {-5, -5}));
}

TEST_CASE("a parameter that is frozen between forward and backward gets no gradient") {
  nn::Sequential model = body_and_head(EACH_DEVICE());
  const Tensor loss = squares_of(model);
  const Parameters parameters = model.parameters();
  for (const size_t frozen : {0, 1, 3}) parameters[frozen].requires_grad_(false);
  loss.backward();
  for (size_t i = 0; i < parameters.size(); ++i) CHECK(parameters[i].grad().defined() == (i == 2));
}

TEST_CASE("a critic that is frozen for the generator's backward still steps on its own gradient") {
  const TensorOptions options = {.device = EACH_DEVICE(), .requires_grad = true};
  const Tensor critic = Tensor::full({1}, 2, options), generator = Tensor::full({1}, 3, options);
  optim::SGD optimizer({critic, generator}, {.lr = 1});
  (critic * generator.detach()).sum().backward();
  critic.requires_grad_(false);
  (critic * generator).sum().backward();
  optimizer.step();
  CHECK(equal(joined({critic, generator}), {-1, 1}));
}

TEST_CASE("a step leaves the gradients unscaled and clipped") {
  const Device device = EACH_DEVICE();
  const bool scales = GENERATE(false, true), clips = GENERATE(false, true);
  const Parameters weights = make_parameters(device, {{2}, {1, 1}});
  optim::Optimizer optimizer({{{weights[0]}, optim::AdamOptions{}}, {{weights[1]}, optim::MuonOptions{}}});
  optimizer.set_max_grad_norm(clips ? 1.5 : 0);
  optim::GradScaler scaler(device, {.enabled = scales});
  scaler.scale(2 * weights[0].sum() - weights[1].sum()).backward();
  scaler.step(optimizer);
  const double factor = clips ? 0.5 : 1;
  CHECK(close(joined({weights[0].grad(), weights[1].grad()}), {2 * factor, 2 * factor, -factor}, kRounding));
}

TEST_CASE("clipping a NaN doesn't spoil the norms of later gradients") {
  const Parameters weights = make_parameters(EACH_DEVICE(), {{1}});
  optim::SGD optimizer(weights);
  optimizer.set_max_grad_norm(1);
  for (const double gradient : {double{NAN}, 3.0}) {
    optimizer.zero_grad();
    weights[0].sum().backward(gradient);
    optimizer.step();
  }
  CHECK(optimizer.grad_norm().item() == 3);
}

TEST_CASE("an iteration with a loss for each optimizer counts once towards the scale's growth") {
  const Device device = EACH_DEVICE();
  const Parameters weights = make_parameters(device, {{1}, {1}});
  optim::SGD optimizers[] = {optim::SGD({weights[0]}), optim::SGD({weights[1]})};
  optim::GradScaler scaler(device, {.init_scale = 8, .growth_interval = 2});
  for (const double scale_after : {8, 16, 16, 32}) {
    for (const int index : {0, 1}) {
      optimizers[index].zero_grad();
      scaler.scale(weights[index].sum()).backward();
      scaler.step(optimizers[index]);
      CHECK(equal(weights[index].grad(), {1}));
    }
    CHECK(scaler.current_scale().item() == scale_after);
  }
}

TEST_CASE("loading a state restores the options, and a state without them leaves the constructor's") {
  const auto parameters = [] { return make_parameters(Device::cpu, {{2, 2}}); };
  const optim::SGD sgd(parameters(), {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.25, .nesterov = true});
  optim::SGD other_sgd(parameters());
  other_sgd.load_state_dict(sgd.state_dict());
  CHECK(other_sgd.describe() == sgd.describe());

  const optim::AdamW adam(parameters(), {.lr = 0.5, .beta2 = 0.5, .eps = 0.25, .weight_decay = 0.125});
  optim::AdamW other_adam(parameters());
  NamedTensors state = adam.state_dict();
  std::erase_if(state, [](const NamedTensor& entry) { return entry.name.ends_with("weight_decay"); });
  other_adam.load_state_dict(state);
  CHECK(other_adam.describe() == "AdamW(lr=0.5, beta1=0.9, beta2=0.5, eps=0.25, weight_decay=0.01)");

  optim::Muon muon(parameters());
  CHECK_THROWS_WITH(muon.load_state_dict(optim::Muon(parameters(), {.weight_decay = 0.5}).state_dict()),
                    "Muon: the saved weight_decay is 0.5, but this optimizer was made with 0.1");
}

TEST_CASE("an average of the weights follows its model to another device") {
  NEEDS_CUDA();
  const auto run = [](std::initializer_list<Device> devices) {
    nn::Sequential model = body_and_head(Device::cpu);
    optim::WeightAverage average(model.state_dict(), {.decay = 0.5});
    for (const Device device : devices) {
      descend(model.to(device), model.parameters(), nullptr);
      average.update();
    }
    average.swap();
    return joined(model.parameters());
  };
  CHECK(close(run({Device::cuda, Device::cpu, Device::cuda}), run({Device::cpu, Device::cpu, Device::cpu}),
              {1e-4, 1e-5}));
}

TEST_CASE("an optimizer's state covers only its own parameters") {
  const Parameters parameters = make_parameters(Device::cpu, {{1000, 1000}, {10}});
  const optim::SGD of_all(parameters);
  const size_t before = memory_allocated(Device::cpu);
  const optim::Adam of_ten({parameters[1]});
  CHECK(memory_allocated(Device::cpu) - before < 10'000);
}

TEST_CASE("two parameters that share their memory both update it") {
  const Tensor encoder = Tensor::zeros({2, 2}, {.device = EACH_DEVICE(), .requires_grad = true});
  const Tensor decoder = encoder.detach().transpose(0, 1).requires_grad_(true);
  optim::SGD optimizer({encoder, decoder}, {.lr = 1});
  (encoder.sum() + 2 * decoder[0].sum()).backward();
  optimizer.step();
  CHECK(equal(encoder.view({4}), {-3, -1, -3, -1}));
}

TEST_CASE("an optimizer follows its model to another device") {
  NEEDS_CUDA();
  const auto run = [](std::initializer_list<Device> devices) {
    nn::Sequential model = body_and_head(Device::cpu);
    optim::Adam optimizer(model.parameters(), kAdam);
    for (const Device device : devices) descend(model.to(device), {}, &optimizer);
    return joined(model.parameters());
  };
  CHECK(close(run({Device::cuda, Device::cpu, Device::cuda}), run({Device::cpu, Device::cpu, Device::cpu}),
              {1e-4, 1e-5}));
}

TEST_CASE("one scaler serves two optimizers, and its scale changes as in PyTorch") {
  const Device device = EACH_DEVICE();
  const Parameters weights{Tensor::zeros({1}, {.device = device, .requires_grad = true}),
                           Tensor::zeros({1}, {.device = device, .requires_grad = true})};
  optim::SGD first({weights[0]}, {.lr = 1});
  optim::SGD second({weights[1]}, {.lr = 1});
  optim::GradScaler scaler(device, {.init_scale = 8, .growth_interval = 2});
  struct Round {
    double first, second, scale_after;
  };
  for (const Round round :
       {Round{1, 1, 8}, {1, 1, 16}, {INFINITY, 1, 8}, {1, 1, 8}, {1, INFINITY, 4}, {NAN, INFINITY, 2}}) {
    first.zero_grad();
    second.zero_grad();
    scaler.scale((weights[0] * round.first + weights[1] * round.second).sum()).backward();
    scaler.step(first);
    scaler.step(second);
    CHECK(scaler.current_scale().item() == round.scale_after);
  }
  CHECK(equal(joined(weights), {-4, -4}));
  CHECK(scaler.skipped_steps().item() == 3);
}

}  // namespace
}  // namespace wick::test::habits
