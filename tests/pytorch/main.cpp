// Usage: wick-pytorch-runner [CALLS RESULTS]
// Runs the calls in a safetensors file, forward and backward, and writes their results to another. Without
// arguments, it lists its functions.
#include <fmt/core.h>

#include <chrono>

#include <wick/core/engine/backward.h>
#include <wick/tests/pytorch/call.h>

using namespace wick;

namespace {

/// Output i's gradient is cos(i), cos(i + 1), ...
void run_backward(const test::Tensors& outputs) {
  Tensor total;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    if (!output.requires_grad()) continue;
    const Tensor weights =
        (Tensor::arange(output.numel(), {.device = output.device()}) + i).cos().view(output.shape());
    total = (output * weights).sum() + (total.defined() ? total : Tensor::zeros({}, weights.options()));
  }
  if (total.defined()) total.backward();
}

/// The seconds that each of some calls takes forward, and backward from gradients of ones.
Tensor time_calls(const test::Functions::mapped_type& function, test::Call& call,
                  const test::Tensors& variables) {
  const int64_t repeats = call.whole(-1, "repeats");
  std::vector<double> seconds;
  const auto time = [&](const auto& work) {
    synchronize(call.device);
    const auto start = std::chrono::steady_clock::now();
    work();
    synchronize(call.device);
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  };
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    Tensor output;
    time([&] { output = function(call)[0]; });
    const Tensor gradient = Tensor::ones_like(output);
    time([&] {
      // As PyTorch's autograd.grad, this may return views.
      if (output.requires_grad())
        autograd::run_backward(output, gradient, {.inputs = variables, .returns_gradients = true});
    });
  }
  return Tensor::from(seconds, {repeats, 2});
}

void run_calls(const test::Functions& functions, const char* from, const char* to) {
  const data::TensorFile file = data::load_weights(from);
  const Device device = file.metadata.at("device") == "cuda" ? Device::cuda : Device::cpu;
  math_settings().deterministic = !file.metadata.contains("timed");
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, tensor] : file.tensors)
    tensors[name] = tensor.to(device).contiguous(
        file.metadata.contains("channels_last") && is_floating(tensor.dtype()) ? Layout::channels_last
                                                                               : Layout::contiguous);

  NamedTensors results;
  data::Metadata errors;
  for (int number = 0; const nlohmann::json& described : nlohmann::json::parse(file.metadata.at("calls"))) {
    const std::vector<std::string> variables = described.at("variables");
    try {
      test::Tensors leaves;
      for (const std::string& name : variables) leaves.push_back(tensors.at(name).requires_grad_());
      test::Call call(described.at("arguments"), tensors, device);
      const auto& function = functions.at(described.at("function"));
      const test::Tensors outputs =
          call(-1, "repeats").given() ? time_calls(function, call, leaves) : function(call);
      call.check_all_read();
      run_backward(outputs);
      synchronize(device);
      for (size_t i = 0; i < outputs.size(); ++i)
        results.push_back({fmt::format("{}.output.{}", number, i), outputs[i].detach()});
      for (const std::string& name : variables) {
        if (tensors[name].grad().defined()) results.push_back({"gradient." + name, tensors[name].grad()});
      }
    } catch (const Error& error) {
      errors[std::to_string(number)] = error.what();
    }
    ++number;
  }
  data::save_weights(to, results, {.metadata = errors});
}

}  // namespace

int main(int argc, char** argv) try {
  test::Functions functions;
  test::add_tensor_functions(functions);
  test::add_layer_functions(functions);
  test::add_recurrent_functions(functions);
  test::add_network_functions(functions);
  test::add_program_functions(functions);
  if (argc == 3) {
    run_calls(functions, argv[1], argv[2]);
    return 0;
  }
  for (const auto& [name, function] : functions) fmt::print("{}\n", name);
  for (const models::Architecture& model : models::architectures()) fmt::print("model {}\n", model.name);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
