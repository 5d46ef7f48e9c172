#pragma once

#include <wick/data/formats/input_file.h>
#include <wick/tests/support/results.h>

namespace wick::data {

inline const test::Results kPyTorch{
#include <wick/tests/data/pytorch_results.inc>
};

/// A file that Python wrote, which the results hold gzipped.
inline std::string python_file(const std::string& name) {
  std::string packed;
  for (const double byte : kPyTorch[name]) packed += static_cast<char>(static_cast<int>(byte));
  InputFile file(name, packed);
  file.unpack_if_gzipped();
  std::string bytes(1 << 16, '\0');
  bytes.resize(file.read_some(bytes.data(), std::ssize(bytes)));
  file.check_end();
  return bytes;
}

}  // namespace wick::data
