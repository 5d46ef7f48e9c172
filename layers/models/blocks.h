// The parts that several families share.
#pragma once

#include <wick/layers/layers.h>
#include <wick/layers/sequential.h>

namespace wick::models {

/// The multiple of 8 that is nearest, unless that would lose more than a tenth.
int round_channels(double channels);

/// Redraws a convolution's weights with a variance of 2 / fan-out (He et al., 2015), and zeroes its bias.
void initialize_convolution(nn::Module& module);

/// What a network's units have in common.
struct UnitStyle {
  Activation activation;
  nn::BatchNormOptions norm;
};

/// A convolution that keeps the size, stride aside, then BatchNorm and the activation.
nn::Sequential conv_unit(int inputs, int outputs, int kernel, const UnitStyle& style, int stride = 1,
                         int groups = 1);

/// An activation's layer.
struct ChosenActivation final : nn::detail::Handle<ChosenActivation, nn::ActivationLayer> {
  explicit ChosenActivation(Activation activation) : Handle(activation) {}
};

/// Scales each channel by a gate, which two small layers compute from all the channels' means.
struct SqueezeExcitation : nn::Network<SqueezeExcitation> {
  SqueezeExcitation(int channels, int squeezed, Activation inner, Activation gate);
  Tensor forward(const Tensor& x) { return x * scale_activation(fc2(activation(fc1(avgpool(x))))); }

  nn::AdaptiveAvgPool2d avgpool = child("avgpool", nn::AdaptiveAvgPool2d(1));
  nn::Conv2d fc1, fc2;
  ChosenActivation activation, scale_activation;
};

/// Its layers' output, plus its input if it `skips`. Training then drops the layers for a share of the
/// samples.
struct InvertedResidual : nn::Network<InvertedResidual> {
  InvertedResidual(const nn::Sequential& layers, bool has_skip, double drop_rate = 0);
  Tensor forward(Tensor x) override { return skips ? stochastic_depth(block(x)) + x : block(std::move(x)); }

  bool skips;
  nn::Sequential block;
  nn::StochasticDepth stochastic_depth;
};

}  // namespace wick::models
