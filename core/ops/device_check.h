#pragma once

#include <wick/core/graph/record.h>
#include <wick/kernels/runtime/run.h>
#include <wick/kernels/status/status.h>

namespace wick {

/// An error if any element of `bad`, which are 0 or 1, is 1: at once on the CPU, and on a GPU when the host
/// next waits for it.
inline void check_on_device(const Tensor& bad, Fault fault) {
  const Tensor count = bad.sum().to(DType::int64);
  const Device device = count.device();
  kernels::run(device, kernels::ReportCount{count.data<int64_t>(), fault, fault_word(device)});
  if (device == Device::cpu) throw_if_faulted(device);
}

/// That check as an operation, which a graph can hold. Its inputs are some integers and `bad`, and its result
/// is a copy of the integers.
struct CheckedOnDevice {
  const char* name;
  Fault fault;

  static Tensor describe(const Tensors& inputs) { return planned(inputs[0].shape(), inputs[0].options()); }
  void compute(const Record& record) const {
    check_on_device(record.inputs[1], fault);
    record.result().copy_(record.inputs[0]);
  }
};

}  // namespace wick
