// A tensor's elements lie in its message as bytes or as numbers, or in a file beside the model's.
#include <algorithm>
#include <charconv>
#include <filesystem>

#include <wick/data/formats/input_file.h>
#include <wick/data/formats/stored_tensor.h>
#include <wick/data/host_bytes.h>
#include <wick/data/onnx/loading/context.h>
#include <wick/data/onnx/loading/fields_reader.h>
#include <wick/data/onnx/operators/types.h>

namespace wick::onnx {
namespace {

namespace fs = std::filesystem;
using Entries = std::map<std::string, std::string>;

/// The file that a location names, which must lie in the model's folder or below it. A cache of downloads
/// links both the model and its data into another folder, so the one in which the model really lies counts
/// too.
std::string confined_path(const std::string& model, const std::string& location) {
  const fs::path relative(location);
  check(!location.empty() && location.find('\0') == std::string::npos && relative.is_relative() &&
            std::ranges::count(relative, "..") == 0,
        "its external data \"{}\" isn't inside the model's folder", location);
  try {
    const fs::path folder = fs::canonical(fs::absolute(model).parent_path());
    const fs::path real = fs::canonical(folder / relative);
    const auto lies_in = [&](const fs::path& above) {
      return std::ranges::mismatch(above, real).in1 == above.end();
    };
    check(lies_in(folder) || real.parent_path() == fs::canonical(model).parent_path(),
          "its external data \"{}\" is a link that leads out of the model's folder", location);
    return real;
  } catch (const fs::filesystem_error& error) {
    fail("cannot read its external data \"{}\", which belongs beside the model: {}", location,
         error.code().message());
  }
}

int64_t number_under(const Entries& entries, const char* key, int64_t absent) {
  if (!entries.contains(key)) return absent;
  const std::string& text = entries.at(key);
  int64_t number = -1;
  const char* end = text.data() + text.size();
  check(std::from_chars(text.data(), end, number).ptr == end && number >= 0,
        "its external data has the {} \"{}\"", key, text);
  return number;
}

std::string external_bytes(ModelFile& model, Entries entries, int64_t count) {
  data::InputFile file(confined_path(model.path, entries["location"]));
  const int64_t offset = number_under(entries, "offset", 0);
  const int64_t length = number_under(entries, "length", count);
  check(length == count, "it needs {} bytes, but its external data has {}", count, length);
  check(offset <= file.size() - count && file.seek(offset, SEEK_SET) == offset,
        "{} is cut short: it has {} bytes, but {} are to lie from {} on", file.path(), file.size(), count,
        offset);
  check((model.external_bytes[file.path()] += count) <= 4 * file.size(),
        "the tensors read more than the limit of four times the bytes of {}", file.path());
  std::string bytes(count, '\0');
  file.read(bytes.data(), count);
  return bytes;
}

}  // namespace

Initializer read_tensor(ModelFile& file, std::string_view bytes) {
  Initializer tensor;
  Shape shape;
  std::vector<int64_t> integers;
  std::vector<float> floats;
  std::string_view elements;
  Entries external;
  bool is_external = false;
  for (FieldsReader<TensorField> field(file, bytes); field.next();) {
    using enum TensorField;
    check(!field.is(segment), "wick doesn't support tensors in segments");
    if (field.is(dims)) field.append_to(shape);
    if (field.is(data_type)) tensor.value.type = static_cast<ElementType>(field.integer());
    if (field.is(name)) tensor.name = field.text();
    if (field.is(raw_data)) elements = field.bytes();
    if (field.is(float_data)) field.append_to(floats);
    if (field.is(int32_data) || field.is(int64_data) || field.is(uint64_data)) field.append_to(integers);
    if (field.is(external_data)) field.add_entry_to(external);
    if (field.is(data_location)) is_external = field.integer() == 1;
  }
  const TypeTraits* traits = find_type(tensor.value.type);
  if (traits == nullptr) return tensor;
  const data::StoredType& stored = data::stored_type_named(traits->stored_name);
  const auto place = [&] { return fmt::format("the tensor \"{}\"", tensor.name); };
  with_context(place, [&] {
    check(shape.size() <= 8, "its {} dimensions are past the limit of 8", shape.size());
    const int64_t count = count_within_limit(shape);
    std::string gathered;
    if (is_external) {
      elements = gathered = external_bytes(file, std::move(external), count * stored.bytes);
    } else if (elements.empty() && traits->dtype == DType::float32) {
      elements = {reinterpret_cast<const char*>(floats.data()), floats.size() * sizeof(float)};
    } else if (elements.empty()) {
      for (const int64_t number : integers) gathered.append(data::bytes_of(number), 0, stored.bytes);
      elements = gathered;
    }
    check(std::ssize(elements) == count * stored.bytes, "its shape {} needs {} bytes, but it has {}", shape,
          count * stored.bytes, elements.size());
    tensor.value.tensor = stored.to_tensor(std::data(elements), shape);
  });
  return tensor;
}

}  // namespace wick::onnx
