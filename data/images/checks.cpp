#include <wick/data/images/checks.h>
#include <wick/kernels/batch/batch.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {

void check_image(const Image& image) {
  check(image.height >= 1 && image.width >= 1 && image.channels >= 1 && image.channels <= 4 &&
            int64_t{image.height} * image.width <= kMaxImagePixels &&
            std::ssize(image.pixels) == int64_t{image.height} * image.width * image.channels,
        "image: {} bytes are not a picture of {}x{} with {} channels", image.pixels.size(), image.width,
        image.height, image.channels);
}

void check_framing(const Framing& framing) {
  check(framing.size >= 1 && framing.size <= kernels::kMaxImageSide,
        "images: the size is {}, but must be from 1 to {}", framing.size, kernels::kMaxImageSide);
  check(framing.resize == 0 || framing.resize >= framing.size,
        "images: cannot cut a square of side {} from pictures resized to {}", framing.size, framing.resize);
  check(framing.channels == 1 || framing.channels == 3, "images: pictures can have 1 or 3 channels, not {}",
        framing.channels);
}

}  // namespace wick::data
