#include <wick/config.h>
#include <wick/python/src/bindings.h>

NB_MODULE(_core, module) {
  using namespace wick::python;
  bind_errors(module);
  module.attr("version") = WICK_VERSION;
  bind_predictor(module);
  bind_tensor(module);
  bind_backend(module);
}
