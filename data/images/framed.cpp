#include <algorithm>
#include <utility>

#include <wick/data/checksum.h>
#include <wick/data/host_bytes.h>
#include <wick/data/images/checks.h>
#include <wick/data/images/framed.h>
#include <wick/data/images/originals.h>
#include <wick/data/lazy_samples.h>
#include <wick/data/loader.h>
#include <wick/data/workers.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

/// uint8 [N, C, H, W], channels-last, as N, H, W, C on the host.
Tensor host_pixels(const Tensor& images) { return images.permute({0, 2, 3, 1}).to(Device::cpu); }

/// Reads from host pixels without calling on Tensor, so that workers may.
std::function<Image(int64_t)> reader_of(const Tensor& pixels) {
  const auto side = [&](int dim) { return static_cast<int>(pixels.size(dim)); };
  return [owner = pixels, first = pixels.data<uint8_t>(), height = side(1), width = side(2),
          channels = side(3)](int64_t index) {
    const int64_t bytes = int64_t{height} * width * channels;
    return Image{height, width, channels, {first + index * bytes, first + (index + 1) * bytes}};
  };
}

Image checked(Image image, int64_t index) {
  try {
    check_image(image);
  } catch (const Error& error) {
    fail("data set: sample {} has a bad {}", index, error.what());
  }
  return image;
}

void check_holds_images(const Dataset& dataset) {
  check(dataset.tensors().empty(), "data set: it holds tensors, so it has no pictures to read or to frame");
}

}  // namespace

Dataset framed_dataset(Originals originals, const Tensor& labels, std::vector<std::string> classes,
                       const Decoding& decoding) {
  const Framing framing = originals.framing;
  const int64_t count = labels.numel();
  check_framing(framing);
  check(originals.read != nullptr, "data set: the originals have no function to read them");
  check(originals.paths.empty() || std::ssize(originals.paths) >= count,
        "data set: there are {} labels, but only {} paths", count, originals.paths.size());
  Tensor images;
  if (count <= decoding.memory / (int64_t{framing.size} * framing.size * framing.channels)) {
    images = Tensor::empty({count, framing.channels, framing.size, framing.size},
                           {.dtype = DType::uint8, .layout = Layout::channels_last});
    for_each_index(count, decoding.workers, [&, bytes = images.data<uint8_t>()](int64_t index) {
      const Image image = frame(read_original(originals, index), framing);
      std::ranges::copy(image.pixels, bytes + index * image.pixels.size());
    });
  }
  originals.checksum =
      checksum(to_string({framing.size, std::max(framing.resize, framing.size), framing.channels}),
               originals.checksum);
  if (framing.bicubic || framing.stretch || framing.rounds_down)
    originals.checksum =
        checksum(to_string({framing.bicubic, framing.stretch, framing.rounds_down}), originals.checksum);
  if (framing.upright && !originals.paths.empty())
    originals.checksum = checksum("upright", originals.checksum);
  return {std::make_shared<Originals>(std::move(originals)), images, labels, std::move(classes)};
}

std::shared_ptr<const Originals> originals_of(const Dataset& dataset) {
  if (dataset.originals()) return dataset.originals();
  check_holds_images(dataset);
  const Tensor pixels = host_pixels(dataset.images());
  return std::make_shared<Originals>(Originals{
      .read = reader_of(pixels),
      .framing = {.size = static_cast<int>(pixels.size(1)), .channels = static_cast<int>(pixels.size(3))},
      .checksum = checksum(pixels)});
}

Image read_original(const Originals& originals, int64_t index) {
  return checked(originals.read(index), index);
}

Image read_original_part(const Originals& originals, int64_t index, const ChooseBox& choose) {
  if (originals.read_part) return checked(originals.read_part(index, choose), index);
  const Image whole = read_original(originals, index);
  return cropped(whole, choose(whole.height, whole.width));
}

uint32_t checksum_if_kept_otherwise(const Dataset& dataset, int workers) {
  if (!dataset.originals()) return dataset.checksum();
  if (!dataset.streams()) return checksum(dataset.labels(), dataset.originals()->checksum);
  const Shape shape = dataset.shape();
  uint32_t sum = checksum_of_kind(DType::uint8, {shape[0], shape[2], shape[3], shape[1]}, 0);
  const auto read = framed_reader(dataset);
  constexpr int64_t at_a_time = 256;
  for (int64_t first = 0; first < dataset.size(); first += at_a_time) {
    std::vector<Image> images(std::min(at_a_time, dataset.size() - first));
    for_each_index(std::ssize(images), workers, [&](int64_t index) { images[index] = read(first + index); });
    for (const Image& image : images)
      sum = checksum(
          std::string_view(reinterpret_cast<const char*>(image.pixels.data()), image.pixels.size()), sum);
  }
  return checksum(dataset.labels(), sum);
}

std::function<Image(int64_t index)> framed_reader(const Dataset& dataset) {
  if (!dataset.streams()) return reader_of(host_pixels(dataset.images()));
  return [originals = dataset.originals()](int64_t index) {
    return frame(read_original(*originals, index), originals->framing);
  };
}

Dataset reframe(const Dataset& dataset, const Framing& framing, const Decoding& decoding) {
  if (dataset.lazy()) {
    LazyOptions options = dataset.lazy()->options;
    options.framing = framing;
    return lazy_dataset(std::max<int64_t>(dataset.size(), 1), dataset.lazy()->read, options)
        .first(dataset.size());
  }
  check_holds_images(dataset);
  check_framing(framing);
  const bool as_it_is =
      !dataset.originals() && framing.resize <= framing.size &&
      dataset.shape() == Shape{dataset.size(), framing.channels, framing.size, framing.size};
  if (as_it_is) return dataset;
  Originals originals = *originals_of(dataset);
  originals.framing = framing;
  return framed_dataset(std::move(originals), dataset.labels(), dataset.classes(), decoding)
      .to(dataset.labels().device());
}

Image image_at(const Dataset& dataset, int64_t index) {
  check_holds_images(dataset);
  check(index >= 0 && index < dataset.size(), "data set: there is no sample {} among {}", index,
        dataset.size());
  if (dataset.streams()) return framed_reader(dataset)(index);
  return reader_of(host_pixels(dataset.images().slice(0, index, index + 1)))(0);
}

Tensor load_images(const std::vector<std::string>& paths, const Framing& framing, const Transform& transform,
                   Device device, int workers) {
  check(!paths.empty(), "load_images: no files were named");
  const Dataset pictures = framed_dataset(
      {.read = [&](int64_t index) { return read_image_for(framing, paths[index]); }, .framing = framing},
      Tensor::zeros({std::ssize(paths)}, {.dtype = DType::int64}), {},
      {.workers = workers, .memory = INT64_MAX});
  Loader loader(pictures, {.sampling = {.batch_size = pictures.size()},
                           .transform = {.mean = transform.mean, .std = transform.std},
                           .device = device});
  return loader.next().images;
}

}  // namespace wick::data
