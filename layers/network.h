#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <wick/layers/module.h>
#include <wick/layers/shared.h>

namespace wick::nn {

/// A tensor that a Network has registered. Assigning to such a member changes it in all copies of the
/// network.
class Parameter : public Tensor {
 public:
  Parameter() = default;
  Parameter(const Parameter& other);
  Parameter& operator=(const Parameter& other);
  Parameter& operator=(const Tensor& tensor);

 private:
  template <class Self>
  friend class Network;
  Parameter(Module& network, const std::string& name, Tensor tensor, bool is_parameter);

  detail::Place place_;
};

namespace detail {

/// Visits the defined tensors in a value, and in its optionals, tuples and containers.
template <class Value, class Visit>
void each_tensor(Value& value, const Visit& visit) {
  using Plain = std::remove_const_t<Value>;
  if constexpr (std::invocable<Visit, Value&>) {
    if (value.defined()) visit(value);
  } else if constexpr (requires { value.has_value() && &*value; }) {
    if (value) each_tensor(*value, visit);
  } else if constexpr (std::ranges::forward_range<Value>) {
    if constexpr (!std::same_as<std::ranges::range_value_t<Value>, Plain>) {  // A path's elements are paths.
      for (auto&& element : value) each_tensor(element, visit);
    }
  } else if constexpr (requires {
                         std::tuple_size<Plain>::value;
                         std::get<0>(value);
                       }) {
    std::apply([&](auto&... elements) { (each_tensor(elements, visit), ...); }, value);
  }
}

/// Whether an argument of a call is a plain value, whose copy may outlive the call.
template <class Value>
inline constexpr bool kCanBeKept = std::is_arithmetic_v<Value> || std::is_enum_v<Value> ||
                                   std::same_as<Value, Tensor> || std::same_as<Value, std::string>;
template <class Value>
inline constexpr bool kCanBeKept<std::optional<Value>> = kCanBeKept<Value>;
template <class Value>
inline constexpr bool kCanBeKept<std::vector<Value>> = kCanBeKept<Value>;

/// Assigning to a copy of a Parameter would change its network.
template <class Value>
using Kept = std::conditional_t<std::same_as<Value, Parameter>, Tensor, Value>;

/// Calls a network's forward() with other tensors among its arguments, and returns those of its result.
template <class Self, class... Arguments>
std::vector<Tensor> forward_with(Self& network, std::tuple<Arguments...> arguments,
                                 const std::vector<Tensor>& inputs) {
  size_t next = 0;
  each_tensor(arguments, [&](Tensor& tensor) { tensor = inputs[next++]; });
  const auto run = [&](Arguments&... each) { return network.forward(each...); };
  std::vector<Tensor> outputs;
  if constexpr (!std::is_void_v<decltype(std::apply(run, arguments))>) {
    auto result = std::apply(run, arguments);
    each_tensor(result, [&](Tensor& tensor) { outputs.push_back(tensor); });
  }
  return outputs;
}

template <class Self, class... Arguments>
Call kept_call([[maybe_unused]] const Arguments&... arguments) {
  Call call;
  if constexpr (sizeof...(Arguments) > 0 && (kCanBeKept<Kept<Arguments>> && ...)) {
    if constexpr (requires(Self& network, Kept<Arguments>&... kept) { network.forward(kept...); }) {
      std::tuple<Kept<Arguments>...> kept{arguments...};
      each_tensor(kept, [&](Tensor& tensor) { call.inputs.push_back(tensor = without_values(tensor)); });
      call.repeat = [kept](Module& module, const std::vector<Tensor>& inputs) {
        return forward_with(module.as<Self>(), kept, inputs);
      };
    }
  }
  return call;
}

// A network's forward() hides this one on purpose. as<Self>() refuses a class that names another as Self.
// NOLINTBEGIN(bugprone-crtp-constructor-accessibility)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverloaded-virtual"

/// Passes a call of a network that is known only as a Module on to its own forward().
template <class Self>
class CallableAsModule : public Module {
 public:
  Tensor forward(Tensor input) override {
    if constexpr (requires(Self& self) {
                    { self.forward(std::move(input)) } -> std::convertible_to<Tensor>;
                  }) {
      return as<Self>().forward(std::move(input));
    } else {
      throw Error(describe() +
                  " has no forward() from one tensor to another; call it under its own type, which a "
                  "trainer::TaskFor gets and as<>() gives");
    }
  }
};

/// Hides that function, so that a network without a forward() of its own doesn't seem to have one.
template <class Self>
struct WithoutForward : CallableAsModule<Self> {
  void forward(WithoutForward*, WithoutForward*) = delete;
};

#pragma GCC diagnostic pop

}  // namespace detail

/// The base of a module of your own, whose forward() may take and return anything.
///
///     struct Block : nn::Network<Block> {
///       nn::Linear layer = child("layer", nn::Linear(8, 8));
///       nn::Parameter gain = parameter("gain", Tensor::ones({8}));
///       Tensor forward(const Tensor& x, double rate) { return x + rate * gain * layer(x); }
///     };
///
/// Copies share the members from child(), parameter() and buffer(), even if one is assigned later, and those
/// that are Shared. Each copy has its other members to itself.
///
/// A forward() whose only parameter is a Tensor by value must return a Tensor; for another result, take a
/// `const Tensor&`. Calling forward() directly skips the hooks. Putting a network into another, or into the
/// trainer, copies it.
template <class Self>
class Network : public detail::WithoutForward<Self> {
 public:
  /// forward(), with the module's hooks around it.
  template <class... Arguments>
  auto operator()(Arguments&&... arguments) {
    if (detail::is_watched(*this)) detail::show_call(detail::kept_call<Self>(arguments...));
    return call_with_hooks(
        {}, [&](const Tensor&) { return as_self().forward(std::forward<Arguments>(arguments)...); },
        arguments...);
  }
  template <class... Rest>
    requires requires(Self& network, Rest&&... rest) {
      network.forward(Tensor(), std::forward<Rest>(rest)...);
    }
  auto operator()(Tensor input, Rest&&... rest) {
    if (detail::is_watched(*this)) detail::show_call(detail::kept_call<Self>(input, rest...));
    const auto run = [&](Tensor first) {
      return as_self().forward(std::move(first), std::forward<Rest>(rest)...);
    };
    return call_with_hooks(std::move(input), run, rest...);
  }

