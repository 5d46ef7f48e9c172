#include <algorithm>
#include <cstring>

#include <wick/tests/cudasim/libraries/cudnn_record.h>
#include <wick/tests/cudasim/machine/machine.h>

namespace cudasim {
namespace {

using Name = Record::Name;

struct OperationNames {
  cudnnBackendDescriptorType_t type;
  Direction direction;
  Name x, w, y, window, alpha, beta;
};

#define CUDASIM_NAMES(kind, x, w, y)                                                                      \
  CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##x, CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##w,           \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##y, CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_CONV_DESC, \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_BETA

constexpr std::array<OperationNames, 3> kOperations{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, Direction::forward,
     CUDASIM_NAMES(FORWARD, X, W, Y)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, Direction::input_gradient,
     CUDASIM_NAMES(BWD_DATA, DX, W, DY)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, Direction::weight_gradient,
     CUDASIM_NAMES(BWD_FILTER, X, DW, DY)},
}};

#undef CUDASIM_NAMES

template <class Value>
const Value& attribute(const std::map<Name, Value>& attributes, Name name) {
  const auto found = attributes.find(name);
  if (found == attributes.end())
    throw Refusal{CUDNN_STATUS_BAD_PARAM, fmt::format("attribute {} was never set", static_cast<int>(name))};
  return found->second;
}

template <size_t N>
std::array<int64_t, N> integers_of(const Record& record, Name name) {
  const std::vector<int64_t>& values = attribute(record.integers, name);
  require(values.size() == N, CUDNN_STATUS_NOT_SUPPORTED,
          "the simulator takes only tensors of four dimensions, and convolutions of two");
  std::array<int64_t, N> result{};
  std::ranges::copy(values, result.begin());
  return result;
}

wick::DType dtype_of(int64_t type) {
  if (type == CUDNN_DATA_FLOAT) return wick::DType::float32;
  if (type == CUDNN_DATA_HALF) return wick::DType::float16;
  require(type == CUDNN_DATA_BFLOAT16, CUDNN_STATUS_NOT_SUPPORTED,
          "the simulator has only types of 16 and 32 bits");
  return wick::DType::bfloat16;
}

Operand channels_last(Operand operand) {
  for (auto* numbers : {&operand.sizes, &operand.strides})
    std::rotate(numbers->begin() + 1, numbers->begin() + 2, numbers->end());
  return operand;
}

}  // namespace

void Record::add_values(Name name, cudnnBackendAttributeType_t value_type, int64_t count,
                        const void* values) {
  if (value_type == CUDNN_TYPE_FLOAT) reals[name] = *static_cast<const float*>(values);
  if (value_type == CUDNN_TYPE_DOUBLE) reals[name] = static_cast<float>(*static_cast<const double*>(values));
  if (value_type == CUDNN_TYPE_BOOLEAN) integers[name] = {*static_cast<const bool*>(values) ? 1 : 0};
  if (value_type == CUDNN_TYPE_DATA_TYPE || value_type == CUDNN_TYPE_CONVOLUTION_MODE ||
      value_type == CUDNN_TYPE_POINTWISE_MODE || value_type == CUDNN_TYPE_REDUCTION_OPERATOR_TYPE)
    integers[name] = {*static_cast<const int*>(values)};
  if (value_type == CUDNN_TYPE_INT64 || value_type == CUDNN_TYPE_VOID_PTR) {
    integers[name].resize(count);
    std::memcpy(integers[name].data(), values, count * sizeof(int64_t));
  }
}

void Record::add_part(Name name, const Record& part) {
  parts[name] = std::make_shared<Record>(part);
  if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS) operations.push_back(parts[name]);
  // A kernel cache knows only the first graph that it was used for.
  if (!part.operations.empty() && name != CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE)
    operations = part.operations;
}

const Record& Record::part(Name name) const { return *attribute(parts, name); }
int64_t Record::integer(Name name) const { return integers_of<1>(*this, name)[0]; }
std::array<int64_t, 4> Record::four_integers(Name name) const { return integers_of<4>(*this, name); }

void* address_in(const Record& pack, const Record& tensor, const char* name) {
  const auto& ids = attribute(pack.integers, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto& addresses = attribute(pack.integers, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  const size_t index = std::ranges::find(ids, tensor.integer(CUDNN_ATTR_TENSOR_UNIQUE_ID)) - ids.begin();
  if (index >= std::min(ids.size(), addresses.size()))
    throw Refusal{CUDNN_STATUS_BAD_PARAM, fmt::format("the variant pack has no address for {}", name)};
  return reinterpret_cast<void*>(addresses[index]);
}

Operand operand_in(const Record& pack, const Record& tensor, const char* name) {
  void* address = address_in(pack, tensor, name);
  if (reinterpret_cast<intptr_t>(address) % tensor.integer(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) != 0)
    throw Refusal{CUDNN_STATUS_BAD_PARAM,
                  fmt::format("misaligned address: {} is less aligned than was declared", name)};
  return {name, address, dtype_of(tensor.integer(CUDNN_ATTR_TENSOR_DATA_TYPE)),
          tensor.four_integers(CUDNN_ATTR_TENSOR_DIMENSIONS),
          tensor.four_integers(CUDNN_ATTR_TENSOR_STRIDES)};
}

Convolution convolution_in(const Record& pack, const Record& plan) {
  const Record& operation = *plan.operations.at(0);
  const auto* names = std::ranges::find(kOperations, operation.type, &OperationNames::type);
  require(names != kOperations.end(), CUDNN_STATUS_NOT_SUPPORTED,
          "the simulator executes no single operation but a convolution");
  const Record& window = operation.part(names->window);
  return {.direction = names->direction,
          .x = channels_last(operand_in(pack, operation.part(names->x), "x")),
          .w = channels_last(operand_in(pack, operation.part(names->w), "w")),
          .y = channels_last(operand_in(pack, operation.part(names->y), "y")),
          .stride = integers_of<2>(window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
          .dilation = integers_of<2>(window, CUDNN_ATTR_CONVOLUTION_DILATIONS),
          .padding = integers_of<2>(window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
          .flip = window.integer(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION,
          .precision = plan.precision,
          .alpha = attribute(operation.reals, names->alpha),
          .beta = attribute(operation.reals, names->beta)};
}

}  // namespace cudasim
