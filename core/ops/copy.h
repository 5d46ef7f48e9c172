#pragma once

#include <optional>

#include <wick/core/graph/record.h>

namespace wick {

namespace ops {

/// Gives a tensor's values another dtype, device or layout. What isn't set stays, and so does the order in
/// memory.
struct Copy {
  const char* name;
  std::optional<DType> dtype;
  std::optional<Device> device;
  std::optional<Layout> layout;

  void list(Attributes& attributes);
  Tensor describe(const Tensors& inputs) const;
  bool may_wait(const Record& record) const;
  static void compute(const Record& record) { record.result().copy_(record.inputs[0]); }
  static autograd::Backward derivative(const Record& record);
};

}  // namespace ops

/// Throws unless a change in place may write to `target` while it reads these tensors.
void check_change(const char* operation, const Tensor& target);

/// `source` as an operation may read it while it writes to `target`: a copy, if the two overlap other than
/// element for element.
Tensor apart_from(const Tensor& target, const Tensor& source);

}  // namespace wick
