// What wick.Model calls. All work happens without the GIL.
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <stdexcept>

#include <wick/apps/trainer/store/predictor.h>
#include <wick/core/tensor_impl.h>
#include <wick/layers/models/unet.h>
#include <wick/python/src/bindings.h>

namespace wick::python {
namespace {

using namespace nb::literals;

using Pixels = nb::ndarray<const uint8_t, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
using Picture = std::variant<Pixels, std::filesystem::path>;

/// Sets the number of threads for a scope. OpenMP's setting is also that of other libraries, such as PyTorch.
class ThreadCountGuard {
 public:
  explicit ThreadCountGuard(int count) { set_num_threads(count); }
  ~ThreadCountGuard() { set_num_threads(earlier_); }
  ThreadCountGuard(const ThreadCountGuard&) = delete;
  ThreadCountGuard& operator=(const ThreadCountGuard&) = delete;

 private:
  int earlier_ = num_threads();
};

/// Another thread downloads and reads them, so that this one can heed Ctrl-C.
trainer::Weights read_weights(const std::string& source, bool offline) {
  std::atomic<bool> cancelled = false;
  auto weights = std::async(std::launch::async, [&] {
    return trainer::Weights(source, {.offline = offline, .cancelled = &cancelled});
  });
  while (weights.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    const nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() == 0) continue;
    cancelled = true;
    throw nb::python_error();
  }
  return weights.get();
}

class BoundPredictor {
 public:
  /// OpenMP's own choice of threads doesn't know of a container's quota.
  BoundPredictor(const std::filesystem::path& source, const std::string& device, std::optional<int> threads,
                 bool offline)
      : threads_(threads.value_or(std::min(num_threads(), available_cores()))), predictor_([&] {
          const ThreadCountGuard guard(threads_);
          const Device chosen = trainer::device_named(device);
          return trainer::Predictor(read_weights(source, offline), chosen);
        }()) {}

  const trainer::Predictor* operator->() const { return &predictor_; }

  /// Each input comes with NumPy's name for the type that the user gave. The results are on a GPU if an
  /// input is.
  std::vector<Tensor> run(const std::vector<std::pair<Tensor, std::string>>& given) const {
    const ThreadCountGuard guard(threads_);
    Device home = Device::cpu;
    std::vector<Tensor> inputs;
    for (const auto& [tensor, type] : given) {
      const GraphPort& port = predictor_.inputs().at(inputs.size());
      trainer::check_shape_for(port, tensor.shape());
      if (tensor.device() == Device::cuda) home = Device::cuda;
      inputs.push_back(trainer::converted_for(port, tensor, type).to(predictor_.device()));
    }
    std::vector<Tensor> outputs = predictor_.run(inputs);
    for (Tensor& output : outputs) {
      if (home == Device::cpu && output.dtype() == DType::bfloat16) output = output.to(DType::float32);
      output = output.to(home);
      // The user may write to it, so it must be neither a weight, an input nor another output.
      if (!is_only_handle(output)) output = output.clone();
    }
    // The inputs' owners may reuse their memory as soon as this returns.
    synchronize(predictor_.device());
    return outputs;
  }

  Tensor logits(const std::vector<Picture>& pictures) const {
    const ThreadCountGuard guard(threads_);
    return logits_and_sizes(pictures).first.to(Device::cpu);
  }

  /// A tensor for each picture: its scores, or its mask.
  std::vector<Tensor> predict(const std::vector<Picture>& pictures) const {
    const ThreadCountGuard guard(threads_);
    const auto [logits, sizes] = logits_and_sizes(pictures);
    if (!predictor_.pictures().segments) return predictor_.pictures().scores(logits).to(Device::cpu).unbind();
    std::vector<Tensor> masks;
    for (const auto& [height, width] : sizes) {
      const Tensor mask = models::predicted_mask(logits[std::ssize(masks)], height, width);
      masks.push_back(mask.to(DType::uint8).to(Device::cpu));
    }
    return masks;
  }

 private:
  using Sizes = std::vector<std::pair<int, int>>;

  data::Image image_of(const Picture& picture) const {
    if (const auto* path = std::get_if<std::filesystem::path>(&picture))
      return data::read_image_for(predictor_.pictures().framing, *path);
    const auto& pixels = std::get<Pixels>(picture);
    if (pixels.size() == 0 || pixels.size() > INT32_MAX || pixels.shape(2) > 4) {
      throw std::invalid_argument(
          "a picture's array is [height, width] or [height, width, 1 to 4 channels], of 1 byte to 2 GiB");
    }
    const auto size = [&](size_t dim) { return static_cast<int>(pixels.shape(dim)); };
    return {size(0), size(1), size(2), {pixels.data(), pixels.data() + pixels.size()}};
  }

  /// The sizes are each picture's height and width.
  std::pair<Tensor, Sizes> logits_and_sizes(const std::vector<Picture>& pictures) const {
    Sizes sizes(pictures.size());
    const auto read = [&](int64_t index) {
      data::Image image = image_of(pictures[index]);
      sizes[index] = {image.height, image.width};
      return image;
    };
    Tensor logits = predictor_.logits(read, std::ssize(pictures));
    return {std::move(logits), std::move(sizes)};
  }

  int threads_;
  trainer::Predictor predictor_;
};

}  // namespace

void bind_predictor(nb::module_& module) {
  nb::class_<GraphPort>(module, "Port", "One of a model's inputs or outputs.")
      .def_ro("name", &GraphPort::name)
      .def_ro("dtype", &GraphPort::declared_type, "NumPy's name for it.")
      .def_prop_ro(
          "shape",
          [](const GraphPort& self) { return self.has_shape ? std::optional(self.shape) : std::nullopt; },
          "A size that may vary is -1. It is None if the model doesn't tell the rank.")
      .def("__repr__", [](const GraphPort& self) { return self.name + ": " + self.type(); });

  const nb::call_guard<nb::gil_scoped_release> without_gil;
  nb::class_<BoundPredictor>(module, "Predictor")
      .def(nb::init<const std::filesystem::path&, const std::string&, std::optional<int>, bool>(), "source"_a,
           "device"_a, "threads"_a.none(), "offline"_a, without_gil)
      .def_prop_ro("inputs", [](const BoundPredictor& self) { return self->inputs(); })
      .def_prop_ro("outputs", [](const BoundPredictor& self) { return self->outputs(); })
      .def_prop_ro("classes",
                   [](const BoundPredictor& self) {
                     return self->takes_pictures() ? self->pictures().classes : std::vector<std::string>();
                   })
      .def_prop_ro("segments", [](const BoundPredictor& self) { return self->pictures().segments; })
      .def("run", &BoundPredictor::run, "inputs"_a, without_gil)
      .def("logits", &BoundPredictor::logits, "pictures"_a, without_gil)
      .def("predict", &BoundPredictor::predict, "pictures"_a, without_gil);
}

}  // namespace wick::python
