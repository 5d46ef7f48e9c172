// Turning a graph into a model of ONNX's standard operators.
#pragma once

#include <wick/core/graph/graph.h>
#include <wick/data/onnx/model.h>

namespace wick::onnx {

/// The model shares the graph's weights, and has its metadata and this besides. A loaded graph keeps its
/// file's nodes. Throws one error that names all that ONNX can't hold.
Model model_of(const Graph& graph, const Metadata& metadata = {});

}  // namespace wick::onnx
