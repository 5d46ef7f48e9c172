#include <new>
#include <stdexcept>

#include <wick/apps/predict/predict.h>
#include <wick/apps/trainer/pretrained.h>
#include <wick/layers/models/unet.h>
#include <wick/wick.h>

struct WickPredictor {
  wick::trainer::Pretrained pretrained;
  wick::nn::InferenceModel model;
  wick::Device device;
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
  const data::Dataset picture = data::framed_dataset({read, predictor.pretrained.framing},
                                                     Tensor::zeros({1}, {DType::int64}), {}, {.workers = 0});
  data::Loader loader(picture, {.transform = predictor.pretrained.transform, .device = predictor.device});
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
  expect(count == wick_class_count(predictor), "the count of probabilities isn't wick_class_count()");
  expect(!predictor->pretrained.segments, "the model segments pictures, so call wick_segment_pixels()");
  Tensor::wrap(probabilities, {1, count}).copy_(predictor->pretrained.scores(logits_of(*predictor, read)));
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
    trainer::Pretrained pretrained = trainer::load_pretrained(source, {.quiet = true});
    pretrained.model.to(chosen);
    *predictor = new WickPredictor{
        pretrained, nn::optimize_for_inference(pretrained.model, {.copy_weights = false}), chosen};
  });
}

void wick_predictor_close(WickPredictor* predictor) { delete predictor; }

int wick_class_count(const WickPredictor* predictor) {
  return predictor == nullptr ? 0 : static_cast<int>(predictor->pretrained.classes.size());
}

const char* wick_class_name(const WickPredictor* predictor, int index) {
  return index >= 0 && index < wick_class_count(predictor) ? predictor->pretrained.classes[index].c_str()
                                                           : nullptr;
}

WickStatus wick_predict_file(const WickPredictor* predictor, const char* path, float* probabilities,
                             int count) {
  return status_of([&] {
    expect(path != nullptr, "the path is null");
    classify(
        predictor, [&](int64_t) { return data::read_image_for(predictor->pretrained.framing, path); },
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
    expect(predictor->pretrained.segments, "the model doesn't segment pictures");
    const Tensor logits = logits_of(*predictor, reader_of(pixels, height, width, channels));
    Tensor::wrap(mask, {height, width}, {.dtype = DType::uint8})
        .copy_(models::predicted_mask(logits[0], height, width));
  });
}
