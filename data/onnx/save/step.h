// One of a graph's steps, as the function that turns it into ONNX's nodes sees it.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include <wick/core/graph/graph_body.h>
#include <wick/core/ops/elementwise.h>
#include <wick/data/onnx/save/node_builder.h>

namespace wick::onnx::saving {

/// Thrown for a step that ONNX can't hold. It says what of the step that is, such as "in training mode".
struct Unwritable : Error {
  using Error::Error;
};

/// One of a value's sizes, without dimensions, and all of them. They are constants unless they are free.
Term size_of_value(NodeBuilder& nodes, const GraphValue& value, const Term& term, int dim);
Term shape_of_value(NodeBuilder& nodes, const GraphValue& value, const Term& term);

bool is_always_empty(const GraphValue& value);

class Step {
 public:
  /// Gives the term that has one of the graph's values.
  using Lookup = std::function<Term(int value)>;

  Step(NodeBuilder& builder, const GraphBody& graph, const GraphStep& step, Lookup lookup);

  /// The operation's struct, or null if it is of another type.
  template <class Definition>
  const Definition* as() const {
    return static_cast<Definition*>(step_.operation->definition(&operation_tag<Definition>));
  }
  std::string_view name() const { return step_.operation->name(); }

  size_t count_inputs() const { return step_.inputs.size(); }
  /// In its wide dtype. It is absent if the input is.
  Term input(size_t index) const;
  /// The inputs and the results as they were in the trace.
  const GraphValue& value(size_t index) const { return graph_.values[step_.inputs[index]]; }
  const GraphValue& result(size_t index = 0) const { return graph_.values[step_.outputs[index]]; }
  size_t count_results() const { return step_.outputs.size(); }
  int rank(size_t index) const { return static_cast<int>(value(index).shape.size()); }
  Term size(size_t index, int dim) const { return size_of_value(nodes, value(index), input(index), dim); }
  Term shape(size_t index) const { return shape_of_value(nodes, value(index), input(index)); }
  /// A size that mustn't be free.
  int64_t fixed_size(size_t index, int dim) const;
  /// What an input is an expansion of, if it is one that only repeats a vector along other dimensions.
  Term repeated_vector(size_t index, int dim) const;

  bool has(const char* attribute) const { return attributes_.find(attribute).has_value(); }
  std::string text(const char* attribute) const;
  /// Whole numbers that never vary, such as dimensions or a window's sides.
  Shape integers(const char* attribute) const;
  int64_t integer(const char* attribute) const { return integers(attribute).at(0); }

  /// An attribute whose numbers may follow from free sizes. Each is a term without dimensions.
  Terms numbers(const char* attribute, DType dtype = DType::int64);
  Term number(const char* attribute, DType dtype = DType::int64) { return numbers(attribute, dtype).at(0); }
  /// The same by its place among all the operation's numbers.
  Term number_at(size_t index, DType dtype);
  /// Those numbers as they were in the trace, and how many of them vary.
  std::vector<double> traced(const char* attribute) const;
  size_t count_varying(const char* attribute) const;
  /// Says that the nodes follow an attribute's changes without reading it.
  void accept_varying(const char* attribute);
  /// Throws if a number varies that was neither read as a term nor accepted.
  void check_nothing_else_varies() const;

  NodeBuilder& nodes;

 private:
  std::vector<size_t> indices_of(const char* attribute) const;
  const SizeRule* rule_for(size_t index) const;

  const GraphBody& graph_;
  const GraphStep& step_;
  Lookup lookup_;
  Attributes attributes_;
  std::set<size_t> followed_;
};

/// Returns the step's results, and then the new values of the inputs that it changes. They may have any
/// dtype.
using Translation = Terms (*)(Step&);

struct NamedTranslation {
  std::string_view name;
  Translation translate;
};

// The operations that are known by their names.
std::span<const NamedTranslation> tensor_translations();
std::span<const NamedTranslation> layer_translations();
std::span<const NamedTranslation> resizing_translations();

// Those that are known by their types, since they take many names.
Terms translate_elementwise(Step& step);
Terms translate_assignment(Step& step);
Terms translate_epilogue(Step& step);
Terms translate_convolution(Step& step);
Terms translate_product(Step& step);

/// Writes expressions of the operands, which it computes in `dtype`. A comparison's result stays bool.
Terms write_expressions(NodeBuilder& nodes, const std::vector<Element>& expressions, const Terms& operands,
                        DType dtype = DType::float32);
Term write_formula(NodeBuilder& nodes, const Formula& formula, const Terms& operands);

}  // namespace wick::onnx::saving
