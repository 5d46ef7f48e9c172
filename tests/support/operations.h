#pragma once

// An operation is tested by a table of cases and a reference in plain loops. For each case, forward and
// backward, the reference must give PyTorch's float64 results, and wick the reference's, element by element,
// in each dtype and on each device, called or as a traced graph. Second derivatives must be the finite
// differences of the reference's gradients. Saved as ONNX and loaded again, the graph must give the same
// output.

#include <functional>
#include <string>
#include <vector>

#include <wick/tests/support/compare.h>
#include <wick/tests/support/input.h>
#include <wick/tests/support/reference.h>
#include <wick/tests/support/results.h>

namespace wick::test {

using Tensors = std::vector<Tensor>;
using Arrays = std::vector<Array>;

/// The output's dtype, given the one in which the case runs.
using DTypeRule = DType (*)(DType);
template <DType Fixed>
DType always(DType /*running*/) {
  return Fixed;
}
inline DType same_dtype(DType running) { return running; }
inline DType floating_dtype(DType running) { return is_floating(running) ? running : DType::float32; }

struct Case {
  /// The operation in PyTorch, on the list of inputs `x`.
  std::string pytorch;
  std::vector<Input> inputs;
  /// May move from x[0], which in one pass is the only handle to its tensor.
  std::function<Tensor(Tensors& x)> run;
  std::function<Array(Arrays& x)> reference;

  DTypeRule dtype = same_dtype;
  bool integers = false;       ///< Also runs in int64 and uint8, unless an input starts with given values.
  bool autocast = false;       ///< Also runs on float32 inputs under each autocast.
  bool channels_last = false;  ///< The output must be channels-last if it has four dimensions.
  bool in_pytorch = true;      ///< False where wick differs on purpose, so that `pytorch` is only a label.
  bool traceable = true;       ///< False if the host must read a value, so that no graph can hold it.
  bool smooth = true;          ///< False if its gradient is by design not the slope of its values.
  /// The error allowed to float32 arithmetic, in roundings of an element's terms.
  double roundings = 8;
  /// How often a 16-bit run may round those terms to its dtype, besides the result.
  double narrowings = 1;
  int threads = 3;
};

struct Operation {
  std::string name;
  std::vector<Case> cases;
};

/// Runs a case in every way, and reports the first thing that is wrong.
Verdict verify(const Case& test_case, const Results& pytorch);

/// Prints the cases for operations.py, a line each.
void describe(const std::vector<Operation>& operations);

/// Elementwise operations' inputs: every path through a kernel that treats all elements alike.
std::vector<Input> elementwise_inputs();

}  // namespace wick::test
