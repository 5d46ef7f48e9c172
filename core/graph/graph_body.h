// What a Graph holds, for the code that makes, rewrites and runs one.
#pragma once

#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include <wick/core/graph/graph.h>
#include <wick/core/graph/record.h>
#include <wick/kernels/runtime/constants.h>

namespace wick {

/// One of a graph's tensors, as it was in the trace.
struct GraphValue {
  std::string name;
  DType dtype;
  Device device;
  Shape shape;
  Tensor weight;  ///< Defined if it comes from outside the function.
  int base;       ///< The value whose memory it views, or its own number.
  /// For each size, the name of the free size that it equals, "?" if it varies otherwise, or nothing.
  std::vector<std::string> size_names;
};

/// How one of an operation's numbers follows from the sizes of earlier values: factor × their product +
/// offset.
struct SizeRule {
  size_t number;
  std::vector<std::pair<int, int>> sizes;  ///< Each is a value and a dimension.
  long double factor = 1, offset = 0;
};

/// A record whose tensors are given by their numbers. That of an absent input is -1.
struct GraphStep {
  std::shared_ptr<Operation> operation;  ///< It is never run itself, only copied.
  std::vector<int> inputs, outputs;
  bool with_gradients;
  std::vector<SizeRule> rules;
};

struct SizeRange {
  std::string name;
  std::vector<std::pair<int, int>> places;  ///< Each is an input and a dimension.
  int64_t least, most;
};

/// A function whose operations may depend on its inputs' sizes and values, as those of a model from a file
/// do. No one list of steps stands for it, so it answers Graph's calls itself.
class GraphProgram {
 public:
  virtual ~GraphProgram() = default;
  virtual Tensors run(const Tensors& inputs) const = 0;
  virtual std::vector<GraphPort> inputs() const = 0;
  virtual std::vector<GraphPort> outputs() const = 0;
  virtual NamedTensors weights() const = 0;
  virtual Graph to(Device device) const = 0;
  virtual Graph freeze() const = 0;
  virtual void print(std::ostream& out) const = 0;
};

struct GraphBody {
  /// If there is one, all else is empty but for the metadata.
  std::shared_ptr<const GraphProgram> program;
  std::vector<GraphValue> values;  ///< The inputs come first.
  int inputs = 0;
  std::vector<GraphStep> steps;
  std::vector<int> outputs;
  std::vector<std::string> output_names;
  std::vector<SizeRange> free_sizes;
  Metadata metadata;
  /// For a frozen graph: the memory that never changes, and the forms into which kernels have packed it.
  std::shared_ptr<Constants> constants;
};

/// Drops the steps and the weights that no result depends on.
void drop_unused(GraphBody& graph, bool keeps_changes_to_inputs);

/// Finds the range over which each of the graph's free sizes is free, and the rules of the numbers that vary.
/// `trace_at` traces the function again at other shapes.
void free_the_sizes(GraphBody& graph, const std::function<GraphBody(const std::vector<Shape>&)>& trace_at);

/// Graph::freeze() with the constants given, each under the weight that it replaces. Any other weight stays
/// as it is, and may change.
Graph freeze_with(const Graph& graph, const std::unordered_map<const TensorImpl*, Tensor>& replacements,
                  std::shared_ptr<Constants> constants);

/// Adds a tensor's memory to some constants, if kernels could read it where it lies.
void add_constant(Constants& constants, const Tensor& tensor);

/// For a scope, the calling thread's kernels know these constants, which may be null.
class ConstantsScope {
 public:
  explicit ConstantsScope(Constants* constants);
  ~ConstantsScope();
  ConstantsScope(const ConstantsScope&) = delete;
  ConstantsScope& operator=(const ConstantsScope&) = delete;

 private:
  Constants* outer_;
};

}  // namespace wick
