#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <utility>

#include <wick/core/ops/functional.h>
#include <wick/layers/network.h>

namespace wick::nn {

/// Layers applied in order.
class Sequential final : public Network<Sequential> {
 public:
  /// A layer, with or without a name. As in PyTorch, one without is named by its position.
  struct Entry {
    template <std::derived_from<Module> Layer>
    Entry(Layer layer) : Entry("", std::move(layer)) {}  // NOLINT(google-explicit-constructor)
    template <std::derived_from<Module> Layer>
    Entry(std::string key, Layer layer) : Entry(std::move(key), std::make_shared<Layer>(std::move(layer))) {}
    Entry(std::string key, std::shared_ptr<Module> layer) : name(std::move(key)), module(std::move(layer)) {}

    std::string name;
    std::shared_ptr<Module> module;
  };

  Sequential() = default;
  /// As for any type, `Sequential{other}` is a copy, which shares its layers. To nest a lone Sequential, name
  /// it: `{{"0", other}}`.
  Sequential(std::initializer_list<Entry> entries);

  Sequential& append(Entry entry);
  /// Puts a layer in the place of the one with its name, as in `replace({"fc", nn::Linear(512, 2)})`.
  Sequential& replace(Entry entry);

  /// For a tensor that one of its Lambda layers uses. deep_copy() needs it captured as a Parameter.
  using Module::register_parameter;
  using Network::parameter;

  using Module::operator();
  Tensor forward(Tensor input) override;
};

}  // namespace wick::nn
