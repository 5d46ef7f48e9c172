#include <algorithm>
#include <cmath>

#include <wick/core/shape.h>
#include <wick/data/lazy_samples.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick::data {
namespace {

/// The sizes of one row of the batch.
Shape padded_shape(const std::vector<Sample>& samples, const Padding& padding) {
  const Shape& first = tensor_named(samples.front(), padding.name).shape();
  check(padding.dims.empty() || !first.empty(), "\"{}\" is one number, which can't be padded", padding.name);
  check(padding.multiple >= 1, "\"{}\" can't be padded to a multiple of {}", padding.name, padding.multiple);
  std::vector<bool> may_differ(first.size());
  for (const int dim : padding.dims)
    may_differ[wrap_dim("padding", dim, static_cast<int>(first.size()))] = true;
  Shape shape = first;
  for (const Sample& sample : samples) {
    const Shape& own = tensor_named(sample, padding.name).shape();
    check(own.size() == first.size(), "\"{}\" is {} in one sample and {} in another", padding.name, first,
          own);
    for (size_t dim = 0; dim < own.size(); ++dim) {
      check(may_differ[dim] || own[dim] == first[dim],
            "\"{}\" is {} in one sample and {} in another; give it a padding along dimension {}",
            padding.name, first, own, dim);
      if (may_differ[dim]) shape[dim] = std::max(shape[dim], round_up(own[dim], padding.multiple));
    }
  }
  return shape;
}

Tensor stacked(const std::vector<Sample>& samples, const Padding& padding) {
  Shape shape = padded_shape(samples, padding);
  shape.insert(shape.begin(), std::ssize(samples));
  // Images keep their order in memory, so a transformed one stays channels-last.
  const Tensor& first = tensor_named(samples.front(), padding.name);
  const TensorOptions options{.dtype = first.dtype(), .layout = first.unsqueeze(0).options().layout};
  Tensor batch = padding.dims.empty() ? Tensor::empty(shape, options)
                                      : filled(padding.name, shape, padding.value, options);
  for (int64_t row = 0; row < batch.size(0); ++row) {
    const Tensor& tensor = tensor_named(samples[row], padding.name);
    Tensor part = batch[row];
    for (const int dim : padding.dims) part = part.slice(dim, 0, tensor.size(dim));
    part.copy_(tensor);
  }
  return batch;
}

Tensor lengths_of(const std::vector<Sample>& samples, const Padding& padding) {
  std::vector<double> lengths;
  for (const Sample& sample : samples) {
    for (const int dim : padding.dims)
      lengths.push_back(static_cast<double>(tensor_named(sample, padding.name).size(dim)));
  }
  Shape shape = {std::ssize(samples)};
  if (padding.dims.size() > 1) shape.push_back(std::ssize(padding.dims));
  return Tensor::from(lengths, shape, {.dtype = DType::int64});
}

}  // namespace

const Tensor& tensor_named(const Sample& sample, std::string_view name) {
  const auto found = std::ranges::find(sample, name, &NamedTensor::name);
  if (found != sample.end()) return found->tensor;
  std::string names;
  for (const NamedTensor& each : sample) names += (names.empty() ? "" : ", ") + each.name;
  fail("there is no \"{}\", only {}", name, names);
}

Tensor filled(const std::string& name, const Shape& shape, double value, const TensorOptions& options) {
  const DType dtype = options.dtype;
  const double most = dtype == DType::int64 ? 0x1p62 : dtype == DType::uint8 ? 255 : 1;
  check(is_floating(dtype) ||
            (value == std::floor(value) && value <= most && value >= (dtype == DType::int64 ? -most : 0)),
        "\"{}\" is {}, which can't be filled with {}", name, dtype, value);
  return Tensor::full(shape, value, options);
}

NamedTensors collate(const std::vector<Sample>& samples, const std::vector<Padding>& padding) {
  check(!samples.empty(), "collate: there are no samples");
  NamedTensors batch;
  for (const NamedTensor& each : samples.front()) {
    const auto found = std::ranges::find(padding, each.name, &Padding::name);
    batch.push_back(
        {each.name,
         stacked(samples, found != padding.end() ? *found : Padding{.name = each.name, .dims = {}})});
  }
  for (const Padding& each : padding) {
    check(!each.dims.empty(), "the padding of \"{}\" names no dimension", each.name);
    batch.push_back({each.name + "_lengths", lengths_of(samples, each)});
  }
  return batch;
}

}  // namespace wick::data
