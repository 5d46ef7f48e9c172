#pragma once

// Small data sets in the published sets' formats, which a network learns in a few dozen steps. A class is a
// pattern of bright and dark blocks under noise, symmetric so that a flip keeps it.

#include <cstdint>
#include <string>
#include <vector>

namespace wick::test {

struct SyntheticSamples {
  std::string pixels;  ///< In N, C, H, W order.
  std::string labels;
};

/// Sample i depends only on i and the seed.
SyntheticSamples synthetic_samples(int count, int channels, int side, int classes, uint32_t seed);

/// The bytes of an IDX file.
std::string idx_file(const std::vector<int64_t>& shape, const std::string& elements);

/// The records of a CIFAR file in the binary version.
std::string cifar_records(const SyntheticSamples& samples, int classes);

/// The same in the Python version, as Python 2 pickled the published files.
std::string cifar_pickle(const SyntheticSamples& samples, int classes);

/// A line for each sample, without a header: its label and its pixels.
std::string csv_rows(const SyntheticSamples& samples, const std::string& separator = ",",
                     const std::string& line_end = "\n");

std::string gzipped(const std::string& bytes);

/// Writes mnist, fashion-mnist, cifar10 or cifar100 under `folder`, where torchvision and the archives put
/// them. The training samples have seed 0, and the test samples seed 1. cifar10 needs five training samples.
void write_dataset(const std::string& name, const std::string& folder, int train_count, int test_count);

}  // namespace wick::test
