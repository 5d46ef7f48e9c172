#pragma once

#include <memory>
#include <utility>

namespace wick::nn {
namespace detail {

/// While the calling thread is inside deep_copy(), the place for an object's copy, which is empty until that
/// is made. At other times it is null.
std::shared_ptr<void>* copy_in_progress(const void* original);

}  // namespace detail

/// A member of a module that all the module's copies share, and that deep_copy() copies. It is read and
/// changed like a pointer's target, as in `nn::Shared<double> rate{0.1}` and `*rate /= 2`.
template <class Value>
class Shared {
 public:
  explicit Shared(Value value = {}) : value_(std::make_shared<Value>(std::move(value))) {}
  Shared(const Shared& other) : value_(other.value_) {
    std::shared_ptr<void>* copy = detail::copy_in_progress(value_.get());
    if (copy == nullptr) return;
    if (*copy == nullptr) *copy = std::make_shared<Value>(*value_);
    value_ = std::static_pointer_cast<Value>(*copy);
    *detail::copy_in_progress(value_.get()) = value_;  // A copy of the copy shares it.
  }
  Shared& operator=(const Shared&) = default;

  Value& operator*() const { return *value_; }
  Value* operator->() const { return value_.get(); }

 private:
  std::shared_ptr<Value> value_;
};

}  // namespace wick::nn
