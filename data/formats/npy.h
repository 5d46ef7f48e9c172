// NumPy's files: .npy for one array, and .npz for a zip of them.
#pragma once

#include <string>
#include <vector>

#include <wick/core/tensor.h>
#include <wick/data/formats/input_file.h>

namespace wick::data {

struct NpyHeader {
  std::string type;  ///< Such as "<f4".
  bool is_in_fortran_order;
  Shape shape;
};

/// Reads what follows an array's first four bytes, up to its elements.
NpyHeader read_npy_header(InputFile& file);

struct NamedArray {
  std::string name;
  Tensor tensor;
  /// NumPy's name for the type in the file. Integers that wick lacks are held as int64, and float64 as
  /// float32.
  std::string type;
};

/// Reads an .npz file, compressed or not, of up to 16 GiB. The array of an .npy file is named "arr_0".
std::vector<NamedArray> read_arrays(const std::string& path);

/// Replaces an .npz file atomically. NumPy has no bfloat16, so that becomes float32.
void write_npz(const std::string& path, const std::vector<NamedArray>& arrays);

}  // namespace wick::data
