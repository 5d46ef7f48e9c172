#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <utility>

#include <wick/layers/network.h>

namespace wick::nn {

/// Layers that are named by their positions, and that their owner calls itself. With the default type they
/// may be of any kinds, but are called with one tensor.
template <std::derived_from<Module> Layer = Module>
class ModuleList final : public Network<ModuleList<Layer>> {
 public:
  struct Iterator {
    Layer& operator*() const { return (*list)[index]; }
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;

    const ModuleList* list;
    int64_t index;
  };

  ModuleList() = default;
  /// Holds `make(0)` to `make(count - 1)`.
  template <std::invocable<int> Make>
  ModuleList(int64_t count, Make make) {
    for (int index = 0; index < count; ++index) append(make(index));
  }

  template <std::derived_from<Layer> Added>
  ModuleList& append(Added layer) {
    this->register_module(std::to_string(size()), std::move(layer));
    return *this;
  }

  int64_t size() const { return std::ssize(this->children()); }
  /// A negative index counts from the end. Assigning to the result replaces the layer.
  Layer& operator[](int64_t index) const {
    if (index < -size() || index >= size())
      throw Error("ModuleList: there is no layer " + std::to_string(index) + " among " +
                  std::to_string(size()));
    return static_cast<Layer&>(*this->children()[index < 0 ? index + size() : index].module);
  }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }
};

template <class Make>
ModuleList(int64_t, Make) -> ModuleList<std::invoke_result_t<Make, int>>;

}  // namespace wick::nn
