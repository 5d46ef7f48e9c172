#include <algorithm>
#include <cmath>
#include <numeric>

#include <wick/core/graph/modes.h>
#include <wick/data/onnx/limits.h>
#include <wick/data/onnx/operators/call.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

template <class Element>
std::vector<Element> elements_on_host(const Argument& argument, DType dtype) {
  check(argument.tensor.numel() <= kMostListed, "a list of {} numbers is past the limit of {}",
        argument.tensor.numel(), kMostListed);
  std::optional<KernelScope> untraced;
  if (argument.is_known) untraced.emplace();
  const Tensor host = argument.tensor.detach().to(dtype).contiguous().to(Device::cpu);
  const Element* first = address_of<Element>(host);
  return {first, first + host.numel()};
}

void check_one_element(const Tensor& tensor) {
  check(tensor.numel() == 1, "an input must be one number, but has the shape {}", tensor.shape());
}

template <class Type>
std::optional<Type> attribute_as(const Call& call, const char* name, const char* kind) {
  const Attribute* found = call.find(name);
  if (found == nullptr) return std::nullopt;
  check(std::holds_alternative<Type>(found->value), "the attribute {} must be {}", name, kind);
  return std::get<Type>(found->value);
}

}  // namespace

Shape Argument::read_ints() const {
  check(!is_floating(tensor.dtype()), "an input must hold integers, but is {}", tensor.dtype());
  return elements_on_host<int64_t>(*this, DType::int64);
}

std::vector<double> Argument::read_floats() const {
  const std::vector<float> floats = elements_on_host<float>(*this, DType::float32);
  return {floats.begin(), floats.end()};
}

int64_t Argument::read_int() const {
  check_one_element(tensor);
  return read_ints()[0];
}

double Argument::read_float() const {
  check_one_element(tensor);
  return read_floats()[0];
}

Operand Argument::number() const {
  if (is_floating(tensor.dtype())) return read_float();
  return tensor.dtype() == DType::boolean ? Operand(read_int() != 0) : Operand(read_int());
}

Tensor Argument::on(Device device) const {
  if (tensor.device() == device) return tensor;
  // Unlike a copy from the host, filling can be captured.
  return is_one_number() ? filled(tensor.shape(), number(), {tensor.dtype(), device}) : tensor.to(device);
}

const Argument& Call::at(size_t input) const {
  check(has(input), "its input {} is missing", input);
  return inputs[input];
}

Operand Call::operand(size_t input) const {
  const Argument& argument = at(input);
  return argument.is_known && argument.tensor.dim() == 0 ? argument.number() : Operand((*this)[input]);
}

Shape Call::list(const char* attribute, size_t input) const {
  return has(input) ? at(input).read_ints() : get_ints(attribute);
}

const Attribute* Call::find(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

int64_t Call::get_int(const char* name, std::optional<int64_t> fallback) const {
  const std::optional<int64_t> given = attribute_as<int64_t>(*this, name, "an integer");
  check(given || fallback, "its attribute {} is missing", name);
  return given ? *given : *fallback;
}

double Call::get_float(const char* name, double fallback) const {
  const std::optional<float> given = attribute_as<float>(*this, name, "a float");
  return given ? *given : fallback;
}

Shape Call::get_ints(const char* name, const Shape& fallback) const {
  return attribute_as<Shape>(*this, name, "a list of integers").value_or(fallback);
}

std::string Call::get_text(const char* name, const std::string& fallback) const {
  return attribute_as<std::string>(*this, name, "text").value_or(fallback);
}

std::string_view Call::get_choice(const char* name, std::initializer_list<std::string_view> choices) const {
  const std::string given = get_text(name, std::string(*choices.begin()));
  const auto* found = std::ranges::find(choices, given);
  check(found != choices.end(), "wick doesn't support {}=\"{}\"", name, given);
  return *found;
}

int Call::get_axis(std::optional<int64_t> fallback) const {
  return wrap_axis(get_int("axis", fallback), at(0).tensor.dim());
}

Tensor Call::run_parts() const { return bodies[0].run({})[0].tensor; }

int wrap_axis(int64_t axis, int dims) {
  check(axis >= -dims && axis < dims, "the axis {} is out of range for {} dimensions", axis, dims);
  return static_cast<int>(axis < 0 ? axis + dims : axis);
}

std::vector<int> wrap_axes(const Shape& axes, int dims) {
  std::vector<int> wrapped;
  std::vector<bool> is_taken(dims);
  for (const int64_t axis : axes) {
    wrapped.push_back(wrap_axis(axis, dims));
    check(!is_taken[wrapped.back()], "the axis {} is given twice", axis);
    is_taken[wrapped.back()] = true;
  }
  return wrapped;
}

std::vector<int> every_axis(int dims) {
  std::vector<int> axes(dims);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

int64_t checked_size(const char* what, int64_t size, int64_t least) {
  check(size >= least && size <= kMostElements, "{} must lie from {} to {}, but is {}", what, least,
        kMostElements, size);
  return size;
}

Tensor places_along(int64_t count, int dim, int dims, Device device) {
  Shape shape(dims, 1);
  shape[dim] = count;
  return Tensor::arange(count, {DType::int64, device}).view(shape);
}

Tensor filled(const Shape& shape, const Operand& number, const TensorOptions& options) {
  if (options.dtype != DType::int64 || std::fabs(number.number) < 0x1p53)
    return Tensor::full(shape, number.number, options);
  return Tensor::zeros(shape, options) + number;
}

}  // namespace wick::onnx
