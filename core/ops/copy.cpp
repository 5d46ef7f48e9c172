// Copying and converting tensors.

#include <array>

#include <wick/core/graph/modes.h>
#include <wick/core/ops/copy.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/copy/copy.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>

namespace wick {
namespace {

/// The address just past a tensor's last element.
const char* end_of(const Tensor& tensor) {
  int64_t last = 0;
  for (int dim = 0; dim < tensor.dim(); ++dim) last += (tensor.shape()[dim] - 1) * tensor.strides()[dim];
  return tensor.data<char>() + (last + 1) * size_of(tensor.dtype());
}

bool overlap(const Tensor& a, const Tensor& b) {
  if (a.device() != b.device() || a.numel() == 0 || b.numel() == 0) return false;
  return std::less{}(a.data<const char>(), end_of(b)) && std::less{}(b.data<const char>(), end_of(a));
}

bool coincide(const Tensor& a, const Tensor& b) {
  return a.data() == b.data() && a.dtype() == b.dtype() && a.shape() == b.shape() &&
         a.strides() == b.strides();
}

/// Only dense bytes cross between devices, so either side may need a copy of its own.
void copy_across(const Tensor& target, const Tensor& source) {
  TensorOptions options = target.options();
  const bool direct = target.is_contiguous(options.layout) && target.shape() == source.shape();
  const Tensor landing = direct ? target : Tensor::empty(source.shape(), options);
  const Tensor leaving = source.detach().to(options.dtype).contiguous(options.layout);
  copy_bytes(landing.data(), landing.device(), leaving.data(), leaving.device(), leaving.nbytes());
  if (!direct) target.copy_(landing);
}

void note_crossing(const Tensor& source, Device device) {
  if (source.device() != device && !thread_modes.traces)
    note_host_work("copies a tensor between the host and the GPU, as item() does");
}

/// Overwrites its first input with its second.
struct CopyInto {
  static constexpr const char* name = "copy_";

  static bool changes(size_t input) { return input == 0; }
  static Tensors describe(const Tensors& inputs) {
    check_change(name, inputs[0]);
    if (inputs[1].shape() != inputs[0].shape()) broadcast_strides(name, inputs[1], inputs[0].shape());
    note_crossing(inputs[1], inputs[0].device());
    return {};
  }
  static Tensors new_values(Tensors inputs) { return {std::move(inputs[1])}; }
  static void compute(const Record& record) {
    const Tensor& target = record.inputs[0];
    Tensor values = apart_from(target, record.inputs[1]);
    if (target.dtype() == DType::boolean && values.dtype() != DType::boolean) values = values.ne(0);
    if (values.device() != target.device()) return copy_across(target, values);
    if (coincide(target, values)) return;
    const std::array operands{target.strides(), broadcast_strides(name, values, target.shape())};
    kernels::run(target.device(), kernels::Copy{.indexer = {target.shape(), operands},
                                                .from = values.dtype(),
                                                .to = target.dtype(),
                                                .input = values.data(),
                                                .output = target.data()});
  }
};

}  // namespace

void check_change(const char* operation, const Tensor& target) {
  for (int dim = 0; dim < target.dim(); ++dim) {
    check(target.strides()[dim] != 0 || target.shape()[dim] <= 1 || target.numel() == 0,
          "{}: elements of the expanded tensor {} share memory; clone() it first", operation, target.shape());
  }
}

Tensor apart_from(const Tensor& target, const Tensor& source) {
  return source.defined() && overlap(target, source) && !coincide(target, source) ? source.clone() : source;
}

void ops::Copy::list(Attributes& attributes) {
  if (dtype) attributes("dtype", *dtype);
  if (device) attributes("device", *device);
  attributes("channels_last", layout == Layout::channels_last);
}

Tensor ops::Copy::describe(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  if (layout) return x.is_contiguous(*layout) ? x : planned(x.shape(), {x.dtype(), x.device(), *layout});
  if (device == x.device()) return x;
  note_crossing(x, device.value_or(x.device()));
  return planned_in_order_of(inputs, x.shape(), dtype.value_or(x.dtype()), device.value_or(x.device()));
}

bool ops::Copy::may_wait(const Record& record) const {
  return dtype && is_floating(*dtype) && is_worth_deferring(record.outputs[0]);
}

autograd::Backward ops::Copy::derivative(const Record& record) {
  return [home = record.inputs[0].device()](Tensor gradient, autograd::Gradients& inputs) {
    inputs.add(0, gradient.device() == home ? std::move(gradient) : gradient.to(home));
  };
}

const Tensor& Tensor::copy_(const Tensor& source) const {
  issue(CopyInto{}, {*this, source});
  return *this;
}

Tensor Tensor::clone() const { return call(ops::Copy{"clone"}, *this); }

Tensor Tensor::to(Device device) const {
  return device == this->device() ? *this : call(ops::Copy{.name = "to", .device = device}, *this);
}

Tensor Tensor::to(DType dtype) const {
  return dtype == this->dtype() ? *this : call(ops::Copy{"to", dtype}, *this);
}

Tensor Tensor::contiguous(Layout layout) const {
  // A trace must hear of it even so, since the tensor may not be dense at other sizes.
  if (is_contiguous(layout) && !thread_modes.traces) return *this;
  return call(ops::Copy{.name = "contiguous", .layout = layout}, *this);
}

}  // namespace wick
