#include <wick/kernels/cudnn/cuda_engines.h>
#include <wick/kernels/cudnn/cuda_graph_builder.h>

namespace wick::kernels::cudnn {
namespace {

Sizes4 dense_strides_of(const Sizes4& sizes) {
  return {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1};
}

Sizes4 last_two_swapped(const Sizes4& sizes) { return {sizes[0], sizes[1], sizes[3], sizes[2]}; }

Descriptor unfinished_tensor(int64_t id, cudnnDataType_t type, const Sizes4& sizes, const Sizes4& strides) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{16});
}

Descriptor unfinished_function(cudnnPointwiseMode_t mode, cudnnDataType_t arithmetic = CUDNN_DATA_FLOAT) {
  return Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, arithmetic);
}

}  // namespace

Value Value::stored(int64_t id, cudnnDataType_t type, const Sizes4& sizes, const Sizes4& strides) {
  return {sizes, strides, unfinished_tensor(id, type, sizes, strides).finalize()};
}

Value Value::dense(int64_t id, cudnnDataType_t type, const Sizes4& sizes) {
  return stored(id, type, sizes, dense_strides_of(sizes));
}

Value Value::scalar(int64_t id) {
  constexpr Sizes4 ones{1, 1, 1, 1};
  return {ones, ones,
          unfinished_tensor(id, CUDNN_DATA_FLOAT, ones, ones)
              .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, true)
              .finalize()};
}

Value GraphBuilder::temporary(const Sizes4& sizes, const Sizes4& strides, cudnnDataType_t type) {
  return {
      sizes, strides,
      unfinished_tensor(next_id_++, type, sizes, strides).set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, true).finalize()};
}

Value GraphBuilder::temporary(const Sizes4& sizes, cudnnDataType_t type) {
  return temporary(sizes, dense_strides_of(sizes), type);
}

Value GraphBuilder::matmul(const Value& left, const Value& right, const Result& result) {
  Value product = result ? *result : temporary({left.sizes[0], left.sizes[1], left.sizes[2], right.sizes[3]});
  const Descriptor arithmetic = Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                                    .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT)
                                    .finalize();
  operations_.push_back(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, left.descriptor)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, right.descriptor)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, product.descriptor)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, arithmetic)
                            .finalize());
  return product;
}

Value GraphBuilder::add_pointwise(const Descriptor& function, const std::vector<Value>& operands,
                                  Value result) {
  constexpr std::array names{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                             CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize())
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.descriptor)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1.0F)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1.0F);
  for (size_t i = 0; i < operands.size(); ++i) operation.set(names.at(i), operands[i].descriptor);
  operations_.push_back(operation.finalize());
  return result;
}

Value GraphBuilder::pointwise(cudnnPointwiseMode_t mode, const std::vector<Value>& operands,
                              const Result& result) {
  return add_pointwise(unfinished_function(mode), operands, result ? *result : temporary(operands[0].sizes));
}

Value GraphBuilder::reduce(cudnnReduceTensorOp_t mode, const Value& input, const Result& result) {
  Value reduced = result ? *result : temporary({input.sizes[0], input.sizes[1], input.sizes[2], 1});
  const Descriptor reduction = Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                                   .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                                   .set(CUDNN_ATTR_REDUCTION_OPERATOR, mode)
                                   .finalize();
  operations_.push_back(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                            .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction)
                            .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, input.descriptor)
                            .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, reduced.descriptor)
                            .finalize());
  return reduced;
}

Value GraphBuilder::transpose(const Value& input, cudnnDataType_t type) {
  Value turned = temporary(last_two_swapped(input.sizes), last_two_swapped(input.strides), type);
  operations_.push_back(Descriptor(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
                            .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, input.descriptor)
                            .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, turned.descriptor)
                            .finalize());
  return turned;
}

Value GraphBuilder::lower_triangle(const Value& input, const Value& rest) {
  const auto index_along = [&](int64_t axis) {
    return add_pointwise(unfinished_function(CUDNN_POINTWISE_GEN_INDEX).set(CUDNN_ATTR_POINTWISE_AXIS, axis),
                         {input}, temporary(input.sizes, CUDNN_DATA_INT32));
  };
  const Value row = index_along(2);
  const Value column = index_along(3);
  const Value is_kept = add_pointwise(unfinished_function(CUDNN_POINTWISE_CMP_GE, CUDNN_DATA_BOOLEAN),
                                      {row, column}, temporary(input.sizes, CUDNN_DATA_BOOLEAN));
  return pointwise(CUDNN_POINTWISE_BINARY_SELECT, {input, rest, is_kept});
}

Descriptor GraphBuilder::finish(bool any_sizes) const {
  Descriptor whole(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  whole.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle()).set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_);
  if (any_sizes) whole.set(CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, true);
  return whole.finalize();
}

}  // namespace wick::kernels::cudnn
