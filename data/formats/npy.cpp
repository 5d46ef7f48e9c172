#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <sstream>

#include <wick/data/formats/archive.h>
#include <wick/data/formats/npy.h>
#include <wick/data/formats/stored_tensor.h>
#include <wick/data/host_bytes.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

constexpr std::string_view kNpyStart = "\x93NUMPY";

struct NpyType {
  std::string_view name, code, stored_name;
};

constexpr NpyType kNpyTypes[] = {
    {"float32", "f4", "F32"}, {"float16", "f2", "F16"}, {"float64", "f8", "F64"}, {"bool", "b1", "BOOL"},
    {"int64", "i8", "I64"},   {"int32", "i4", "I32"},   {"int16", "i2", "I16"},   {"int8", "i1", "I8"},
    {"uint32", "u4", "U32"},  {"uint16", "u2", "U16"},  {"uint8", "u1", "U8"},
};

NamedArray read_npy(std::string name, InputFile file) {
  if (!file.first_bytes().starts_with(kNpyStart))
    file.reject("an array of NumPy's", "it doesn't start as one");
  file.seek(4, SEEK_SET);
  NpyHeader header = read_npy_header(file);
  const auto* type = std::ranges::find(kNpyTypes, std::string_view(header.type).substr(1), &NpyType::code);
  check(type != std::end(kNpyTypes), "{} has the type {}, which wick cannot read", file.path(), header.type);
  const StoredType& stored = stored_type_named(type->stored_name);
  const int64_t size = count_stored(file.path(), name, header.shape) * stored.bytes;
  file.check_remaining(size);
  std::string bytes(size, '\0');
  file.read(bytes.data(), size);
  for (auto element = bytes.begin(); header.type[0] == '>' && element != bytes.end(); element += stored.bytes)
    std::reverse(element, element + stored.bytes);
  std::vector<int> order(header.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (header.is_in_fortran_order) {
    std::ranges::reverse(header.shape);
    std::ranges::reverse(order);
  }
  return {std::move(name), stored.to_tensor(bytes.data(), header.shape).permute(order).contiguous(),
          std::string(type->name)};
}

std::string npy_bytes(const NamedArray& array) {
  const bool widens = array.type == "bfloat16";
  const auto* type = std::ranges::find(kNpyTypes, widens ? "float32" : array.type, &NpyType::name);
  check(type != std::end(kNpyTypes) && type->name != "float64", "the array {} can't be written as {}",
        array.name, array.type);
  const StoredType& stored = stored_type_named(type->stored_name);
  const Shape& shape = array.tensor.shape();
  std::string dict = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", type->code,
                                 fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  dict += std::string(63 - (10 + dict.size()) % 64, ' ') + '\n';
  std::string bytes = std::string(kNpyStart) + bytes_of<uint16_t>(1) + bytes_of<uint16_t>(dict.size()) + dict;
  const HostBytes elements(array.tensor.to(stored.dtype));
  const size_t held = size_of(stored.dtype);
  if (std::cmp_equal(held, stored.bytes)) return bytes.append(elements.view());
  for (size_t first = 0; first < elements.view().size(); first += held)
    bytes.append(elements.view().substr(first, stored.bytes));
  return bytes;
}

}  // namespace

// After the rest of the magic come a version, a length, and a Python dict as text.
NpyHeader read_npy_header(InputFile& file) {
  uint8_t start[4];
  file.read(start, sizeof(start));
  uint32_t length = 0;
  file.read(&length, start[2] == 1 ? 2 : 4);
  check(start[2] >= 1 && start[2] <= 3 && length < 1 << 16, "{} has a header that NumPy doesn't write",
        file.path());
  std::string dict(length, '\0');
  file.read(dict.data(), length);
  const auto between = [&](std::string_view key, char opening, char closing) {
    const size_t first = dict.find(opening, dict.find(':', dict.find(key)));
    const size_t last = first == std::string::npos ? first : dict.find(closing, first + 1);
    check(last != std::string::npos, "{} has no {} in its header", file.path(), key);
    return dict.substr(first + 1, last - first - 1);
  };
  NpyHeader header{between("'descr'", '\'', '\''), dict.find("True") != std::string::npos};
  check(!header.type.empty(), "{} has no type in its header", file.path());
  std::istringstream sizes(between("'shape'", '(', ')'));
  for (int64_t size = 0; sizes >> size; sizes.ignore(8, ',')) header.shape.push_back(size);
  return header;
}

std::vector<NamedArray> read_arrays(const std::string& path) {
  InputFile file(path);
  if (file.first_bytes().starts_with(kNpyStart)) return {read_npy("arr_0", std::move(file))};
  if (!file.first_bytes().starts_with("PK")) file.reject("an .npz or .npy file", "it doesn't start as one");
  std::vector<NamedArray> arrays;
  const auto is_array = [](const std::string& member) { return member.ends_with(".npy"); };
  for (Member& member : read_archive(std::move(file), is_array, int64_t{16} << 30)) {
    arrays.push_back(
        read_npy(member.path.substr(0, member.path.size() - 4),
                 InputFile(fmt::format("{} in {}", member.path, path), std::exchange(member.bytes, {}))));
  }
  return arrays;
}

void write_npz(const std::string& path, const std::vector<NamedArray>& arrays) {
  std::deque<std::string> contents;
  std::vector<std::pair<std::string, std::string_view>> members;
  members.reserve(arrays.size());
  for (const NamedArray& array : arrays)
    members.emplace_back(array.name + ".npy", contents.emplace_back(npy_bytes(array)));
  write_zip(path, members);
}

}  // namespace wick::data
