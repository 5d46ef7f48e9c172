#include <wick/python/src/bindings.h>

NB_MODULE(_core, module) {
  using namespace wick::python;
  bind_errors(module);
  bind_tensor(module);
  bind_backend(module);
}
