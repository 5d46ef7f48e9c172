// wick._core's part of the torch.compile backend, whose other part is python/wick/backend.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include <wick/python/src/backend_program.h>
#include <wick/python/src/bindings.h>

namespace wick::python {
namespace {

using namespace nb::literals;

/// Shapes, and the names of dtypes.
using NamedTypes = std::vector<std::pair<Shape, std::string>>;

std::vector<aten::TensorType> types_named(const NamedTypes& named) {
  constexpr std::array dtypes{DType::float32, DType::float16, DType::bfloat16, DType::int64, DType::boolean};
  std::vector<aten::TensorType> types;
  for (const auto& [shape, name] : named) {
    const auto* dtype = std::ranges::find(dtypes, name, [](DType each) { return to_string(each); });
    check(dtype != dtypes.end(), "it works on {}", name);
    types.push_back({shape, *dtype});
  }
  return types;
}

void make_step(aten::Step* self, const std::string& name, decltype(aten::Step::constants) constants,
               decltype(aten::Step::tensors) tensors, std::vector<std::string> given,
               const NamedTypes& results) {
  const aten::Operator* op = aten::find_operator(name);
  check(op != nullptr, "wick lacks it");
  new (self) aten::Step{op, std::move(constants), std::move(tensors), std::move(given), types_named(results)};
}

/// None stands for an undefined tensor, in both directions.
Tensors tensors_from_list(const nb::list& arrays) {
  Tensors tensors;
  for (const nb::handle array : arrays) tensors.push_back(array.is_none() ? Tensor() : tensor_from(array));
  return tensors;
}

/// Does some work with the GIL released and with PyTorch's number of threads.
template <class Work>
nb::tuple compute_results(int threads, const Work& work) {
  aten::Results results;
  {
    const nb::gil_scoped_release released;
    set_num_threads(threads);
    results = work();
  }
  nb::list tensors;
  for (const Tensor& tensor : results.tensors)
    tensors.append(tensor.defined() ? nb::cast(tensor) : nb::none());
  return nb::make_tuple(tensors, results.recording);
}

}  // namespace

void bind_backend(nb::module_& module) {
  using aten::FrozenWeights, aten::Program, aten::Recording, aten::Step;

  module.def("has_operator", [](const std::string& name) { return aten::find_operator(name) != nullptr; });

  nb::class_<Step>(module, "Step")
      .def("__init__", make_step)
      .def("check",
           [](const Step& self, const NamedTypes& values) { check_step(self, types_named(values)); });

  nb::class_<FrozenWeights>(module, "FrozenWeights")
      .def("__init__", [](FrozenWeights* self, const nb::list& weights) {
        new (self) FrozenWeights(tensors_from_list(weights));
      });

  nb::class_<Recording>(module, "Recording")
      .def("differentiable", &Recording::differentiable)
      .def("reads", &Recording::reads)
      .def("backward",
           [](Recording& self, const nb::list& arrays, bool retain_graph, int threads) {
             const Tensors gradients = tensors_from_list(arrays);
             return compute_results(threads,
                                    [&] { return aten::Results{self.backward(gradients, retain_graph)}; });
           })
      .def("record_backward",
           [](Recording& self, const nb::list& arrays, const std::vector<bool>& wanted, int threads) {
             const Tensors gradients = tensors_from_list(arrays);
             return compute_results(threads, [&] { return self.record_backward(gradients, wanted); });
           });

  nb::class_<Program>(module, "Program")
      .def(nb::init<size_t, std::vector<Step>, std::vector<int>, std::vector<Shape>>())
      .def(
          "run",
          [](const Program& self, const nb::list& arrays, const std::vector<bool>& wanted, int64_t seed,
             FrozenWeights* frozen, int threads) {
            const Tensors inputs = tensors_from_list(arrays);
            return compute_results(threads, [&] { return self.run(inputs, wanted, seed, frozen); });
          },
          "inputs"_a, "wanted"_a, "seed"_a, "frozen"_a.none(), "threads"_a);
}

}  // namespace wick::python
