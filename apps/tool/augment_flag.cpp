#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>

#include <wick/apps/tool/augment_flag.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/data/pipeline.h>

namespace wick::tool {
namespace {

struct AugmentWord {
  std::string name;
  float usual, least, most;  ///< Of its amount. With a `most` of 0, it takes none.
  std::function<data::Augmentation(float)> make;
};

std::vector<AugmentWord> augment_words(int size) {
  const auto side = static_cast<float>(size);
  // clang-format off
  return {
      {"resized-crop", 0.08F, 0.001F, 1, [=](float area) { return data::random_resized_crop(size, area); }},
      {"crop", side / 8, 0, side, [=](float padding) { return data::random_crop(size, static_cast<int>(padding)); }},
      {"shift", side / 16, 0, side - 1, [](float pixels) { return data::random_shift(static_cast<int>(pixels)); }},
      {"flip", 0.5F, 0, 1, data::random_flip},
      {"alternating-flip", 0, 0, 0, [](float) { return data::alternating_flip(); }},
      {"rotate", 15, 0, 180, data::random_rotation},
      {"trivial", 0, 0, 0, [](float) { return data::trivial_augment(); }},
      {"jitter", 0.4F, 0, 1, [](float most) { return data::color_jitter({most, most, most}); }},
      {"erase", 0.5F, 0, 1, [](float probability) { return data::random_erasing(probability); }},
      {"cutout", side / 2, 0, side, [](float pixels) { return data::cutout(static_cast<int>(pixels)); }},
      {"mixup", 0.2F, 0.001F, 100, data::mixup},
      {"cutmix", 1, 0.001F, 100, data::cutmix},
  };
  // clang-format on
}

std::string augment_names() {
  std::string names;
  for (const AugmentWord& word : augment_words(1)) names += (names.empty() ? "" : ", ") + word.name;
  return names;
}

data::Augmentation read_step(const std::string& word, int size) {
  const std::string name = word.substr(0, word.find('='));
  const std::vector<AugmentWord> all = augment_words(size);
  const auto known = std::ranges::find(all, name, &AugmentWord::name);
  trainer::require(known != all.end(),
                   fmt::format("--augment takes {}, but got '{}'", augment_names(), word));
  if (name == word) return known->make(known->usual);
  trainer::require(known->most > 0, fmt::format("--augment {} takes no amount, but got '{}'", name, word));
  float amount = NAN;
  const char* end = word.data() + word.size();
  trainer::require(std::from_chars(word.data() + name.size() + 1, end, amount).ptr == end &&
                       amount >= known->least && amount <= known->most,
                   fmt::format("--augment {} takes a number from {} to {}, but got '{}'", name, known->least,
                               known->most, word));
  return known->make(amount);
}

}  // namespace

trainer::Flag AugmentFlag::flag() {
  return {"--augment", &words,
          "Any of these, with those that move pixels first: " + augment_names() +
              ". NAME=AMOUNT sets resized-crop's least share of the area (0.08), crop's and shift's padding "
              "(an eighth and a sixteenth of the size), flip's and erase's probability (0.5), rotate's "
              "degrees (15), jitter's largest change (0.4), cutout's side (half of the size), or mixup's and "
              "cutmix's alpha (0.2 and 1)"};
}

std::vector<data::Augmentation> AugmentFlag::steps(const data::Framing& framing) const {
  data::Transform transform;
  for (const std::string& word : words) {
    transform.augment.push_back(read_step(word, framing.size));
    trainer::require(transform.augment.size() == 1 || !word.starts_with("resized-crop"),
                     "in --augment, resized-crop must come first");
    try {
      const data::Pipeline checked(transform, {framing.size, framing.size}, framing.channels);
    } catch (const Error& error) {
      throw trainer::UsageError(fmt::format("--augment can't have {} there: {}", word, error.what()));
    }
  }
  return transform.augment;
}

}  // namespace wick::tool
