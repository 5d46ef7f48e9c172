// wick's exceptions as Python's. nanobind translates the standard ones, such as std::invalid_argument.
#include <wick/python/src/bindings.h>

namespace wick::python {

void bind_errors(nb::module_& module) {
  // The translator that is registered last is tried first.
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<OutOfMemory> out_of_memory(module, "OutOfMemory",
                                                 nb::make_tuple(error, nb::handle(PyExc_MemoryError)));
}

}  // namespace wick::python
