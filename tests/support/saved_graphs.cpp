#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include <wick/core/autograd.h>
#include <wick/data/weights.h>
#include <wick/tests/support/saved_graphs.h>
#include <wick/tests/support/temporary_folder.h>

namespace wick::test {

bool keeps_onnx_cases() { return std::getenv("WICK_ONNX_CASES") != nullptr; }

std::string keep_onnx_case(const std::string& name, const std::vector<Tensor>& inputs,
                           const std::vector<Tensor>& outputs) {
  static int count = 0;
  const char* folder = std::getenv("WICK_ONNX_CASES");
  if (folder == nullptr) return "";
  const std::string stem = fmt::format("{}/{}-{:05}", folder, getpid(), count++);
  NamedTensors arrays;
  for (size_t i = 0; i < inputs.size(); ++i) arrays.push_back({fmt::format("input{}", i), inputs[i]});
  for (size_t i = 0; i < outputs.size(); ++i) arrays.push_back({fmt::format("output{}", i), outputs[i]});
  data::save_weights(stem + ".safetensors", arrays, {.metadata = {{"name", name}}});
  return stem + ".onnx";
}

std::vector<Tensor> run_saved(const std::string& name, const Graph& graph,
                              const std::vector<Tensor>& inputs) {
  const NoGrad no_grad;
  const auto copies = [&](bool on_cpu) {  // A graph may change its inputs.
    std::vector<Tensor> all;
    all.reserve(inputs.size());
    for (const Tensor& input : inputs) all.push_back(input.to(on_cpu ? Device::cpu : input.device()).clone());
    return all;
  };
  const TemporaryFolder folder;
  const std::string path = folder / "model.onnx";
  graph.save(path);
  if (keeps_onnx_cases()) graph.save(keep_onnx_case(name, inputs, graph.run(copies(false))));
  return Graph::load(path).run(copies(true));
}

}  // namespace wick::test
