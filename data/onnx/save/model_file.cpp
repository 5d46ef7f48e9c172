#include <protozero/pbf_builder.hpp>

#include <algorithm>
#include <filesystem>
#include <span>
#include <system_error>
#include <utility>

#include <wick/core/autograd.h>
#include <wick/data/checksum.h>
#include <wick/data/file.h>
#include <wick/data/host_bytes.h>
#include <wick/data/onnx/save/model_file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

namespace fs = std::filesystem;
template <class Field>
using Message = protozero::pbf_builder<Field>;

/// Smaller tensors stay in the model, where shape inference can read them.
constexpr size_t kLeastExternalBytes = 1024;
/// Runtimes map external data into memory if it starts on a page.
constexpr size_t kPageBytes = 4096;
constexpr std::string_view kDataEnding = ".data";

/// The message whose fields a function adds.
template <class Field, class Fill>
std::string message(const Fill& fill) {
  std::string bytes;
  Message<Field> fields(bytes);
  fill(fields);
  return bytes;
}

/// What comes before a field of so many bytes, which are then written without being copied.
template <class Field>
std::string start_of_field(Field field, size_t bytes) {
  const auto length_delimited = static_cast<uint32_t>(protozero::pbf_wire_type::length_delimited);
  std::string start;
  protozero::add_varint_to_buffer(&start, static_cast<uint32_t>(field) << 3U | length_delimited);
  protozero::add_varint_to_buffer(&start, bytes);
  return start;
}

std::string encoded_entry(const std::string& key, const std::string& value) {
  return message<EntryField>([&](auto& entry) {
    entry.add_string(EntryField::key, key);
    entry.add_string(EntryField::value, value);
  });
}

/// It is less than wick's own for an integer type that wick holds as int64.
size_t element_bytes(const Value& value) {
  using enum ElementType;
  check(value.type != float64, "wick can't write a float64 tensor");
  if (value.type == int8) return 1;
  if (value.type == int16 || value.type == uint16) return 2;
  return value.type == int32 || value.type == uint32 ? 4 : size_of(value.tensor.dtype());
}

size_t stored_bytes(const Value& value) { return element_bytes(value) * value.tensor.numel(); }

/// Hands a value's elements to a function as a file holds them.
template <class Use>
void with_elements(const Value& value, const Use& use) {
  const data::HostBytes own(value.tensor);
  const size_t bytes = element_bytes(value);
  if (bytes == size_of(value.tensor.dtype())) return use(own.view());
  std::string narrowed;
  for (size_t at = 0; at < own.view().size(); at += sizeof(int64_t)) narrowed += own.view().substr(at, bytes);
  use(std::string_view(narrowed));
}

/// All of a tensor's fields but its elements.
std::string tensor_header(const Initializer& named) {
  return message<TensorField>([&](auto& tensor) {
    for (const int64_t size : named.value.tensor.shape()) tensor.add_int64(TensorField::dims, size);
    tensor.add_int32(TensorField::data_type, static_cast<int32_t>(named.value.type));
    if (!named.name.empty()) tensor.add_string(TensorField::name, named.name);
  });
}

std::string encoded_tensor(const Initializer& named) {
  std::string bytes = tensor_header(named) + start_of_field(TensorField::raw_data, stored_bytes(named.value));
  with_elements(named.value, [&](std::string_view elements) { bytes += elements; });
  return bytes;
}

std::string encoded_port(const ValueInfo& port) {
  const auto add_dimensions = [&](auto& shape) {
    for (const Dimension& dimension : *port.shape) {
      shape.add_message(ShapeField::dim, message<DimensionField>([&](auto& size) {
                          if (dimension.size >= 0) size.add_int64(DimensionField::dim_value, dimension.size);
                          if (dimension.size < 0 && !dimension.name.empty())
                            size.add_string(DimensionField::dim_param, dimension.name);
                        }));
    }
  };
  const std::string tensor_type = message<TensorTypeField>([&](auto& type) {
    type.add_int32(TensorTypeField::elem_type, static_cast<int32_t>(port.type));
    if (port.shape) type.add_message(TensorTypeField::shape, message<ShapeField>(add_dimensions));
  });
  return message<ValueInfoField>([&](auto& info) {
    info.add_string(ValueInfoField::name, port.name);
    if (port.type == ElementType::undefined) return;
    info.add_message(ValueInfoField::type, message<TypeField>([&](auto& type) {
                       type.add_message(TypeField::tensor_type, tensor_type);
                     }));
  });
}

