// Graph::save(). The tables of operations check each operation's nodes, at fixed sizes.
#include <algorithm>
#include <filesystem>
#include <set>

#include <wick/data/file.h>
#include <wick/data/onnx/save/model_file.h>
#include <wick/data/onnx/save/translation.h>
#include <wick/layers/models/catalog.h>
#include <wick/layers/models/unet.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/saved_graphs.h>
#include <wick/tests/support/seeded.h>
#include <wick/tests/support/temporary_folder.h>
#include <wick/wick.h>

namespace wick::test {
namespace {

constexpr Tolerance kFileTolerance{.relative = 1e-4, .absolute = 1e-5};

std::vector<std::string> operators_of(const Graph& graph) {
  std::vector<std::string> names;
  for (const onnx::Node& node : onnx::model_of(graph).graph.nodes) {
    if (node.op_type != "Constant") names.push_back(node.op_type);
  }
  return names;
}

std::set<std::string> files_in(const TemporaryFolder& folder) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path()))
    names.insert(entry.path().filename());
  return names;
}

TEST_CASE("a saved model has ONNX's own operators, its state's keys and its metadata", "[saving]") {
  const Device device = EACH_DEVICE();
  nn::Sequential model{
      {"conv", nn::Conv2d(3, 4, 3)},
      {"norm", nn::BatchNorm2d(4)},
      nn::ReLU(),
      nn::MaxPool2d(2),
      nn::Lambda("Double", [](const Tensor& x) { return nn::interpolate(x, {.scale_factor = 2}); }),
      nn::AdaptiveAvgPool2d(1),
      nn::Flatten(),
      nn::Dropout(0.5),
      {"ln", nn::LayerNorm(4)},
      {"head", nn::Linear(4, 5)}};
  model.to(device).eval();
  const Graph graph = trace(model, {seeded({2, 3, 8, 8}, 0).to(device)},
                            {.input_names = {"images"}, .output_names = {"logits"}});
  CHECK(operators_of(graph) == std::vector<std::string>{"Conv", "BatchNormalization", "Relu", "MaxPool",
                                                        "Resize", "GlobalAveragePool", "Reshape",
                                                        "LayerNormalization", "Gemm"});
  const TemporaryFolder folder;
  graph.save(folder / "model.onnx", {{"classes", "é"}});
  const Graph loaded = Graph::load(folder / "model.onnx");
  CHECK(loaded.metadata() == Metadata{{"classes", "é"}});
  CHECK(loaded.inputs()[0].name == "images");
  CHECK(loaded.outputs()[0].name == "logits");
  CHECK(loaded.outputs()[0].size_names == std::vector<std::string>{"batch", ""});
  const NamedTensors weights = loaded.weights();
  for (const auto& [name, tensor] : model.state_dict()) {
    const auto found = std::ranges::find(weights, name, &NamedTensor::name);
    CHECK((found == weights.end() ? name == "norm.num_batches_tracked" : bool(equal(found->tensor, tensor))));
  }
  const Tensor images = seeded({5, 3, 8, 8}, 1).to(device);
  CHECK(close(run_saved("a small network", graph, {images})[0], model(images), {1e-3, 1e-3}));
  CHECK(close(run_saved("a frozen one", graph.freeze(), {images})[0], model(images), {1e-3, 1e-3}));
}

