#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include <wick/apps/predict/arrays.h>
#include <wick/apps/trainer/store/predictor.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>

namespace wick::predict {
namespace {

/// In the order of WickType's values.
constexpr const char* kTypeNames[] = {"WICK_FLOAT32", "WICK_INT64", "WICK_INT32", "WICK_UINT8", "WICK_BOOL"};

WickType type_for(const GraphPort& port) {
  if (is_floating(port.dtype)) return WICK_FLOAT32;
  if (port.dtype == DType::int64) return port.declared_type == "int32" ? WICK_INT32 : WICK_INT64;
  return port.dtype == DType::boolean ? WICK_BOOL : WICK_UINT8;
}

template <class... Arguments>
void require(bool condition, fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  if (!condition) throw std::invalid_argument(fmt::format(message, std::forward<Arguments>(arguments)...));
}

Shape checked_shape(const WickArray& array, const HeldArray& wanted) {
  const GraphPort& port = wanted.port();
  require(array.rank >= 0 && array.rank <= 8 && (array.shape != nullptr || array.rank == 0),
          "the input \"{}\" needs a shape of 0 to 8 sizes", port.name);
  Shape shape(array.shape, array.shape + array.rank);
  trainer::check_shape_for(port, shape);
  check_shape(shape);
  return shape;
}

Tensor tensor_of(const WickArray& array, const HeldArray& wanted) {
  const GraphPort& port = wanted.port();
  require(array.type == wanted.array().type, "the input \"{}\" must be {}", port.name,
          kTypeNames[wanted.array().type]);
  const Shape shape = checked_shape(array, wanted);
  const int64_t count = count_elements(shape);
  require(array.data != nullptr || count == 0, "the input \"{}\" has no data", port.name);
  const auto copy = [&]<class From, class To>(DType dtype) {
    Tensor tensor = Tensor::empty(shape, {dtype});
    std::copy_n(static_cast<const From*>(array.data), count, address_of<To>(tensor));
    return tensor;
  };
  switch (array.type) {
    case WICK_FLOAT32: return copy.operator()<float, float>(DType::float32);
    case WICK_INT64: return copy.operator()<int64_t, int64_t>(DType::int64);
    case WICK_INT32: return copy.operator()<int32_t, int64_t>(DType::int64);
    case WICK_UINT8:
    case WICK_BOOL: return copy.operator()<uint8_t, uint8_t>(DType::uint8);
  }
  __builtin_unreachable();
}

}  // namespace

HeldArray::HeldArray(GraphPort port)
    : port_(std::move(port)),
      array_{port_.name.c_str(), type_for(port_), port_.has_shape ? static_cast<int>(port_.shape.size()) : -1,
             port_.shape.data(), nullptr} {}

HeldArray::HeldArray(GraphPort port, const Tensor& values) : HeldArray(std::move(port)) {
  values_ = values.to(is_floating(port_.dtype) ? DType::float32 : port_.dtype).contiguous().to(Device::cpu);
  array_.rank = values_.dim();
  array_.shape = values_.shape().data();
  array_.data = values_.data();
  if (array_.type != WICK_INT32) return;
  narrowed_.assign(values_.data<int64_t>(), values_.data<int64_t>() + values_.numel());
  array_.data = narrowed_.data();
}

std::vector<Tensor> tensors_for(const std::deque<HeldArray>& wanted, std::span<const WickArray> given,
                                Device device) {
  std::vector<std::string> names;
  names.reserve(wanted.size());
  for (const HeldArray& each : wanted) names.push_back(each.port().name);
  for (const WickArray& array : given) {
    require(array.name != nullptr && std::ranges::count(names, array.name) > 0,
            "the model has no input \"{}\"; its inputs are {}", array.name == nullptr ? "" : array.name,
            fmt::join(names, ", "));
  }
  std::vector<Tensor> tensors;
  for (const HeldArray& each : wanted) {
    const auto has_name = [&](const WickArray& array) { return each.port().name == array.name; };
    require(std::ranges::count_if(given, has_name) == 1, "the input \"{}\" must be given once",
            each.port().name);
    tensors.push_back(
        tensor_of(*std::ranges::find_if(given, has_name), each).to(each.port().dtype).to(device));
  }
  return tensors;
}

}  // namespace wick::predict
