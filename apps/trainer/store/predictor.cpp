#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

#include <wick/apps/trainer/store/onnx_network.h>
#include <wick/apps/trainer/store/predictor.h>
#include <wick/data/images/framed.h>
#include <wick/data/loader.h>
#include <wick/data/onnx/operators/types.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {

Predictor::Predictor(const Weights& weights, Device device) : device_(device) {
  if (weights.card_for_predicting().model != kOnnxModel) {
    ModelCard card = weights.own_complete_card();
    use_network(weights.make_classifier(card, device), card);
    const int64_t side = card.framing.size;
    Shape logits{-1, std::ssize(card.classes)};
    if (card.segments()) logits.insert(logits.end(), {side, side});
    const auto port = [](const char* name, const Shape& shape) {
      GraphPort made{name, DType::float32, shape, std::vector<std::string>(shape.size()), true, "float32"};
      made.size_names.front() = "batch";
      return made;
    };
    inputs_ = {port("input", {-1, card.framing.channels, side, side})};
    outputs_ = {port("output", logits)};
    return;
  }
  const Graph& graph = graph_.emplace(weights.frozen_graph(device));
  inputs_ = graph.inputs();
  outputs_ = graph.outputs();
  try {
    ModelCard card = weights.own_complete_card();
    use_network({predicting_network(weights.onnx_model(), graph, weights.onnx_path, card, device), graph},
                card);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    why_no_pictures_ = error.what();
  }
}

void Predictor::use_network(const TrainedNetwork& trained, const ModelCard& card) {
  network_ = trained.frozen();
  pretrained_ = pretrained_of(trained.network, card);
}

std::vector<Tensor> Predictor::run(const std::vector<Tensor>& inputs) const {
  return graph_ ? graph_->run(inputs) : std::vector{network_(inputs.at(0))};
}

const Pretrained& Predictor::pictures() const {
  if (!pretrained_) throw std::invalid_argument(why_no_pictures_);
  return *pretrained_;
}

Tensor Predictor::logits(const std::function<data::Image(int64_t index)>& read, int64_t count) const {
  const auto workers = static_cast<int>(std::min<int64_t>(count, num_threads()) - 1);
  const data::Dataset set =
      data::framed_dataset({read, pictures().framing}, Tensor::zeros({count}, {DType::int64}), {},
                           {.workers = workers, .memory = INT64_MAX});
  data::Loader loader(
      set, {.sampling = {.batch_size = count}, .transform = pictures().transform, .device = device_});
  return network_(loader.next().images);
}

Device device_named(const std::string& name) {
  if (name != "cpu" && name != "cuda") throw std::invalid_argument(R"(the device must be "cpu" or "cuda")");
  return name == "cpu" ? Device::cpu : Device::cuda;
}

void check_shape_for(const GraphPort& input, const Shape& shape) {
  const auto agrees = [](int64_t size, int64_t own) { return own < 0 || size == own; };
  if (std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }) &&
      (!input.has_shape || std::ranges::equal(shape, input.shape, agrees)))
    return;
  throw std::invalid_argument(
      fmt::format("the input \"{}\" must have the shape [{}], in which -1 is any size, but has [{}]",
                  input.name, fmt::join(input.shape, ", "), fmt::join(shape, ", ")));
}

Tensor converted_for(const GraphPort& input, const Tensor& given, const std::string& type) {
  if (is_floating(input.dtype) || type == input.declared_type) return given.to(input.dtype);
  check(!is_floating(given.dtype()), "the input {} is {}, but its array is {}", input.name,
        input.declared_type, type);
  const onnx::TypeTraits& wanted = onnx::traits_named(input.declared_type);
  const Tensor whole = given.to(DType::int64);
  check(whole.lt(wanted.least).logical_or(whole.gt(wanted.most)).any().item() == 0,
        "the input {} is {}, but its array has numbers outside {} to {}", input.name, wanted.name,
        wanted.least, wanted.most);
  return given.to(input.dtype);
}

}  // namespace wick::trainer
