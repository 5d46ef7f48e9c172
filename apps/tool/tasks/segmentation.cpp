// A class for each pixel.
#include <algorithm>
#include <array>
#include <filesystem>
#include <span>

#include <wick/apps/tool/targets/mask_coding.h>
#include <wick/apps/tool/targets/mask_targets.h>
#include <wick/apps/tool/tasks/guesses.h>
#include <wick/apps/tool/tasks/target_kind.h>
#include <wick/apps/trainer/store/onnx_network.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/core/ops/losses.h>
#include <wick/core/random.h>
#include <wick/data/file.h>
#include <wick/data/images/resize.h>
#include <wick/layers/models/unet.h>

namespace wick::tool {
namespace {

/// The classes that a mask has, by their shares of its pixels, the largest first.
std::vector<Guess> shares_in(const Tensor& mask, const trainer::ModelCard& card) {
  std::array<int64_t, 256> pixels{};
  for (const uint8_t label : std::span(mask.data<uint8_t>(), mask.numel())) pixels[label] += 1;
  std::vector<Guess> shares;
  for (int64_t label = 0; label < std::ssize(card.classes); ++label) {
    if (pixels[label] > 0)
      shares.push_back({label, static_cast<double>(pixels[label]) / static_cast<double>(mask.numel())});
  }
  std::ranges::stable_sort(shares, std::greater(), &Guess::score);
  return shares;
}

class SegmentationKind final : public TargetKind {
 public:
  trainer::Goal goal() const override { return trainer::highest("iou"); }
  int64_t fine_tuning_steps() const override { return 400; }
  bool writes_masks() const override { return true; }

  void complete(trainer::ModelCard& card) const override {
    card.scoring = trainer::Scoring::softmax;
    // A crop would leave a picture's border without a mask.
    card.framing.stretch = true;
    card.framing.resize = card.framing.size;
    if (card.model == trainer::kOnnxModel) return;
    try {
      const SkipInitialization only_shapes;
      make_network(card, 1);
    } catch (const Error& error) {
      throw trainer::UsageError(fmt::format("{} can't segment: {}", card.model, error.what()));
    }
  }

  Targets find_targets(const trainer::Settings& settings, trainer::ModelCard& card,
                       const std::function<void(const std::string&)>& warn) const override {
    return mask_targets(settings, card, warn);
  }

  Comparison comparison(const trainer::ModelCard& /*card*/, Device /*device*/) const override {
    const auto loss = [](const Tensor& logits, const Tensor& masks) {
      return nn::cross_entropy(logits, masks.to(DType::int64), {.ignore_index = kIgnoredPixel});
    };
    const auto figures = [](const Tensor& logits, const Tensor& masks) {
      const Tensor labels = masks.to(DType::int64);
      return std::vector<Figure>{{"iou", trainer::mean_iou(logits, labels, kIgnoredPixel)},
                                 {"dice", trainer::f1_score(logits, labels, kIgnoredPixel)},
                                 {"pixel_accuracy", trainer::accuracy(logits, labels, kIgnoredPixel), false}};
    };
    return {loss, figures};
  }

  Answer answer(const Question& question, const Tensor& output,
                const trainer::ModelCard& card) const override {
    const data::Image picture = data::read_image_for(card.framing, question.file);
    const Tensor mask = models::predicted_mask(output, picture.height, picture.width);
    trainer::make_folder(std::filesystem::path(question.mask_file).parent_path());
    data::write_file(question.mask_file, encode_mask(mask, coding_of(card)));
    const std::vector<Guess> shares = shares_in(mask, card);
    Answer answer{fmt::format("{} ({})", question.mask_file, list_guesses(shares, question.top, card).text),
                  {{"mask", question.mask_file}}};
    for (const auto& [label, share] : shares) answer.json["shares"][card.classes[label]] = share;
    return answer;
  }

  Html caption(const JudgedPicture& judged, const trainer::ModelCard& card) const override {
    const Tensor mask = models::predicted_mask(judged.output, judged.target.size(0), judged.target.size(1));
    return Html("{}<br><b>{}</b>", list_guesses(shares_in(judged.target, card), 3, card).text,
                list_guesses(shares_in(mask, card), 3, card).text);
  }

  /// Tints the wrong pixels red.
  data::Image illustrate(data::Image picture, const JudgedPicture& judged,
                         const trainer::ModelCard& card) const override {
    picture = data::with_channels(std::move(picture), 3);
    const Tensor truth = framed_mask(judged.target, card.framing);
    const std::vector<double> wrong =
        judged.output.argmax(0).ne(truth.to(DType::int64)).logical_and(truth.ne(kIgnoredPixel)).to_vector();
    for (size_t at = 0; at < picture.pixels.size(); ++at) {
      if (wrong[at / 3] != 0) picture.pixels[at] = picture.pixels[at] / 4 + (at % 3 == 0 ? 192 : 0);
    }
    return picture;
  }
};

}  // namespace

const TaskKind& segmentation_kind() {
  static const SegmentationKind kind;
  return kind;
}

}  // namespace wick::tool
