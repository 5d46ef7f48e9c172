#pragma once

#include <memory>

#include <wick/layers/module.h>

namespace wick::nn::detail {

/// Lets one of the library's layers, the final class `Self`, be assigned and deeply copied.
template <class Self, class Base = Module>
class Handle : public Base {
 public:
  using Base::Base;
  Handle() = default;               // NOLINT(bugprone-crtp-constructor-accessibility)
  Handle(const Handle&) = default;  // NOLINT(bugprone-crtp-constructor-accessibility)

  /// The layer's references can't be rebound, so it is made again in its place.
  Handle& operator=(const Handle& other) {  // NOLINT(bugprone-unhandled-self-assignment)
    Self source = static_cast<const Self&>(other);
    Module::operator=(source);
    source.place_ = this->place_;
    auto* self = static_cast<Self*>(this);
    std::destroy_at(self);
    std::construct_at(self, source);
    return *this;
  }

 private:
  std::shared_ptr<Module> copy_handle() const override {
    return std::make_shared<Self>(static_cast<const Self&>(*this));
  }
};

}  // namespace wick::nn::detail
