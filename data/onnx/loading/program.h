// A model in the form in which it runs. Its values are numbered, and each node has found its operator.
#pragma once

#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include <wick/data/onnx/operators/table.h>

namespace wick::onnx {

struct Block;

/// A node. An absent input or output has the number -1.
struct Step {
  const Operator* op;
  std::string name;
  std::vector<Attribute> attributes;
  std::vector<int> inputs, outputs;
  std::vector<Block> blocks;  ///< Its branches or its body or, for a pattern, the steps that it stands for.
  bool is_known = false;      ///< Whether its results are, so that the host computes them even in a trace.
  std::vector<int> released;  ///< The values that no later step reads.
};

struct Block {
  std::vector<int> inputs, outputs;
  std::vector<ValueInfo> declared_outputs;
  std::vector<Step> steps;
  std::vector<int> released;  ///< Those of its outputs that it makes itself.
};

struct Program {
  int64_t opset;
  Device device = Device::cpu;
  std::vector<std::string> names;
  /// Each value before a run. Only weights and constants have a tensor. The model's initializers come first.
  Arguments values;
  std::vector<ValueInfo> declared_inputs;
  Block main;
};

/// Checks a model, and finds out which of its values are known and which are trained.
Program compile(const Model& model);

/// Replaces the steps that spell out one of wick's operations, such as LayerNorm, with one step.
void replace_patterns(const Program& program, Block& block);

/// Calls a function for each value that a step reads, also inside its blocks.
void for_each_read(const Step& step, const std::function<void(int)>& function);

/// Throws after `most_trips` runs of loops' bodies and of branches.
Tensors interpret(const Program& program, const Tensors& inputs, int64_t most_trips);

/// Runs the steps that read only weights and constants, and makes their results constants in their place.
void fold_constant_steps(Program& program, size_t initializers);

/// Such as "axis=1, keepdims=0".
std::string describe(const std::vector<Attribute>& attributes);

void print(std::ostream& out, const Program& program);

}  // namespace wick::onnx
