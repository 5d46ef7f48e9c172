// One use of an operator of ATen, PyTorch's library, as the torch.compile backend has traced it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <wick/core/graph/record.h>
#include <wick/kernels/runtime/check.h>

namespace wick::python::aten {

class Call;

struct Operator {
  std::string_view name;  ///< It stands for all the overloads, and for the form that works in place.
  std::variant<Tensor (*)(Call&), Tensors (*)(Call&)> function;
  /// The arguments that the function needn't read, since they don't matter or the result's shape tells them.
  std::vector<std::string_view> ignored{};
};

/// Null if wick lacks it.
const Operator* find_operator(std::string_view name);

/// An argument that holds no tensor.
using Constant = std::variant<bool, int64_t, double, std::string, Shape, std::vector<double>>;

/// What PyTorch says that a tensor is like.
struct TensorType {
  Shape shape;
  DType dtype;
};

/// The arguments have their names in the operator's schema, and those that are None are left out.
struct Step {
  const Operator* op;
  std::map<std::string, Constant, std::less<>> constants;
  /// The numbers of an argument's tensors. None in a list is -1.
  std::map<std::string, std::vector<int>, std::less<>> tensors;
  std::vector<std::string> given;  ///< The arguments that differ from their defaults.
  std::vector<TensorType> results;
};

/// Whatever is missing, or of another type than it is asked for as, throws an Error.
class Call {
 public:
  /// Throws if the operator leaves a given argument unread, or if a result isn't of PyTorch's type. So what
  /// an operator doesn't understand is never dropped in silence.
  static Tensors run(const Step& step, const Tensors& values);

  bool has(std::string_view name) const {
    return step_.constants.contains(name) || step_.tensors.contains(name);
  }

  Tensors tensors(std::string_view name);
  Tensor operator[](std::string_view name) { return tensors(name).at(0); }
  Tensor self() { return (*this)["self"]; }
  /// An undefined tensor for None.
  Tensor optional(std::string_view name) { return has(name) ? (*this)[name] : Tensor(); }
  /// A tensor or a number.
  Operand operand(std::string_view name);

  template <class Type>
  bool holds(std::string_view name) const {
    const auto found = step_.constants.find(name);
    return found != step_.constants.end() && std::holds_alternative<Type>(found->second);
  }
  template <class Type>
  const Type& get(std::string_view name) {
    check(holds<Type>(name), "wick doesn't support this kind of {}", name);
    return std::get<Type>(constant(name));
  }
  bool flag(std::string_view name) { return has(name) && get<bool>(name); }
  int64_t whole(std::string_view name) { return get<int64_t>(name); }
  /// An integer that wick takes as an int, such as a dimension.
  int small(std::string_view name) { return ints(name).at(0); }
  /// A list of them. One number is a list of one, and None is empty.
  std::vector<int> ints(std::string_view name);
  double number(std::string_view name);

  /// Those of the first result.
  const Shape& shape() const { return step_.results.at(0).shape; }
  DType dtype() const { return step_.results.at(0).dtype; }

 private:
  Call(const Step& step, const Tensors& values) : step_(step), values_(values) {}

  const Constant& constant(std::string_view name);

  const Step& step_;
  const Tensors& values_;
  std::set<std::string_view> read_;
};

}  // namespace wick::python::aten
