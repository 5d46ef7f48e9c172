#include <cmath>

#include <wick/data/formats/state_dict.h>
#include <wick/data/safetensors.h>
#include <wick/data/weights.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

Tensor convert_weights(const std::string& path, const NamedTensor& named, DType dtype) {
  const Tensor original = named.tensor.detach().to(Device::cpu);
  Tensor converted = original.to(dtype);
  if (converted.is(original)) return converted;
  const std::vector<double> before = original.to_vector();
  const std::vector<double> after = converted.to_vector();
  for (size_t index = 0; index < before.size(); ++index) {
    check(std::isfinite(after[index]) || !std::isfinite(before[index]),
          "cannot write {}: the tensor \"{}\" holds {}, which is too large for {}", path, named.name,
          before[index], dtype);
  }
  return converted;
}

}  // namespace

TensorFile load_weights(const std::string& path) {
  InputFile file(path);
  const std::string start = file.first_bytes();
  if (starts_as_state_dict(start)) return {read_state_dict(std::move(file))};
  check(!start.starts_with("././@PaxHeader"),
        "{} is a tar archive, as the first PyTorch wrote; load it there and save it again", path);
  return load_safetensors(path);
}

void save_weights(const std::string& path, const NamedTensors& tensors, const WeightsOptions& options) {
  const bool is_state_dict = path.ends_with(".pt") || path.ends_with(".pth") || path.ends_with(".bin");
  check(is_state_dict || path.ends_with(".safetensors"),
        "cannot write {}: its name must end in .safetensors, .pt, .pth or .bin", path);
  NamedTensors saved = tensors;
  if (options.dtype) {
    check(is_floating(*options.dtype), "cannot write {}: weights can't be converted to {}", path,
          *options.dtype);
    for (NamedTensor& named : saved) {
      if (named.tensor.defined() && is_floating(named.tensor.dtype()))
        named.tensor = convert_weights(path, named, *options.dtype);
    }
  }
  if (is_state_dict) return write_state_dict(path, saved);
  save_safetensors(path, saved, options.metadata);
}

}  // namespace wick::data
