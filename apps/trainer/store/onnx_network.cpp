#include <algorithm>
#include <cfloat>
#include <optional>
#include <set>
#include <utility>

#include <wick/apps/trainer/store/onnx_network.h>
#include <wick/core/autograd.h>
#include <wick/data/onnx/load.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>
#include <wick/layers/layers.h>
#include <wick/layers/resize.h>

namespace wick::trainer {
namespace {

using onnx::Node;

/// Older files list their weights among the inputs.
std::vector<onnx::ValueInfo*> true_inputs(onnx::NodeGraph& graph) {
  std::vector<onnx::ValueInfo*> inputs;
  for (onnx::ValueInfo& input : graph.inputs) {
    if (std::ranges::count(graph.initializers, input.name, &onnx::Initializer::name) == 0)
      inputs.push_back(&input);
  }
  return inputs;
}

bool has_channels_last(const Shape& shape) {
  const auto could_be_channels = [](int64_t size) { return size >= 1 && size <= 4; };
  return !could_be_channels(shape[1]) && could_be_channels(shape[3]);
}

/// Gives a graph pictures in the form that it takes, and returns its first output as float32.
class GraphOfPictures final : public nn::Module {
 public:
  explicit GraphOfPictures(Graph graph) : graph_(std::move(graph)), input_(graph_.inputs()[0]) {}

  void register_weights() {
    for (auto [name, weight] : graph_.weights()) {
      std::ranges::replace(name, '.', '/');
      weight.requires_grad() ? register_parameter(name, weight) : register_buffer(name, weight);
    }
  }

  Tensor forward(Tensor images) override {
    images = images.to(input_.dtype);
    if (has_channels_last(input_.shape)) images = images.permute({0, 2, 3, 1});
    const int64_t count = images.size(0);
    if (input_.shape[0] < 0 && count > 0) return output_for(images);
    // A batch of a fixed size is filled up, and so is an empty one, which many graphs can't take.
    const int64_t batch = std::max<int64_t>(input_.shape[0], 1);
    std::vector<Tensor> outputs;
    for (int64_t first = 0; first < std::max<int64_t>(count, 1); first += batch) {
      const Tensor part = images.slice(0, first, first + batch);
      outputs.push_back(output_for(nn::pad(part, {0, 0, 0, 0, 0, 0, 0, batch - part.size(0)})));
    }
    return cat(outputs).slice(0, 0, count);
  }

  std::string describe() const override { return fmt::format("Onnx({})", input_.type()); }

 private:
  Tensor output_for(const Tensor& images) const {
    const Tensor output = graph_.run({images})[0];
    check(is_floating(output.dtype()) && output.dim() > 0 && output.size(0) == images.size(0),
          "the model's first output must have scores for each picture, but it is {}{} for {} of them",
          output.dtype(), output.shape(), images.size(0));
    return output.to(DType::float32);
  }

  Graph graph_;
  GraphPort input_;
};

/// The node that computes a value, behind those of some types, which pass their first input on.
const Node* maker_behind(const onnx::NodeGraph& graph, std::string value,
                         const std::set<std::string>& passed) {
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node* node = &graph.nodes[index];
    if (std::ranges::count(node->outputs, value) == 0) continue;
    if (!passed.contains(node->op_type) || node->inputs.empty()) return node;
    value = node->inputs[0];
  }
  return nullptr;
}

std::set<std::string> reshaping_types() { return {"Identity", "Reshape", "Flatten", "Squeeze", "Cast"}; }

Tensor blank_pictures(const ModelCard& card, int64_t count, Device device) {
  return Tensor::zeros({count, card.framing.channels, card.framing.size, card.framing.size},
                       {.device = device});
}

/// A graph's last layer, as a linear one.
struct LastLayer {
  std::string features;
  Tensor weight, bias;
};

std::optional<LastLayer> find_last_layer(const onnx::NodeGraph& graph) {
  const auto stored = [&](const Node& node, size_t input) {
    if (input >= node.inputs.size()) return Tensor();
    const Node* copy = maker_behind(graph, node.inputs[input], {});
    const bool is_copy = copy != nullptr && copy->op_type == "Identity" && !copy->inputs.empty();
    const auto found = std::ranges::find(graph.initializers, is_copy ? copy->inputs[0] : node.inputs[input],
                                         &onnx::Initializer::name);
    return found == graph.initializers.end() ? Tensor() : found->value.tensor;
  };
  std::set<std::string> passed = reshaping_types();
  passed.insert({"Softmax", "LogSoftmax", "Sigmoid"});
  const Node* layer = maker_behind(graph, graph.outputs.at(0).name, passed);
  Tensor bias;
  if (layer != nullptr && layer->op_type == "Add" && layer->inputs.size() == 2) {
    const size_t place = stored(*layer, 0).defined() ? 0 : 1;
    bias = stored(*layer, place);
    layer = bias.defined() ? maker_behind(graph, layer->inputs[1 - place], {}) : nullptr;
  }
  Tensor weight = layer == nullptr ? Tensor() : stored(*layer, 1);
  if (!weight.defined() || weight.dim() < 2 || weight.numel() != weight.size(0) * weight.size(1)) return {};
  if (!bias.defined()) bias = stored(*layer, 2);
  const auto is_transposed = [](const onnx::Attribute& attribute) {
    const auto* flag = std::get_if<int64_t>(&attribute.value);
    return attribute.name == "transB" && flag != nullptr && *flag != 0;
  };
  if (layer->op_type == "Conv" ||
      (layer->op_type == "Gemm" && std::ranges::any_of(layer->attributes, is_transposed)))
    return LastLayer{layer->inputs[0], weight.flatten(1), bias};
  if (layer->op_type != "Gemm" && layer->op_type != "MatMul") return {};
  return LastLayer{layer->inputs[0], weight.flatten(1).transpose(0, 1), bias};
}

void add_names_read(const Node& node, std::set<std::string>& names) {
  names.insert(node.inputs.begin(), node.inputs.end());
  for (const onnx::Attribute& attribute : node.attributes) {
    const auto* body = std::get_if<std::shared_ptr<const onnx::NodeGraph>>(&attribute.value);
    if (body == nullptr) continue;
    for (const Node& inner : (*body)->nodes) add_names_read(inner, names);
    for (const onnx::ValueInfo& output : (*body)->outputs) names.insert(output.name);
  }
}

/// Makes a value the only output, and drops all that it doesn't need.
void cut_at(onnx::NodeGraph& graph, const std::string& value) {
  graph.outputs = {{value, onnx::ElementType::float32}};
  graph.inputs = {*true_inputs(graph)[0]};
  std::set<std::string> needed{value};
  const auto is_needed = [&](const std::string& name) { return !name.empty() && needed.contains(name); };
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    if (std::ranges::any_of(graph.nodes[index].outputs, is_needed))
      add_names_read(graph.nodes[index], needed);
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return std::ranges::none_of(node.outputs, is_needed); });
  std::erase_if(graph.initializers, [&](const onnx::Initializer& each) { return !is_needed(each.name); });
}

