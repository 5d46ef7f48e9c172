// A lazy set's sample goes through the steps of any image, with the same draws. Its masks follow the image's
// own maps from each pixel to its source, and its boxes and points follow their inverses.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <wick/core/tensor_impl.h>
#include <wick/data/images/checks.h>
#include <wick/data/images/trivial_augment.h>
#include <wick/data/lazy_samples.h>
#include <wick/data/pipeline.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/element.h>
#include <wick/kernels/runtime/run.h>

namespace wick::data {
namespace {

struct Point {
  double x, y;
};

/// Where a map takes a point of its input.
Point through(const kernels::PixelMap& map, Point point) {
  constexpr double one = kernels::FixedLine::kOne;
  const auto& [across, down, input, reflects] = map;
  // A map that only shifts or mirrors gives whole pixels' numbers, where a rotation gives places in them.
  const bool is_whole = across.per_y == 0 && std::abs(across.per_x) == kernels::FixedLine::kOne;
  const auto first_centre = [&](int offset) {
    return is_whole ? std::floor(offset / one) + 0.5 : offset / one;
  };
  const double x = point.x - first_centre(across.offset);
  const double y = point.y - first_centre(down.offset);
  const double scale = one / (1.0 * across.per_x * down.per_y - 1.0 * across.per_y * down.per_x);
  return {(down.per_y * x - across.per_y * y) * scale + 0.5,
          (across.per_x * y - down.per_x * x) * scale + 0.5};
}

/// All that moves one sample's pixels: the resizing, which is stage -1, and then each warp.
struct Geometry {
  kernels::ImageSize original;
  Resizing resizing;
  kernels::Warps warps;
  kernels::Warp warp;

  Point moved(Point point, int stage) const {
    if (stage >= 0) return through(warp.maps[stage], point);
    return {resizing.columns.moved(point.x), resizing.rows.moved(point.y)};
  }

