// Checks a layer with its own kernel and backward against wick's autograd, then trains a network with it.

#include <iostream>

#include "swish.h"

using namespace wick;

namespace {

Tensor composed_swish(const Tensor& x, const Tensor& beta) { return x / (1 + (-beta * x).exp()); }

/// A function's output and both its gradients, always for the same arguments.
Tensor results_of(Tensor (*function)(const Tensor&, const Tensor&), Device device) {
  manual_seed(0);
  const Tensor x =
      Tensor::randn({2, 3, 7, 9}, {.device = device, .layout = Layout::channels_last, .requires_grad = true});
  const Tensor beta = Tensor::full({1}, 1.5, {.device = device, .requires_grad = true});
  const Tensor y = function(x, beta);
  y.backward(Tensor::randn(y.shape(), {.device = device}));
  return cat({y.detach().flatten(), x.grad().flatten(), beta.grad()});
}

}  // namespace

int main() try {
  const Device device = cuda_available() ? Device::cuda : Device::cpu;
  const Tensor difference = results_of(swish, device) - results_of(composed_swish, device);
  std::cout << "summed difference from autograd on " << to_string(device) << ": "
            << difference.abs().sum().item() << '\n';

  // Learns |x|.
  const Swish activation;
  nn::Sequential model = {nn::Linear(1, 16), activation, nn::Linear(16, 1)};
  model.to(device);
  optim::Adam optimizer(model.parameters(), {.lr = 0.05});
  const Tensor x = Tensor::randn({64, 1}, {.device = device});
  for (int step = 0; step <= 100; ++step) {
    optimizer.zero_grad();
    const Tensor error = model(x) - x.abs();
    const Tensor loss = (error * error).mean();
    loss.backward();
    optimizer.step();
    if (step % 50 == 0) std::cout << "step " << step << ": loss " << loss.item() << '\n';
  }
  std::cout << "beta: " << activation.beta.item() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
