#include <algorithm>

#include <wick/layers/models/unet.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/errors.h>
#include <wick/wick.h>

namespace wick::models {
namespace {

TEST_CASE("a U-Net on each family keeps a picture's size, and trains all of its parameters") {
  for (const nn::Sequential& classifier :
       {resnet({.blocks = {1, 1, 1, 1}, .bottleneck = false, .channels = 4}, 5),
        mobilenet_v3({.large = false, .width = 0.25}, 5), efficientnet({.width = 0.1, .depth = 0.1}, 5),
        convnext({.channels = 4, .blocks = {1, 1, 1, 1}}, 5)}) {
    UNet unet(classifier, 3);
    CHECK(unet.parameters().front().is(classifier.parameters().front()));
    const Tensor logits = unet(Tensor::randn({2, 3, 33, 38}));
    CHECK(logits.shape() == Shape{2, 3, 33, 38});
    logits.square().mean().backward();
    CHECK(std::ranges::all_of(unet.parameters(), [](const Tensor& each) { return each.grad().defined(); }));
  }
  CHECK_ERROR(UNet(cifar10_cnn(), 3), "global pool");
}

TEST_CASE("a mask's bands are those of the logits, stretched at once") {
  const Tensor logits = Tensor::randn({200, 5, 7});
  const Tensor whole =
      nn::interpolate(logits.unsqueeze(0), {.size = {150, 160}, .mode = nn::Interpolation::bilinear})[0];
  std::vector<Tensor> bands;
  for_each_band(logits, 150, 160, [&](int64_t /*first_row*/, const Tensor& band) { bands.push_back(band); });
  REQUIRE(bands.size() == 2);
  const Tensor joined = cat(bands, 1);
  CHECK((joined - whole).abs().max().item() < 1e-5);
  CHECK(predicted_mask(logits, 150, 160).to_vector() == joined.argmax(0).to_vector());
}

}  // namespace
}  // namespace wick::models