TEST_CASE("a saved graph keeps its sizes free", "[saving]") {
  using Function = std::function<Tensor(const Tensor&)>;
  const Tensor filters = seeded({4, 2, 3, 3}, 2);
  const auto resize = [](const nn::InterpolateOptions& options) {
    return [options](const Tensor& x) { return nn::interpolate(x, options); };
  };
  using enum nn::Interpolation;
  const std::vector<std::pair<std::string, Function>> functions = {
      {"view", [](const Tensor& x) { return x.view({x.size(0) * 2, 2, x.size(2), x.size(3)}).flatten(2); }},
      {"a share", [](const Tensor& x) { return x.sum({2, 3}) * (x.size(2) * x.size(3) / 3.0 + 0.5); }},
      {"last row", [](const Tensor& x) { return x.select(2, -1).var(2); }},
      {"split", [](const Tensor& x) { return x.split({1, x.size(3) - 1}, 3)[1].flip(3).roll(2, 2); }},
      {"arange", [](const Tensor& x) { return x.tril() + Tensor::arange(1, x.size(3) + 1) * 0.5; }},
      {"full",
       [](const Tensor& x) { return cat({x, Tensor::full({x.size(0), 1, x.size(2), x.size(3)}, 2)}, 1); }},
      {"repeat", [](const Tensor& x) { return x.repeat({2, 1, 1, 2}).unfold(3, 3, 2).cumsum(2); }},
      {"pad",
       [](const Tensor& x) { return nn::pad(nn::pad(x, {2, 1, 1, 2}, {nn::PadMode::reflect}), {1, -1}); }},
      {"topk", [](const Tensor& x) { return x.topk(x.size(3) - 1).values; }},
      {"adaptive pool", [](const Tensor& x) { return nn::adaptive_avg_pool2d(x, {3, 2}); }},
      {"transposed", [&](const Tensor& x) { return nn::conv_transpose2d(x, filters, {}, {2, 1, 1}); }},
      {"norms", [](const Tensor& x) { return nn::layer_norm(nn::group_norm(x, 2), {x.size(3)}); }},
      {"attention",
       [](const Tensor& x) {
         return nn::scaled_dot_product_attention(x, x, x, {.is_causal = true, .scale = 0.5});
       }},
      {"nearest by 2", resize({.scale_factor = 2})},
      {"nearest by 1.5", resize({.scale_factor = 1.5})},
      {"nearest to a size", resize({.size = {13, 3}})},
      {"bilinear by 0.75", resize({.scale_factor = 0.75, .mode = bilinear})},
      {"bilinear to a size", resize({.size = {11}, .mode = bilinear, .align_corners = true})},
      {"bicubic by 1.25", resize({.scale_factor = 1.25, .mode = bicubic})},
  };
  for (const auto& [name, function] : functions) {
    INFO(name);
    const Graph graph =
        trace(function, {seeded({2, 4, 6, 5}, 0)}, {.free_sizes = {{"n"}, {"h", 0, 2}, {"w", 0, 3}}});
    const Tensor x = seeded({3, 4, 7, 9}, 1);
    CHECK(close(run_saved(name, graph, {x})[0], function(x), kFileTolerance));
  }
}

TEST_CASE("recurrent layers are saved as ONNX's, for sequences of any length", "[saving]") {
  nn::LSTM lstm(3, 4, {.num_layers = 2, .batch_first = true, .bidirectional = true});
  nn::GRU gru(8, 2, {.batch_first = true});
  const auto function = [&](const Tensor& x, const Tensor& lengths) {
    const auto [outputs, h, c] = lstm(x, {.lengths = lengths});
    const auto [last_outputs, last_h] =
        gru(outputs, {.h = h[0].slice(1, 0, 2).unsqueeze(0) + 1, .lengths = lengths});
    return std::vector{last_outputs, last_h, c};
  };
  const Graph graph = trace(function, {seeded({2, 3, 3}, 0), Tensor::ones({2}, {DType::int64})},
                            {.free_sizes = {{"batch", 0, 0}, {"batch", 1, 0}, {"steps", 0, 1}}});
  CHECK(std::ranges::count(operators_of(graph), "LSTM") == 4);
  CHECK(std::ranges::count(operators_of(graph), "GRU") == 1);
  const Tensor x = seeded({3, 6, 3}, 1), lengths = Tensor::from({6, 0, 2}, {3}, {DType::int64});
  const std::vector<Tensor> results = run_saved("recurrent", graph, {x, lengths});
  for (size_t i = 0; i < results.size(); ++i)
    CHECK(close(results[i], function(x, lengths)[i], kFileTolerance));
  CHECK_THROWS_AS(run_saved("", graph, {x, lengths + 1}), Error);
}

TEST_CASE("changes in place are saved, with what they do to views", "[saving]") {
  const auto function = [](const Tensor& x) {
    const Tensor y = x * 2, column = y.select(1, 1), before = column.clone();
    y.transpose(0, 1)[2].add_(column);
    y.slice(1, 0, 2).mul_(3);
    const Tensor table = Tensor::empty({x.size(0), 2});
    table.select(1, 0).copy_(column);
    table.select(1, 1).fill_(7);
    y.add_(1);
    const Tensor sums = Tensor::ones({3});
    nn::cross_entropy(x, x.select(1, 0).gt(0).to(DType::int64) * 2, {.loss_and_correct = sums});
    return std::vector{y, column, before, table, y, x, sums};
  };
  const Tensor x = seeded({5, 3}, 1);
  const std::vector<Tensor> results = run_saved("in place", trace(function, {seeded({2, 3}, 0)}), {x});
  for (size_t i = 0; i < results.size(); ++i) CHECK(close(results[i], function(x)[i]));
}

TEST_CASE("a saved graph refuses the sizes at which its function did something else", "[saving]") {
  const auto function = [](const Tensor& x) { return x.size(0) > 10 ? x.exp() : x.sin(); };
  const TemporaryFolder folder;
  trace(function, {seeded({4}, 0)}).save(folder / "model.onnx");
  const Graph loaded = Graph::load(folder / "model.onnx");
  CHECK(close(loaded(seeded({10}, 1)), seeded({10}, 1).sin()));
  CHECK_ERROR(loaded(seeded({11}, 1)), "batch must lie from 1 to 10");
}

