#include <fmt/core.h>

#include <wick/apps/tool/commands.h>
#include <wick/apps/trainer/cli/hardware.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/store/weights.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/data/weights.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {

int convert(int argc, const char* const* argv) {
  trainer::Settings settings{.device = "cpu"};
  std::string from, to, dtype;
  const trainer::Program program{
      "wick convert",
      "Converts weights between safetensors and PyTorch's state dicts, and between precisions.",
      settings,
      {{"FROM", &from, "A safetensors or .pt file, a run's folder, or hf:OWNER/NAME"},
       {"TO", &to, "Its ending decides the format: .safetensors, or .pt, .pth or .bin"},
       {"--dtype",
        &dtype,
        "fp32, fp16 or bf16; by default each tensor keeps its own",
        {.choices = {"fp32", "fp16", "bf16"}}},
       {"--overwrite", &settings.overwrite, "Replaces TO if it exists"}}};

  return program.run(argc, argv, [&](const trainer::Invocation& job) {
    trainer::require(!to.empty(), "name the file to read, and the file to write");
    trainer::require(job.ranks->size() == 1, "it runs as one process");
    check(settings.overwrite || !trainer::exists(to), "{} exists; add --overwrite to replace it", to);
    const trainer::Weights weights(from, {.offline = settings.no_download});
    data::WeightsOptions options{.metadata = weights.file.metadata};
    if (!dtype.empty()) options.dtype = trainer::precision_named(dtype);
    data::save_weights(to, weights.file.tensors, options);
    fmt::print("Wrote {} tensors to {}\n", weights.file.tensors.size(), trainer::printable(to));
    if (const auto eps = weights.file.metadata.find("norm_eps"); eps != weights.file.metadata.end())
      fmt::print("In PyTorch, give the model's norms an eps of {}\n", trainer::printable(eps->second));
  });
}

}  // namespace wick::tool
