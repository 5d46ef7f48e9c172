#include <chrono>

#include <wick/tests/pytorch/call.h>

namespace wick::test {
namespace {

std::shared_ptr<nn::Module> model_for(Call& c) {
  if (c(0).text() == "unet")
    return std::make_shared<models::UNet>(models::architecture("resnet34").make(1), 21);
  return std::make_shared<nn::Sequential>(models::architecture(c(0).text()).make(1000));
}

/// Loads a state dict strictly. Returns the logits in evaluation and in training, and then every parameter's
/// gradient.
Tensors run_network(Call& c) {
  const auto owner = model_for(c);
  nn::Module& model = *owner;
  model.load_state_dict(data::load_weights(c(1).text()).tensors);
  model.to(c.device).apply([](nn::Module& layer) {
    if (auto* drop = dynamic_cast<nn::DropLayer*>(&layer)) drop->p = 0;
  });
  Tensors results{model.eval()(c.tensor(2)).detach()};
  const Tensor logits = model.train()(c.tensor(2));
  nn::cross_entropy(logits, c.tensor(3)).backward();
  results.push_back(logits.detach());
  for (const Tensor& parameter : model.parameters()) results.push_back(parameter.grad());
  return results;
}

/// The seconds of each of some steps of SGD with momentum.
Tensor time_steps(Call& c) {
  const auto owner = model_for(c);
  nn::Module& model = *owner;
  optim::SGD optimizer(model.to(c.device).parameters(), {.lr = 0.001, .momentum = 0.9});
  const Tensor images = c.tensor(1).contiguous(Layout::channels_last);
  Profiler profiler({.warmup = 1, .active = 1, .repeat = 1}, [&](const Profile& profile) {
    if (c.flag(4, "profile")) std::puts(profile.table(16).c_str());
  });
  std::vector<double> seconds(c.whole(3, "steps"));
  for (double& each : seconds) {
    const auto start = std::chrono::steady_clock::now();
    optimizer.zero_grad();
    nn::cross_entropy(model(images), c.tensor(2)).backward();
    optimizer.step();
    synchronize(c.device);
    each = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    profiler.step();
  }
  return Tensor::from(seconds, {std::ssize(seconds)});
}

/// A frozen model's logits, and the seconds of each of some calls.
Tensors time_predictions(Call& c) {
  const auto owner = model_for(c);
  nn::Module& model = *owner;
  model.load_state_dict(data::load_weights(c(1).text()).tensors);
  model.to(c.device);
  const nn::InferenceModel frozen = nn::optimize_for_inference(owner);
  const Tensor images = c.tensor(2);
  Profiler profiler({.warmup = 3, .active = 1, .repeat = 1}, [&](const Profile& profile) {
    if (c.flag(4, "profile")) std::puts(profile.table(16).c_str());
  });
  Tensor logits;
  std::vector<double> seconds(c.whole(3, "calls"));
  for (double& each : seconds) {
    const auto start = std::chrono::steady_clock::now();
    logits = frozen(images).to(Device::cpu);
    each = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    profiler.step();
  }
  return {logits, Tensor::from(seconds, {std::ssize(seconds)})};
}

}  // namespace

void add_network_functions(Functions& all) {
  all["network"] = run_network;
  all["network.seconds"] = time_steps;
  all["network.predictions"] = time_predictions;
  all["network.fresh"] = [](Call& c) {
    data::save_weights(c(1).text(), model_for(c)->state_dict());
    return Tensors();
  };
}

}  // namespace wick::test
