#pragma once

// Graphs that have gone through an ONNX file. If WICK_ONNX_CASES names a folder, each such file is also left
// there with its inputs and wick's results, for scripts/onnx/exported.py to run in ONNX Runtime.

#include <string>
#include <vector>

#include <wick/core/graph/graph.h>

namespace wick::test {

bool keeps_onnx_cases();

/// Leaves a case in that folder, if there is one. Returns the path at which it expects the model.
std::string keep_onnx_case(const std::string& name, const std::vector<Tensor>& inputs,
                           const std::vector<Tensor>& outputs);

/// Saves a graph, loads it, and returns its results for these inputs, on the CPU.
std::vector<Tensor> run_saved(const std::string& name, const Graph& graph, const std::vector<Tensor>& inputs);

}  // namespace wick::test
