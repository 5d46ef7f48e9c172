#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include <wick/apps/tool/commands.h>
#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/store/predictor.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/core/graph/graph.h>
#include <wick/core/profiler.h>
#include <wick/data/formats/npy.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {
namespace {

/// `np.savez(file, a, b)` names its arrays by their places.
std::vector<Tensor> read_inputs(const trainer::Invocation& job, const Graph& graph, const std::string& path) {
  std::vector<data::NamedArray> arrays =
      path.empty() ? std::vector<data::NamedArray>() : data::read_arrays(path);
  std::string names;
  for (const data::NamedArray& array : arrays) names += (names.empty() ? "" : ", ") + array.name;
  std::vector<Tensor> inputs;
  for (const GraphPort& input : graph.inputs()) {
    trainer::require(!path.empty(), "name a file with the model's inputs, in --inputs");
    auto found = std::ranges::find(arrays, input.name, &data::NamedArray::name);
    if (found == arrays.end())
      found = std::ranges::find(arrays, fmt::format("arr_{}", inputs.size()), &data::NamedArray::name);
    check(found != arrays.end(), "{} has no array for the input {}: {}; it has {}", path, input.name,
          input.type(), names.empty() ? "none" : names);
    inputs.push_back(trainer::converted_for(input, found->tensor, found->type).to(job.device));
    arrays.erase(found);
  }
  for (const data::NamedArray& array : arrays)
    trainer::warn(job, fmt::format("the model has no input {}, so that array isn't used", array.name));
  return inputs;
}

void print_times(const std::function<void()>& predict, int64_t count) {
  std::vector<double> milliseconds(count);
  for (double& each : milliseconds) {
    const auto start = std::chrono::steady_clock::now();
    predict();
    each = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(milliseconds);
  fmt::print("A run took {:.3f} ms in the median of {}, and {:.3f} ms at best\n", milliseconds[count / 2],
             count, milliseconds[0]);
}

}  // namespace

int run(int argc, const char* const* argv) {
  trainer::Settings settings;
  std::string model, inputs_file, outputs_file;
  int64_t repeats = 0;
  const trainer::Program program{
      "wick run", "Runs an ONNX model on named arrays.", settings,
      trainer::join_flags(
          {{{"MODEL", &model, "An .onnx file"},
            {"--inputs", &inputs_file,
             "An .npz file with an array for each input, or an .npy file for the only one"},
            {"--outputs", &outputs_file, "The .npz file to write; without it, the outputs are only listed"},
            {"--overwrite", &settings.overwrite, "Replaces that file if it exists"},
            {"--repeat",
             &repeats,
             "Runs the model this many more times, and prints how long one run takes",
             {.min = 1, .max = 1e6}},
            {"--profile", &settings.profile, "Runs it once more, and prints the kernels that took longest"}},
           trainer::common_flags(settings, {"--device", "--gpu-ids", "--threads", "--deterministic"})})};

  return program.run(argc, argv, [&](const trainer::Invocation& job) {
    trainer::require(!model.empty(), "name an .onnx file");
    trainer::require(job.ranks->size() == 1, "it runs as one process");
    check(settings.overwrite || !trainer::exists(outputs_file), "{} exists; add --overwrite to replace it",
          outputs_file);
    const Graph graph =
        (job.device == Device::cpu ? Graph::load(model) : Graph::load(model).to(job.device)).freeze();
    const std::vector<Tensor> inputs = read_inputs(job, graph, inputs_file);
    std::vector<Tensor> outputs;
    const auto predict = [&] {
      outputs = graph.run(inputs);
      synchronize(job.device);
    };
    predict();

    std::vector<data::NamedArray> arrays;
    for (size_t number = 0; const GraphPort& port : graph.outputs()) {
      arrays.push_back({port.name, outputs[number++], port.declared_type});
      fmt::print("{}: {}{}\n", trainer::printable(port.name), port.declared_type,
                 to_string(arrays.back().tensor.shape()));
    }
    if (!outputs_file.empty()) data::write_npz(outputs_file, arrays);
    if (repeats > 0) print_times(predict, repeats);
    if (!settings.profile) return;
    Profiler profiler({.repeat = 1}, [](const Profile& profile) { fmt::print("{}", profile.table(16)); });
    predict();
    profiler.step();
  });
}

}  // namespace wick::tool
