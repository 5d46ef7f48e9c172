#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::nn {

class Module;

namespace detail {

struct ModuleState;
class DeepCopy;
template <class Self, class Base>
class Handle;

/// A part of each handle that says which member of a Network it is, if any.
struct Place {
  Place() = default;
  Place(const Place& other);
  Place& operator=(const Place& other);

  /// The address of this place's handle in each copy of the network. There are none if the handle is only a
  /// copy of the member.
  std::vector<void*> copies_of(const void* handle) const;

  std::weak_ptr<ModuleState> network;
  size_t index = 0;  ///< Among the network's children, or its tensors.
  /// In bytes from the network's start. The first copy that lands inside the network is the member, and sets
  /// it.
  std::optional<size_t> offset;
  void (*assign)(Module& target, const Module& source) = nullptr;  ///< For a child, by its own type.
};

/// For a scope, a module is the one that the calling thread runs. Its hooks run under none.
class Running {
 public:
  explicit Running(const Module* module, const Tensor& input = {});
  ~Running();
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;

 private:
  const Module* caller_;
};

/// A call of a module, which can be made again with other tensors. The trainer traces a model in this way.
struct Call {
  std::vector<Tensor> inputs;  ///< Its arguments' tensors, without their values.
  /// It is empty if an argument can't be kept. It passes over the module's own hooks.
  std::function<std::vector<Tensor>(Module&, const std::vector<Tensor>&)> repeat;
};

/// Whether the calling thread wants to be shown this module's calls.
bool is_watched(const Module& module);
void show_call(const Call& call);
Tensor without_values(const Tensor& tensor);

}  // namespace detail

/// Removes a hook. A hook whose handle is dropped stays.
class HookHandle {
 public:
  explicit HookHandle(std::function<void()> removal) : removal_(std::move(removal)) {}
  void remove() const { removal_(); }

 private:
  std::function<void()> removal_;
};

/// A layer or a network; derive yours from Network. It is a handle, as a tensor is: its copies share their
/// tensors, children, hooks and mode, assigning rebinds it, and deep_copy() makes another.
class Module {
 public:
  virtual ~Module();

  /// Takes the input by value, so that a layer can work in memory that its caller is done with.
  virtual Tensor forward(Tensor input) = 0;
  /// forward(), with the module's hooks around it.
  Tensor operator()(Tensor input);

  /// These see each call, and may replace the tensors that they get by reference. The first sees the call's
  /// first argument, if that is a tensor, and the second the first tensor of its arguments and of its result.
  HookHandle register_forward_pre_hook(std::function<void(Tensor& input)> hook);
  HookHandle register_forward_hook(std::function<void(const Tensor& input, Tensor& output)> hook);
  /// Sees all the tensors among a call's arguments and in its result, also inside tuples and containers.
  HookHandle register_call_hook(
      std::function<void(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs)> hook);
  /// Sees the gradients of each call that backward passes. The input's is undefined if it needs none.
  HookHandle register_backward_hook(
      std::function<void(const Tensor& input_gradient, const Tensor& output_gradient)> hook);
  bool has_hooks() const;

  /// This module's own line in a summary, such as "Linear(128, 10)". By default, its class's name.
  virtual std::string describe() const;
  /// The tree of modules, a line each.
  std::string summary() const;

  /// In order of registration, under PyTorch's keys. A shared tensor is listed once.
  std::vector<Tensor> parameters() const;
  NamedTensors named_parameters() const;
  NamedTensors named_buffers() const;

  /// Parameters and buffers, detached but not copied, with PyTorch's keys in PyTorch's order.
  NamedTensors state_dict() const;

  /// The keys that didn't match in a load that wasn't strict.
  struct Mismatch {
    std::vector<std::string> missing, unexpected;
  };

  /// Copies values in, from any device, layout or dtype. A wrapper's prefix before every key is ignored, and
  /// BatchNorm's `num_batches_tracked` may be absent, as in old files. Throws, having changed nothing, for
  /// wrong shapes and, if strict, for missing and unexpected keys.
  Mismatch load_state_dict(const NamedTensors& state, bool strict = true);

