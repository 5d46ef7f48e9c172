// A function of tensors as a list of operations, which can be printed, run, trained and frozen.
#pragma once

#include <concepts>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <wick/core/tensor.h>

namespace wick {

struct GraphBody;

/// Text under keys, which a model's file carries beside its graph.
using Metadata = std::map<std::string, std::string>;

/// One of a graph's inputs or outputs.
struct GraphPort {
  /// Such as "float32[batch, 3, 32, 32]".
  std::string type() const;

  std::string name;
  DType dtype;
  Shape shape;  ///< A size that may vary is -1.
  /// For each size that may vary, its name, or "?" if it has none. For the others, nothing.
  std::vector<std::string> size_names;
  bool has_shape = true;  ///< A file needn't even tell the rank.
  /// NumPy's name for the type that a file declares, such as "int32" for what wick holds as int64.
  std::string declared_type;
};

/// Prints its name and its type.
std::ostream& operator<<(std::ostream& out, const GraphPort& port);

/// The operations that a traced function called, or that a file lists. Running it calls them again, so they
/// are fused and have gradients as anywhere else. Copies are the same graph, and threads may share a frozen
/// one.
class Graph {
 public:
  explicit Graph(std::shared_ptr<const GraphBody> body) : body_(std::move(body)) {}

  /// Reads an ONNX file, onto the CPU. Throws if it is damaged, or needs operators that wick lacks.
  ///
  /// Inputs come in the file's order, and a size that the file leaves free may be anything. The model trains
  /// as it was exported, which is usually without dropout and with fixed statistics. Where wick recognizes
  /// attention, a query whose keys are all masked with -inf gives zeros, as in PyTorch, and not NaN.
  static Graph load(const std::filesystem::path& path);
  /// Writes an ONNX file, with the graph's own metadata and this besides.
  ///
  /// The file has only standard operators of opset 17, and the weights under their keys from state_dict(). A
  /// graph that was loaded keeps its file's operators. The file is replaced atomically. Past 2 GiB the
  /// weights go into a file `NAME.CHECKSUM.data` beside it, which must travel with it.
  /// - A size that is free only within limits below 65,536 stops a runtime beyond them, at a node that names
  ///   them.
  /// - Arithmetic is in float32 and int64. Narrower weights, inputs and outputs keep their dtypes, and
  ///   results are rounded where wick rounds them.
  /// - Changes in place give the right results, but the caller's inputs stay as they were.
  /// - The runtime decides what randn_like() draws, whether a bad label is an error, and where a NaN goes in
  ///   a maximum or a sort.
  ///
  /// One error names all that a file can't hold: dropout and BatchNorm in training mode, multinomial(), a
  /// change to a weight, cumprod() and prod() along a free size, and interpolate() of a free size by a factor
  /// that is no multiple of 1/1024.
  void save(const std::filesystem::path& path, const Metadata& metadata = {}) const;

  std::vector<GraphPort> inputs() const;
  std::vector<GraphPort> outputs() const;
  /// What the graph's file carried. A traced graph has none.
  const Metadata& metadata() const;

  /// The result of a graph that has one.
  template <std::convertible_to<Tensor>... Inputs>
  Tensor operator()(const Inputs&... inputs) const {
    return only_result(run({inputs...}));
  }
  /// All its results. Throws for an input of another dtype or device, or of a size that isn't free.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;

  /// The tensors that the function used besides its inputs. They are the function's own, not copies, so
  /// training either trains both.
  NamedTensors weights() const;
  /// Those of them that require a gradient.
  ///
  /// A file doesn't say which tensors were trained. So these are its floating initializers, except
  /// BatchNorm's statistics, masks that hold -inf or the lowest float, sizes and scales, and single numbers
  /// that are no layer's weight. To freeze another constant, such as a table of sines, find it in weights().
  std::vector<Tensor> parameters() const;

  /// The same graph on another device, with copies of the weights.
  Graph to(Device device) const;

  /// A graph that only predicts, from copies of today's weights. Whatever depends on them alone is computed
  /// once, and each is packed for its kernel once. Throws if a traced graph changes a weight or draws at
  /// random, as a model in training mode does.
  ///
  /// A loaded graph keeps the operations that are left for 64 shapes of its inputs. If they depend on the
  /// inputs' values, as with If, Loop or NonZero, it goes through its nodes in each call, and can't be
  /// traced.
  Graph freeze() const;

  const GraphBody& body() const { return *body_; }

 private:
  static Tensor only_result(std::vector<Tensor> results);

  std::shared_ptr<const GraphBody> body_;
};

/// Prints a line for each operation.
std::ostream& operator<<(std::ostream& out, const Graph& graph);

struct FreeSize {
  std::string name;
  int input = 0, dim = 0;
};

struct TraceOptions {
  std::vector<std::string> input_names, output_names;
  /// The sizes that may differ from the examples'. Those of one name must be equal. Tracing throws if one
  /// can't be free.
  std::vector<FreeSize> free_sizes;
  /// Without free_sizes, the batch is free if it can be. That is the first size of all inputs that agree on
  /// it with the first input.
  bool free_batch = true;
  NamedTensors weight_names;  ///< A module's own are known.
};

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// Calls a function on tensors that are like the examples but have no values, and returns what it did. It
/// computes nothing, so the function can't read a value, run a hook or draw on the host: those throw. A size
/// is free over the range in which further calls have shown that the function does the same.
///
/// Those calls are at about sixteen other sizes, from 1 to over a thousand times the example's, so a branch
/// on one particular size can go unseen. A number may vary with the sizes if it is a constant times a product
/// of up to three of them, plus a constant. So `x.view({n * heads, -1})` leaves n free, but `x / sqrt(n)`
/// fixes it.
///
/// The modes that the function ran under, such as training or Autocast, are a part of the graph. The function
/// can't wrap memory or keep a result in a member either. A result of autograd::record() runs forward, but
/// its backward throws.
Graph trace(const TensorFunction& function, const std::vector<Tensor>& examples,
            const TraceOptions& options = {});

/// The same for a module or a function that takes each input as an argument, as in `trace(model, {x, t})`. It
/// returns a tensor, or a vector or a tuple of them.
template <class Function, size_t Count>
Graph trace(Function&& function, const Tensor (&examples)[Count], TraceOptions options = {}) {
  if constexpr (requires { function.named_buffers(); }) {
    for (const NamedTensors& named : {function.named_parameters(), function.named_buffers()})
      options.weight_names.insert(options.weight_names.end(), named.begin(), named.end());
  }
  const auto call = [&]<size_t... Index>(const std::vector<Tensor>& inputs, std::index_sequence<Index...>) {
    auto results = function(inputs[Index]...);
    if constexpr (requires { std::tuple_size<decltype(results)>::value; }) {
      return std::apply([](const auto&... each) { return std::vector<Tensor>{each...}; }, results);
    } else {
      return std::vector<Tensor>{std::move(results)};
    }
  };
  return trace(
      TensorFunction([&](const auto& inputs) { return call(inputs, std::make_index_sequence<Count>()); }),
      std::vector<Tensor>(examples, examples + Count), options);
}

}  // namespace wick
