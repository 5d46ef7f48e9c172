// Tensors that are made from no other's values.
#include <cmath>
#include <string_view>

#include <wick/core/generator.h>
#include <wick/core/graph/modes.h>
#include <wick/core/graph/record.h>
#include <wick/core/shape.h>
#include <wick/kernels/generate/generate.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/deferred.h>
#include <wick/kernels/runtime/run.h>

namespace wick {
namespace {

/// With an input, it takes that one's shape, dtype, device and order in memory.
struct Full {
  const char* name;
  std::optional<double> value;  ///< Without one, the memory is left as it is.
  Shape shape;
  TensorOptions options;

  void list(Attributes& attributes) {
    if (value) attributes("value", *value);
    if (name == std::string_view("full_like")) return;
    attributes("shape", shape)("dtype", options.dtype)("device", options.device)(
        "channels_last", options.layout == Layout::channels_last);
  }
  Tensor describe(const Tensors& like) const {
    return like.empty() ? planned(shape, options) : planned_like(like[0], like[0].dtype());
  }
  void compute(const Record& record) const {
    const Tensor& result = record.result();
    if (value == 0 && !std::signbit(*value) && result.device() == Device::cpu)
      return zero_bytes(result.data(), Device::cpu, result.nbytes());
    if (value) result.fill_(*value);
  }
};

struct Sequence {
  static constexpr const char* name = "arange";
  int64_t count;
  double start, step;
  TensorOptions options;

  void list(Attributes& attributes) {
    attributes("count", count)("start", start)("step", step)("dtype", options.dtype)("device",
                                                                                     options.device);
  }
  Tensor describe(const Tensors& /*inputs*/) const { return planned({count}, options); }
  void compute(const Record& record) const {
    const Tensor values =
        Tensor::empty({count}, {is_floating(options.dtype) ? DType::float32 : DType::int64, options.device});
    kernels::run(options.device, kernels::Sequence{values.dtype(), count, start, step, values.data()});
    record.set_result(values);
  }
};

/// Random numbers that are counted rather than streamed.
struct Noise {
  const char* name;
  bool normal;
  kernels::DropoutMask mask;

  Tensor describe(const Tensors& like) const {
    check_floating(name, like[0]);
    return planned(like[0].shape(), like[0].options());
  }
  static bool draws() { return true; }
  void compute(const Record& record) const {
    const Tensor& like = record.inputs[0];
    const Tensor noise = Tensor::empty(like.shape(), {.device = like.device()});
    const int digits = like.dtype() == DType::float16 ? 11 : 8;
    kernels::run(like.device(), kernels::Noise{.samples = like.dim() == 0 ? 1 : like.size(0),
                                               .counts = mask,
                                               .normal = normal,
                                               .bits = normal || like.dtype() == DType::float32 ? 24 : digits,
                                               .output = noise.data<float>()});
    record.set_result(noise);
  }
};

Tensor as_leaf(Tensor tensor, const TensorOptions& options) {
  if (options.requires_grad) tensor.requires_grad_();
  return tensor;
}

}  // namespace

kernels::DropoutMask with_next_call(kernels::DropoutMask mask, const Shape& shape) {
  for (size_t dim = 1; dim < shape.size(); ++dim) mask.sample_size *= shape[dim];
  const Generator& random = generator();
  mask.seed = random.seed.take(0);
  mask.call = random.calls.take(1);
  mask.rank = random.rank;
  mask.ranks = random.ranks;
  return mask;
}

Tensor Tensor::empty(const Shape& shape, const TensorOptions& options) {
  // Unless a graph needs to hear of it, there is nothing to order with other operations.
  if (thread_modes.traces) return as_leaf(call(Full{"empty", {}, shape, options}), options);
  Tensor tensor = planned(shape, options);
  try {
    allocate(tensor);
  } catch (const OutOfMemory&) {
    finish_deferred_work();  // That may free the operands.
    allocate(tensor);
  }
  return as_leaf(std::move(tensor), options);
}

Tensor Tensor::full(const Shape& shape, double value, const TensorOptions& options) {
  return as_leaf(call(Full{"full", value, shape, options}), options);
}

Tensor Tensor::zeros(const Shape& shape, const TensorOptions& options) { return full(shape, 0, options); }
Tensor Tensor::ones(const Shape& shape, const TensorOptions& options) { return full(shape, 1, options); }
Tensor Tensor::zeros_like(const Tensor& other) { return call(Full{"full_like", 0}, other); }
Tensor Tensor::ones_like(const Tensor& other) { return call(Full{"full_like", 1}, other); }
Tensor Tensor::rand_like(const Tensor& other) { return call(Noise{"rand_like", false}, other); }
Tensor Tensor::randn_like(const Tensor& other) { return call(Noise{"randn_like", true}, other); }

Tensor Tensor::arange(double start, double end, double step, const TensorOptions& options) {
  const double count = (end - start) / step;
  check(count >= 0 && count < 0x1p62, "arange: steps of {} don't lead from {} to {}", step, start, end);
  return as_leaf(call(Sequence{static_cast<int64_t>(std::ceil(count)), start, step, options}), options);
}

Tensor Tensor::linspace(double start, double end, int64_t steps, const TensorOptions& options) {
  check(steps >= 0, "linspace: the number of steps can't be negative, but is {}", steps);
  Tensor values =
      call(Sequence{steps, start, steps > 1 ? (end - start) / static_cast<double>(steps - 1) : 0, options});
  if (steps > 1) values[-1].fill_(end);  // Rounding mustn't move it.
  return as_leaf(std::move(values), options);
}

Tensor Tensor::eye(int64_t rows, int64_t columns, const TensorOptions& options) {
  if (columns == -1) columns = rows;
  Tensor matrix = zeros({rows, columns}, options);
  matrix.detach().flatten().slice(0, 0, std::min(rows, columns) * (columns + 1), columns + 1).fill_(1);
  return matrix;
}

}  // namespace wick