  /// Moves all tensors. An optimizer follows at its next step, but DistributedDataParallel and captured steps
  /// must be made anew.
  Module& to(Device device);

  bool training() const;
  Module& train(bool on = true);
  Module& eval() { return train(false); }
  void zero_grad() const;

  /// Calls `visit` on every module below this one, and then on this one.
  void apply(const std::function<void(Module&)>& visit);

  struct Child {
    std::string name;
    std::shared_ptr<Module> module;
  };
  const std::vector<Child>& children() const;
  /// The module under a key such as "layer1.0.conv1". Throws if there is none.
  Module& get_submodule(const std::string& key) const;

  /// This module under its own type, as in `model.get_submodule("fc").as<nn::Linear>()`. Throws if it has
  /// another.
  template <std::derived_from<Module> Layer>
  const Layer& as() const {
    if (const auto* layer = dynamic_cast<const Layer*>(this)) return *layer;
    refuse_type(typeid(Layer));
  }
  template <std::derived_from<Module> Layer>
  Layer& as() {
    return const_cast<Layer&>(std::as_const(*this).as<Layer>());
  }

 protected:
  Module();
  Module(const Module& other);
  Module& operator=(const Module& other);

  /// Makes the tensor require a gradient.
  Tensor register_parameter(std::string name, Tensor tensor);
  /// State that is saved and moved, but not trained.
  Tensor register_buffer(std::string name, Tensor tensor);
  /// These two set a member, and register whatever it holds from then on, so that `layer.weight = other`
  /// works on one copy of the module. The tensor may be undefined, and is then left out.
  template <std::derived_from<Module> Layer>
  void register_parameter(std::string name, Tensor Layer::* member, Tensor tensor) {
    register_member(std::move(name), true, static_cast<Member>(member), std::move(tensor));
  }
  template <std::derived_from<Module> Layer>
  void register_buffer(std::string name, Tensor Layer::* member, Tensor tensor) {
    register_member(std::move(name), false, static_cast<Member>(member), std::move(tensor));
  }

  template <std::derived_from<Module> Layer>
  std::shared_ptr<Layer> register_module(std::string name, Layer layer) {
    auto child = std::make_shared<Layer>(std::move(layer));
    register_module(std::move(name), child);
    return child;
  }
  void register_module(std::string name, std::shared_ptr<Module> child);
  /// Puts another child in the place of the one that has this name.
  void replace_module(const std::string& name, std::shared_ptr<Module> child);

  /// For the library's layers: the registry's own handle to a tensor, which is added at its first mention.
  Tensor& parameter_slot(std::string_view name) { return tensor_slot(name, true); }
  Tensor& buffer_slot(std::string_view name) { return tensor_slot(name, false); }

 private:
  friend struct detail::ModuleState;
  friend class detail::DeepCopy;
  friend class Parameter;
  template <class Self, class Base>
  friend class detail::Handle;
  template <class Self>
  friend class Network;

  enum class Kind : uint8_t { parameters, buffers, both };
  using Member = Tensor Module::*;

  /// A copy under the module's own type, for deep_copy(). It is null if the class doesn't provide for that.
  virtual std::shared_ptr<Module> copy_handle() const { return nullptr; }
  /// Runs the hooks around a call. That returns where its result's tensors are.
  void run_hooks(Tensor input, std::vector<Tensor> other_inputs,
                 const std::function<std::vector<Tensor*>(const Tensor& input)>& call);
  /// Tells the state where this copy of a Network lies, so that its members can be assigned together.
  void track_members(void* network, size_t bytes);

  Tensor& tensor_slot(std::string_view name, bool is_parameter);
  void register_member(std::string name, bool is_parameter, Member member, Tensor tensor);
  NamedTensors collect(Kind kind) const;
  void check_name(const std::string& name) const;
  void check_child(const std::string& name, const std::shared_ptr<Module>& child) const;
  [[noreturn]] void refuse_type(const std::type_info& wanted) const;

  std::shared_ptr<detail::ModuleState> state_;
  detail::Place place_;
};

/// Prints the tree of modules as PyTorch does.
std::ostream& operator<<(std::ostream& out, const Module& module);

}  // namespace wick::nn
