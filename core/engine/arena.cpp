#include <algorithm>
#include <unordered_set>

#include <wick/core/engine/arena.h>
#include <wick/core/engine/node.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick {
namespace {

autograd::Leaf& leaf_of(const Tensor& parameter) {
  return autograd::leaf_of("packing parameters", parameter);
}

/// A slice with a storage of its own, so that changing one parameter doesn't count as changing all.
Tensor slice_for(const Tensor& parameter, const Tensor& flat, int64_t offset) {
  return Tensor::wrap(flat.data<float>() + offset, parameter.shape(), leaf_of(parameter).options,
                      TensorImpl::of(flat).storage);
}

/// Whether a parameter is all of its storage, in the order of its gradient. Wrapped memory never counts,
/// since its owner must see the updates.
bool fills_storage(const Tensor& parameter) {
  const Storage& storage = *TensorImpl::of(parameter).storage;
  return !storage.arena && storage.buffer.data() != nullptr && storage.bytes == parameter.nbytes() &&
         parameter.is_contiguous(leaf_of(parameter).options.layout);
}

}  // namespace

void Arena::pack(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> unpacked;
  std::unordered_set<const TensorImpl*> seen;
  int64_t total = 0;
  for (const Tensor& parameter : parameters) {
    check(parameter.dtype() == DType::float32, "parameters must be float32, but the one of shape {} is {}",
          parameter.shape(), parameter.dtype());
    check_same_device("packing parameters", parameters.front(), parameter);
    if (leaf_of(parameter).arena || !seen.insert(&TensorImpl::of(parameter)).second) continue;
    unpacked.push_back(parameter);
    total += round_up(parameter.numel(), kAlignment);
  }
  if (unpacked.empty()) return;

  const NoGrad no_grad;
  auto arena = std::make_shared<Arena>();
  arena->values_ = Tensor::zeros({total}, {.device = unpacked.front().device()});
  arena->gradients_ = Tensor::zeros({total}, {.device = unpacked.front().device()});
  for (const Tensor& parameter : unpacked) {
    total -= round_up(parameter.numel(), kAlignment);
    const Tensor values = slice_for(parameter, arena->values_, total).copy_(parameter);
    const Tensor gradient = slice_for(parameter, arena->gradients_, total);
    autograd::Leaf& leaf = leaf_of(parameter);
    if (leaf.filled) gradient.copy_(leaf.gradient);
    leaf.gradient = gradient;
    leaf.arena = arena;
    leaf.arena_offset = total;
    // An expanded parameter has no memory in which its elements could come to differ.
    if (std::ranges::count(parameter.strides(), 0) > 0) take_memory(parameter, values.clone());
    if (parameter.numel() == 0 || !fills_storage(parameter)) continue;
    move_storage(parameter, values);
    arena->moved_.push_back(parameter.detach());
  }
}

Arena::Place Arena::place_of(const Tensor& parameter) {
  const auto& node = TensorImpl::of(parameter).node;
  return node && node->leaf ? Place{node->leaf->arena, node->leaf->arena_offset} : Place{};
}

Tensor Arena::values_of(const Tensor& parameter) {
  const Place place = place_of(parameter);
  return slice_for(parameter, place.arena->values_, place.offset);
}

void Arena::ensure_gradient(const Tensor& parameter) {
  autograd::Leaf& leaf = leaf_of(parameter);
  if (!leaf.filled) leaf.gradient.zero_();
  leaf.filled = true;
}

std::unordered_map<int64_t, uint64_t> Arena::versions() const {
  std::unordered_map<int64_t, uint64_t> versions;
  for (const Tensor& view : moved_)
    versions[address_of<float>(view) - address_of<float>(values_)] = TensorImpl::of(view).storage->version;
  return versions;
}

}  // namespace wick
