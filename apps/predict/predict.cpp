#include <deque>
#include <memory>
#include <new>
#include <optional>
#include <stdexcept>

#include <wick/apps/predict/arrays.h>
#include <wick/apps/predict/predict.h>
#include <wick/apps/trainer/store/onnx_network.h>
#include <wick/apps/trainer/store/weights.h>
#include <wick/layers/models/unet.h>
#include <wick/wick.h>

struct WickPredictor {
  /// Throws if the model isn't one of pictures.
  const wick::trainer::Pretrained& pictures() const {
    if (!pretrained) throw std::invalid_argument(why_no_pictures);
    return *pretrained;
  }

  wick::Device device;
  std::optional<wick::trainer::Pretrained> pretrained;
  std::string why_no_pictures;
  std::function<wick::Tensor(const wick::Tensor&)> model;  ///< Of pictures.
  std::optional<wick::Graph> graph;                        ///< An ONNX file's.
  std::deque<wick::predict::HeldArray> inputs, outputs;    ///< Without data.
};

struct WickResults {
  std::deque<wick::predict::HeldArray> arrays;
};

namespace {

using namespace wick;

thread_local std::string last_error;

void expect(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

/// Turns whatever the work throws into a status and a text.
template <class Work>
WickStatus status_of(const Work& work) noexcept {
  const auto failed = [](WickStatus status, const std::exception& error) {
    last_error = error.what();
    return status;
  };
  try {
    work();
    return WICK_OK;
  } catch (const std::invalid_argument& error) {
    return failed(WICK_BAD_ARGUMENT, error);
  } catch (const OutOfMemory& error) {
    return failed(WICK_OUT_OF_MEMORY, error);
  } catch (const std::bad_alloc& error) {
    return failed(WICK_OUT_OF_MEMORY, error);
  } catch (const std::exception& error) {
    return failed(WICK_FAILED, error);
  }
}

Tensor logits_of(const WickPredictor& predictor, const std::function<data::Image(int64_t)>& read) {
  const data::Dataset picture = data::framed_dataset({read, predictor.pictures().framing},
                                                     Tensor::zeros({1}, {DType::int64}), {}, {.workers = 0});
  data::Loader loader(picture, {.transform = predictor.pictures().transform, .device = predictor.device});
  return predictor.model(loader.next().images);
}

std::function<data::Image(int64_t)> reader_of(const unsigned char* pixels, int height, int width,
                                              int channels) {
  expect(pixels != nullptr && height > 0 && width > 0 && channels >= 1 && channels <= 4,
         "a picture needs pixels, a height and a width above 0, and 1 to 4 channels");
  return [=](int64_t) {
    return data::Image{
        height, width, channels, {pixels, pixels + static_cast<size_t>(height) * width * channels}};
  };
}

void classify(const WickPredictor* predictor, const std::function<data::Image(int64_t)>& read,
              float* probabilities, int count) {
  expect(predictor != nullptr && probabilities != nullptr,
         "the predictor or the array of probabilities is null");
  expect(count == std::ssize(predictor->pictures().classes),
         "the count of probabilities isn't wick_class_count()");
  expect(!predictor->pictures().segments, "the model segments pictures, so call wick_segment_pixels()");
  Tensor::wrap(probabilities, {1, count}).copy_(predictor->pictures().scores(logits_of(*predictor, read)));
}

/// The ports of one of the library's networks.
std::pair<GraphPort, GraphPort> ports_for(const trainer::ModelCard& card) {
  const int64_t side = card.framing.size;
  Shape logits{-1, std::ssize(card.classes)};
  if (card.segments()) logits.insert(logits.end(), {side, side});
  return {{"input", DType::float32, {-1, card.framing.channels, side, side}},
          {"output", DType::float32, logits}};
}

std::unique_ptr<WickPredictor> open_predictor(const std::string& source, Device device) {
  const trainer::Weights weights(source, {.quiet = true});
  auto predictor = std::make_unique<WickPredictor>(WickPredictor{device});
  if (weights.card_for_predicting().model != trainer::kOnnxModel) {
    trainer::ModelCard card = weights.own_complete_card();
    const trainer::TrainedNetwork trained = weights.make_classifier(card, device);
    predictor->pretrained = pretrained_of(trained.network, card);
    predictor->model = trained.frozen();
    predictor->inputs.emplace_back(ports_for(card).first);
    predictor->outputs.emplace_back(ports_for(card).second);
    return predictor;
  }
  const Graph& graph = predictor->graph.emplace(weights.frozen_graph(device));
  for (const GraphPort& port : graph.inputs()) predictor->inputs.emplace_back(port);
  for (const GraphPort& port : graph.outputs()) predictor->outputs.emplace_back(port);
  try {
    trainer::ModelCard card = weights.own_complete_card();
    const trainer::TrainedNetwork trained{
        predicting_network(weights.onnx_model(), graph, weights.onnx_path, card, device), graph};
    predictor->pretrained = pretrained_of(trained.network, card);
    predictor->model = trained.frozen();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    predictor->why_no_pictures = error.what();
  }
  return predictor;
}

const WickArray* array_at(const std::deque<predict::HeldArray>& arrays, int index) {
  return index >= 0 && index < std::ssize(arrays) ? &arrays[index].array() : nullptr;
}

}  // namespace

const char* wick_last_error() { return last_error.c_str(); }

WickStatus wick_predictor_open(const char* source, const char* device, WickPredictor** predictor) {
  return status_of([&] {
    expect(predictor != nullptr, "there is no place for the predictor");
    *predictor = nullptr;
    expect(source != nullptr, "the source is null");
    const std::string name = device == nullptr ? "" : device;
    expect(name == "cpu" || name == "cuda", R"(the device must be "cpu" or "cuda")");
    const Device chosen = name == "cpu" ? Device::cpu : Device::cuda;
    *predictor = open_predictor(source, chosen).release();
  });
}

void wick_predictor_close(WickPredictor* predictor) { delete predictor; }

int wick_class_count(const WickPredictor* predictor) {
  return predictor == nullptr || !predictor->pretrained
             ? 0
             : static_cast<int>(predictor->pretrained->classes.size());
}

const char* wick_class_name(const WickPredictor* predictor, int index) {
  return index >= 0 && index < wick_class_count(predictor) ? predictor->pictures().classes[index].c_str()
                                                           : nullptr;
}

WickStatus wick_predict_file(const WickPredictor* predictor, const char* path, float* probabilities,
                             int count) {
  return status_of([&] {
    expect(path != nullptr, "the path is null");
    classify(
        predictor, [&](int64_t) { return data::read_image_for(predictor->pictures().framing, path); },
        probabilities, count);
  });
}

WickStatus wick_predict_pixels(const WickPredictor* predictor, const unsigned char* pixels, int height,
                               int width, int channels, float* probabilities, int count) {
  return status_of(
      [&] { classify(predictor, reader_of(pixels, height, width, channels), probabilities, count); });
}

WickStatus wick_segment_pixels(const WickPredictor* predictor, const unsigned char* pixels, int height,
                               int width, int channels, unsigned char* mask) {
  return status_of([&] {
    expect(predictor != nullptr && mask != nullptr, "the predictor or the mask is null");
    expect(predictor->pictures().segments, "the model doesn't segment pictures");
    const Tensor logits = logits_of(*predictor, reader_of(pixels, height, width, channels));
    Tensor::wrap(mask, {height, width}, {.dtype = DType::uint8})
        .copy_(models::predicted_mask(logits[0], height, width));
  });
}

int wick_input_count(const WickPredictor* predictor) {
  return predictor == nullptr ? 0 : static_cast<int>(predictor->inputs.size());
}

const WickArray* wick_input(const WickPredictor* predictor, int index) {
  return predictor == nullptr ? nullptr : array_at(predictor->inputs, index);
}

int wick_output_count(const WickPredictor* predictor) {
  return predictor == nullptr ? 0 : static_cast<int>(predictor->outputs.size());
}

const WickArray* wick_output(const WickPredictor* predictor, int index) {
  return predictor == nullptr ? nullptr : array_at(predictor->outputs, index);
}

WickStatus wick_run(const WickPredictor* predictor, const WickArray* inputs, int count,
                    WickResults** results) {
  return status_of([&] {
    expect(results != nullptr, "there is no place for the results");
    *results = nullptr;
    expect(predictor != nullptr && count >= 0 && (inputs != nullptr || count == 0),
           "the predictor or the array of inputs is null");
    const std::vector<Tensor> tensors =
        predict::tensors_for(predictor->inputs, {inputs, static_cast<size_t>(count)}, predictor->device);
    const std::vector<Tensor> outputs =
        predictor->graph ? predictor->graph->run(tensors) : std::vector{predictor->model(tensors[0])};
    auto made = std::make_unique<WickResults>();
    for (size_t i = 0; i < outputs.size(); ++i)
      made->arrays.emplace_back(predictor->outputs[i].port(), outputs[i]);
    *results = made.release();
  });
}

const WickArray* wick_result(const WickResults* results, const char* name) {
  if (results == nullptr || name == nullptr) return nullptr;
  for (const predict::HeldArray& held : results->arrays) {
    if (held.port().name == name) return &held.array();
  }
  return nullptr;
}

void wick_results_free(WickResults* results) { delete results; }
