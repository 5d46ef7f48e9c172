// Copying and assigning modules and their members.
#include <wick/layers/module_state.h>
#include <wick/layers/network.h>

namespace wick::nn {

using detail::ModuleState;

std::optional<size_t> ModuleState::offset_of(const void* address) {
  const std::scoped_lock lock(networks_mutex);
  for (const auto& [module, bytes] : networks) {
    const size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(bytes.data());
    if (offset < bytes.size()) return offset;
  }
  return std::nullopt;
}

detail::Place::Place(const Place& other) {
  *this = other;
  if (const std::shared_ptr<void>* copy = copy_in_progress(network.lock().get()))
    network = std::static_pointer_cast<ModuleState>(*copy);
}

detail::Place& detail::Place::operator=(const Place& other) {  // NOLINT(bugprone-unhandled-self-assignment)
  network = other.network;
  index = other.index;
  offset = other.offset;
  assign = other.assign;
  if (const auto state = offset ? nullptr : network.lock()) offset = state->offset_of(this);
  return *this;
}

std::vector<void*> detail::Place::copies_of(const void* handle) const {
  const std::shared_ptr<ModuleState> state = network.lock();
  if (state == nullptr || !offset || state->offset_of(this) != offset) return {};
  const size_t start = *state->offset_of(handle);
  const std::scoped_lock lock(state->networks_mutex);
  std::vector<void*> copies;
  for (const auto& [module, bytes] : state->networks) copies.push_back(&bytes[start]);
  return copies;
}

Module::Module() : state_(std::make_shared<ModuleState>()) {}
Module::Module(const Module& other) : state_(shared_or_copied(other.state_)), place_(other.place_) {}

Module::~Module() {
  const std::scoped_lock lock(state_->networks_mutex);
  state_->networks.erase(this);
}

void Module::track_members(void* network, size_t bytes) {
  const std::scoped_lock lock(state_->networks_mutex);
  state_->networks[this] = {static_cast<std::byte*>(network), bytes};
}

// A subclass's own members are assigned after this. By then they lie in a copy of the new module, and no
// longer in one of the old, so the old one's other copies are left alone.
Module& Module::operator=(const Module& other) {
  if (this == &other) return *this;
  const std::vector<void*> copies = place_.copies_of(this);
  if (copies.empty()) place_ = other.place_;
  if (state_ == other.state_) return *this;
  const std::shared_ptr<ModuleState> old = std::exchange(state_, other.state_);
  {
    const std::scoped_lock lock(old->networks_mutex, state_->networks_mutex);
    state_->networks.insert(old->networks.extract(this));
  }
  for (void* copy : copies) {
    Module& member = *static_cast<Module*>(copy);
    if (member.state_ != state_) place_.assign(member, other);
  }
  if (!copies.empty()) place_.assign(*place_.network.lock()->children[place_.index].module, other);
  return *this;
}

Parameter::Parameter(Module& network, const std::string& name, Tensor tensor, bool is_parameter)
    : Tensor(std::move(tensor)) {
  network.check_name(name);
  if (is_parameter && defined()) requires_grad_();
  place_.network = network.state_;
  place_.index = network.state_->tensors.size();
  place_.offset = network.state_->offset_of(&place_);
  network.tensor_slot(name, is_parameter) = static_cast<const Tensor&>(*this);
}

Parameter::Parameter(const Parameter& other)
    : Tensor(detail::shared_or_copied(other)), place_(other.place_) {}

Parameter& Parameter::operator=(const Parameter& other) {
  if (this == &other) return *this;
  if (place_.copies_of(this).empty()) place_ = other.place_;
  if (!is(other)) *this = static_cast<const Tensor&>(other);
  return *this;
}

Parameter& Parameter::operator=(const Tensor& tensor) {
  Tensor::operator=(tensor);
  const std::vector<void*> copies = place_.copies_of(this);
  for (void* copy : copies) static_cast<Parameter*>(copy)->Tensor::operator=(tensor);
  if (!copies.empty()) place_.network.lock()->tensors[place_.index].tensor = tensor;
  return *this;
}

}  // namespace wick::nn
