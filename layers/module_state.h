#pragma once

// What is behind a Module, and what layers/ and the trainer need of it beyond the public interface.

#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <span>

#include <wick/layers/module.h>

namespace wick::nn::detail {

/// What all copies of a module share.
struct ModuleState {
  struct Registered {
    std::string name;
    bool is_parameter;
    Tensor tensor;  ///< Unless there is a member.
    Tensor Module::* member = nullptr;
  };
  /// Each has one of the three functions.
  struct Hook {
    std::function<void(Tensor&)> before;
    std::function<void(const std::vector<Tensor>&, std::vector<Tensor>&)> after;
    std::function<void(const Tensor&, const Tensor&)> backward;
  };
  using Set = std::set<std::weak_ptr<ModuleState>, std::owner_less<>>;

  static const std::shared_ptr<ModuleState>& of(const Module& module) { return module.state_; }

  /// How far from its start the address lies in one of the `networks`, if it does.
  std::optional<size_t> offset_of(const void* address);

  std::deque<Registered> tensors;  ///< A deque, since layers keep references to its elements.
  std::vector<Module::Child> children;
  std::map<int64_t, Hook> hooks;
  int64_t hooks_added = 0;
  bool training = true;
  bool loaded = false;  ///< Whether load_state_dict() has given it weights.
  /// If deep_copy() made it, all the modules that were copied then.
  std::shared_ptr<const Set> originals;

  /// The bytes of each living copy, if the module is a Network. Any thread may make or destroy a copy.
  std::map<const Module*, std::span<std::byte>> networks;
  std::mutex networks_mutex;
};

/// These two return their argument, or inside deep_copy() its one copy.
std::shared_ptr<ModuleState> shared_or_copied(const std::shared_ptr<ModuleState>& state);
Tensor shared_or_copied(const Tensor& tensor);

/// If it is set, it is told of each call of a module on this thread, and of the module that makes the call.
using CallObserver = std::function<void(const Module& module, const Module* caller, const Tensor& input)>;
const CallObserver*& call_observer();

/// For a scope, a function is shown each call of one module on this thread.
class CallWatch {
 public:
  CallWatch(const Module& module, std::function<void(const Call&)> see);
  ~CallWatch();
  CallWatch(const CallWatch&) = delete;
  CallWatch& operator=(const CallWatch&) = delete;

 private:
  friend bool is_watched(const Module& module);
  friend void show_call(const Call& call);

  const ModuleState* watched_;
  std::function<void(const Call&)> see_;
  const CallWatch* outer_;
};

}  // namespace wick::nn::detail
