#include <algorithm>
#include <cmath>

#include <wick/data/images/resize.h>
#include <wick/data/images/trivial_augment.h>
#include <wick/data/pipeline.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

/// The parts of a transform, in their order.
enum class Stage : uint8_t { geometry, colors, erasing, mixing };

struct StepTraits {
  const char* name;
  Stage stage;
};

StepTraits traits_of(const Augmentation& step) {
  using enum Augmentation::Kind;
  switch (step.kind) {
    case crop: return {"random_crop", Stage::geometry};
    case flip: return {"random_flip", Stage::geometry};
    case rotation: return {"random_rotation", Stage::geometry};
    case resized_crop: return {"random_resized_crop", Stage::geometry};
    case alternating_flip: return {"alternating_flip", Stage::geometry};
    case shift: return {"random_shift", Stage::geometry};
    case trivial: return {"trivial_augment", Stage::geometry};
    case color_jitter: return {"color_jitter", Stage::colors};
    case erasing: return {"random_erasing", Stage::erasing};
    case cutout: return {"cutout", Stage::erasing};
    case mixup: return {"mixup", Stage::mixing};
    case cutmix: return {"cutmix", Stage::mixing};
  }
  fail("loader: there is no augmentation of kind {}", static_cast<int>(step.kind));
}

void check_order(const Augmentation& earlier, const Augmentation& later) {
  const StepTraits first = traits_of(earlier);
  const StepTraits second = traits_of(later);
  check(first.stage <= second.stage, "{}: it must come before {}", second.name, first.name);
  const bool repeats =
      first.stage == Stage::geometry
          ? earlier.kind == Augmentation::Kind::trivial && later.kind == earlier.kind
          : first.stage == second.stage && (first.stage != Stage::mixing || later.kind == earlier.kind);
  check(!repeats, "{}: the transform already has {}, and takes only one such step", second.name, first.name);
}

}  // namespace

Pipeline::Pipeline(const Transform& transform, kernels::ImageSize size, int channels)
    : kernel{.channels = channels, .warps = {.input = size}, .seed = transform.seed} {
  const std::vector<Augmentation>& steps = transform.augment;
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    for (auto earlier = steps.begin(); earlier != step; ++earlier) check_order(*earlier, *step);
    add(*step);
  }

  const auto of_channel = [&](const char* name, const std::vector<double>& values, int channel) {
    check(values.size() == 1 || std::ssize(values) == channels,
          "loader: the {} has {} values, but the images have {} channels", name, values.size(), channels);
    const auto value = static_cast<float>(values[channel % values.size()]);
    check(std::isfinite(value), "loader: the {} is {}", name, value);
    return value;
  };
  for (int channel = 0; channel < channels; ++channel) {
    kernel.mean[channel] = of_channel("mean", transform.mean, channel);
    kernel.std[channel] = of_channel("std", transform.std, channel);
    check(kernel.std[channel] != 0, "loader: the std of channel {} is 0", channel);
  }
}

void Pipeline::add(const Augmentation& step) {
  const char* name = traits_of(step).name;
  const auto check_range = [&](const char* what, double value, double least, double most) {
    check(value >= least && value <= most, "{}: the {} is {:g}, but must be from {} to {}", name, what, value,
          least, most);
  };
  const auto check_colors = [&] {
    check(kernel.channels == 1 || kernel.channels == 3,
          "{}: the images must be grey or RGB, but have {} channels", name, kernel.channels);
  };
  check_range("probability", step.probability, 0, 1);
  kernels::Warps& warps = kernel.warps;
  using Kind = Augmentation::Kind;
  switch (step.kind) {
    case Kind::resized_crop:
      check(warps.end == 0 && !trivial, "{}: it must be the first augmentation", name);
      check_range("size", step.size, 1, kernels::kMaxImageSide);
      check(step.least_area > 0 && step.least_area <= 1,
            "{}: the least area is {}, but must lie above 0 and be at most 1", name, step.least_area);
      crop = step;
      warps = {.first = 1, .end = 1, .input = {step.size, step.size}};
      return;
    case Kind::shift:
      check_range("distance", step.padding, 0, std::min(warps.size().height, warps.size().width) - 1);
      return add_warp(name, step);
    case Kind::rotation: check_range("angle", step.degrees, 0, 360); return add_warp(name, step);
    case Kind::crop:
    case Kind::flip:
    case Kind::alternating_flip: return add_warp(name, step);
    case Kind::trivial:
      check_colors();
      trivial = true;
      host_warps = warps;
      warps.input = warps.size();
      warps.first = warps.end;
      return;
    case Kind::color_jitter:
      check_colors();
      check_range("brightness", step.brightness, 0, 100);
      check_range("contrast", step.contrast, 0, 100);
      check_range("saturation", step.saturation, 0, 100);
      check_range("hue", step.hue, 0, 0.5);
      kernel.jitter = step;
      return;
    case Kind::erasing:
    case Kind::cutout:
      check_range("size", step.size, 0, 2 * kernels::kMaxImageSide);
      check_range("least area", step.least_area, 0, 1);
      check_range("most area", step.most_area, step.least_area, 1);
      kernel.erasing = step;
      return;
    case Kind::mixup:
    case Kind::cutmix:
      check(step.alpha > 0 && step.alpha <= 1000, "{}: alpha is {}, but must lie above 0 and be at most 1000",
            name, step.alpha);
      (step.kind == Kind::mixup ? kernel.mixup : kernel.cutmix) = step.alpha;
      kernel.order.mixes = true;
      return;
  }
}

void Pipeline::add_warp(const char* name, const Augmentation& step) {
  kernels::Warps& warps = kernel.warps;
  check(warps.end < kernels::kMaxWarps, "{}: a transform has at most {} crops, flips, shifts and rotations",
        name, kernels::kMaxWarps);
  check(step.padding >= 0, "{}: the padding is {}, but cannot be negative", name, step.padding);
  const int64_t height = warps.size().height + int64_t{2} * step.padding;
  const int64_t width = warps.size().width + int64_t{2} * step.padding;
  check(std::max(height, width) <= kernels::kMaxImageSide,
        "{}: the padded images are {}x{}, but no side may exceed {}", name, height, width,
        kernels::kMaxImageSide);
  check(step.kind != Augmentation::Kind::crop || (step.size >= 1 && step.size <= std::min(height, width)),
        "{}: cannot cut a square of side {} from padded images of {}x{}", name, step.size, height, width);
  warps.steps[warps.end++] = step;
}

Box Pipeline::drawn_box(int height, int width, const kernels::SampleDraws& draws) const {
  return random_box(height, width, crop.value().least_area, draws.seed, draws.epoch, draws.position);
}

Image Pipeline::cut_from(const Originals& originals, const kernels::SampleDraws& draws) const {
  const ChooseBox choose = [&](int height, int width) { return drawn_box(height, width, draws); };
  const Image part = with_channels(read_original_part(originals, draws.index, choose), kernel.channels);
  return resized_crop(part, {0, 0, part.height, part.width}, crop.value().size);
}

Image Pipeline::on_host(Image image, const kernels::SampleDraws& draws) const {
  if (!host_warps.empty()) image = warped(image, host_warps.drawn(draws), host_warps.size());
  return trivial ? trivially_augmented(std::move(image), draws) : std::move(image);
}

}  // namespace wick::data
