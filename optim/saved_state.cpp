#include <algorithm>
#include <bit>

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

void check_state(std::string_view owner, const NamedTensors& own, const NamedTensors& saved) {
  for (const auto& [name, tensor] : own) {
    const Tensor source = find_tensor(saved, name);
    check(source.defined(), "{}: the saved state has no {}", owner, name);
    check(source.shape() == tensor.shape() && source.dtype() == tensor.dtype(),
          "{}: the saved {} is {} {}, but {} {} is needed", owner, name, source.dtype(), source.shape(),
          tensor.dtype(), tensor.shape());
  }
  for (const auto& entry : saved) {
    check(find_tensor(own, entry.name).defined(), "{}: the saved state has an unexpected {}", owner,
          entry.name);
  }
}

void copy_state(const NamedTensors& own, const NamedTensors& saved) {
  const NoGrad no_grad;
  for (const auto& [name, tensor] : own) tensor.copy_(find_tensor(saved, name));
}

}  // namespace wick::optim
