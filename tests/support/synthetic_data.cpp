#include <zlib.h>

#include <algorithm>

#include <wick/data/file.h>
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
  const std::string records = cifar_records(synthetic_samples(count, 3, 32, classes, seed), classes);
  const auto start = [&](size_t file) {
    return count * file / paths.size() * (records.size() / std::max(count, 1));
  };
  for (size_t file = 0; file < paths.size(); ++file) {
    put_file(paths[file], records.substr(start(file), start(file + 1) - start(file)));
  }
}

template <class Number>
std::string little_endian(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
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

std::string cifar_records(const SyntheticSamples& samples, int classes) {
  constexpr size_t image_bytes = size_t{3} * 32 * 32;
  std::string records;
  for (size_t sample = 0; sample < samples.labels.size(); ++sample) {
    if (classes == 100) records += static_cast<char>(samples.labels[sample] / 5);  // The coarse label.
    records += samples.labels[sample];
    records.append(samples.pixels, sample * image_bytes, image_bytes);
  }
  return records;
}

std::string cifar_pickle(const SyntheticSamples& samples, int classes) {
  using namespace std::string_literals;
  const auto text = [](const std::string& bytes) {
    return "U" + little_endian<uint8_t>(bytes.size()) + bytes;
  };
  const std::string dtype = "cnumpy\ndtype\nq\6" + text("u1") + "K\0K\1\x87Rq\7(K\3"s + text("|") +
                            "NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"s;
  const std::string array = "cnumpy.core.multiarray\n_reconstruct\nq\3cnumpy\nndarray\nq\4K\0\x85"s +
                            text("b") + "\x87Rq\5(K\1M" + little_endian<uint16_t>(samples.labels.size()) +
                            "M\0\x0c\x86"s + dtype + "\x89T" +
                            little_endian<uint32_t>(samples.pixels.size()) + samples.pixels + "tb";
  std::string labels;
  for (const char label : samples.labels) labels += {'K', label};
  return "\x80\2}q\1(" + text("data") + "q\2" + array + text(classes == 100 ? "fine_labels" : "labels") +
         "](" + labels + "e" + text("batch_label") + text("training batch 1 of 5") + "u.";
}

std::string csv_rows(const SyntheticSamples& samples, const std::string& separator,
                     const std::string& line_end) {
  const size_t pixels = samples.pixels.size() / samples.labels.size();
  std::string rows;
  for (size_t sample = 0; sample < samples.labels.size(); ++sample) {
    rows += std::to_string(samples.labels[sample]);
    for (const unsigned char pixel : samples.pixels.substr(sample * pixels, pixels))
      rows += separator + std::to_string(pixel);
    rows += line_end;
  }
  return rows;
}

std::string gzipped(const std::string& bytes) {
  const TemporaryFolder folder;
  gzFile file = gzopen((folder / "packed").c_str(), "wb");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
  return data::read_file(folder / "packed");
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