  /// As torchvision does, each stage takes the box around the moved corners, and cuts it off at the border.
  std::array<double, 4> moved_box(std::array<double, 4> box) const {
    for (int stage = -1; stage < warps.end; ++stage) {
      const auto [left, top, right, bottom] = box;
      const kernels::ImageSize size = warps.size(stage + 1);
      box = {HUGE_VAL, HUGE_VAL, 0, 0};
      for (const Point corner :
           {Point{left, top}, Point{right, top}, Point{left, bottom}, Point{right, bottom}}) {
        const Point point = moved(corner, stage);
        const double x = std::clamp<double>(point.x, 0, size.width);
        const double y = std::clamp<double>(point.y, 0, size.height);
        box = {std::min(box[0], x), std::min(box[1], y), std::max(box[2], x), std::max(box[3], y)};
      }
      if (box[0] == box[2] || box[1] == box[3]) return {};
    }
    return box;
  }
};

Tensor moved_mask(const Mask& mask, const Tensor& tensor, const Geometry& geometry) {
  const auto [rows, columns] = geometry.original;
  check(tensor.dim() >= 2 && tensor.size(-2) == rows && tensor.size(-1) == columns,
        "the mask \"{}\" is {}, but must end in the image's [{}, {}]", mask.name, tensor.shape(), rows,
        columns);
  const kernels::ImageSize size = geometry.warps.size();
  Shape shape = tensor.shape();
  shape.rbegin()[1] = size.height;
  shape.back() = size.width;
  const Tensor dense = tensor.contiguous();
  Tensor result = filled(mask.name, shape, mask.fill, {.dtype = tensor.dtype()});
  const std::vector<int> source_rows = geometry.resizing.rows.nearest();
  const std::vector<int> source_columns = geometry.resizing.columns.nearest();
  const int64_t planes = result.numel() / size.pixels();
  with_type(tensor.dtype(), [&, height = rows, width = columns]<class T>() {
    const T* in = address_of<T>(dense);
    T* out = address_of<T>(result);
    for (int y = 0; y < size.height; ++y) {
      for (int x = 0; x < size.width; ++x, ++out) {
        const int source = geometry.warp.source(x, y);
        if (source < 0) continue;
        const auto [row, column] = std::pair(source / source_columns.size(), source % source_columns.size());
        for (int64_t plane = 0; plane < planes; ++plane)
          out[plane * size.pixels()] =
              in[(plane * height + source_rows[row]) * width + source_columns[column]];
      }
    }
  });
  return result;
}

Tensor moved_boxes(const std::string& name, const Tensor& tensor, const Geometry& geometry) {
  check(tensor.dim() >= 1 && tensor.size(-1) == 4, "the boxes \"{}\" are {}, but must be [..., 4]", name,
        tensor.shape());
  std::vector<double> values = tensor.to_vector();
  for (auto box = values.begin(); box != values.end(); box += 4) {
    check(box[0] <= box[2] && box[1] <= box[3] && std::isfinite(box[2] - box[0] + box[3] - box[1]),
          "\"{}\" has the box ({}, {}, {}, {}), which isn't a left, top, right and bottom", name, box[0],
          box[1], box[2], box[3]);
    std::ranges::copy(geometry.moved_box({box[0], box[1], box[2], box[3]}), box);
  }
  return Tensor::from(values, tensor.shape());
}

Tensor moved_points(const std::string& name, const Tensor& tensor, const Geometry& geometry) {
  check(tensor.dim() >= 1 && tensor.size(-1) == 2, "the points \"{}\" are {}, but must be [..., 2]", name,
        tensor.shape());
  std::vector<double> values = tensor.to_vector();
  for (auto pair = values.begin(); pair != values.end(); pair += 2) {
    Point point{pair[0], pair[1]};
    for (int stage = -1; stage < geometry.warps.end; ++stage) point = geometry.moved(point, stage);
    pair[0] = point.x;
    pair[1] = point.y;
  }
  return Tensor::from(values, tensor.shape());
}

Image as_image(const std::string& name, const Tensor& tensor) {
  check(tensor.dtype() == DType::uint8 && tensor.dim() == 3 && tensor.size(0) <= kernels::kMaxImageChannels &&
            tensor.numel() > 0 && tensor.numel() / tensor.size(0) <= kMaxImagePixels,
        "the image \"{}\" is {} {}, but must be uint8 [C, H, W], with 1 to {} channels and 1 to {} pixels",
        name, tensor.dtype(), tensor.shape(), kernels::kMaxImageChannels, kMaxImagePixels);
  const Tensor pixels = tensor.permute({1, 2, 0}).contiguous();
  const uint8_t* bytes = address_of<uint8_t>(pixels);
  const auto side = [&](int dim) { return static_cast<int>(pixels.size(dim)); };
  return {side(0), side(1), side(2), {bytes, bytes + pixels.numel()}};
}

/// The colours, the normalization and the erasing, by the kernel that makes any batch of images.
Tensor finished_image(const Image& image, kernels::AssembleBatch kernel, DType dtype,
                      const kernels::SampleDraws& draws) {
  const Tensor pixels = Tensor::empty({image.height, image.width, image.channels}, {.dtype = dtype});
  const int64_t zero = 0;
  int64_t label = 0;
  kernel.stored_images = image.pixels.data();
  kernel.stored_labels = &zero;
  kernel.order = {.indices = &zero, .stored_count = 1, .start = {draws.position}, .samples = 1};
  kernel.epoch = {draws.epoch};
  kernel.warps = {.input = {image.height, image.width}};
  kernel.dtype = dtype;
  kernel.images = address_of(pixels);
  kernel.labels = &label;
  kernels::run(Device::cpu, kernel);
  return pixels.permute({2, 0, 1});
}

}  // namespace

Sample transformed(Sample sample, const LazyOptions& options, const LoaderOptions& loader,
                   const kernels::SampleDraws& draws) {
  Image image = as_image(options.image, tensor_named(sample, options.image));
  const kernels::ImageSize original{image.height, image.width};
  const std::optional<Framing>& framing = options.framing;
  if (framing) image = with_channels(std::move(image), framing->channels);
  const Pipeline pipeline(loader.transform,
                          framing ? kernels::ImageSize{framing->size, framing->size} : original,
                          image.channels);
  const kernels::Warps& warps = pipeline.kernel.warps;
  check(!pipeline.kernel.order.mixes, "mixup and cutmix are for sets of labelled images, not for lazy ones");
  check(!pipeline.trivial || (options.masks.empty() && options.boxes.empty() && options.points.empty()),
        "trivial_augment: it can't move masks, boxes or points");

  Resizing resizing = {.rows = Stretch::none(image.height), .columns = Stretch::none(image.width)};
  if (pipeline.crop || framing) {
    resizing = pipeline.crop
                   ? resizing_of(pipeline.drawn_box(image.height, image.width, draws), pipeline.crop->size)
                   : resizing_of(image.height, image.width, *framing);
    image = resized(image, resizing);
  }
  check(std::max(image.height, image.width) <= kernels::kMaxImageSide,
        "the image is {}x{}, but no side may exceed {}; give the set a framing", image.height, image.width,
        kernels::kMaxImageSide);
  const Geometry geometry{original, resizing, warps, warps.drawn(draws)};
  image = pipeline.on_host(std::move(image), draws);
  if (!warps.empty()) image = warped(image, geometry.warp, warps.size());

  for (auto& [name, tensor] : sample) {
    if (name == options.image) tensor = finished_image(image, pipeline.kernel, loader.dtype, draws);
    if (const auto mask = std::ranges::find(options.masks, name, &Mask::name); mask != options.masks.end())
      tensor = moved_mask(*mask, tensor, geometry);
    if (std::ranges::count(options.boxes, name) > 0) tensor = moved_boxes(name, tensor, geometry);
    if (std::ranges::count(options.points, name) > 0) tensor = moved_points(name, tensor, geometry);
  }
  return sample;
}

Tensor image_tensor(Image image) {
  check_image(image);
  const auto owner = std::make_shared<Image>(std::move(image));
  return Tensor::wrap(owner->pixels.data(), {owner->height, owner->width, owner->channels},
                      {.dtype = DType::uint8}, owner)
      .permute({2, 0, 1});
}

}  // namespace wick::data
