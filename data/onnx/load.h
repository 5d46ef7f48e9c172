// The steps of Graph::load(), for code that needs the model as its file has it.
#pragma once

#include <optional>
#include <string>

#include <wick/core/graph/graph.h>
#include <wick/data/onnx/model.h>

namespace wick::onnx {

/// Reads a file, with its external data. A tensor of a type that wick lacks is left undefined.
Model read_model(const std::string& path);

/// The graph that runs a model. Its errors start with `origin`. Throws one message that names all the
/// operators, attributes and types that wick lacks.
Graph make_graph(Model model, const std::string& origin);

/// The model that a graph was made of, with the graph's present weights. A traced graph has none.
std::optional<Model> stored_model(const Graph& graph);

/// Describes an input or an output, even one whose type wick lacks.
GraphPort make_port(const ValueInfo& info);

}  // namespace wick::onnx
