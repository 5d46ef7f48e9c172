#include <algorithm>
#include <cstring>

#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/data/formats/stored_tensor.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

template <DType Type, class Stored, class Element>
Tensor convert(const char* elements, const Shape& shape) {
  Tensor tensor = Tensor::empty(shape, {.dtype = Type});
  auto* converted = address_of<Element>(tensor);
  for (int64_t index = 0, count = tensor.numel(); index < count; ++index) {
    Stored value{};
    std::memcpy(&value, elements + index * sizeof(Stored), sizeof(Stored));
    converted[index] = static_cast<Element>(value);  // NOLINT(bugprone-signed-char-misuse): I8 is signed.
  }
  return tensor;
}

template <DType Type, class Stored, class Element = Stored>
constexpr StoredType type(const char* name, const char* storage) {
  return {name, storage, sizeof(Stored), Type, convert<Type, Stored, Element>};
}

}  // namespace

// A dtype is saved as the first type that it is read from.
const std::array<StoredType, 12> kStoredTypes = {
    type<DType::float32, float>("F32", "FloatStorage"),
    type<DType::float16, uint16_t>("F16", "HalfStorage"),
    type<DType::bfloat16, uint16_t>("BF16", "BFloat16Storage"),
    type<DType::int64, int64_t>("I64", "LongStorage"),
    type<DType::uint8, uint8_t>("U8", "ByteStorage"),
    type<DType::boolean, uint8_t, bool>("BOOL", "BoolStorage"),
    type<DType::float32, double, float>("F64", "DoubleStorage"),
    type<DType::int64, int8_t, int64_t>("I8", "CharStorage"),
    type<DType::int64, int16_t, int64_t>("I16", "ShortStorage"),
    type<DType::int64, int32_t, int64_t>("I32", "IntStorage"),
    type<DType::int64, uint16_t, int64_t>("U16", nullptr),
    type<DType::int64, uint32_t, int64_t>("U32", nullptr),
};

const StoredType& stored_type(DType dtype) {
  const auto* found = std::ranges::find(kStoredTypes, dtype, &StoredType::dtype);
  check(found != kStoredTypes.end(), "a {} tensor can't be saved", dtype);
  return *found;
}

const StoredType& stored_type_named(std::string_view name) {
  const auto* found = std::ranges::find(kStoredTypes, name, &StoredType::name);
  check(found != kStoredTypes.end(), "there is no stored type {}", name);
  return *found;
}

int64_t count_stored(const std::string& path, std::string_view name, const Shape& shape) {
  try {
    check_shape(shape);
  } catch (const Error& error) {
    fail("{}: the tensor \"{}\" has an impossible shape: {}", path, name, error.what());
  }
  return count_elements(shape);
}

void check_savable(const std::string& path, const NamedTensors& tensors, std::set<std::string> taken) {
  for (const auto& [name, tensor] : tensors) {
    check(taken.insert(name).second, "cannot write {}: the name \"{}\" is taken", path, name);
    check(tensor.defined(), "cannot write {}: the tensor \"{}\" is undefined", path, name);
  }
}

}  // namespace wick::data
