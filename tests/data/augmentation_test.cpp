// The augmentations beyond crops, plain flips and rotations.
#include <cmath>

#include <wick/core/captured_step.h>
#include <wick/data/images/originals.h>
#include <wick/tests/data/batches.h>
#include <wick/tests/support/results.h>

namespace wick::data {
namespace {

const test::Results kAugmented{
#include <wick/tests/data/augmentation_results.inc>
};

constexpr Augmentation kJitter =
    color_jitter({.brightness = 0.4F, .contrast = 1.5F, .saturation = 0.5F, .hue = 0.5F});
constexpr Augmentation kErasing = random_erasing(0.75F, 0.1F, 0.7F);

/// The epoch that augmentation_results.py makes, as one batch.
Batch augmented_epoch(const Shape& shape, const std::vector<Augmentation>& augment, int64_t batch_size,
                      Device device, DType dtype = DType::float32) {
  const auto pixels = test::seeded_values(test::element_count(shape), 1, 20, 220);
  Transform transform = {augment, {0.5071, 0.4867, 0.4408}, {0.2675, 0.2565, 0.2761}, 0x1234567890};
  transform.mean.resize(shape[1]);
  transform.std.resize(shape[1]);
  Loader loader({Tensor::from(pixels, shape, {DType::uint8}), indices(shape[0])},
                {{.batch_size = batch_size}, transform, device, dtype});
  std::vector<Tensor> images, labels;
  for (const Batch& batch : loader.epoch(3)) {
    images.push_back(batch.images.to(Device::cpu));
    labels.push_back(batch.labels.to(Device::cpu));
  }
  return {cat(images), cat(labels)};
}

Tensor projections(const Tensor& samples) {
  const Tensor rows = samples.flatten(1);
  return matmul(rows, test::seeded({rows.size(1), 3}, 2));
}

constexpr test::Tolerance kSumsRounding = {.relative = 1e-5, .absolute = 2e-4};

struct AugmentationCase {
  const char* name;
  Shape shape;
  std::vector<Augmentation> augment;
};

TEST_CASE("shifts, alternating flips and TrivialAugment give torchvision's bits") {
  const Device device = EACH_DEVICE();
  for (const auto& [name, shape, augment] : std::vector<AugmentationCase>{
           {"alternating flip, shift", {24, 3, 7, 9}, {alternating_flip(), random_shift(2)}},
           {"trivial", {400, 3, 40, 35}, {trivial_augment()}},
           {"trivial, grey", {60, 1, 33, 33}, {trivial_augment()}},
           {"crop, trivial, flip",
            {24, 3, 22, 25},
            {random_crop(20, 1), trivial_augment(), random_flip()}}}) {
    const std::string title = name;
    CAPTURE(device, title);
    CHECK(fingerprints(augmented_epoch(shape, augment, 20, device).images) == kAugmented[title]);
  }
}

TEST_CASE("colour jitter, erasing and cutout give torchvision's values") {
  const Device device = EACH_DEVICE();
  for (const auto& [name, shape, augment] :
       std::vector<AugmentationCase>{{"jitter", {48, 3, 20, 17}, {kJitter}},
                                     {"jitter, grey", {24, 1, 8, 8}, {kJitter}},
                                     {"erasing", {24, 3, 12, 16}, {kErasing}},
                                     {"cutout", {24, 3, 7, 9}, {cutout(5)}}}) {
    const std::string title = name;
    CAPTURE(device, title);
    const Batch exact = augmented_epoch(shape, augment, 20, device);
    CHECK(test::close(projections(exact.images), kAugmented[title], kSumsRounding));
    CHECK(test::equal(exact.labels, indices(shape[0])));
    for (const DType dtype : {DType::float16, DType::bfloat16})
      CHECK(test::equal(augmented_epoch(shape, augment, 20, device, dtype).images, exact.images.to(dtype)));
  }
}

TEST_CASE("mixup and CutMix give torchvision's images and labels") {
  const Batch batch =
      augmented_epoch({24, 3, 12, 16}, {kJitter, kErasing, mixup(1.5F), cutmix(1.5F)}, 4, EACH_DEVICE());
  CHECK(test::close(projections(batch.images), kAugmented["mixed"], kSumsRounding));
  CHECK(test::close(projections(batch.labels), kAugmented["mixed labels"],
                    {.relative = 1e-6, .absolute = 1e-6}));
}

TEST_CASE("mixup's share has the moments of the beta distribution") {
  constexpr int64_t count = 2000;
  const double alpha = GENERATE(0.001, 0.2, 0.5, 0.51, 1, 8);
  Loader loader({Tensor::zeros({2 * count, 1, 1, 1}, {DType::uint8}), Tensor::arange(2).repeat({count})},
                {{.batch_size = 2}, {{mixup(static_cast<float>(alpha))}}});
  double sum = 0, squares = 0;
  for (const Batch& batch : loader.epoch(0)) {
    const double offset = *batch.labels.data<float>() - 0.5;
    sum += offset;
    squares += offset * offset;
  }
  // The margins are at least four standard deviations.
  const double variance = 1 / (4 * (2 * alpha + 1));
  CAPTURE(alpha);
  CHECK(sum / count == Approx(0).margin(4 * std::sqrt(variance / count)));
  CHECK(squares / count == Approx(variance).epsilon(0.12));
}

TEST_CASE("an alternating flip shows each image both ways in any two epochs, whatever the order") {
  const Tensor image = Tensor::from({0, 255}, {1, 1, 1, 2}, {DType::uint8});
  Loader loader({image.expand({200, -1, -1, -1}), indices(200)},
                {{.batch_size = 200, .shuffle = true}, {{alternating_flip()}}, EACH_DEVICE()});
  const auto flipped = [&](int64_t epoch) {
    loader.begin_epoch(epoch);
    const Batch batch = loader.next();
    return batch.images.flatten(1).select(1, 0).index_select(0, batch.labels.sort().indices);
  };
  CHECK(flipped(0).sum().item() == Approx(100).margin(28));
  for (const int64_t epoch : {1, 2}) CHECK(test::equal(flipped(epoch), 1 - flipped(epoch - 1)));
}

LoaderOptions every_augmentation(Device device, int64_t batch_size, int rank = 0, int ranks = 1) {
  LoaderOptions options = busy(device, batch_size, rank, ranks);
  options.transform.augment = {alternating_flip(), random_shift(2), kJitter, kErasing, mixup(0.3F), cutmix()};
  return options;
}

TEST_CASE("no augmentation depends on the number of ranks, or on whether the set streams") {
  const Device device = EACH_DEVICE();
  const int ranks = GENERATE(1, 2, 3);
  const bool on_host = GENERATE(false, true);
  const Dataset held = numbered({25, 3, 8, 8});
  const Dataset streamed = framed_dataset(*originals_of(held), held.labels(), {}, {.memory = 0});
  const auto loader_of = [&](const Dataset& set, int rank, int among) {
    LoaderOptions options = every_augmentation(device, 12 / among, rank, among);
    if (on_host) options.transform.augment.insert(options.transform.augment.begin() + 1, trivial_augment());
    return Loader(set, options);
  };
  for (int rank = 0; rank < ranks; ++rank) {
    for (const Dataset& set : {held, streamed}) {
      CAPTURE(device, ranks, rank, on_host, set.streams());
      Loader alone = loader_of(held, 0, 1);
      Loader shared = loader_of(set, rank, ranks);
      for (const Batch& whole : alone.epoch(0))
        check_same(shared.next(),
                   {whole.images.slice(0, rank, 12, ranks), whole.labels.slice(0, rank, 12, ranks)});
    }
  }
}

TEST_CASE("each replay of a captured draw mixes anew") {
  NEEDS_CUDA();
  const Dataset dataset = numbered({16, 3, 8, 8});
  Loader eager(dataset, every_augmentation(Device::cuda, 2, 1, 2));
  Loader loader(dataset, every_augmentation(Device::cuda, 2, 1, 2));
  check_same(loader.next(), eager.next());
  Batch batch;
  CapturedStep step([&] { batch = loader.next(); });
  for (const int64_t epoch : {1, 2}) {
    loader.begin_epoch(epoch);
    for (const Batch& expected : eager.epoch(epoch)) {
      step.replay();
      check_same(batch, expected);
    }
  }
}

TEST_CASE("the loader names an augmentation that is out of place or out of range") {
  const auto refused = [](const std::vector<Augmentation>& augment, const char* message,
                          int64_t channels = 3) {
    CHECK_THROWS_WITH(Loader(numbered({4, channels, 8, 8}), {.transform = {augment}}),
                      ContainsSubstring(message));
  };
  refused({kJitter, random_flip()}, "random_flip: it must come before color_jitter");
  refused({mixup(), kErasing}, "random_erasing: it must come before mixup");
  refused({trivial_augment(), random_resized_crop(4)}, "it must be the first");
  refused({kErasing, cutout(2)}, "cutout: the transform already has random_erasing");
  refused({mixup(), cutmix(), mixup()}, "already has mixup");
  refused({trivial_augment(), random_flip(), trivial_augment()}, "already has trivial_augment");
  refused({random_crop(4), random_shift(4)}, "the distance is 4, but must be from 0 to 3");
  refused({color_jitter({.hue = 0.6F})}, "the hue is 0.6");
  refused({color_jitter({.contrast = NAN})}, "the contrast is nan");
  refused({random_erasing(0.5F, 0.4F, 0.2F)}, "the most area is 0.2");
  refused({cutout(-1)}, "the size is -1");
  refused({cutmix(0)}, "alpha is 0");
  refused({kJitter}, "grey or RGB, but have 4 channels", 4);
  refused({trivial_augment()}, "grey or RGB, but have 2 channels", 2);
}

}  // namespace
}  // namespace wick::data
