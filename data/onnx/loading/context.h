#pragma once

#include <wick/kernels/runtime/check.h>

namespace wick::onnx {

/// Does some work. If that throws an Error, its message gets the text that `place()` returns in front.
template <class Place, class Work>
auto with_context(const Place& place, const Work& work) {
  try {
    return work();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    fail("{}: {}", place(), error.what());
  }
}

}  // namespace wick::onnx
