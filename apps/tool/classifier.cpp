#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <sstream>
#include <utility>

#include <wick/apps/tool/classifier.h>
#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/datasets/shared_download.h>
#include <wick/apps/trainer/store/onnx_network.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/core/autograd.h>
#include <wick/data/formats/text_file.h>
#include <wick/data/loader.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {
namespace {

/// One a line, as any editor saves them.
std::vector<std::string> read_names(const std::string& path) {
  std::istringstream lines(data::read_text(path));
  std::vector<std::string> names;
  for (std::string line; std::getline(lines, line);) {
    if (std::string name = data::trimmed(line); !name.empty()) names.push_back(std::move(name));
  }
  check(!names.empty(), "{} names no classes", path);
  return names;
}

}  // namespace

double log_sum_exp(std::span<const double> logits) {
  const double highest = std::ranges::max(logits);
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - highest);
  return highest + std::log(sum);
}

std::vector<trainer::Flag> ClassifierFlags::flags(trainer::Settings& settings) {
  return trainer::join_flags(
      {{{"RUN", &path, "A run's folder, a safetensors, .pt or .onnx file, or hf:OWNER/NAME"},
        {"--json", &json, "Prints JSON"},
        {"--batch-size,-b", &batch_size, "Pictures at a time", {.min = 1, .max = 1 << 24}},
        views.flag()},
       card_flags(),
       trainer::common_flags(settings,
                             {"--device", "--gpu-ids", "--threads", "--workers", "--deterministic"})});
}

std::vector<trainer::Flag> ClassifierFlags::card_flags() {
  return trainer::join_flags(
      {{{"--classes", &classes_file, "A file with the classes' names, one a line"}}, model.flags()});
}

void warn_of_guessed_normalization(const trainer::Invocation& job, const ModelFlags& flags,
                                   const trainer::ModelCard& stored, const trainer::ModelCard& complete) {
  if (complete.model != trainer::kOnnxModel || !stored.mean.empty() ||
      (!flags.mean.empty() && !flags.std.empty()))
    return;
  warn(job,
       fmt::format("the model doesn't say how its pictures are normalized, so wick takes --mean {} --std {}",
                   fmt::join(complete.mean, ","), fmt::join(complete.std, ",")));
}

ChosenModel choose_model(const trainer::Weights& weights, const ClassifierFlags& flags,
                         const trainer::Invocation& job) {
  const trainer::ModelCard stored = weights.card_for_predicting(flags.model.model);
  trainer::require(!stored.model.empty() || !flags.model.model.empty(),
                   weights.path + " doesn't say which model it is for; add --model");
  trainer::ModelCard card = flags.model.complete(stored, &weights);
  const std::vector<std::string> names =
      flags.classes_file.empty() ? card.classes : read_names(flags.classes_file);
  if (!flags.classes_file.empty()) card.classes.clear();
  const trainer::TrainedNetwork trained = weights.make_classifier(card, job.device);
  if (!flags.classes_file.empty()) {
    const int64_t count = std::ssize(std::exchange(card.classes, names));
    card.number_classes(count, flags.classes_file);
  }
  warn_of_guessed_normalization(job, flags.model, stored, card);
  return {trained, card, !names.empty()};
}

Classifier::Classifier(const ClassifierFlags& flags, const trainer::Invocation& job)
    : source_(flags.path), device_(job.device) {
  trainer::require(!flags.path.empty(), "name a run's folder or a weights file");
  const trainer::Weights weights(
      trainer::download_on_each_host(*job.ranks, flags.path, job.settings.no_download));
  const ChosenModel chosen = choose_model(weights, flags, job);
  stored_card_ = weights.card(flags.model.model);
  card_ = chosen.card;
  knows_names_ = chosen.knows_names;
  views_ = flags.views.chosen(card_);
  network_.emplace(card_.model, chosen.frozen());
}

Tensor Classifier::outputs(const Tensor& images) {
  const NoGrad no_grad;
  Tensor result = logits_over_views(*network_, images, views_).to(Device::cpu);
  const double sum = result.sum().item();
  check(std::isfinite(sum), "the model gives a score of {}; its weights may have diverged", sum);
  return result;
}

void Classifier::run_share(const data::Dataset& set, const trainer::Invocation& job, int64_t batch_size,
                           const std::function<void(int64_t index, const Tensor& output)>& use) {
  const dist::Communicator& ranks = *job.ranks;
  data::Loader loader(set,
                      {.sampling = {.batch_size = batch_size, .rank = ranks.rank(), .ranks = ranks.size()},
                       .transform = normalization(),
                       .device = device_,
                       .workers = static_cast<int>(job.settings.workers)});
  int64_t index = ranks.rank();
  for (const data::Batch& batch : loader.epoch(0)) {
    const Tensor all = outputs(batch.images);
    for (int64_t row = 0; row < all.size(0); ++row, index += ranks.size()) use(index, all[row]);
  }
}

}  // namespace wick::tool
