#include <deque>
#include <memory>
#include <new>
#include <stdexcept>

#include <wick/apps/predict/arrays.h>
#include <wick/apps/predict/predict.h>
#include <wick/apps/trainer/store/predictor.h>
#include <wick/layers/models/unet.h>
#include <wick/wick.h>

struct WickPredictor : wick::trainer::Predictor {
  using Predictor::Predictor;

  std::deque<wick::predict::HeldArray> input_arrays, output_arrays;  ///< Without data.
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
  Tensor::wrap(probabilities, {1, count}).copy_(predictor->pictures().scores(predictor->logits(read)));
}

std::unique_ptr<WickPredictor> open_predictor(const std::string& source, Device device) {
  auto predictor = std::make_unique<WickPredictor>(trainer::Weights(source, {.quiet = true}), device);
  for (const GraphPort& port : predictor->inputs()) predictor->input_arrays.emplace_back(port);
  for (const GraphPort& port : predictor->outputs()) predictor->output_arrays.emplace_back(port);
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
    const Device chosen = trainer::device_named(device == nullptr ? "" : device);
    *predictor = open_predictor(source, chosen).release();
  });
}

void wick_predictor_close(WickPredictor* predictor) { delete predictor; }

int wick_class_count(const WickPredictor* predictor) {
  return predictor == nullptr || !predictor->takes_pictures()
             ? 0
             : static_cast<int>(predictor->pictures().classes.size());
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
    const Tensor logits = predictor->logits(reader_of(pixels, height, width, channels));
    Tensor::wrap(mask, {height, width}, {.dtype = DType::uint8})
        .copy_(models::predicted_mask(logits[0], height, width));
  });
}

int wick_input_count(const WickPredictor* predictor) {
  return predictor == nullptr ? 0 : static_cast<int>(predictor->inputs().size());
}

const WickArray* wick_input(const WickPredictor* predictor, int index) {
  return predictor == nullptr ? nullptr : array_at(predictor->input_arrays, index);
}

int wick_output_count(const WickPredictor* predictor) {
  return predictor == nullptr ? 0 : static_cast<int>(predictor->outputs().size());
}

const WickArray* wick_output(const WickPredictor* predictor, int index) {
  return predictor == nullptr ? nullptr : array_at(predictor->output_arrays, index);
}

WickStatus wick_run(const WickPredictor* predictor, const WickArray* inputs, int count,
                    WickResults** results) {
  return status_of([&] {
    expect(results != nullptr, "there is no place for the results");
    *results = nullptr;
    expect(predictor != nullptr && count >= 0 && (inputs != nullptr || count == 0),
           "the predictor or the array of inputs is null");
    const std::vector<Tensor> tensors = predict::tensors_for(
        predictor->input_arrays, {inputs, static_cast<size_t>(count)}, predictor->device());
    const std::vector<Tensor> outputs = predictor->run(tensors);
    auto made = std::make_unique<WickResults>();
    for (size_t i = 0; i < outputs.size(); ++i)
      made->arrays.emplace_back(predictor->outputs()[i], outputs[i]);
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
