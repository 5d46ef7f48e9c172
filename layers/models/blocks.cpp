#include <algorithm>

#include <wick/layers/init.h>
#include <wick/layers/models/blocks.h>

namespace wick::models {

int round_channels(double channels) {
  const int nearest = std::max(8, static_cast<int>(channels + 4) / 8 * 8);
  return nearest < 0.9 * channels ? nearest + 8 : nearest;
}

void initialize_convolution(nn::Module& module) {
  const auto* layer = dynamic_cast<nn::Conv2d*>(&module);
  if (layer == nullptr) return;
  nn::init::kaiming_normal_(layer->weight, {.mode = nn::init::Fan::out});
  if (layer->bias.defined()) layer->bias.detach().zero_();
}

nn::Sequential conv_unit(int inputs, int outputs, int kernel, const UnitStyle& style, int stride,
                         int groups) {
  nn::Sequential unit{nn::Conv2d(inputs, outputs, kernel,
                                 {.stride = stride, .padding = kernel / 2, .groups = groups, .bias = false}),
                      nn::BatchNorm2d(outputs, style.norm)};
  if (style.activation != Activation::none) unit.append(ChosenActivation(style.activation));
  return unit;
}

SqueezeExcitation::SqueezeExcitation(int channels, int squeezed, Activation inner, Activation gate)
    : fc1(child("fc1", nn::Conv2d(channels, squeezed, 1))),
      fc2(child("fc2", nn::Conv2d(squeezed, channels, 1))),
      activation(child("activation", ChosenActivation(inner))),
      scale_activation(child("scale_activation", ChosenActivation(gate))) {}

InvertedResidual::InvertedResidual(const nn::Sequential& layers, bool has_skip, double drop_rate)
    : skips(has_skip),
      block(child("block", layers)),
      stochastic_depth(child("stochastic_depth", nn::StochasticDepth(drop_rate))) {}

}  // namespace wick::models