/// A graph with only some of its initializers.
std::string encoded_graph(const NodeGraph& graph, std::span<const Initializer> initializers) {
  return message<GraphField>([&](auto& fields) {
    for (const Node& node : graph.nodes) fields.add_message(GraphField::node, encoded(node));
    fields.add_string(GraphField::name, graph.name.empty() ? "graph" : graph.name);
    for (const Initializer& named : initializers)
      fields.add_message(GraphField::initializer, encoded_tensor(named));
    for (const ValueInfo& port : graph.inputs) fields.add_message(GraphField::input, encoded_port(port));
    for (const ValueInfo& port : graph.outputs) fields.add_message(GraphField::output, encoded_port(port));
  });
}

struct AttributeWriter {
  using enum AttributeField;

  void operator()(std::monostate /*unread*/) const { fail("an attribute has a type that wick can't write"); }
  void operator()(float number) const { fields.add_float(f, number); }
  void operator()(int64_t number) const { fields.add_int64(i, number); }
  void operator()(const std::string& text) const { fields.add_string(s, text); }
  void operator()(const Value& value) const { fields.add_message(t, encoded_tensor({"", value})); }
  void operator()(const std::shared_ptr<const NodeGraph>& graph) const {
    fields.add_message(g, encoded_graph(*graph, graph->initializers));
  }
  void operator()(const std::vector<float>& numbers) const {
    for (const float number : numbers) fields.add_float(floats, number);
  }
  void operator()(const std::vector<int64_t>& numbers) const {
    for (const int64_t number : numbers) fields.add_int64(ints, number);
  }
  void operator()(const std::vector<std::string>& texts) const {
    for (const std::string& text : texts) fields.add_string(strings, text);
  }

  Message<AttributeField>& fields;
};

/// All of a model's fields but its graph.
std::string model_header(const Model& model) {
  return message<ModelField>([&](auto& fields) {
    fields.add_int64(ModelField::ir_version, model.ir_version);
    fields.add_string(ModelField::producer_name, model.producer_name);
    fields.add_string(ModelField::producer_version, model.producer_version);
    fields.add_message(ModelField::opset_import, message<OpsetField>([&](auto& opset) {
                         opset.add_string(OpsetField::domain, "");
                         opset.add_int64(OpsetField::version, model.opset);
                       }));
    for (const auto& [key, value] : model.metadata)
      fields.add_message(ModelField::metadata_props, encoded_entry(key, value));
  });
}

/// A part of the file: some bytes, and perhaps a value's elements after them.
struct Piece {
  size_t size() const { return bytes.size() + (elements != nullptr ? stored_bytes(*elements) : 0); }

  std::string bytes;
  const Value* elements = nullptr;
};

Piece initializer_piece(const std::string& fields, const Value* elements) {
  Piece piece{fields, elements};
  if (elements != nullptr) piece.bytes += start_of_field(TensorField::raw_data, stored_bytes(*elements));
  piece.bytes.insert(0, start_of_field(GraphField::initializer, piece.size()));
  return piece;
}

size_t size_of_all(const std::vector<Piece>& pieces) {
  size_t size = 0;
  for (const Piece& piece : pieces) size += piece.size();
  return size;
}

void write_pieces(const std::string& path, const std::vector<Piece>& pieces, const std::string& like) {
  data::AtomicFile file(path, like);
  for (const Piece& piece : pieces) {
    file.write(piece.bytes);
    if (piece.elements != nullptr)
      with_elements(*piece.elements, [&](std::string_view elements) { file.write(elements); });
  }
  file.commit();
}

struct FilePieces {
  std::vector<Piece> model, external;
};

