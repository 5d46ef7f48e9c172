#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::nn {

/// A layer or a network. A subclass registers its tensors and children in its constructor, keeps the handles
/// that it gets back, and defines forward(). A copy of a module shares them.
class Module {
 public:
  virtual ~Module() = default;

  /// Takes the input by value, so that a layer can work in memory that its caller is done with.
  virtual Tensor forward(Tensor input) = 0;
  Tensor operator()(Tensor input) { return forward(std::move(input)); }

  /// This module's own line in a summary, such as "Linear(128, 10)".
  virtual std::string describe() const { return "Module"; }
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

  /// Copies values in, from any device, layout or dtype. A `module.` before every key is ignored, and
  /// BatchNorm's `num_batches_tracked` may be absent, as in old files. Throws, having changed nothing, with a
  /// list of all wrong shapes and, if strict, all missing and unexpected keys.
  Mismatch load_state_dict(const NamedTensors& state, bool strict = true);

  /// Moves all tensors. Do this before making an optimizer or DistributedDataParallel.
  Module& to(Device device);

  bool training() const { return training_; }
  Module& train(bool on = true);
  Module& eval() { return train(false); }
  void zero_grad() const;

  /// Calls `visit` on this module and every one below it.
  void apply(const std::function<void(Module&)>& visit);

  struct Child {
    std::string name;
    std::shared_ptr<Module> module;
  };
  const std::vector<Child>& children() const { return children_; }

 protected:
  Module() = default;
  Module(const Module&) = default;
  Module(Module&&) = default;
  Module& operator=(const Module&) = default;
  Module& operator=(Module&&) = default;

  /// Makes the tensor require a gradient.
  Tensor register_parameter(std::string name, Tensor tensor);
  /// State that is saved and moved, but not trained.
  Tensor register_buffer(std::string name, Tensor tensor);

  template <std::derived_from<Module> Layer>
  std::shared_ptr<Layer> register_module(std::string name, Layer layer) {
    auto child = std::make_shared<Layer>(std::move(layer));
    register_module(std::move(name), child);
    return child;
  }
  void register_module(std::string name, std::shared_ptr<Module> child);

 private:
  enum class Kind : uint8_t { parameters, buffers, both };
  NamedTensors collect(Kind kind) const;
  void check_name(const std::string& name) const;

  NamedTensors parameters_, buffers_;
  std::vector<Child> children_;
  bool training_ = true;
};

}  // namespace wick::nn
