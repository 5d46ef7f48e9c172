#pragma once

// oneDNN 2.6 and 3.x behind one interface.

#include <oneapi/dnnl/dnnl.hpp>

#include <initializer_list>
#include <vector>

#include <wick/kernels/runtime/dtype.h>

namespace wick::kernels::onednn {

using Layout = dnnl::memory::desc;

inline dnnl::memory::data_type type_of(DType dtype) {
  return dtype == DType::bfloat16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

/// The calling thread's engine.
const dnnl::engine& engine();

/// Attributes of a primitive whose scratchpad is ours to supply, and which may add to its destination.
dnnl::primitive_attr attributes(bool accumulate = false);

/// Chooses an implementation. `hint` is a backward primitive's forward one, and otherwise nothing.
template <class Primitive, class... Hint>
auto describer(const dnnl::primitive_attr& attributes, const Hint&... hint) {
  return [=](const auto&... arguments) {
    using Description = typename Primitive::primitive_desc;
#if DNNL_VERSION_MAJOR < 3
    return Description(typename Primitive::desc(arguments...), attributes, engine(), hint...);
#else
    return Description(engine(), arguments..., hint..., attributes);
#endif
  };
}

/// A primitive that is ready to run on any addresses.
class Call {
 public:
  template <class Description>
  Call(const Description& description, std::initializer_list<int> roles)
      : Call(dnnl::primitive(description.get()), description, roles) {}

  /// Converts between layouts and types.
  static Call reorder(const Layout& from, const Layout& to, bool accumulate = false);

  /// Takes an address for each of the constructor's roles, such as DNNL_ARG_SRC, in their order.
  void operator()(std::initializer_list<const void*> addresses) const;

 private:
  Call(dnnl::primitive primitive, const dnnl::primitive_desc_base& description,
       std::initializer_list<int> roles);

  dnnl::primitive primitive_;
  std::vector<dnnl::memory> memories_;  // The roles', then the scratchpad.
  std::vector<dnnl_exec_arg_t> arguments_;
  size_t scratchpad_bytes_;
};

}  // namespace wick::kernels::onednn
