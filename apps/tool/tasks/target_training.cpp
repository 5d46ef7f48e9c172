// How a TargetKind trains.
#include <algorithm>
#include <cmath>
#include <optional>

#include <wick/apps/tool/targets/mask_targets.h>
#include <wick/apps/tool/tasks/target_kind.h>
#include <wick/apps/trainer/cli/earlier_run.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/data/images/originals.h>
#include <wick/data/lazy_dataset.h>
#include <wick/dist/exchange.h>

namespace wick::tool {
namespace {

class TargetTask final : public trainer::Task {
 public:
  explicit TargetTask(Comparison comparison) : comparison_(std::move(comparison)) {}

  Tensor loss(nn::Module& model, const data::Batch& batch, trainer::Metrics& metrics) override {
    const Tensor outputs = model(batch.images).to(DType::float32);
    for (const Figure& figure : comparison_.figures(outputs.detach(), batch["targets"]))
      metrics.add(figure.name, figure.metric);
    return comparison_.loss(outputs, batch["targets"]);
  }

 private:
  Comparison comparison_;
};

/// The pictures come framed, which takes no decoding where they are held, unless a crop needs the originals.
data::Dataset with_targets(const data::Dataset& pictures, const Targets& targets,
                           const trainer::ModelCard& card, bool cuts_originals) {
  const std::shared_ptr<const data::Originals> originals = pictures.originals();
  data::LazyOptions options{.image = "images", .classes = card.classes, .checksum = originals->checksum};
  for (const std::string& path : originals->paths)
    options.checksum = targets.checksum(path, options.checksum);
  if (card.segments()) options.masks = {{"targets", kIgnoredPixel}};
  if (cuts_originals) options.framing = card.framing;
  const auto read = [originals, target_of = targets.of, frames_mask = card.segments() && !cuts_originals,
                     picture =
                         cuts_originals ? originals->read : data::framed_reader(pictures)](int64_t index) {
    const Tensor target = target_of(originals->paths[index]);
    return data::Sample{{"images", data::image_tensor(picture(index))},
                        {"targets", frames_mask ? framed_mask(target, originals->framing) : target}};
  };
  return data::lazy_dataset(pictures.size(), read, options);
}

void check_augmentations(const std::vector<data::Augmentation>& steps, const trainer::ModelCard& card) {
  using Kind = data::Augmentation::Kind;
  const auto has = [&](Kind kind) { return std::ranges::count(steps, kind, &data::Augmentation::kind) > 0; };
  trainer::require(!has(Kind::mixup) && !has(Kind::cutmix),
                   "--augment mixup and cutmix are only for classification");
  trainer::require(!has(Kind::trivial) || !card.segments(), "--augment trivial can't move a picture's mask");
}

}  // namespace

Figure mean_over_classes(std::string name, const std::vector<Tensor>& sums,
                         double (*of_class)(const std::vector<double>& sums)) {
  const auto mean = [of_class](const Tensor& all) {
    double total = 0, classes = 0;
    for (const Tensor& column : all.unbind(1)) {
      const double value = of_class(column.to_vector());
      if (std::isnan(value)) continue;
      total += value;
      classes += 1;
    }
    return total / classes;
  };
  return {std::move(name), {stack(sums), mean}};
}

void TargetKind::require_folder(const trainer::Settings& settings, const trainer::ModelCard& card) {
  trainer::require(settings.dataset.empty(),
                   fmt::format("a published set has only classes, so {} needs an image folder", card.task));
}

trainer::RunData TargetKind::read_sets(trainer::Invocation& job, trainer::Recipe& recipe,
                                       trainer::ModelCard& card) const {
  const std::vector<data::Augmentation>& steps = recipe.transform.augment;
  require_folder(job.settings, card);
  check_augmentations(steps, card);
  std::optional<Targets> targets;
  dist::fail_together(*job.ranks, [&] {
    targets = find_targets(job.settings, card, [&](const std::string& message) { warn(job, message); });
  });
  if (job.leads()) fmt::print("{}\n", trainer::printable(targets->found));
  trainer::RunData sets = read_job_data(job, recipe, &targets->survey);
  card.framing = *recipe.framing;
  card.trained = sets.trained;
  dist::fail_together(*job.ranks, [&] {
    learn_from(sets.train.originals()->paths, *targets, card);
    const bool crops = !steps.empty() && steps[0].kind == data::Augmentation::Kind::resized_crop;
    sets.train = with_targets(sets.train, *targets, card, crops && !job.settings.no_augment);
    sets.test = with_targets(sets.test, *targets, card, false);
    if (sets.validation) sets.validation = with_targets(*sets.validation, *targets, card, false);
  });
  recipe.task = TargetTask(comparison(card, job.device));
  recipe.metadata = to_metadata(card);
  return sets;
}

}  // namespace wick::tool