/// Exporters fix the batch by default, in the input and in the shapes that are stored for Reshape. The
/// result may be wrong, so it must be tried.
void free_the_batch(onnx::NodeGraph& graph) {
  const int64_t batch =
      std::exchange(graph.inputs[0].shape.value()[0].size, -1);  // NOLINT(bugprone-unchecked-optional-access)
  const auto set_free = [&](Tensor& shape) {
    const std::vector<double> sizes = shape.defined() ? shape.to_vector() : std::vector<double>();
    if (sizes.size() < 2 || sizes[0] != static_cast<double>(batch)) return;
    shape = shape.clone();
    shape[0].fill_(std::ranges::count(sizes, -1) == 0 ? -1 : 0);  // A size of 0 is the input's.
  };
  std::set<std::string> shapes;
  for (Node& node : graph.nodes) {
    if (node.op_type != "Reshape" || node.inputs.size() != 2) continue;
    shapes.insert(node.inputs[1]);
    node.attributes.clear();
  }
  for (auto& [name, value] : graph.initializers) {
    if (shapes.contains(name)) set_free(value.tensor);
  }
  for (Node& node : graph.nodes) {
    if (node.op_type != "Constant" || node.attributes.empty() || node.outputs.empty()) continue;
    auto* value = std::get_if<onnx::Value>(&node.attributes[0].value);
    if (value != nullptr && shapes.contains(node.outputs[0])) set_free(value->tensor);
  }
}

nn::Lambda flattening() {
  return {"Flatten", [](const Tensor& x) { return x.unsqueeze(-1).flatten(1); }};
}

}  // namespace

models::Architecture architecture_of(const onnx::Model& model, const std::string& path) {
  onnx::NodeGraph ports{.inputs = model.graph.inputs, .initializers = model.graph.initializers};
  std::vector<std::string> described;
  GraphPort input{};
  for (const onnx::ValueInfo* each : true_inputs(ports))
    described.push_back((input = make_port(*each)).type());
  check(described.size() == 1 && input.shape.size() == 4 &&
            input.declared_type.find("float") != std::string::npos,
        "{} must take one batch of floating pictures, but it takes {}; wick run gives it any arrays", path,
        described.empty() ? "nothing" : a_few_of(described));
  const bool is_last = has_channels_last(input.shape);
  const int64_t channels = input.shape[is_last ? 3 : 1];
  const int64_t height = input.shape[is_last ? 1 : 2], width = input.shape[is_last ? 2 : 3];
  const int64_t side = std::max<int64_t>({height, width, 0});
  check(channels != 0 && channels <= 4 && side <= 1 << 16 && (height == width || std::min(height, width) < 0),
        "{} must take square pictures of 1 to 4 channels, but it takes {}; wick run gives it any arrays",
        path, described[0]);
  return {path,
          nullptr,
          channels < 0 ? 3 : static_cast<int>(channels),
          static_cast<int>(side),
          side == 0 ? 1 : 0,
          kOnnxHead};
}

