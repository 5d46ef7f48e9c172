#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <wick/data/formats/input_file.h>

namespace wick::data {

constexpr int64_t kCifarSide = 32;
constexpr int64_t kCifarImageBytes = 3 * kCifarSide * kCifarSide;

/// One file of CIFAR-10 or CIFAR-100, in the binary version or the Python one.
class CifarBatch {
 public:
  /// Recognizes the version by the content, and checks the sizes.
  CifarBatch(InputFile file, int64_t classes);

  int64_t size() const { return size_; }

  /// Reads the first `count` samples, with their pixels channels-last. Call it once.
  void read(int64_t count, uint8_t* pixels, int64_t* labels);

 private:
  void parse_pickle();
  int64_t record_bytes() const;

  InputFile file_;
  int64_t classes_, size_ = 0;
  std::string planes_;  ///< These two hold the Python version, which can't be read piecemeal.
  std::vector<int64_t> labels_;
};

}  // namespace wick::data
