#include <fmt/core.h>

#include <algorithm>

#include <wick/apps/tool/classifier.h>
#include <wick/apps/tool/commands.h>
#include <wick/apps/trainer/cli/hardware.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/loop/model_calls.h>
#include <wick/apps/trainer/store/onnx_network.h>
#include <wick/apps/trainer/store/weights.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/data/onnx/save/model_file.h>
#include <wick/data/onnx/save/translation.h>
#include <wick/data/weights.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {
namespace {

void write_tensors(const std::string& path, const trainer::Weights& weights, const std::string& dtype) {
  data::WeightsOptions options{.metadata = weights.file.metadata};
  if (!dtype.empty()) options.dtype = trainer::precision_named(dtype);
  data::save_weights(path, weights.file.tensors, options);
  fmt::print("Wrote {} tensors to {}\n", weights.file.tensors.size(), trainer::printable(path));
  if (const auto eps = weights.file.metadata.find("norm_eps"); eps != weights.file.metadata.end())
    fmt::print("In PyTorch, give the model's norms an eps of {}\n", trainer::printable(eps->second));
}

/// The model as wick predict would use it, with its card. A graph stays as it is.
onnx::Model model_with_card(const trainer::Weights& weights, const ClassifierFlags& flags,
                            const trainer::Invocation& job) {
  ChosenModel chosen = choose_model(weights, flags, job);
  if (!chosen.knows_names) chosen.card.classes.clear();
  const data::Framing& framing = chosen.card.framing;
  const auto predict = [&](const std::vector<Tensor>& images) {
    return std::vector{chosen.network(images[0])};
  };
  onnx::Model model =
      chosen.card.model == trainer::kOnnxModel
          ? weights.onnx_model()
          : onnx::model_of(trainer::trace_model(
                chosen.network, predict, {Tensor::zeros({2, framing.channels, framing.size, framing.size})}));
  const trainer::ModelCard stored = trainer::card_in(weights.file.metadata, weights.path);
  model.metadata.clear();
  // Another program's keys could be taken for the card's.
  for (const auto& [key, value] : weights.file.metadata) {
    if (key != "wick_checksum") model.metadata[stored.model.empty() ? "source." + key : key] = value;
  }
  for (const auto& [key, value] : to_metadata(stored))
    model.metadata.erase(key);  // Some count by being absent.
  if (flags.model.model.empty() && !stored.model.empty()) chosen.card.model = stored.model;
  for (const auto& [key, value] : to_metadata(chosen.card)) model.metadata[key] = value;
  return model;
}

}  // namespace

int convert(int argc, const char* const* argv) {
  trainer::Settings settings{.device = "cpu"};
  ClassifierFlags source;
  std::string to, dtype;
  const std::vector<trainer::Flag> card_flags = source.card_flags();
  const trainer::Program program{
      "wick convert",
      "Converts weights between safetensors and PyTorch's state dicts, and between precisions, or writes a "
      "model "
      "as ONNX.",
      settings,
      trainer::join_flags(
          {{{"FROM", &source.path, "A safetensors, .pt or .onnx file, a run's folder, or hf:OWNER/NAME"},
            {"TO", &to, "Its ending decides the format: .safetensors, .onnx, or .pt, .pth or .bin"},
            {"--dtype",
             &dtype,
             "fp32, fp16 or bf16; by default each tensor keeps its own",
             {.choices = {"fp32", "fp16", "bf16"}}},
            {"--overwrite", &settings.overwrite, "Replaces TO if it exists"}},
           card_flags})};

  return program.run(argc, argv, [&](const trainer::Invocation& job) {
    trainer::require(!to.empty(), "name the file to read, and the file to write");
    trainer::require(job.ranks->size() == 1, "it runs as one process");
    const bool describes = std::ranges::any_of(
        card_flags, [&](const trainer::Flag& flag) { return job.given.contains(first_name(flag)); });
    const bool is_onnx = trainer::names_onnx_file(to);
    trainer::require(is_onnx || !describes,
                     "the flags that describe the model are only for writing an .onnx file");
    trainer::require(!is_onnx || dtype.empty(), "--dtype isn't for writing an .onnx file");
    check(settings.overwrite || !trainer::exists(to), "{} exists; add --overwrite to replace it", to);
    const trainer::Weights weights(source.path, {.offline = settings.no_download});
    if (!is_onnx) return write_tensors(to, weights, dtype);
    // A graph that is only copied needn't be one of pictures.
    const bool is_copied = !describes && weights.card_for_predicting().model == trainer::kOnnxModel;
    onnx::write_model(to, is_copied ? weights.onnx_model() : model_with_card(weights, source, job));
    fmt::print("Wrote the model to {}\n", trainer::printable(to));
  });
}

}  // namespace wick::tool
