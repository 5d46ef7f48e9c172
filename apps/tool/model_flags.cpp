#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include <wick/apps/tool/model_flags.h>
#include <wick/apps/tool/tasks/task_kind.h>
#include <wick/apps/trainer/store/onnx_network.h>
#include <wick/layers/models/catalog.h>

namespace wick::tool {
namespace {

using trainer::require;

constexpr int kLargestSize = 4096;

void check_width(const trainer::ModelCard& card) {
  const double width = card.width;
  if (width == 0) return;
  if (card.model == "thin_net" || card.model.starts_with("airbench94")) {
    require(width >= 1 && width <= 1024 && width == std::floor(width),
            card.model + "'s --width is a whole number from 1 to 1024");
  } else {
    require(card.model == "mobilenet_v2", "only thin_net, airbench94 and mobilenet_v2 have a --width");
    require(width >= 0.0625 && width <= 16, "mobilenet_v2's --width is from 0.0625 to 16");
  }
}

void check_input(const trainer::ModelCard& card, const models::Architecture& architecture) {
  const int size = card.framing.size, resize = card.framing.resize, channels = card.framing.channels;
  require(architecture.takes(size) && resize <= kLargestSize,
          fmt::format("{} takes an --image-size of {}, but it is {}", architecture.name,
                      architecture.least_size == 0
                          ? std::to_string(architecture.size)
                          : fmt::format("{} to {}", architecture.least_size, kLargestSize),
                      size));
  require(resize >= size,
          fmt::format("--resize is {}, but can't be less than the image size, {}", resize, size));
  const auto fits = [&](const std::vector<double>& list) {
    return list.size() == 1 || std::ssize(list) == channels;
  };
  require(fits(card.mean) && fits(card.std),
          fmt::format("--mean and --std take one value, or one for each channel, of which {} has {}",
                      architecture.name, channels));
}

}  // namespace

std::vector<trainer::Flag> ModelFlags::flags() {
  std::vector<std::string> names;
  for (const models::Architecture& architecture : models::architectures()) names.push_back(architecture.name);
  // clang-format off
  return {
      {"--model", &model, fmt::format("{}", fmt::join(names, ", ")), {.choices = names}},
      {"--task", &task, fmt::format("{}; by default that of the weights, or else the first", fmt::join(task_names(), ", ")), {.choices = task_names()}},
      {"--width", &width, "thin_net's or airbench94's first channels, or mobilenet_v2's multiplier", {.min = 0.0625, .max = 1024}},
      {"--image-size", &size, "The side of the model's input; by default the model's own", {.min = 1, .max = kLargestSize}},
      {"--resize", &resize, "The shorter side, before the centre is cut out; by default the weights' own, or the image size", {.min = 1, .max = kLargestSize}},
      {"--mean", &mean, "Subtracted from pixels of 0 to 1; by default ImageNet's, or MNIST's for grey", {.max = 1, .repeats = true}},
      {"--std", &std, "What they are then divided by", {.min = 1e-6, .max = 1e6, .repeats = true}},
      {"--ignore-exif", &ignore_exif, "Takes photographs as they are stored, instead of turning them upright"},
  };
  // clang-format on
}

trainer::ModelCard ModelFlags::complete(trainer::ModelCard card, const trainer::Weights* weights) const {
  if (!model.empty()) card.model = model;
  if (!task.empty()) card.task = task == kClassification ? "" : task;
  if (width > 0) card.width = width;
  if (size > 0) card.framing.size = card.framing.resize = static_cast<int>(size);
  if (resize > 0) card.framing.resize = static_cast<int>(resize);
  if (!mean.empty()) card.mean = mean;
  if (!std.empty()) card.std = std;
  if (ignore_exif) card.framing.upright = false;

  const bool is_graph = card.model == trainer::kOnnxModel && weights != nullptr;
  const models::Architecture architecture =
      is_graph ? trainer::architecture_of(weights->onnx_model(), weights->onnx_path)
               : models::architecture(card.model);
  const bool grey = architecture.channels == 1;
  card.framing.channels = architecture.channels;
  if (card.framing.size == 0) card.framing.size = architecture.size;
  require(card.framing.size > 0,
          architecture.name + " takes pictures of any size, so choose one with --image-size");
  if (card.framing.resize == 0) card.framing.resize = card.framing.size;
  if (card.mean.empty()) card.mean = grey ? std::vector{0.1307} : std::vector{0.485, 0.456, 0.406};
  if (card.std.empty()) card.std = grey ? std::vector{0.3081} : std::vector{0.229, 0.224, 0.225};
  require(!is_graph || width == 0, "a graph has no --width");
  if (!is_graph) check_width(card);
  check_input(card, architecture);
  task_named(card.task).complete(card);
  require(resize == 0 || resize == card.framing.resize,
          fmt::format("{} takes whole pictures, so it has no --resize", card.task));
  return card;
}

}  // namespace wick::tool
