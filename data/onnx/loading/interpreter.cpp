// Running a program calls each step's operator, and so wick's operations.
#include <algorithm>
#include <set>

#include <wick/core/graph/modes.h>
#include <wick/data/onnx/limits.h>
#include <wick/data/onnx/loading/context.h>
#include <wick/data/onnx/loading/program.h>
#include <wick/data/onnx/operators/types.h>
#include <wick/kernels/runtime/deferred.h>

namespace wick::onnx {
namespace {

/// For a scope, refuses any operation whose result would be too large, before it has memory.
class SizeGuard final : RecordListener {
 public:
  SizeGuard() { thread_modes.listener = this; }
  ~SizeGuard() override { thread_modes.listener = outer_; }
  SizeGuard(const SizeGuard&) = delete;
  SizeGuard& operator=(const SizeGuard&) = delete;

 private:
  void add(const Record& record) override {
    for (const Tensor& output : record.outputs) count_within_limit(output.shape());
    if (outer_ != nullptr) outer_->add(record);
  }
  void add_host_work(const char* what) override {
    if (outer_ != nullptr) outer_->add_host_work(what);
  }

  RecordListener* outer_ = thread_modes.listener;
};

ElementType type_of_result(const Call& call, size_t number, const Tensor& result) {
  if (number < call.types.size()) return call.types[number];
  const bool is_like_input =
      result.dtype() == DType::int64 && call.has(0) && call.at(0).tensor.dtype() == DType::int64;
  return is_like_input ? call.type() : element_type_of(result.dtype());
}

class Interpreter {
 public:
  Interpreter(const Program& program, int64_t most_trips)
      : values(program.values), program_(program), most_trips_(most_trips) {}

  Arguments run(const Block& block, Arguments inputs) {
    check(inputs.size() == block.inputs.size(), "its graph takes {} inputs, but gets {}", block.inputs.size(),
          inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) values[block.inputs[i]] = std::move(inputs[i]);
    for (const Step& step : block.steps) {
      run(step);
      release(step.released);
    }
    Arguments outputs = values_of(block.outputs);
    release(block.released);
    return outputs;
  }

  void run(const Step& step) {
    const auto place = [&] {
      return fmt::format("{} \"{}\"", step.op->name,
                         step.name.empty() ? program_.names[step.outputs.back()] : step.name);
    };
    std::optional<KernelScope> untraced;
    if (step.is_known) untraced.emplace();
    const SizeGuard guard;
    with_context(place, [&] { call_operator(step); });
  }

  Arguments values;

 private:
  void call_operator(const Step& step) {
    Call call{values_of(step.inputs), step.attributes, step.outputs.size(), program_.opset,
              step.is_known ? Device::cpu : program_.device};
    for (const Block& block : step.blocks) {
      const bool is_trip = step.op->name == "Loop" || step.op->name == "Scan";
      const auto run_block = [this, &block, is_trip](Arguments inputs) {
        check(!is_trip || ++trips_ <= most_trips_, "the loops are past the limit of {} trips", most_trips_);
        return run(block, std::move(inputs));
      };
      call.bodies.push_back({run_block, block.declared_outputs});
    }
    const Tensors results =
        std::visit([&](auto function) { return Tensors{function(call)}; }, step.op->function);
    check(results.size() >= step.outputs.size(), "wick doesn't support it with {} outputs",
          step.outputs.size());
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      if (step.outputs[i] >= 0)
        values[step.outputs[i]] = {results[i], type_of_result(call, i, results[i]), step.is_known};
    }
  }

  Arguments values_of(const std::vector<int>& numbers) const {
    Arguments listed;
    listed.reserve(numbers.size());
    for (const int number : numbers) listed.push_back(number < 0 ? Argument() : values[number]);
    return listed;
  }

  /// A result to which no handle is left can be fused away.
  void release(const std::vector<int>& numbers) {
    for (const int number : numbers) values[number].tensor = {};
  }

  const Program& program_;
  int64_t most_trips_, trips_ = 0;
};

}  // namespace

Tensors interpret(const Program& program, const Tensors& inputs, int64_t most_trips) {
  const ModeScope modes;
  thread_modes.runs_graph = true;
  Arguments arguments;
  for (size_t i = 0; i < inputs.size(); ++i)
    arguments.push_back({inputs[i], program.declared_inputs[i].type});
  // A caller may change a result in place, so none shares a constant's memory.
  std::set<const Storage*> constants;
  for (const Argument& value : program.values) {
    if (value.tensor.defined()) constants.insert(&storage_of(value.tensor));
  }
  Tensors outputs;
  for (const Argument& result : Interpreter(program, most_trips).run(program.main, std::move(arguments))) {
    const ValueInfo& declared = program.main.declared_outputs[outputs.size()];
    // Under autocast, floats may be narrower.
    const DType dtype = traits_of(declared.type).dtype;
    check(is_floating(dtype) ? is_floating(result.tensor.dtype())
                             : result.type == declared.type && result.tensor.dtype() == dtype,
          "its output \"{}\" is declared as {}, but comes out as {}", declared.name, name_of(declared.type),
          name_of(result.type));

    const Tensor output = result.on(program.device);
    outputs.push_back(constants.contains(&storage_of(output)) ? output.clone() : output);
  }
  finish_deferred_work();
  return outputs;
}

void fold_constant_steps(Program& program, size_t initializers) {
  Interpreter interpreter(program, kMostTrips);
  std::erase_if(program.main.steps, [&](const Step& step) {
    const auto is_constant = [&](int input) {
      return input < 0 || interpreter.values[input].tensor.defined();
    };
    if (step.op->kind == Operator::random || !step.blocks.empty() ||
        !std::ranges::all_of(step.inputs, is_constant))
      return false;
    interpreter.run(step);
    return true;
  });
  std::set<int> still_read(program.main.outputs.begin(), program.main.outputs.end());
  for (const Step& step : program.main.steps)
    for_each_read(step, [&](int value) { still_read.insert(value); });
  for (size_t number = initializers; number < program.values.size(); ++number) {
    program.values[number] = interpreter.values[number];
    if (!still_read.contains(static_cast<int>(number))) program.values[number].tensor = {};
  }
}

}  // namespace wick::onnx
