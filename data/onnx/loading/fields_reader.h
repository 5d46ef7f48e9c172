// Protobuf's fields, from bytes that may hold anything.
#pragma once

#include <protozero/pbf_message.hpp>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <wick/data/onnx/limits.h>
#include <wick/data/onnx/model.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {

/// What the messages of one file share while it is read.
struct ModelFile {
  std::string path;
  int64_t fields = 0;                             ///< How many have been read that take memory of their own.
  std::map<std::string, int64_t> external_bytes;  ///< How many have been read from each file beside it.
};

/// Goes through a message's fields. Bytes that aren't protobuf throw a protozero::exception.
template <class Field>
class FieldsReader {
  using Wire = protozero::pbf_wire_type;

 public:
  FieldsReader(ModelFile& file, std::string_view bytes) : file_(file), message_(bytes.data(), bytes.size()) {}

  /// Moves to the next field, past this one if it wasn't read.
  bool next() {
    if (is_unread_) message_.skip();
    return is_unread_ = message_.next();
  }
  bool is(Field field) const { return is_unread_ && message_.tag() == field; }

  int64_t integer() { return take(Wire::varint).get_int64(); }
  float real() { return take(Wire::fixed32).get_float(); }
  /// A message, or text.
  std::string_view bytes() {
    check(++file_.fields <= kMostFields, "it has more than the limit of {} nodes, tensors and names",
          kMostFields);
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  std::string text() { return std::string(bytes()); }

  // Lists of numbers come packed, or one by one.
  void append_to(std::vector<int64_t>& list) {
    if (message_.wire_type() != Wire::length_delimited) return list.push_back(integer());
    for (const int64_t number : take(Wire::length_delimited).get_packed_int64()) list.push_back(number);
  }
  void append_to(std::vector<float>& list) {
    if (message_.wire_type() != Wire::length_delimited) return list.push_back(real());
    for (const float number : take(Wire::length_delimited).get_packed_float()) list.push_back(number);
  }

  /// Adds this field, which is a key with its value.
  void add_entry_to(std::map<std::string, std::string>& entries) {
    std::string key, value;
    for (FieldsReader<EntryField> entry(file_, bytes()); entry.next();) {
      if (entry.is(EntryField::key)) key = entry.text();
      if (entry.is(EntryField::value)) value = entry.text();
    }
    entries[key] = value;
  }

 private:
  protozero::pbf_reader& take(Wire wire) {
    if (message_.wire_type() != wire) throw protozero::unknown_pbf_wire_type_exception();
    is_unread_ = false;
    return message_;
  }

  ModelFile& file_;
  protozero::pbf_message<Field> message_;
  bool is_unread_ = false;
};

/// Reads a TensorProto.
Initializer read_tensor(ModelFile& file, std::string_view bytes);

}  // namespace wick::onnx
