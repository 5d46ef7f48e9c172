// A deep copy is an ordinary copy, during which the handles' copy constructors copy what they would otherwise
// share. So it reaches members and captures, which the registry doesn't know. A plain Tensor or a shared_ptr
// can't take part. Copying one raises the count of handles to the original, which is how it is found.
#include <unordered_map>

#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/deep_copy.h>
#include <wick/layers/layers.h>
#include <wick/layers/module_state.h>

namespace wick::nn {
namespace detail {

class DeepCopy {
 public:
  DeepCopy() : outer_(std::exchange(current, this)) {}
  ~DeepCopy() { current = outer_; }
  DeepCopy(const DeepCopy&) = delete;
  DeepCopy& operator=(const DeepCopy&) = delete;

  std::shared_ptr<Module> copy_module(const Module& module) {
    std::shared_ptr<Module> copy = module.copy_handle();
    const Module* made = copy.get();
    if (made != nullptr && typeid(*made) == typeid(module)) return copy;
    refuse(
        fmt::format("{} can't be copied; derive its class from nn::Network of that class, keep it copyable, "
                    "and "
                    "hold its layers and tensors as members from child() and parameter()",
                    module.describe()));
    return nullptr;
  }

  std::shared_ptr<ModuleState> copy_state(const std::shared_ptr<ModuleState>& state) {
    if (const auto& made = copies[state.get()]) return std::static_pointer_cast<ModuleState>(made);
    count_handles(*state, "");
    const auto copy = std::make_shared<ModuleState>();
    copies[state.get()] = copies[copy.get()] = copy;
    originals_->insert(state);
    copy->originals = originals_;
    copy->training = state->training;
    copy->loaded = state->loaded;
    for (const auto& [name, is_parameter, tensor, member] : state->tensors) {
      if (member != nullptr) refuse_tensor(name);
      copy->tensors.push_back({name, is_parameter, shared_or_copied(tensor)});
    }
    for (const auto& [name, child] : state->children) copy->children.push_back({name, copy_module(*child)});
    copy->hooks = state->hooks;
    copy->hooks_added = state->hooks_added;
    return copy;
  }

  void check_independent() {
    for (const auto& [object, counted] : counts_) {
      if (object.use_count() <= counted.handles) continue;
      if (counted.is_tensor) refuse_tensor(counted.key);
      refuse(
          fmt::format("the copy would share the layer \"{}\", which is held by a std::shared_ptr; hold it by "
                      "value, as child() returns it, or in an nn::ModuleList",
                      counted.key));
    }
    check(problem_.empty(), "deep_copy: {}", problem_);
  }

  /// The first problem is thrown at the end, since a copy constructor may be noexcept.
  void refuse(const std::string& problem) {
    if (problem_.empty()) problem_ = problem;
  }

  static inline thread_local DeepCopy* current = nullptr;
  /// By the original's address. A copy stands for itself too, so that copying it again shares it.
  std::unordered_map<const void*, std::shared_ptr<void>> copies;

 private:
  struct Counted {
    std::string key;
    bool is_tensor;
    int64_t handles;
  };

  void refuse_tensor(const std::string& key) {
    refuse(fmt::format(
        "the copy would share \"{}\", which a module or a function holds as a plain Tensor; hold it as "
        "the nn::Parameter that parameter() or buffer() returns, or hold its layer by value",
        key));
  }

  /// A count that was taken earlier stays.
  void count_handles(const ModuleState& state, const std::string& prefix) {
    for (const auto& entry : state.tensors) {
      const auto& tensor = TensorImpl::shared(entry.tensor);
      counts_.try_emplace(tensor, Counted{prefix + entry.name, true, tensor.use_count()});
    }
    for (const auto& [name, child] : state.children) {
      counts_.try_emplace(child, Counted{prefix + name, false, child.use_count()});
      count_handles(*child->state_, prefix + name + '.');
    }
  }

  DeepCopy* outer_;
  std::string problem_;
  std::map<std::weak_ptr<void>, Counted, std::owner_less<>> counts_;
  std::shared_ptr<ModuleState::Set> originals_ = std::make_shared<ModuleState::Set>();
};

std::shared_ptr<void>* copy_in_progress(const void* original) {
  return DeepCopy::current == nullptr ? nullptr : &DeepCopy::current->copies[original];
}

std::shared_ptr<ModuleState> shared_or_copied(const std::shared_ptr<ModuleState>& state) {
  return DeepCopy::current == nullptr ? state : DeepCopy::current->copy_state(state);
}

Tensor shared_or_copied(const Tensor& tensor) {
  std::shared_ptr<void>* copy = copy_in_progress(TensorImpl::shared(tensor).get());
  if (copy == nullptr || !tensor.defined()) return tensor;
  if (*copy == nullptr) {
    const Tensor clone = tensor.detach().clone();
    // A tensor without a node was never frozen, so it is trained once it is found among the parameters.
    if (tensor.is_leaf() && TensorImpl::of(tensor).node) clone.requires_grad_(tensor.requires_grad());
    *copy = *copy_in_progress(TensorImpl::shared(clone).get()) = TensorImpl::shared(clone);
  }
  return TensorImpl::handle_to(std::static_pointer_cast<TensorImpl>(*copy));
}

std::shared_ptr<Module> deep_copy(const Module& model) {
  DeepCopy copying;
  std::shared_ptr<Module> copy = copying.copy_module(model);
  copying.check_independent();
  return copy;
}

}  // namespace detail

std::shared_ptr<Module> Lambda::copy_handle() const {
  if (has_references_)
    detail::DeepCopy::current->refuse("the Lambda \"" + description_ +
                                      "\" captures by reference; capture by value");
  return std::make_shared<Lambda>(*this);
}

std::shared_ptr<Module> deep_copy(const std::shared_ptr<Module>& model) {
  check(model != nullptr, "deep_copy: the model is null");
  return detail::deep_copy(*model);
}

}  // namespace wick::nn
