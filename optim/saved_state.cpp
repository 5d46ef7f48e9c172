#include <algorithm>
#include <bit>
#include <unordered_map>

#include <wick/core/autograd.h>
#include <wick/kernels/runtime/check.h>
#include <wick/optim/saved_state.h>

namespace wick::optim {
namespace {

Tensor find_tensor(const NamedTensors& state, std::string_view name) {
  const auto found =
      std::find_if(state.begin(), state.end(), [&](auto& entry) { return entry.name == name; });
  return found == state.end() ? Tensor() : found->tensor;
}

}  // namespace

std::unordered_map<std::string_view, Tensor> by_name(const NamedTensors& state) {
  std::unordered_map<std::string_view, Tensor> tensors;
  for (const auto& [name, tensor] : state) tensors.emplace(name, tensor);
  return tensors;
}

Tensor pack_count(int64_t count) {
  Tensor tensor = Tensor::empty({}, {.dtype = DType::int64});
  *tensor.data<int64_t>() = count;
  return tensor;
}

Tensor pack_double(double value) { return pack_count(std::bit_cast<int64_t>(value)); }

int64_t read_count(const NamedTensors& saved, std::string_view name) {
  return *find_tensor(saved, name).to(Device::cpu).data<int64_t>();
}

double read_double(const NamedTensors& saved, std::string_view name) {
  return std::bit_cast<double>(read_count(saved, name));
}

NamedTensors completed(NamedTensors saved, const NamedTensors& own, std::string_view prefix) {
  for (const NamedTensor& entry : own) {
    if (entry.name.starts_with(prefix) && !find_tensor(saved, entry.name).defined()) saved.push_back(entry);
  }
  return saved;
}

void check_state(std::string_view owner, const NamedTensors& own, const NamedTensors& saved) {
  auto sources = by_name(saved);
  for (const auto& [name, tensor] : own) {
    const Tensor& source = sources[name];
    check(source.defined(), "{}: the saved state has no {}", owner, name);
    const bool is_stored_mask = source.dtype() == DType::uint8 && tensor.dtype() == DType::boolean;
    check(source.shape() == tensor.shape() && (source.dtype() == tensor.dtype() || is_stored_mask),
          "{}: the saved {} is {} {}, but {} {} is needed", owner, name, source.dtype(), source.shape(),
          tensor.dtype(), tensor.shape());
  }
  const auto expected = by_name(own);
  for (const auto& entry : saved) {
    check(expected.contains(entry.name), "{}: the saved state has an unexpected {}", owner, entry.name);
  }
}

void copy_state(const NamedTensors& own, const NamedTensors& saved) {
  const NoGrad no_grad;
  auto sources = by_name(saved);
  for (const auto& [name, tensor] : own) tensor.copy_(sources[name]);
}

}  // namespace wick::optim
