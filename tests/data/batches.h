#pragma once

#include <numeric>
#include <vector>

#include <wick/data/checksum.h>
#include <wick/data/loader.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/seeded.h>

namespace wick::data {

/// 0, 1, 2, ...
inline Tensor indices(int64_t count) {
  Tensor numbers = Tensor::empty({count}, {.dtype = DType::int64});
  std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + count, 0);
  return numbers;
}

/// Seeded images, each labelled with its index.
inline Dataset numbered(const Shape& shape) {
  const auto pixels = test::seeded_values(test::element_count(shape), 1, 0, 256);
  return {Tensor::from(pixels, shape, {.dtype = DType::uint8}), indices(shape[0])};
}

/// The CRC-32 of each image's elements.
inline std::vector<double> fingerprints(const Tensor& images) {
  const Tensor plain = images.to(Device::cpu).contiguous();
  std::vector<double> result(plain.size(0));
  for (int64_t i = 0; i < plain.size(0); ++i) {
    result[i] = checksum(std::string_view(plain[i].data<char>(), plain[i].nbytes()));
  }
  return result;
}

/// Shuffles, and augments in every way.
inline LoaderOptions busy(Device device, int64_t batch_size, int rank = 0, int ranks = 1) {
  return {.sampling = {.batch_size = batch_size, .shuffle = true, .seed = 7, .rank = rank, .ranks = ranks},
          .transform = {.augment = {random_crop(8, 2), random_flip(), random_rotation(15)}, .seed = 7},
          .device = device};
}

inline void check_same(const Batch& actual, const Batch& expected) {
  CHECK(test::equal(actual.images, expected.images));
  CHECK(test::equal(actual.labels, expected.labels));
}

}  // namespace wick::data
