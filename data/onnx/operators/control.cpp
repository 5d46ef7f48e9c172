// Branches and loops. The host decides each, so gradients follow the way that was taken.
#include <algorithm>

#include <wick/core/graph/modes.h>
#include <wick/data/onnx/operators/table.h>
#include <wick/data/onnx/operators/types.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

Tensors as_results(Call& c, const Arguments& values) {
  Tensors results;
  for (const Argument& value : values) {
    results.push_back(value.on(c.device));
    c.types.push_back(value.type);
  }
  return results;
}

Tensors branch(Call& c) {
  check(c.bodies.size() == 2, "it needs two branches");
  return as_results(c, c.bodies[c.at(0).read_int() != 0 ? 1 : 0].run({}));
}

/// The values that a loop carries from trip to trip, and those that it collects.
class Trips {
 public:
  /// The carried values are the inputs from `first` on. Before theirs, the body has `skipped` other outputs.
  Trips(Call& c, size_t first, size_t count, size_t skipped) : call_(c), skipped_(skipped) {
    check(c.bodies.size() == 1 && c.bodies[0].outputs.size() >= skipped + count,
          "it needs a body with an output for each value that it carries");
    for (size_t i = 0; i < count; ++i) carried_.push_back(c.at(first + i));
    collected_.resize(c.bodies[0].outputs.size() - skipped - count);
  }

  /// Runs the body on the carried values, with others before and after them. Returns all its outputs.
  Arguments run(Arguments before, const Arguments& after) {
    before.insert(before.end(), carried_.begin(), carried_.end());
    before.insert(before.end(), after.begin(), after.end());
    Arguments outputs = call_.bodies[0].run(std::move(before));
    auto next = outputs.begin() + static_cast<ptrdiff_t>(skipped_);
    for (Argument& value : carried_) value = *next++;
    for (Tensors& values : collected_) values.push_back((next++)->on(call_.device));
    last_ = outputs;
    return outputs;
  }

  Tensors results(const Shape& are_reversed = {}) {
    Arguments all = carried_;
    for (size_t i = 0; i < collected_.size(); ++i) {
      const size_t output = skipped_ + all.size();
      if (i < are_reversed.size() && are_reversed[i] != 0) std::ranges::reverse(collected_[i]);
      all.push_back(last_.empty() ? of_no_trips(call_.bodies[0].outputs[output])
                                  : Argument{stack(collected_[i]), last_[output].type});
    }
    return as_results(call_, all);
  }

 private:
  Argument of_no_trips(const ValueInfo& declared) const {
    Shape shape{0};
    for (const Dimension& dim : declared.shape.value_or(std::vector<Dimension>()))
      shape.push_back(std::max<int64_t>(dim.size, 0));
    return {Tensor::empty(shape, {traits_of(declared.type).dtype, call_.device}), declared.type};
  }

  Call& call_;
  size_t skipped_;
  Arguments carried_, last_;
  std::vector<Tensors> collected_;
};

Argument known_scalar(int64_t number, DType dtype) {
  const KernelScope untraced;
  return {Tensor::full({}, static_cast<double>(number), {dtype}), element_type_of(dtype), true};
}

Tensors loop(Call& c) {
  Trips trips(c, 2, std::max<size_t>(c.inputs.size(), 2) - 2, 1);
  const int64_t most = c.has(0) ? c.at(0).read_int() : INT64_MAX;
  bool goes_on = !c.has(1) || c.at(1).read_int() != 0;
  for (int64_t trip = 0; goes_on && trip < most; ++trip) {
    const Arguments outputs =
        trips.run({known_scalar(trip, DType::int64), known_scalar(1, DType::boolean)}, {});
    // Without a condition, the standard ignores the body's. Other runtimes don't, so that is refused.
    goes_on = outputs[0].read_int() != 0;
    check(goes_on || c.has(1) || trip + 1 == most, "its body ends it, though it has no condition");
  }
  return trips.results();
}

Tensors scan(Call& c) {
  const int64_t scanned = c.get_int("num_scan_inputs");
  check(c.opset >= 9, "wick doesn't support it before opset 9");
  check(scanned > 0 && scanned <= std::ssize(c.inputs), "it can't scan {} of {} inputs", scanned,
        c.inputs.size());
  for (const char* name : {"scan_input_axes", "scan_output_axes"})
    check(c.get_ints(name) == Shape(c.get_ints(name).size()), "wick doesn't support {} other than 0", name);
  const size_t carried = c.inputs.size() - scanned;
  Shape are_reversed = c.get_ints("scan_input_directions");
  are_reversed.resize(scanned);
  Trips trips(c, 0, carried, 0);
  const int64_t count = c.at(carried).tensor.size(0);
  for (int64_t trip = 0; trip < count; ++trip) {
    Arguments slices;
    for (size_t input = carried; input < c.inputs.size(); ++input) {
      check(c[input].size(0) == count, "the inputs that it scans differ in length");
      slices.push_back(
          {c[input][are_reversed[input - carried] != 0 ? count - 1 - trip : trip], c.type(input)});
    }
    trips.run({}, slices);
  }
  return trips.results(c.get_ints("scan_output_directions"));
}

}  // namespace

Operators control_operators() {
  return {
      {"If", "h", "else_branch then_branch", branch},
      {"Loop", "hht*", "body", loop},
      {"Scan", "t*",
       "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
       scan},
  };
}

}  // namespace wick::onnx
