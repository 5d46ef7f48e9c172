// From a file's bytes to a Model.
#include <wick/data/formats/input_file.h>
#include <wick/data/onnx/load.h>
#include <wick/data/onnx/loading/context.h>
#include <wick/data/onnx/loading/fields_reader.h>

namespace wick::onnx {
namespace {

NodeGraph read_graph(ModelFile& file, std::string_view bytes, int depth);

std::string read_domain(std::string domain) { return domain == "ai.onnx" ? "" : std::move(domain); }

std::vector<Dimension> read_shape(ModelFile& file, std::string_view bytes) {
  std::vector<Dimension> shape;
  for (FieldsReader<ShapeField> dims(file, bytes); dims.next();) {
    if (!dims.is(ShapeField::dim)) continue;
    Dimension& dim = shape.emplace_back();
    for (FieldsReader<DimensionField> field(file, dims.bytes()); field.next();) {
      if (field.is(DimensionField::dim_value)) dim.size = std::max<int64_t>(field.integer(), -1);
      if (field.is(DimensionField::dim_param)) dim.name = field.text();
    }
  }
  return shape;
}

ValueInfo read_value_info(ModelFile& file, std::string_view bytes) {
  ValueInfo info;
  for (FieldsReader<ValueInfoField> field(file, bytes); field.next();) {
    if (field.is(ValueInfoField::name)) info.name = field.text();
    if (!field.is(ValueInfoField::type)) continue;
    for (FieldsReader<TypeField> type(file, field.bytes()); type.next();) {
      if (!type.is(TypeField::tensor_type)) continue;
      for (FieldsReader<TensorTypeField> tensor(file, type.bytes()); tensor.next();) {
        if (tensor.is(TensorTypeField::elem_type)) info.type = static_cast<ElementType>(tensor.integer());
        if (tensor.is(TensorTypeField::shape)) info.shape = read_shape(file, tensor.bytes());
      }
    }
  }
  return info;
}

/// A writer may leave out a value that is zero or empty, so the field `type` decides.
Attribute read_attribute(ModelFile& file, std::string_view bytes, int depth) {
  Attribute attribute;
  int64_t type = 0;
  float real = 0;
  int64_t integer = 0;
  std::string_view text, tensor, graph;
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string> texts;
  for (FieldsReader<AttributeField> field(file, bytes); field.next();) {
    if (field.is(AttributeField::name)) attribute.name = field.text();
    if (field.is(AttributeField::type)) type = field.integer();
    if (field.is(AttributeField::f)) real = field.real();
    if (field.is(AttributeField::i)) integer = field.integer();
    if (field.is(AttributeField::s)) text = field.bytes();
    if (field.is(AttributeField::t)) tensor = field.bytes();
    if (field.is(AttributeField::g)) graph = field.bytes();
    if (field.is(AttributeField::floats)) field.append_to(reals);
    if (field.is(AttributeField::ints)) field.append_to(integers);
    if (field.is(AttributeField::strings)) texts.push_back(field.text());
  }
  switch (static_cast<AttributeType>(type)) {
    case AttributeType::f: attribute.value = real; break;
    case AttributeType::i: attribute.value = integer; break;
    case AttributeType::s: attribute.value = std::string(text); break;
    case AttributeType::t: attribute.value = read_tensor(file, tensor).value; break;
    case AttributeType::g:
      attribute.value = std::make_shared<const NodeGraph>(read_graph(file, graph, depth + 1));
      break;
    case AttributeType::floats: attribute.value = std::move(reals); break;
    case AttributeType::ints: attribute.value = std::move(integers); break;
    case AttributeType::strings: attribute.value = std::move(texts); break;
  }
  return attribute;
}

Node read_node(ModelFile& file, std::string_view bytes, int depth) {
  Node node;
  for (FieldsReader<NodeField> field(file, bytes); field.next();) {
    if (field.is(NodeField::input)) node.inputs.push_back(field.text());
    if (field.is(NodeField::output)) node.outputs.push_back(field.text());
    if (field.is(NodeField::name)) node.name = field.text();
    if (field.is(NodeField::op_type)) node.op_type = field.text();
    if (field.is(NodeField::domain)) node.domain = read_domain(field.text());
    if (field.is(NodeField::attribute)) node.attributes.push_back(read_attribute(file, field.bytes(), depth));
  }
  return node;
}

NodeGraph read_graph(ModelFile& file, std::string_view bytes, int depth) {
  check(depth <= kMostNesting, "its branches and loops are nested deeper than the limit of {}", kMostNesting);
  NodeGraph graph;
  for (FieldsReader<GraphField> field(file, bytes); field.next();) {
    check(!field.is(GraphField::sparse_initializer), "wick doesn't support sparse initializers");
    if (field.is(GraphField::node)) graph.nodes.push_back(read_node(file, field.bytes(), depth));
    if (field.is(GraphField::name)) graph.name = field.text();
    if (field.is(GraphField::initializer)) graph.initializers.push_back(read_tensor(file, field.bytes()));
    if (field.is(GraphField::input)) graph.inputs.push_back(read_value_info(file, field.bytes()));
    if (field.is(GraphField::output)) graph.outputs.push_back(read_value_info(file, field.bytes()));
  }
  return graph;
}

/// Returns false unless it has both a graph and a list of opsets, which writers put behind it.
bool read_model_into(Model& model, ModelFile& file, std::string_view bytes) {
  std::optional<std::string_view> graph;
  bool has_opsets = false;
  for (FieldsReader<ModelField> field(file, bytes); field.next();) {
    if (field.is(ModelField::ir_version)) model.ir_version = field.integer();
    if (field.is(ModelField::producer_name)) model.producer_name = field.text();
    if (field.is(ModelField::producer_version)) model.producer_version = field.text();
    if (field.is(ModelField::metadata_props)) field.add_entry_to(model.metadata);
    if (field.is(ModelField::graph)) graph = field.bytes();
    if (!field.is(ModelField::opset_import)) continue;
    std::string domain;
    int64_t version = 0;
    for (FieldsReader<OpsetField> opset(file, field.bytes()); opset.next();) {
      if (opset.is(OpsetField::domain)) domain = read_domain(opset.text());
      if (opset.is(OpsetField::version)) version = opset.integer();
    }
    if (domain.empty()) model.opset = version;
    has_opsets = true;
  }
  if (graph && has_opsets) model.graph = read_graph(file, *graph, 0);
  return graph && has_opsets;
}

}  // namespace

Model read_model(const std::string& path) {
  data::InputFile input(path);
  check(input.size() <= kMostFileBytes,
        "{} is past the limit of 2 GiB for an ONNX file; save it with external data", path);
  const std::string bytes = input.read_all();
  ModelFile file{path};
  Model model;
  const char* cause = "it lacks its graph or its opset, so it may be cut short";
  try {
    if (with_context([&] { return path; }, [&] { return read_model_into(model, file, bytes); })) return model;
  } catch (const protozero::exception&) {
    cause = "it is cut short, damaged, or of another format";
  }
  input.reject("an ONNX model", cause);
}

}  // namespace wick::onnx