/// With the name of a file for external data, the large initializers go there.
FilePieces pieces_of(const Model& model, const std::string& data_name) {
  FilePieces pieces{.model = {{encoded_graph(model.graph, {})}}};
  for (size_t end = 0; const Initializer& named : model.graph.initializers) {
    const size_t bytes = stored_bytes(named.value);
    if (data_name.empty() || bytes < kLeastExternalBytes) {
      pieces.model.push_back(initializer_piece(tensor_header(named), &named.value));
      continue;
    }
    const size_t offset = (end + kPageBytes - 1) / kPageBytes * kPageBytes;
    pieces.external.push_back({std::string(offset - end, '\0'), &named.value});
    end = offset + bytes;
    const std::string place = message<TensorField>([&](auto& tensor) {
      tensor.add_message(TensorField::external_data, encoded_entry("location", data_name));
      tensor.add_message(TensorField::external_data, encoded_entry("offset", std::to_string(offset)));
      tensor.add_message(TensorField::external_data, encoded_entry("length", std::to_string(bytes)));
      tensor.add_int32(TensorField::data_location, 1);
    });
    pieces.model.push_back(initializer_piece(tensor_header(named) + place, nullptr));
  }
  pieces.model[0].bytes.insert(
      0, model_header(model) + start_of_field(ModelField::graph, size_of_all(pieces.model)));
  return pieces;
}

/// The external data that write_model() has given the model which is now at a path.
std::vector<fs::path> data_files_of(const fs::path& path) {
  std::vector<fs::path> found;
  if (!fs::is_regular_file(path)) return found;
  const std::string stem = path.filename().string() + ".";
  for (const auto& entry : fs::directory_iterator(fs::absolute(path).parent_path())) {
    const std::string name = entry.path().filename();
    if (name.starts_with(stem) && name.ends_with(kDataEnding) &&
        name.size() == stem.size() + 8 + kDataEnding.size() &&
        data::read_file(path).find(name) != std::string::npos)
      found.push_back(entry.path());
  }
  return found;
}

void remove_file(const fs::path& path) {
  std::error_code error;
  fs::remove(path, error);
  check(!error, "cannot remove {}: {}", path.string(), error.message());
}

}  // namespace

std::string encoded(const Node& node) {
  return message<NodeField>([&](auto& fields) {
    for (const std::string& input : node.inputs) fields.add_string(NodeField::input, input);
    for (const std::string& output : node.outputs) fields.add_string(NodeField::output, output);
    if (!node.name.empty()) fields.add_string(NodeField::name, node.name);
    fields.add_string(NodeField::op_type, node.op_type);
    for (const Attribute& attribute : node.attributes) {
      fields.add_message(NodeField::attribute, message<AttributeField>([&](auto& own) {
                           own.add_string(AttributeField::name, attribute.name);
                           std::visit(AttributeWriter{own}, attribute.value);
                           own.add_int32(AttributeField::type, static_cast<int32_t>(attribute.value.index()));
                         }));
    }
    if (!node.domain.empty()) fields.add_string(NodeField::domain, node.domain);
  });
}

void write_model(const std::string& path, const Model& model, const WriteOptions& options) {
  const NoGrad no_grad;
  const auto fits = [&](const FilePieces& pieces) {
    return std::cmp_less_equal(size_of_all(pieces.model), options.largest_file);
  };
  const std::vector<fs::path> old_data = data_files_of(path);
  FilePieces pieces = pieces_of(model, "");
  fs::path data_path;
  if (!fits(pieces)) {
    uint32_t sum = 0;
    for (const Initializer& named : model.graph.initializers) sum = data::checksum(named.value.tensor, sum);
    data_path = fmt::format("{}.{:08x}{}", path, sum, kDataEnding);
    pieces = pieces_of(model, data_path.filename());
    check(fits(pieces), "cannot write {}: the model is too large even without its weights", path);
    write_pieces(data_path, pieces.external, fs::exists(path) ? path : options.permissions_of);
  }
  write_pieces(path, pieces.model, options.permissions_of);
  for (const fs::path& old : old_data) {
    if (old.filename() != data_path.filename()) remove_file(old);
  }
}

void remove_model(const std::string& path) {
  const std::vector<fs::path> old_data = data_files_of(path);
  remove_file(path);
  std::ranges::for_each(old_data, remove_file);
}

}  // namespace wick::onnx
