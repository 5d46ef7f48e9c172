// Transforms of a lazy set's image, and of the masks, boxes and points that move with it.
#include <wick/data/images/framed.h>
#include <wick/data/lazy_dataset.h>
#include <wick/tests/data/batches.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/results.h>

namespace wick::data::sample_transform_test {
namespace {

const test::Results kMoved{
#include <wick/tests/data/lazy_results.inc>
};

constexpr double kFill = 9999;

/// The samples of lazy_results.py. Each pixel of the mask has its own number.
Sample annotated(int64_t index) {
  const int64_t height = 15 + 2 * (index % 7);
  const int64_t width = 33 - 2 * (index % 11);
  const Tensor corners = Tensor::from(test::seeded_values(12, index, 0, 1), {3, 2, 2}) *
                         Tensor::from({static_cast<double>(width), static_cast<double>(height)}, {2});
  const Tensor mask = Tensor::arange(height * width).view({height, width});
  return {{"image", Tensor::zeros({1, height, width}, {DType::uint8})},
          {"mask", mask},
          {"planes", stack({-mask, mask}).to(DType::float32)},
          {"boxes", corners.sort(1).values.flatten(1)},
          {"points", corners.select(1, 0)}};
}

Batch annotated_batch(const std::vector<Augmentation>& augment, const std::optional<Framing>& framing,
                      Device device) {
  const LazyOptions options{.image = "image",
                            .masks = {{"mask", kFill}, {"planes", kFill}},
                            .boxes = {"boxes"},
                            .points = {"points"},
                            .framing = framing};
  Loader loader(lazy_dataset(24, annotated, options),
                {{24}, {.augment = augment, .seed = 0x1234567890}, device});
  loader.begin_epoch(3);
  return loader.next();
}

TEST_CASE("masks, boxes and points go where torchvision moves them") {
  struct Case {
    std::string name;
    std::vector<Augmentation> augment;
    std::optional<Framing> framing;
  };
  const Device device = EACH_DEVICE();
  for (const auto& [name, augment, framing] : std::vector<Case>{
           {"warps", {random_flip(), random_rotation(170), random_crop(14, 3), random_rotation(170)}, {}},
           {"resized crop", {random_resized_crop(16, 0.2F), random_flip(), random_crop(12, 2)}, Framing{8}},
           {"framed",
            {random_rotation(170), random_flip(), color_jitter({0.5F}), cutout(4)},
            Framing{11, 13}},
           {"stretched", {random_crop(20, 4)}, Framing{.size = 16, .stretch = true}}}) {
    const std::string title = name;
    CAPTURE(device, title);
    const Batch batch = annotated_batch(augment, framing, device);
    CHECK(fingerprints(batch["mask"]) == kMoved[title + ", masks"]);
    CHECK(test::equal(batch["planes"].select(1, 1), batch["mask"].to(DType::float32)));
    CHECK(test::close(batch["boxes"], kMoved[title + ", boxes"], {.absolute = 2e-3}));
    CHECK(test::close(batch["points"], kMoved[title + ", points"], {.absolute = 2e-3}));
  }
}

/// Up to three steps that move pixels, for images whose sides are at least 8.
std::vector<Augmentation> drawn_warps(test::Dice& dice, bool reflects) {
  std::vector<Augmentation> steps;
  for (int count = dice.between(0, 3); count > 0; --count) {
    steps.push_back(
        dice.among({random_flip(), alternating_flip(), random_rotation(180),
                    random_crop(8, dice.between(0, 3)), reflects ? random_shift(3) : random_flip(1)}));
  }
  return steps;
}

Image picture(int64_t index, int height, int width, int channels) {
  const std::vector<double> values = test::seeded_values(int64_t{height} * width * channels, index, 1, 256);
  return {height, width, channels, {values.begin(), values.end()}};
}

TEST_CASE("a lazy set's images are those of a set of images, bit for bit") {
  const Device device = EACH_DEVICE();
  for (int round = 0; round < test::sweep_rounds(16); ++round) {
    CAPTURE(device, round);
    test::Dice dice(round);
    const Framing framing{dice.between(8, 12), dice.between(12, 15), dice.among({1, 3}), dice.one_in(2),
                          dice.one_in(2)};
    std::vector<Augmentation> augment = drawn_warps(dice, true);
    if (dice.one_in(3))
      augment.insert(augment.begin() + dice.between(0, static_cast<int>(augment.size())), trivial_augment());
    if (dice.one_in(3)) augment.insert(augment.begin(), random_resized_crop(9));
    if (dice.one_in(2))
      augment.insert(augment.end(), {color_jitter({0.4F, 0.4F, 0.4F, 0.1F}), random_erasing()});
    const auto read = [](int64_t index) {
      const auto number = static_cast<int>(index);
      return picture(index, 5 + 3 * number, 30 - 4 * number, 1 + number % 4);
    };
    const Dataset lazy = lazy_dataset(
        6, [&](int64_t index) { return Sample{{"x", image_tensor(read(index))}}; }, {.image = "x"});
    LoaderOptions options{
        {6, true}, {augment, {0.4}, {0.3}, 7}, Device::cpu, dice.among({DType::float32, DType::bfloat16})};
    const Tensor expected = Loader(framed_dataset({read, framing}, indices(6)), options).next().images;
    options.device = device;
    const Tensor images = Loader(reframe(lazy, framing), options).next().images;
    CHECK(test::equal(images, expected));
    CHECK(images.is_contiguous(Layout::channels_last));
  }
}

TEST_CASE("a mask shows its image's own pixels, and a point follows its pixel") {
  for (int round = 0; round < test::sweep_rounds(24); ++round) {
    CAPTURE(round);
    test::Dice dice(round);
    const int height = dice.between(8, 14);
    const int width = dice.between(8, 14);
    const bool reflects = dice.one_in(2);
    const Tensor image = image_tensor(picture(round, height, width, 1));
    const Tensor numbers = Tensor::arange(int64_t{height} * width).view({height, width});
    const Tensor rows = (numbers / width).floor();
    Sample sample{{"image", image},
                  {"copy", image},
                  {"numbers", numbers},
                  {"centres", stack({numbers - rows * width, rows}, 2).view({-1, 2}) + 0.5}};
    const Dataset set =
        lazy_dataset(4, [&](int64_t) { return sample; },
                     {.image = "image", .masks = {{"copy"}, {"numbers", -1}}, .points = {"centres"}});
    const std::vector<Augmentation> augment = drawn_warps(dice, reflects);
    const Batch batch = Loader(set, {{4}, {.augment = augment, .seed = 3}}).next();
    CHECK(test::equal((batch.images * 255).round().to(DType::uint8), batch["copy"]));
    CHECK(test::equal(batch["numbers"].eq(-1), batch["copy"].squeeze(1).eq(0)));
    if (reflects) continue;  // A mirrored pixel shows twice, and its point only once.

    // Each rotation rounds to a pixel, by at most half a diagonal.
    const double slack = 1e-3 + 0.708 * static_cast<double>(std::ranges::count(
                                            augment, Augmentation::Kind::rotation, &Augmentation::kind));
    const std::vector<double> shown = batch["numbers"].to_vector();
    const std::vector<double> centres = batch["centres"].to_vector();
    const int64_t columns = batch.images.size(3);
    const int64_t pixels = batch.images.size(2) * columns;
    double farthest = 0;
    for (int64_t at = 0; at < std::ssize(shown); ++at) {
      if (shown[at] < 0) continue;
      const int64_t point = 2 * (at / pixels * height * width + static_cast<int64_t>(shown[at]));
      const auto [y, x] = std::div(at % pixels, columns);
      farthest = std::max(farthest, std::hypot(centres[point] - 0.5 - static_cast<double>(x),
                                               centres[point + 1] - 0.5 - static_cast<double>(y)));
    }
    CHECK(farthest <= slack);
  }
}

TEST_CASE("a shift moves a point as far as its pixel") {
  const Tensor mask = Tensor::zeros({9, 9}, {DType::uint8});
  mask[4][4].fill_(1);
  Sample sample{{"image", mask.unsqueeze(0)}, {"mask", mask}, {"point", Tensor::full({2}, 4.5)}};
  const Dataset set = lazy_dataset(16, [&](int64_t) { return sample; },
                                   {.image = "image", .masks = {{"mask"}}, .points = {"point"}});
  const Batch batch = Loader(set, {{16}, {.augment = {random_shift(3)}}}).next();
  const Tensor pixel = batch["point"].select(1, 0) - 0.5 + 9 * (batch["point"].select(1, 1) - 0.5);
  CHECK(test::equal(batch["mask"].flatten(1).argmax(1), pixel.to_vector()));
  CHECK(pixel.min().item() < pixel.max().item());
}

TEST_CASE("a sample that can't be moved is refused by its index") {
  const auto with = [](size_t place, const Tensor& tensor, const std::vector<Augmentation>& augment = {}) {
    const auto read = [&](int64_t index) {
      Sample sample = annotated(0);
      if (index == 1) sample[place].tensor = tensor;
      return sample;
    };
    const LazyOptions options{
        .image = "image", .masks = {{"mask"}}, .boxes = {"boxes"}, .padding = {{"boxes"}}};
    return Loader(lazy_dataset(2, read, options), {{2}, {augment}}).next();
  };
  const Tensor no_boxes = Tensor::zeros({0, 4});
  CHECK(test::equal(with(3, no_boxes, {random_flip()})["boxes_lengths"], {3, 0}));
  CHECK_ERROR(with(1, Tensor::zeros({33, 15}, {DType::int64})), "sample 1", "[33, 15]", "[15, 33]");
  CHECK_ERROR(with(3, Tensor::from({5, 5, 2, 2}, {1, 4})), "sample 1", "(5, 5, 2, 2)");
  CHECK_ERROR(with(3, Tensor::zeros({1, 5})), "sample 1", "[..., 4]");
  CHECK_ERROR(with(3, no_boxes, {random_crop(16)}), "sample 0", "15x33");
  CHECK_ERROR(with(3, no_boxes, {trivial_augment()}), "can't move masks");
  CHECK_ERROR(with(3, no_boxes, {mixup()}), "mixup");
}

}  // namespace
}  // namespace wick::data::sample_transform_test