 protected:
  Network() { track_copy(); }
  Network(const Network& other) : detail::WithoutForward<Self>(other) { track_copy(); }
  Network& operator=(const Network&) = default;

  /// Registers a layer under a name, which becomes a part of its keys. Keep the result as a member.
  template <std::derived_from<Module> Layer>
  Layer child(std::string name, Layer layer) {
    this->register_module(std::move(name), layer);
    detail::Place& place = static_cast<Module&>(layer).place_ = {};
    place.network = this->state_;
    place.index = this->children().size() - 1;
    if constexpr (std::is_copy_assignable_v<Layer>)
      place.assign = [](Module& target, const Module& source) { target.as<Layer>() = source.as<Layer>(); };
    return layer;
  }
  /// These register a tensor that is trained, and one that is only saved and moved. Either may be undefined,
  /// and is then left out.
  Parameter parameter(const std::string& name, Tensor tensor) {
    return {*this, name, std::move(tensor), true};
  }
  Parameter buffer(const std::string& name, Tensor tensor) { return {*this, name, std::move(tensor), false}; }

 private:
  // The constructors take this address before the object is a Self.
  __attribute__((no_sanitize("vptr"))) void track_copy() {
    this->track_members(static_cast<Self*>(this), sizeof(Self));
  }
  Self& as_self() { return this->template as<Self>(); }

  std::shared_ptr<Module> copy_handle() const override {
    if constexpr (std::copy_constructible<Self>) return std::make_shared<Self>(this->template as<Self>());
    return nullptr;
  }

  template <class Run, class... Others>
  auto call_with_hooks(Tensor input, const Run& run, const Others&... others) {
    const detail::Running running(this, input);
    if (!this->has_hooks()) return run(std::move(input));
    using Result = decltype(run(input));
    std::optional<std::conditional_t<std::is_void_v<Result>, bool, Result>> result;
    std::vector<Tensor> inputs;
    (detail::each_tensor(others, [&](const Tensor& tensor) { inputs.push_back(tensor); }), ...);
    this->run_hooks(std::move(input), std::move(inputs), [&](const Tensor& hooked) {
      std::vector<Tensor*> outputs;
      if constexpr (std::is_void_v<Result>) {
        run(hooked);
      } else {
        detail::each_tensor(result.emplace(run(hooked)), [&](Tensor& tensor) { outputs.push_back(&tensor); });
      }
      return outputs;
    });
    if constexpr (!std::is_void_v<Result>) return std::move(*result);
  }
};
// NOLINTEND(bugprone-crtp-constructor-accessibility)

}  // namespace wick::nn
