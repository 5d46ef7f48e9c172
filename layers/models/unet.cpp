#include <algorithm>

#include <wick/core/autograd.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/models/blocks.h>
#include <wick/layers/models/unet.h>
#include <wick/layers/resize.h>

namespace wick::models {
namespace {

nn::Sequential body_of(const nn::Sequential& classifier) {
  nn::Sequential body;
  for (const auto& [name, layer] : classifier.children()) {
    if (dynamic_cast<const nn::AdaptiveAvgPool2d*>(layer.get()) != nullptr) return body;
    body.append({name, layer});
  }
  fail("a U-Net's encoder must be a classifier that ends in a global pool, such as a ResNet");
}

/// Most families keep all their stages in one Sequential.
const std::vector<nn::Module::Child>& stages_of(const nn::Sequential& encoder) {
  return encoder.children().size() == 1 ? encoder.children()[0].module->children() : encoder.children();
}

Tensor stretched(const Tensor& input, int64_t height, int64_t width, nn::Interpolation mode) {
  if (input.size(2) == height && input.size(3) == width) return input;
  return nn::interpolate(input, {.size = {height, width}, .mode = mode}).to(input.dtype());
}

}  // namespace

UNet::UNet(const nn::Sequential& classifier, int classes)
    : encoder(child("encoder", body_of(classifier))),
      decoder(child("decoder", nn::Sequential())),
      classifier_top(classifier.children().back().name) {
  // An empty batch shows each stage's channels and scale, at no cost.
  constexpr int64_t side = 256, fewest_channels = 16;
  std::vector<Shape> skips;
  Tensor x = Tensor::empty({0, 3, side, side});
  const bool was_training = encoder.training();
  encoder.eval();
  for (size_t index = 0; index < stages_of(encoder).size(); ++index) {
    const NoGrad no_grad;
    const Shape before = x.shape();
    x = (*stages_of(encoder)[index].module)(x);
    check(x.dim() == 4 && before[2] % x.size(2) == 0,
          "a U-Net's encoder must keep or divide a picture's size, but one of its layers turns {} into {}",
          before, x.shape());
    if (x.size(2) == before[2]) continue;
    shrinking_layers_.push_back(index);
    skips.push_back(before);
  }
  encoder.train(was_training);

  const UnitStyle style{Activation::relu, {}};
  auto inputs = static_cast<int>(x.size(1));
  for (; !skips.empty(); skips.pop_back()) {
    const auto outputs = static_cast<int>(fewest_channels * side / skips.back()[2]);
    decoder.append(nn::Sequential{conv_unit(inputs + static_cast<int>(skips.back()[1]), outputs, 3, style),
                                  conv_unit(outputs, outputs, 3, style)});
    inputs = outputs;
  }
  decoder.append({"head", nn::Conv2d(inputs, classes, 1)});
}

Tensor UNet::forward(Tensor images) {
  std::vector<Tensor> skips;
  Tensor x = std::move(images);
  for (size_t index = 0; index < stages_of(encoder).size(); ++index) {
    if (std::ranges::count(shrinking_layers_, index) > 0) skips.push_back(x);
    x = (*stages_of(encoder)[index].module)(std::move(x));
  }
  for (const Child& block : decoder.children()) {
    if (!skips.empty()) {
      const Tensor skip = skips.back().to(x.dtype());
      skips.pop_back();
      x = cat({stretched(x, skip.size(2), skip.size(3), nn::Interpolation::nearest), skip}, 1);
    }
    x = (*block.module)(std::move(x));
  }
  return x;
}

void for_each_band(const Tensor& logits, int64_t height, int64_t width,
                   const std::function<void(int64_t first_row, const Tensor& band)>& use) {
  check(logits.dim() == 3, "for_each_band: the logits must be [classes, height, width], but are {}",
        logits.shape());
  constexpr int64_t band_elements = 1 << 22;
  constexpr auto bilinear = nn::Interpolation::bilinear;
  const int64_t rows = std::max<int64_t>(band_elements / (logits.size(0) * width), 1);
  const Tensor tall = stretched(logits.unsqueeze(0), height, logits.size(2), bilinear);
  for (int64_t first = 0; first < height; first += rows) {
    const Tensor band = tall.slice(2, first, first + rows);
    use(first, stretched(band, band.size(2), width, bilinear)[0]);
  }
}

Tensor predicted_mask(const Tensor& logits, int64_t height, int64_t width) {
  check(logits.dim() == 3 && logits.size(0) <= 256,
        "predicted_mask: the logits must be [classes, height, width] with at most 256 classes, but are {}",
        logits.shape());
  Tensor mask = Tensor::empty({height, width}, {.dtype = DType::uint8});
  for_each_band(logits, height, width, [&](int64_t first_row, const Tensor& band) {
    mask.slice(0, first_row, first_row + band.size(1)).copy_(band.argmax(0).to(DType::uint8));
  });
  return mask;
}

}  // namespace wick::models