nn::Sequential predicting_network(const onnx::Model& model, const Graph& graph, const std::string& path,
                                  ModelCard& card, Device device) {
  const NoGrad no_grad;
  architecture_of(model, path);
  nn::Sequential network{{"body", GraphOfPictures(graph)}};
  const Shape shape = network(blank_pictures(card, 1, device)).shape();
  const bool is_flat =
      shape.size() <= 2 || std::ranges::count(shape.begin() + 2, shape.end(), 1) + 2 == std::ssize(shape);
  check(card.segments() ? shape.size() == 4 : is_flat, "{} gives {} for one picture, but {} needs {}", path,
        shape, card.segments() ? "segmentation" : "a task other than segmentation",
        card.segments() ? "[1, classes, height, width]" : "[1, classes]");
  int64_t classes = shape.size() == 1 ? 1 : shape[1];

  const Node* last = maker_behind(model.graph, model.graph.outputs[0].name, reshaping_types());
  const bool has_softmax = last != nullptr && last->op_type == "Softmax";
  const bool has_sigmoid = last != nullptr && last->op_type == "Sigmoid";
  if (!model.metadata.contains("classes") && card.task.empty() && (has_sigmoid || classes == 1))
    card.scoring = Scoring::sigmoid;
  check(!has_softmax || card.scoring != Scoring::sigmoid,
        "{} ends in a softmax, so it has one label for a picture", path);
  if (has_softmax && card.scoring == Scoring::softmax)
    network.append(nn::Lambda("Log", [](const Tensor& p) { return p.clamp_min(FLT_MIN).log(); }));
  if (has_sigmoid && (card.scoring == Scoring::sigmoid || card.segments())) {
    network.append(nn::Lambda("Logit", [](const Tensor& p) {
      return p.clamp_min(FLT_MIN).log() - (1 - p).clamp_min(FLT_MIN).log();
    }));
  }
  if (!card.segments()) network.append(flattening());
  if (card.segments()) {
    // One logit tells the foreground from the background.
    network.append(nn::Lambda("Masks", [side = card.framing.size](const Tensor& logits) {
      const Tensor all = logits.size(1) == 1 ? cat({Tensor::zeros_like(logits), logits}, 1) : logits;
      return all.size(2) == side && all.size(3) == side
                 ? all
                 : nn::interpolate(all, {{side}, 0, nn::Interpolation::bilinear});
    }));
    classes = std::max<int64_t>(classes, 2);
  }
  card.number_classes(classes, path);
  network.eval();
  return network;
}

nn::Sequential tunable_network(onnx::Model model, const std::string& path, const ModelCard& card, int classes,
                               bool new_head, Device device) {
  const NoGrad no_grad;
  GraphOfPictures whole(make_graph(model, path));
  const std::optional<LastLayer> last = find_last_layer(model.graph);
  if (!last)
    fail("{} can't be fine-tuned, since it doesn't end in a linear layer or a 1×1 convolution", path);
  cut_at(model.graph, last->features);
  const bool had_fixed_batch = make_port(model.graph.inputs[0]).shape[0] > 0;
  if (had_fixed_batch) free_the_batch(model.graph);
  const Graph body = make_graph(model, path);

  // With its own last layer, the body must give what the file does.
  const Tensor blank = blank_pictures(card, 3, Device::cpu);
  const Tensor pictures = Tensor::arange(blank.numel(), {}).view(blank.shape()).sin();
  const auto logits_of = [&](nn::Module& features) {
    const Tensor bias = last->bias.defined() ? last->bias.flatten().to(DType::float32) : Tensor();
    return nn::linear(flattening()(features(pictures)), last->weight.to(DType::float32), bias);
  };
  try {
    GraphOfPictures features(body);
    const Tensor ours = logits_of(features), theirs = flattening()(whole(pictures));
    const auto is_near = [&](const Tensor& scores) {
      return scores.shape() == theirs.shape() &&
             (scores - theirs).norm().item() <= 1e-2 * theirs.norm().item();
    };
    check(is_near(ours) || is_near(nn::softmax(ours)) || is_near(nn::log_softmax(ours)) ||
              is_near(ours.sigmoid()),
          "it gives other scores once its last layer is split off");
  } catch (const Error& error) {
    fail("{} can't be fine-tuned{}: {}", path,
         had_fixed_batch ? " unless it is exported with a free batch size" : "", error.what());
  }

  GraphOfPictures trained(device == Device::cpu ? body : body.to(device));
  trained.register_weights();
  const nn::Linear head(static_cast<int>(last->weight.size(1)), classes);
  if (!new_head) {
    check(last->weight.size(0) == classes, "{} was made for {} classes, but the data has {}; add --new-head",
          path, last->weight.size(0), classes);
    head.weight.copy_(last->weight);
    last->bias.defined() ? head.bias.copy_(last->bias.flatten()) : head.bias.zero_();
  }
  nn::Sequential network{{"body", trained}, flattening(), {kOnnxHead, head}};
  network.to(device);
  return network;
}

bool is_onnx_network(const nn::Module& module) {
  return !module.children().empty() &&
         dynamic_cast<const GraphOfPictures*>(module.children()[0].module.get()) != nullptr;
}

}  // namespace wick::trainer
