#include <algorithm>
#include <cmath>
#include <utility>

#include <wick/kernels/runtime/element.h>
#include <wick/tests/cudasim/libraries/cudnn_graph.h>
#include <wick/tests/cudasim/machine/machine.h>

namespace cudasim {
namespace {

using Index = std::array<int64_t, 4>;

/// An operation's tensors.
struct Ports {
  std::vector<const Record*> inputs;
  const Record* output;
};

Ports ports_of(const Record& operation) {
  const auto ports = [&](std::initializer_list<Record::Name> inputs, Record::Name output) {
    Ports found{{}, &operation.part(output)};
    for (const Record::Name name : inputs) {
      if (operation.parts.contains(name)) found.inputs.push_back(&operation.part(name));
    }
    return found;
  };
  if (operation.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
    return ports({CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
                 CUDNN_ATTR_OPERATION_MATMUL_CDESC);
  if (operation.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
    return ports({CUDNN_ATTR_OPERATION_REDUCTION_XDESC}, CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
  if (operation.type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
    return ports({CUDNN_ATTR_OPERATION_RESHAPE_XDESC}, CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
  require(operation.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, CUDNN_STATUS_NOT_SUPPORTED,
          "the simulator doesn't fuse this operation");
  return ports({CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                CUDNN_ATTR_OPERATION_POINTWISE_TDESC},
               CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
}

int64_t id_of(const Record& tensor) { return tensor.integer(CUDNN_ATTR_TENSOR_UNIQUE_ID); }

/// A tensor's values, packed.
struct Values {
  explicit Values(const Record& tensor)
      : sizes(tensor.four_integers(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.four_integers(CUDNN_ATTR_TENSOR_STRIDES)),
        data(sizes[0] * sizes[1] * sizes[2] * sizes[3]) {}

  /// Calls `visit(index, value)` for each.
  template <class Visit>
  void each(Visit visit) {
    float* value = data.data();
    Index at{};
    for (at[0] = 0; at[0] < sizes[0]; ++at[0]) {
      for (at[1] = 0; at[1] < sizes[1]; ++at[1]) {
        for (at[2] = 0; at[2] < sizes[2]; ++at[2]) {
          for (at[3] = 0; at[3] < sizes[3]; ++at[3]) visit(at, *value++);
        }
      }
    }
  }

  /// The value that goes with an index of a larger tensor. Along a shorter dimension, neighbours share one.
  float& matching(const Index& at, const Index& larger) {
    int64_t place = 0;
    for (size_t dim = 0; dim < at.size(); ++dim) {
      const int64_t size = sizes[dim];
      place = place * size + (size == larger[dim] ? at[dim] : size == 1 ? 0 : at[dim] / (larger[dim] / size));
    }
    return data[place];
  }

  int64_t offset(const Index& at) const {
    return at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3];
  }

  Index sizes, strides;
  std::vector<float> data;
};

using Inputs = std::vector<Values*>;

void compute_product(Values& left, Values& right, Values& result) {
  const auto [batch, heads, rows, columns] = result.sizes;
  const int64_t depth = left.sizes[3];
  for (int64_t matrix = 0; matrix < batch * heads; ++matrix) {
    const Index at{matrix / heads, matrix % heads, 0, 0};
    multiply_add(rows, columns, depth, {&left.matching(at, {batch, heads, rows, depth}), depth},
                 {&right.matching(at, {batch, heads, depth, columns}), columns},
                 &result.data[matrix * rows * columns], columns);
  }
}

void compute_reduction(int64_t mode, Values& input, Values& result) {
  if (mode != CUDNN_REDUCE_TENSOR_ADD && mode != CUDNN_REDUCE_TENSOR_MAX)
    fault("the stand-in for cuDNN has no reduction {}", mode);
  std::ranges::fill(result.data, mode == CUDNN_REDUCE_TENSOR_ADD ? 0 : -INFINITY);
  input.each([&](const Index& at, float value) {
    float& total = result.matching(at, input.sizes);
    total = mode == CUDNN_REDUCE_TENSOR_ADD ? total + value : std::fmax(total, value);
  });
}

/// Both tensors are views of one memory.
void compute_reshape(Values& input, Values& result) {
  const auto& [batch, heads, rows, columns] = input.sizes;
  std::vector<float> memory(input.offset({batch - 1, heads - 1, rows - 1, columns - 1}) + 1, NAN);
  input.each([&](const Index& at, float value) { memory[input.offset(at)] = value; });
  result.each([&](const Index& at, float& value) { value = memory.at(result.offset(at)); });
}

void compute_pointwise(const Record& function, const Inputs& inputs, Values& result) {
  const int64_t mode = function.integer(CUDNN_ATTR_POINTWISE_MODE);
  const int64_t axis = mode == CUDNN_POINTWISE_GEN_INDEX ? function.integer(CUDNN_ATTR_POINTWISE_AXIS) : 0;
  result.each([&](const Index& at, float& value) {
    const auto x = [&](size_t number) { return inputs.at(number)->matching(at, result.sizes); };
    switch (mode) {
      case CUDNN_POINTWISE_IDENTITY: value = x(0); break;
      case CUDNN_POINTWISE_ADD: value = x(0) + x(1); break;
      case CUDNN_POINTWISE_SUB: value = x(0) - x(1); break;
      case CUDNN_POINTWISE_MUL: value = x(0) * x(1); break;
      case CUDNN_POINTWISE_DIV: value = x(0) / x(1); break;
      case CUDNN_POINTWISE_EXP: value = std::exp(x(0)); break;
      case CUDNN_POINTWISE_LOG: value = std::log(x(0)); break;
      case CUDNN_POINTWISE_CMP_GE: value = x(0) >= x(1) ? 1 : 0; break;
      case CUDNN_POINTWISE_BINARY_SELECT: value = x(2) != 0 ? x(0) : x(1); break;
      case CUDNN_POINTWISE_GEN_INDEX: value = static_cast<float>(at.at(axis)); break;
      default: fault("the stand-in for cuDNN has no pointwise mode {}", mode);
    }
  });
}

Values result_of(const Record& operation, const Inputs& inputs, const Record& output) {
  Values result(output);
  if (operation.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
    compute_product(*inputs[0], *inputs[1], result);
  } else if (operation.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
    compute_reduction(
        operation.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC).integer(CUDNN_ATTR_REDUCTION_OPERATOR),
        *inputs[0], result);
  } else if (operation.type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR) {
    compute_reshape(*inputs[0], result);
  } else {
    compute_pointwise(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR), inputs, result);
  }
  const int64_t type = output.integer(CUDNN_ATTR_TENSOR_DATA_TYPE);
  for (float& value : result.data) {
    if (type == CUDNN_DATA_HALF) value = static_cast<float>(wick::Float16(value));
    if (type == CUDNN_DATA_BFLOAT16) value = static_cast<float>(wick::BFloat16(value));
  }
  return result;
}

}  // namespace

FusedGraph::FusedGraph(Record::Operations operations, const Record& pack)
    : operations_(std::move(operations)) {
  for (const auto& operation : operations_) {
    auto [tensors, output] = ports_of(*operation);
    tensors.push_back(output);
    for (const Record* tensor : tensors) {
      if (tensor->flag(CUDNN_ATTR_TENSOR_IS_VIRTUAL)) continue;
      if (tensor->flag(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
        scalars_[id_of(*tensor)] = {*static_cast<const float*>(address_in(pack, *tensor, "a scalar"))};
      } else {
        stored_[id_of(*tensor)] = operand_in(pack, *tensor, "a tensor of a fused graph");
      }
    }
  }
  require(pack.integers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS).size() == scalars_.size() + stored_.size(),
          CUDNN_STATUS_BAD_PARAM, "the variant pack has an address that the graph doesn't use");
}

void FusedGraph::compute() const {
  std::map<int64_t, Values> known;
  for (const auto& operation : operations_) {
    const Ports ports = ports_of(*operation);
    const auto stored = stored_.find(id_of(*ports.output));
    if (machine().zero_products) {
      if (stored != stored_.end()) stored->second.write_zeros();
      continue;
    }
    Inputs inputs;
    for (const Record* tensor : ports.inputs) {
      const int64_t id = id_of(*tensor);
      const auto [entry, is_new] = known.try_emplace(id, *tensor);
      if (is_new)
        entry->second.data = scalars_.contains(id) ? scalars_.at(id) : stored_.at(id).read(Precision::full);
      inputs.push_back(&entry->second);
    }
    Values result = result_of(*operation, inputs, *ports.output);
    if (stored != stored_.end()) stored->second.write(result.data, 1, 0);
    known.emplace(id_of(*ports.output), std::move(result));
  }
}

}  // namespace cudasim
