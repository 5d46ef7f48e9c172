#include <algorithm>
#include <map>

#include <wick/core/engine/arena.h>
#include <wick/core/engine/weight_cast.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/constants.h>
#include <wick/kernels/runtime/context.h>

namespace wick {
namespace {

struct ArenaCast {
  Tensor values;
  std::unordered_map<int64_t, uint64_t> versions;  ///< Of the parameters, when it was made.
};

auto& casts() { return context().state<std::map<std::pair<std::shared_ptr<Arena>, DType>, ArenaCast>>(); }

}  // namespace

Tensor cast_weight(const Tensor& weight, DType dtype) {
  if (dtype != weight.dtype() && weight.dim() <= 4 && Constants::hold(weight.data())) {
    Constants::Key key{static_cast<int>(dtype), weight.dim(), weight.strides().front(),
                       weight.strides().back()};
    std::ranges::copy(weight.shape(), key.begin() + 4);
    return *Constants::derive(weight.data(), key, [&] {
      Tensor cast = weight.detach().to(dtype);
      Constants::current()->add(cast.data(), cast.nbytes());
      synchronize(cast.device());  // Other threads' streams will read it.
      return cast;
    });
  }
  if (weight.device() == Device::cpu || dtype == weight.dtype()) return weight.detach().to(dtype);
  const Arena::Place place = Arena::place_of(weight);
  if (!place.arena || place.values() != weight.data() || weight.numel() == 0)
    return weight.detach().to(dtype);

  const auto& [arena, offset] = place;
  ArenaCast& cast = casts()[{arena, dtype}];
  // A new copy takes new memory, since a graph that hasn't run backward yet may hold the old one.
  if (!cast.values.defined() || cast.versions.at(offset) != TensorImpl::of(weight).storage->version)
    cast = {arena->values().to(dtype), arena->versions()};
  return restrided(cast.values, weight.shape(), weight.strides(), offset);
}

void forget_weight_casts() { casts().clear(); }

}  // namespace wick
