// The parts of the extension wick._core, whose stub is python/wick/_core.pyi.
#pragma once

#include <nanobind/nanobind.h>

#include <wick/core/tensor.h>

namespace wick::python {

namespace nb = nanobind;

/// A wick.Tensor itself, or a tensor that shares the memory of any other array that has DLPack, and keeps it
/// alive. Only an array with a negative stride is copied. The caller holds the GIL.
Tensor tensor_from(nb::handle array);

void bind_backend(nb::module_& module);
void bind_errors(nb::module_& module);
void bind_predictor(nb::module_& module);
void bind_tensor(nb::module_& module);

}  // namespace wick::python
