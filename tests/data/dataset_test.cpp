#include <cstdio>
#include <cstdlib>
#include <map>

#include <wick/data/dataset.h>
#include <wick/data/file.h>
#include <wick/data/formats/archive.h>
#include <wick/tests/data/pytorch_results.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/synthetic_data.h>
#include <wick/tests/support/temporary_folder.h>

namespace wick::data {
namespace {

using test::gzipped;
using test::idx_file;
using test::put_file;

constexpr const char* kErrorPage = "\n<!DOCTYPE html>\n<html><body>404 Not Found</body></html>\n";

std::vector<double> values_of(const std::string& bytes) {
  std::vector<double> values;
  for (const unsigned char byte : bytes) values.push_back(byte);
  return values;
}

test::Verdict holds(const Dataset& dataset, const test::SyntheticSamples& samples) {
  const test::Verdict labels = test::equal(dataset.labels(), values_of(samples.labels));
  return labels ? test::equal(dataset.images(), values_of(samples.pixels)) : labels;
}

/// Replaces a folder with an archive, made by the system's tar.
void pack(const std::string& parent, const std::string& name, const std::string& extension) {
  const std::string command =
      "cd '" + parent + "' && tar --remove-files -caf " + name + extension + " " + name;
  REQUIRE(std::system(command.c_str()) == 0);
}

/// Writes a training set of black images.
void put_idx_pair(const std::string& folder, const std::string& labels) {
  const int64_t count = std::ssize(labels);
  put_file(folder + "/train-images-idx3-ubyte", idx_file({count, 28, 28}, std::string(count * 784, '\0')));
  put_file(folder + "/train-labels-idx1-ubyte", idx_file({count}, labels));
}

TEST_CASE("published sets are read, whole or up to a limit") {
  const auto [name, channels, side, classes, last_class] =
      GENERATE(table<std::string, int, int, int, std::string>({
          {"mnist", 1, 28, 10, "9"},
          {"fashion-mnist", 1, 28, 10, "Ankle boot"},
          {"cifar10", 3, 32, 10, "truck"},
          {"cifar100", 3, 32, 100, "worm"},
      }));
  const test::TemporaryFolder folder;
  test::write_dataset(name, folder.path(), 12, 3);
  for (const auto& [split, limit, count] : {std::tuple(Split::train, 100, 12), std::tuple(Split::train, 5, 5),
                                            std::tuple(Split::train, 0, 0), std::tuple(Split::test, 3, 3)}) {
    const Dataset dataset = load_dataset(name, folder.path(), split, limit);
    const auto expected =
        test::synthetic_samples(count, channels, side, classes, split == Split::test ? 1 : 0);
    CHECK(dataset.images().shape() == Shape{count, channels, side, side});
    CHECK(dataset.images().is_contiguous(Layout::channels_last));
    CHECK(test::equal(dataset.images(), values_of(expected.pixels)));
    CHECK(test::equal(dataset.labels(), values_of(expected.labels)));
    CHECK(std::ssize(dataset.classes()) == classes);
    CHECK(dataset.classes().back() == last_class);
  }
}

TEST_CASE("MNIST is found as people name, pack and nest it") {
  const auto [images, labels] = GENERATE(table<std::string, std::string>({
      {"train-images-idx3-ubyte", "train-labels-idx1-ubyte"},
      {"train-images.idx3-ubyte", "train-labels.idx1-ubyte.gz"},
      {"MNIST/raw/train-images-idx3-ubyte.gz", "MNIST/raw/train-labels-idx1-ubyte.gz"},
      {"raw/train-images-idx3-ubyte", "raw/train-labels-idx1-ubyte"},
      {"mnist-dataset/train-images-idx3-ubyte/train-images-idx3-ubyte",
       "mnist-dataset/train-labels-idx1-ubyte/train-labels.idx1-ubyte"},
  }));
  const bool packed = GENERATE(false, true);  // Browsers unpack files and keep their names.
  const test::TemporaryFolder folder;
  const auto samples = test::synthetic_samples(3, 1, 28, 10, 0);
  const auto put = [&](const std::string& name, const std::string& bytes) {
    put_file(folder / name, packed ? gzipped(bytes) : bytes);
  };
  put(images, idx_file({3, 28, 28}, samples.pixels));
  put(labels, idx_file({3}, samples.labels));
  const Dataset dataset = load_dataset("mnist", folder.path(), Split::train);
  CHECK(test::equal(dataset.images(), values_of(samples.pixels)));
  CHECK(test::equal(dataset.labels(), values_of(samples.labels)));
  CHECK(load_dataset("mnist", folder.path(), Split::train, 2).size() == 2);
}

TEST_CASE("MNIST and its look-alikes are never taken for each other") {
  const test::TemporaryFolder folder;
  const auto first_label = [&](const char* name, const std::string& inside = "") {
    return load_dataset(name, folder / inside, Split::train).labels()[0].item();
  };
  SECTION("by their folders' names") {
    put_idx_pair(folder / "KMNIST/raw", "\3");
    CHECK_THROWS_WITH(first_label("mnist"), ContainsSubstring("KMNIST/raw holds kmnist"));
    put_idx_pair(folder / GENERATE("FashionMNIST/raw", "fashion-mnist"), "\2");
    CHECK_THROWS_WITH(first_label("mnist"), ContainsSubstring("mnist is not in"));
    put_idx_pair(folder / "MNIST/raw", "\1");
    put_idx_pair(folder.path(), "\4");
    CHECK(first_label("mnist") == 1);
    CHECK(first_label("fashion-mnist") == 2);
    CHECK(first_label("mnist", "MNIST/raw/") == 1);
    CHECK_THROWS_WITH(first_label("fashion-mnist", "MNIST/raw/"), ContainsSubstring("holds mnist"));
  }
  SECTION("by the published labels, whatever the folder's name") {
    put_idx_pair(folder / "mnist", {9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9, 5, 5, 7, 9, 1});
    CHECK(first_label("fashion-mnist") == 9);
    CHECK_THROWS_WITH(first_label("mnist"), ContainsSubstring("mnist holds fashion-mnist"));
  }
}

TEST_CASE("a missing set's message says which files to put where") {
  const test::TemporaryFolder folder;
  const auto load = [&](const char* name) { return load_dataset(name, folder / "d", Split::train); };
  CHECK_THROWS_WITH(load("mnist"),
                    "mnist is not in " + folder / "d" +
                        "; put train-images-idx3-ubyte and train-labels-idx1-ubyte, gzipped or not, in " +
                        folder / "d/MNIST/raw");
  CHECK_THROWS_WITH(load("cifar100"),
                    ContainsSubstring("put cifar-100-python.tar.gz or cifar-100-binary.tar.gz there"));
  CHECK_THROWS_AS(load("cifar100"), MissingDataset);
  CHECK_THROWS_WITH(load("svhn"),
                    "there is no data set \"svhn\"; there are mnist, fashion-mnist, cifar10, cifar100");
  CHECK_THROWS_WITH(load_dataset("mnist", "", Split::test, -1), "cannot limit mnist to -1 samples");

  put_file(folder / "d/cifar-10-batches-py/data_batch_1", "pickle");
  CHECK_THROWS_WITH(load("cifar10"), ContainsSubstring("cifar-10-batches-py lacks data_batch_2)"));
  std::remove((folder / "d/cifar-10-batches-py/data_batch_1").c_str());
  test::write_dataset("cifar10", folder / "d", 5, 1);
  std::remove((folder / "d/cifar-10-batches-bin/data_batch_4.bin").c_str());
  CHECK_THROWS_WITH(load("cifar10"), ContainsSubstring("cifar-10-batches-bin lacks data_batch_4.bin"));
  put_file(folder / "d/MNIST/train-images-idx3-ubyte", "");
  CHECK_THROWS_WITH(load("mnist"), ContainsSubstring("MNIST lacks train-labels-idx1-ubyte"));
}

TEST_CASE("a bad file is named, with the cause") {
  const test::TemporaryFolder folder;
  const auto refused = [&](const char* name, const char* file, const std::string& bytes, const char* cause) {
    test::write_dataset(name, folder.path(), 5, 1);
    put_file(folder / file, bytes);
    CHECK_THROWS_WITH(load_dataset(name, folder.path(), Split::train),
                      ContainsSubstring(folder / file) && ContainsSubstring(cause));
  };
  const char* images = "MNIST/raw/train-images-idx3-ubyte";
  const char* labels = "MNIST/raw/train-labels-idx1-ubyte";
  const std::string pixels = test::synthetic_samples(5, 1, 28, 10, 0).pixels;
  const std::string good = idx_file({5, 28, 28}, pixels);
  const std::string packed = gzipped(good);
  std::string wrong_sum = packed;
  wrong_sum[packed.size() - 6] ^= 1;

  refused("mnist", images, kErrorPage,
          "is an HTML page, not an IDX file of bytes; delete it and download it again");
  refused("mnist", labels, "", "is empty");
  refused("mnist", images, "version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer");
  refused("mnist", images, "label,pixel0", "is not an IDX file of bytes");
  refused("mnist", images, good.substr(0, 10), "is cut short");
  refused("mnist", images, good.substr(0, 116),
          "is cut short: its header describes 3920 bytes, but 100 follow");
  refused("mnist", images, good + "x", "is too long");
  refused("mnist", images, gzipped(good + "x"), "is too long");
  refused("mnist", images, gzipped(good.substr(0, 116)), "is cut short");
  refused("mnist", images, packed.substr(0, packed.size() / 2), "is cut short");
  refused("mnist", images, packed.substr(0, packed.size() - 1), "is cut short");
  refused("mnist", images, wrong_sum, "is damaged");
  refused("mnist", images, gzipped(idx_file({1'000'000, 28, 28}, pixels)), "cannot unpack to");
  refused("mnist", images, idx_file({UINT32_MAX, 28, 28}, pixels), "past the limit of 1073741824 bytes");
  refused("mnist", images, idx_file({UINT32_MAX, UINT32_MAX, UINT32_MAX}, pixels), "impossible sizes");
  refused("mnist", images, idx_file({5, 14, 56}, pixels), "holds images of 14x56");
  refused("mnist", images, idx_file({1}, "\1"), "rank 1, but one of rank 3");
  refused("mnist", labels, idx_file({1}, "\1"), "holds 5 images, but");
  refused("mnist", labels, idx_file({5}, "\1\2\12\3\4"),
          "gives sample 2 the label 10, but labels go from 0 to 9");

  const char* batch = "cifar-10-batches-bin/data_batch_3.bin";
  refused("cifar10", batch, kErrorPage, "is an HTML page");
  refused("cifar10", batch, "", "is empty");
  refused("cifar10", batch, packed, "is gzip data");
  const auto samples = test::synthetic_samples(2, 3, 32, 10, 0);
  refused("cifar10", batch, test::cifar_pickle(samples, 10).substr(0, 4000), "is cut short");
  refused("cifar10", batch, test::cifar_pickle(samples, 100),
          "not of CIFAR-10: it has no integers under \"labels\"");
  refused("cifar10", batch, test::cifar_pickle({samples.pixels, "\1"}, 10), "is not a uint8 array [1, 3072]");
  refused("cifar10", batch, test::cifar_pickle({samples.pixels, "\1\12"}, 10), "gives sample 1 the label 10");
  refused("cifar10", batch, std::string(5000, '\1'), "it has 5000 bytes, and a record has 3073");
  refused("cifar10", batch, std::string(3073, '\xff'), "gives sample 0 the label 255");
  refused("cifar100", "cifar-100-binary/train.bin", '\1' + std::string(3073, 100), "the label 100");
}

TEST_CASE("CIFAR gives the same tensors in each version, unpacked or not, however it is named") {
  const int classes = GENERATE(10, 100);
  const std::string version = GENERATE("binary", "python", "python named as binary");
  const std::string packing = GENERATE("", ".tar.gz", ".tar");
  CAPTURE(classes, version, packing);
  const std::string name = "cifar" + std::to_string(classes);
  const test::TemporaryFolder folder;
  const auto samples = test::synthetic_samples(2, 3, 32, classes, 0);
  const std::string bytes =
      (version == "binary" ? test::cifar_records : test::cifar_pickle)(samples, classes);
  test::SyntheticSamples expected;
  using Names = std::vector<std::string>;
  for (const std::string& file : classes == 100 ? Names{"train"}
                                                : Names{"data_batch_1", "data_batch_2", "data_batch_3",
                                                        "data_batch_4", "data_batch_5"}) {
    put_file(folder / "data/cifar-files/" + file + (version == "python" ? "" : ".bin"), bytes);
    put_file(folder / "data/cifar-files/._" + file + ".bin", "what macOS leaves");
    expected.pixels += samples.pixels;
    expected.labels += samples.labels;
  }
  if (!packing.empty()) pack(folder / "data", "cifar-files", packing);
  for (const std::string& path : {folder / "data", folder / "data/cifar-files" + packing}) {
    CHECK(holds(load_dataset(name, path, Split::train), expected));
  }
  CHECK(load_dataset(name, folder / "data", Split::train, 1).size() == 1);
  CHECK_THROWS_WITH(load_dataset(name, folder / "data", Split::test), ContainsSubstring(name + " is not in"));
}

TEST_CASE("CIFAR is read as Python 3 pickles it") {
  const test::TemporaryFolder folder;
  put_file(folder / "test_batch", python_file(GENERATE("cifar 2", "cifar 3", "cifar 4", "cifar 5",
                                                       "cifar 4, by columns", "cifar 5, by columns")));
  test::SyntheticSamples expected{.labels = {3, 9}};
  for (int index = 0; index < 2 * 3072; ++index) expected.pixels += static_cast<char>(index % 251);
  CHECK(holds(load_dataset("cifar10", folder.path(), Split::test), expected));
}

TEST_CASE("no code in a pickle runs") {
  const test::TemporaryFolder folder;
  const std::string command = "touch " + folder / "ran";
  put_file(folder / "test_batch",
           std::string("\x80\2cos\nsystem\nU") + static_cast<char>(command.size()) + command + "\x85R.");
  CHECK_THROWS_WITH(load_dataset("cifar10", folder.path(), Split::test),
                    ContainsSubstring("not of CIFAR-10"));
  CHECK_THROWS_WITH(read_file(folder / "ran"), ContainsSubstring("No such file"));
}

TEST_CASE("MNIST is read from Kaggle's zip, and a bad archive is named") {
  const test::TemporaryFolder folder;
  const auto samples = test::synthetic_samples(3, 1, 28, 10, 0);
  const std::string images = gzipped(idx_file({3, 28, 28}, samples.pixels));
  const std::string labels = idx_file({3}, samples.labels);
  write_zip(folder / "archive.zip", {{"train-images-idx3-ubyte.gz", images},
                                     {"train-labels-idx1-ubyte/train-labels-idx1-ubyte", labels},
                                     {"mnist_test.csv", test::csv_rows(samples)}});
  for (const Split split : {Split::train, Split::test}) {
    CHECK(holds(load_dataset("mnist", folder.path(), split), samples));
  }

  const auto refused = [&](const std::string& bytes, const char* cause) {
    put_file(folder / "cifar-10-python.tar.gz", bytes);
    CHECK_THROWS_WITH(load_dataset("cifar10", folder.path(), Split::test),
                      ContainsSubstring(folder / "cifar-10-python.tar.gz") && ContainsSubstring(cause));
  };
  put_file(folder / "画像/test_batch", test::cifar_pickle(test::synthetic_samples(2, 3, 32, 10, 0), 10));
  pack(folder.path(), "画像", ".tar");
  CHECK(load_dataset("cifar10", folder / "画像.tar", Split::test).size() == 2);
  const std::string tar = read_file(folder / "画像.tar");
  std::string wrong_sum = gzipped(tar);
  wrong_sum[wrong_sum.size() - 6] ^= 1;
  refused(kErrorPage, "is an HTML page, not a zip or tar archive; delete it and download it again");
  refused("", "is empty");
  refused(gzipped(tar).substr(0, 3000), "is cut short");
  refused(tar.substr(0, 3000), "is damaged or cut short");
  refused(wrong_sum, "is damaged");
  refused(read_file(folder / "archive.zip").substr(0, 200), "is damaged or cut short");
  CHECK_THROWS_WITH(read_archive(
                        InputFile("a.tar", tar), [](auto&) { return true; }, 6000),
                    "a.tar unpacks to more than the limit of 6000 bytes");
}

std::string csv_header(const std::string& before, const std::string& pixel, const std::string& after = "") {
  std::string header = before;
  for (int index = 0; index < 784; ++index) header += (index > 0 ? "," : "") + pixel + std::to_string(index);
  return header + after + "\n";
}

TEST_CASE("a table is read as programs and spreadsheets save it") {
  const test::TemporaryFolder folder;
  const auto samples = test::synthetic_samples(3, 1, 28, 10, 0);
  const std::string rows = test::csv_rows(samples);
  const std::string header = csv_header("label,", "pixel");
  const size_t second = rows.find('\n') + 1;
  std::string utf16 = "\xff\xfe";
  for (const char letter : test::csv_rows(samples, "\t", "\r\n")) utf16 += {letter, '\0'};
  std::string numbered = csv_header(",label,", "");
  std::string label_last = csv_header("", "pixel", ",class");
  std::string moved = "label,note," + header.substr(13, header.size() - 14) + ",pixel0,more\n";
  for (size_t begin = 0, end = 0; (end = rows.find('\n', begin)) != std::string::npos; begin = end + 1) {
    numbered += std::to_string(begin) + "," + rows.substr(begin, end + 1 - begin);
    label_last += rows.substr(begin + 2, end - begin - 2) + "," + rows[begin] + "\n";
    const size_t comma = rows.find(',', begin + 2);
    moved += rows.substr(begin, 2) + "\"a, b\"" + rows.substr(comma, end - comma) +
             rows.substr(begin + 1, comma - begin) + "\n";
  }
  const std::string quoted = test::csv_rows(samples, "\",\"", "\"\n\"");
  const std::map<std::string, std::string> forms = {
      {"bare", rows},
      {"no last line end", header + rows.substr(0, rows.size() - 1)},
      {"gzipped", gzipped(header + rows)},
      {"Excel", "\xef\xbb\xbf" + test::csv_rows(samples, ",", "\r\n")},
      {"Excel's Unicode text", utf16},
      {"decimal commas", "sep=;\r" + test::csv_rows(samples, ",00;", ",00\r")},
      {"numpy", "# label pixels\n" + test::csv_rows(samples, ".0e+00 ", ".0\n")},
      {"padded", test::csv_rows(samples, " , ", ",,\n\n,,,\n")},
      {"quoted", '"' + quoted.substr(0, quoted.size() - 1)},
      {"titled", "\"Digits, 2024\",,\n\n" + header + rows},
      {"joined", header + rows.substr(0, second) + header + rows.substr(second)},
      {"numbered columns", csv_header("", "", ",784") + rows},
      {"numbered rows", numbered},
      {"label last", label_last},
      {"moved and further columns", moved},
  };
  put_file(folder / "a_train.csv", "name,age\nAda,36\n");
  put_file(folder / "train_1.csv", rows.substr(0, second));
  put_file(folder / "train.txt", std::string(2 << 20, 'x'));
  for (const auto& [form, bytes] : forms) {
    INFO(form);
    put_file(folder / "train.csv", bytes);
    CHECK(holds(load_dataset("mnist", folder.path(), Split::train), samples));
  }
  CHECK(load_dataset("mnist", folder.path(), Split::train, 2).size() == 2);

  put_file(folder / "fashion-mnist_test.csv", rows);
  CHECK(holds(load_dataset("fashion-mnist", folder.path(), Split::test), samples));
  CHECK_THROWS_WITH(load_dataset("mnist", folder.path(), Split::test),
                    ContainsSubstring("holds fashion-mnist"));
  CHECK_THROWS_WITH(load_dataset("mnist", folder / "train.csv", Split::train),
                    ContainsSubstring("name its folder"));
}

TEST_CASE("a bad table is named, with the line and the cause") {
  const test::TemporaryFolder folder;
  const std::string path = folder / "mnist_train.csv";
  const auto refused = [&](const std::string& bytes, const char* cause) {
    put_file(path, bytes);
    CHECK_THROWS_WITH(load_dataset("mnist", folder.path(), Split::train),
                      ContainsSubstring(path) && ContainsSubstring(cause));
  };
  const std::string row = test::csv_rows({std::string(784, '\0'), "\7"}, ",", "\r\n");
  const auto with_pixel = [&](const char* cell) { return "7,0," + (cell + row.substr(5)); };
  refused(kErrorPage, "is an HTML page");
  refused("", "is empty");
  refused(csv_header("label,", "pixel"), "it has no row of numbers");
  refused(csv_header("", "pixel") + row.substr(2), "line 2: there are 784 values, but a row has 785");
  refused(row + row + row.substr(0, 99), "line 3: there are 50 values");
  refused(with_pixel("x") + row, "line 1, column 3: \"x\" is not a whole number from 0 to 255");
  for (const char* cell : {"", "0.5", "256", "-1", "nan", "1e99"})
    refused(row + with_pixel(cell), "line 2, column 3");
  refused(row + "#REF!" + row.substr(1), "line 2, column 1");
  refused("1" + row, "gives sample 0 the label 17");
  const std::string black = row.substr(2, 2 * 784 - 1);
  refused(black + ",5\n" + black + ",0\n" + black + ",4\n", "what look like labels in its last");
  refused(row + std::string(2 << 20, '1'), "line 2 is past the limit");
}

TEST_CASE("a program makes a data set from tensors") {
  const Device device = EACH_DEVICE();
  const Tensor images = Tensor::from({1, 2, 3, 4, 5, 6, 7, 8}, {2, 2, 1, 2}, {.dtype = DType::uint8});
  const Tensor labels = Tensor::from({2, 0}, {2}, {.dtype = DType::uint8});
  const Dataset dataset(images.to(device), labels);
  CHECK(test::equal(dataset.images(), images));
  CHECK(dataset.labels().dtype() == DType::int64);
  CHECK(dataset.labels().device() == device);
  CHECK(dataset.classes() == std::vector<std::string>{"0", "1", "2"});
  CHECK(Dataset(dataset.images(), labels).to(device).images().data() == dataset.images().data());

  CHECK(dataset.checksum() == Dataset(images, labels).checksum());
  CHECK(dataset.checksum() == dataset.to(Device::cpu).checksum());
  CHECK(dataset.checksum() != Dataset(images, labels.clone().fill_(2)).checksum());
  const Tensor changed = images.clone();
  changed.data<uint8_t>()[7] = 9;
  CHECK(dataset.checksum() != Dataset(changed, labels).checksum());

  CHECK_THROWS_WITH(Dataset(images.to(DType::float32), labels),
                    ContainsSubstring("are float32 [2, 2, 1, 2]"));
  CHECK_THROWS_WITH(Dataset(images.view({1, 8, 1, 1}), labels), ContainsSubstring("1 to 4 channels"));
  CHECK_THROWS_WITH(Dataset(images, labels.slice(0, 1)), ContainsSubstring("must be 2 integers"));
  CHECK_THROWS_WITH(Dataset(images, labels, {"cat", "dog"}), ContainsSubstring("sample 0 has the label 2"));
  CHECK_THROWS_WITH(Dataset(images, Tensor::full({2}, -1, {.dtype = DType::int64})),
                    ContainsSubstring("the label -1"));
}

}  // namespace
}  // namespace wick::data
