#include <algorithm>

#include <wick/kernels/runtime/check.h>
#include <wick/tests/support/seeded.h>
#include <wick/tests/support/synthetic_data.h>
#include <wick/tests/support/temporary_folder.h>

namespace wick::test {
namespace {

void write_idx_pair(const std::string& stem, int count, uint32_t seed) {
  const SyntheticSamples samples = synthetic_samples(count, 1, 28, 10, seed);
  put_file(stem + "-images-idx3-ubyte", idx_file({count, 28, 28}, samples.pixels));
  put_file(stem + "-labels-idx1-ubyte", idx_file({count}, samples.labels));
}

void write_cifar(const std::vector<std::string>& paths, int count, int classes, uint32_t seed) {
  constexpr size_t image_bytes = size_t{3} * 32 * 32;
  const SyntheticSamples samples = synthetic_samples(count, 3, 32, classes, seed);
  size_t sample = 0;
  for (size_t file = 0; file < paths.size(); ++file) {
    std::string records;
    for (; sample < count * (file + 1) / paths.size(); ++sample) {
      if (classes == 100) records += static_cast<char>(samples.labels[sample] / 5);  // The coarse label.
      records += samples.labels[sample];
      records.append(samples.pixels, sample * image_bytes, image_bytes);
    }
    put_file(paths[file], records);
  }
}

}  // namespace

SyntheticSamples synthetic_samples(int count, int channels, int side, int classes, uint32_t seed) {
  SyntheticSamples samples;
  for (int sample = 0; sample < count; ++sample) {
    const auto label = static_cast<uint32_t>(seeded_bits(2 * seed, sample) % classes);
    samples.labels += static_cast<char>(label);
    const uint64_t pattern = seeded_bits(UINT32_MAX, label);
    for (int row = 0; row < channels * side; ++row) {
      for (int x = 0; x < side; ++x) {
        const int block = row * 4 / side * 2 + std::min(x, side - 1 - x) * 4 / side;
        const uint64_t noise = seeded_bits(2 * seed + 1, samples.pixels.size()) % 96;
        samples.pixels += static_cast<char>((pattern >> block & 1) * 160 + noise);
      }
    }
  }
  return samples;
}

std::string idx_file(const std::vector<int64_t>& shape, const std::string& elements) {
  std::string header = {0, 0, 8, static_cast<char>(shape.size())};
  for (const int64_t size : shape) {
    for (int shift = 24; shift >= 0; shift -= 8) header += static_cast<char>(size >> shift);
  }
  return header + elements;
}

void write_dataset(const std::string& name, const std::string& folder, int train_count, int test_count) {
  if (name == "mnist" || name == "fashion-mnist") {
    const std::string raw = folder + (name == "mnist" ? "/MNIST/raw/" : "/FashionMNIST/raw/");
    write_idx_pair(raw + "train", train_count, 0);
    write_idx_pair(raw + "t10k", test_count, 1);
  } else if (name == "cifar10") {
    const std::string inside = folder + "/cifar-10-batches-bin/";
    std::vector<std::string> batches;
    for (const char number : std::string("12345"))
      batches.push_back(inside + "data_batch_" + number + ".bin");
    write_cifar(batches, train_count, 10, 0);
    write_cifar({inside + "test_batch.bin"}, test_count, 10, 1);
  } else {
    check(name == "cifar100", "there is no synthetic {}", name);
    write_cifar({folder + "/cifar-100-binary/train.bin"}, train_count, 100, 0);
    write_cifar({folder + "/cifar-100-binary/test.bin"}, test_count, 100, 1);
  }
}

}  // namespace wick::test
