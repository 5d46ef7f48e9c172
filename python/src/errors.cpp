// wick's exceptions as Python's. nanobind translates the standard ones, such as std::invalid_argument.
#include <wick/apps/trainer/support/passwords.h>
#include <wick/python/src/bindings.h>

namespace wick::python {
namespace {

template <class Exception>
void translate(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Exception& error) {
    // A message may hold a file's name, which needn't be UTF-8.
    const nb::object message =
        nb::steal(PyUnicode_DecodeFSDefault(trainer::without_passwords(error.what()).c_str()));
    if (message.is_valid()) PyErr_SetObject(static_cast<PyObject*>(type), message.ptr());
  }
}

template <class Exception>
nb::handle add_exception(nb::module_& module, const std::string& name, const char* doc, nb::handle bases) {
  PyObject* type = PyErr_NewExceptionWithDoc(("wick." + name).c_str(), doc, bases.ptr(), nullptr);
  if (type == nullptr) throw nb::python_error();
  module.attr(name.c_str()) = nb::handle(type);
  nb::register_exception_translator(translate<Exception>, type);
  return type;
}

}  // namespace

void bind_errors(nb::module_& module) {
  // The translator that is registered last is tried first.
  const nb::handle error = add_exception<Error>(module, "Error", "What wick raises.", PyExc_RuntimeError);
  add_exception<OutOfMemory>(module, "OutOfMemory", "Memory ran out, on the host or on a GPU.",
                             nb::make_tuple(error, nb::handle(PyExc_MemoryError)));
}

}  // namespace wick::python