TEST_CASE("one error names all that can't be saved, and leaves the old file", "[saving]") {
  nn::BatchNorm1d norm(3);
  const Tensor count = Tensor::zeros({1});
  const auto function = [&](const Tensor& x) {
    count.add_(1);
    return nn::dropout(norm(x), 0.5).cumprod(0).abs().multinomial(1);
  };
  const TemporaryFolder folder;
  const std::string path = folder / "model.onnx";
  put_file(path, "old");
  CHECK_ERROR(trace(function, {seeded({4, 3}, 0)}).save(path), "model.onnx", "batch_norm in training mode",
              "dropout in training mode", "cumprod with a free size", "multinomial", "add_ of the weight");
  const auto sine = [](const Tensor& x) { return x.sin(); };
  CHECK_ERROR(trace(sine, {count}, {.input_names = {"a"}, .output_names = {"a"}}).save(path),
              "name of its own");
  CHECK_ERROR(trace(sine, {count}).save(folder / "absent/model.onnx"), "absent/model.onnx");
  CHECK(data::read_file(path) == "old");
  CHECK(files_in(folder) == std::set<std::string>{"model.onnx"});
}

TEST_CASE("a model that is too large for one file gets external data, which goes with it", "[saving]") {
  nn::Sequential model{nn::Linear(30, 40), nn::Tanh(), nn::Linear(40, 50)};
  const Tensor x = seeded({3, 30}, 0);
  const Graph graph = trace(model, {x});
  const TemporaryFolder folder;
  const std::string path = folder / "model.onnx";
  put_file(path + ".0123abcd.data", "another model's");
  std::set<std::string> earlier;
  for (int round = 0; round < 2; ++round) {
    model.parameters()[0].detach().mul_(2);
    onnx::write_model(path, onnx::model_of(graph), {.largest_file = 4000});
    CHECK(std::filesystem::file_size(path) <= 4000);
    CHECK(close(Graph::load(path)(x), model(x)));
    CHECK(files_in(folder).size() == 3);
    CHECK(std::exchange(earlier, files_in(folder)) != files_in(folder));
  }
  if (keeps_onnx_cases())
    onnx::write_model(keep_onnx_case("external data", {x}, {model(x)}), onnx::model_of(graph),
                      {.largest_file = 4000});
  CHECK_ERROR(onnx::write_model(path, onnx::model_of(graph), {.largest_file = 100}), "too large");
  onnx::remove_model(path);
  CHECK(files_in(folder) == std::set<std::string>{"model.onnx.0123abcd.data"});
}

/// Leaves a model that was traced at one batch size, with its outputs at another.
void keep_model(const std::string& name, nn::Module& model, int channels, int side) {
  const NoGrad no_grad;
  // Fresh models have heads or scales of zero, and statistics under which their activations vanish.
  for (const auto& [key, parameter] : model.named_parameters()) {
    if (parameter.dim() == 1 || parameter.abs().amax().item() < 1e-5)
      parameter.add_(Tensor::randn_like(parameter), 0.1);
  }
  bool has_statistics = false;
  model.apply([&](nn::Module& layer) {
    auto* norm = dynamic_cast<nn::BatchNorm*>(&layer);
    layer.train(norm != nullptr || !layer.children().empty());
    if (norm != nullptr) {
      norm->options.momentum = 1;
      // A deep network of random weights magnifies rounding errors, unless most of its ReLUs are open.
      if (norm->bias.defined()) norm->bias.add_(1);
    }
    has_statistics = has_statistics || norm != nullptr;
  });
  const Tensor images = seeded({3, channels, side, side}, 0);
  if (has_statistics) model(images);
  model.eval();
  const Graph graph = trace(model, {seeded({2, channels, side, side}, 1)});
  graph.save(keep_onnx_case(name, {images}, {model(images)}));
}

TEST_CASE("leave the built-in models for ONNX Runtime", "[.models]") {
  REQUIRE(keeps_onnx_cases());
  for (const models::Architecture& architecture : models::architectures()) {
    DYNAMIC_SECTION(architecture.name) {
      nn::Sequential model = architecture.make(10);
      keep_model(architecture.name, model, architecture.channels,
                 architecture.takes(64) ? 64 : architecture.size);
    }
  }
  SECTION("unet") {
    models::UNet model(models::architecture("resnet18").make(1), 4);
    keep_model("unet", model, 3, 72);
  }
}

}  // namespace
}  // namespace wick::test
