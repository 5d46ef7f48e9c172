// Making ONNX's nodes by calling functions, much as one calls operations on tensors.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include <wick/data/onnx/model.h>

namespace wick::onnx::saving {

/// A tensor of the graph that is being built. An absent one has no name.
struct Term {
  bool defined() const { return !name.empty(); }

  std::string name;
  DType dtype = DType::float32;
};
using Terms = std::vector<Term>;

/// The dtype in which a file computes with this one: float32, int64 or bool. Every runtime has those.
DType wide_dtype(DType dtype);

/// A node that is asked for twice is made once.
class NodeBuilder {
 public:
  /// The result has the first input's dtype, unless another is given.
  Term add(const std::string& op_type, const Terms& inputs, std::vector<Attribute> attributes = {},
           std::optional<DType> dtype = {});
  Terms add_with_results(const std::string& op_type, const Terms& inputs, std::vector<Attribute> attributes,
                         const std::vector<DType>& dtypes);
  /// The node that has made a term, if it is of this type.
  std::optional<Node> maker_of(const Term& term, const std::string& op_type) const;

  Term constant(const Tensor& values);
  /// These two have no dimensions.
  Term scalar(double value, DType dtype = DType::float32);
  Term whole(int64_t value);
  /// A vector of int64, as operators take their sizes and axes.
  Term list(const Shape& values);
  /// The same of terms without dimensions.
  Term list_of(const Terms& values);
  /// From 0 up to but without a count.
  Term range(const Term& count);

  Term cast(const Term& x, DType dtype);
  /// The values that a tensor of this dtype would hold, in its wide dtype.
  Term rounded(const Term& x, DType dtype) { return cast(cast(x, dtype), wide_dtype(dtype)); }
  /// A size of 0 means 0, so it can't come with one of -1.
  Term reshape(const Term& x, const Term& shape, bool has_minus_one = false);
  Term reshape(const Term& x, const Shape& shape);
  Term transpose(const Term& x, Shape order);
  Term unsqueeze(const Term& x, const Shape& axes);
  Term gather(const Term& x, const Term& index, int64_t axis);
  Term where(const Term& mask, const Term& chosen, const Term& other);
  Term compare(const std::string& op_type, const Term& left, const Term& right);
  /// Such as "ReduceSum". Without axes, it reduces all.
  Term reduce(const std::string& op_type, const Term& x, const Shape& axes, bool keepdim);
  /// The same values. But where the bool `fails` holds, a runtime stops at a node whose name gives the
  /// reason.
  Term checked(const Term& x, const Term& fails, const std::string& reason);

  /// Gives the graph the nodes that these results need, with the names of its outputs, and drops the
  /// initializers that none reads.
  void finish(const Terms& results, NodeGraph& graph);

 private:
  std::vector<Node> nodes_;
  std::unordered_map<std::string, Terms> made_;     ///< By their node's encoding.
  std::unordered_map<std::string, size_t> makers_;  ///< By a term's name.
  std::unordered_map<std::string, Term> cast_from_;
};

}  // namespace wick::onnx::saving
