#include <sys/socket.h>

#include <filesystem>

#include <wick/apps/trainer/hub/published.h>
#include <wick/apps/trainer/store/checkpoint_file.h>
#include <wick/data/file.h>
#include <wick/data/folders/splitter.h>
#include <wick/data/formats/cifar_batch.h>
#include <wick/data/formats/csv.h>
#include <wick/data/formats/idx.h>
#include <wick/data/formats/json_file.h>
#include <wick/data/images/image_file.h>
#include <wick/data/safetensors.h>
#include <wick/data/text/tokenizer.h>
#include <wick/data/weights.h>
#include <wick/dist/transport/key_store.h>
#include <wick/kernels/runtime/check.h>
#include <wick/tests/data/images/pictures.h>
#include <wick/tests/data/pytorch_results.h>
#include <wick/tests/fuzz/targets.h>
#include <wick/tests/support/synthetic_data.h>
#include <wick/tests/support/temporary_folder.h>

namespace wick::fuzz {
namespace {

using data::InputFile;
using data::python_file;
using Seeds = std::vector<std::string>;

/// For the parsers that take a path.
std::string scratch(const char* name) {
  static const test::TemporaryFolder folder;
  return folder / name;
}

std::string file_of(const std::string& bytes) {
  test::put_file(scratch("input"), bytes);
  return scratch("input");
}

/// Passes if either does.
template <class Parse>
void either(const Parse& parse, int first, int second) {
  try {
    parse(first);
  } catch (const Error&) {
    parse(second);
  }
}

NamedTensors some_tensors() {
  return {{"conv.weight", Tensor::from({1, 2, 3, 4}, {2, 1, 1, 2})},
          {"half", Tensor::from({1, 2, 3}, {3}, {.dtype = DType::float16})},
          {"count", Tensor::from({7}, {}, {.dtype = DType::int64})}};
}

std::string saved_as(const char* name) {
  data::save_weights(scratch(name), some_tensors(), {.metadata = {{"model", "tiny"}}});
  return data::read_file(scratch(name));
}

void parse_idx(const std::string& bytes) {
  either([&](int rank) { data::IdxFile(InputFile("input", bytes), rank).read(INT64_MAX); }, 1, 3);
}

Seeds idx_seeds() {
  const std::string images = test::idx_file({2, 2, 3}, "abcdefghijkl");
  const std::string dict = "{'descr': '|u1', 'fortran_order': False, 'shape': (3,), }\n";
  const std::string npy =
      std::string("\x93NUMPY\1\0", 8) + static_cast<char>(dict.size()) + '\0' + dict + "abc";
  return {images, test::gzipped(images), test::idx_file({3}, "\1\2\3"), npy};
}

void parse_cifar(const std::string& bytes) {
  const auto parse = [&](int classes) {
    data::CifarBatch batch(InputFile("input", bytes), classes);
    std::vector<uint8_t> pixels(batch.size() * data::kCifarImageBytes);
    std::vector<int64_t> labels(batch.size());
    batch.read(batch.size(), pixels.data(), labels.data());
  };
  either(parse, 10, 100);
}

Seeds cifar_seeds() {
  Seeds seeds = {python_file("cifar 2"), python_file("cifar 4"), python_file("cifar 5, by columns")};
  for (const int classes : {10, 100}) {
    const auto samples = test::synthetic_samples(1, 3, 32, classes, 0);
    seeds.insert(seeds.end(), {test::cifar_records(samples, classes), test::cifar_pickle(samples, classes)});
  }
  return seeds;
}

void parse_csv(const std::string& bytes) {
  data::is_wide_table(InputFile("input", bytes));
  data::read_csv(InputFile("input", bytes), INT64_MAX);
}

Seeds csv_seeds() {
  const test::SyntheticSamples black{std::string(data::kCsvPixels, '\0'), "\7"};
  const std::string row = test::csv_rows(black);
  std::string header = "label";
  for (int pixel = 0; pixel < data::kCsvPixels; ++pixel) header += fmt::format(",p{}", pixel);
  std::string wide = "\xff\xfe";
  for (const char letter : test::csv_rows(black, "\t", "\r\n")) wide += {letter, '\0'};
  return {row + row, "\xef\xbb\xbf\"A, B\"\n," + header + "\n0," + row, test::csv_rows(black, ",0;", "\r"),
          wide, test::gzipped(row)};
}

void parse_pickle(const std::string& bytes) { data::load_weights(file_of(bytes)); }

/// A zip's checksums stop nearly all changes short of the pickle. The old format has none.
Seeds pickle_seeds() {
  return {python_file("views, old format"), python_file("views under model"), python_file("views"),
          saved_as("seed.pt")};
}

void parse_safetensors(const std::string& bytes) { data::load_safetensors(file_of(bytes)); }

Seeds safetensors_seeds() { return {python_file("safetensors"), saved_as("seed.safetensors")}; }

/// The progress comes first, since no changed file would get past the checksum.
void parse_checkpoint(const std::string& bytes) {
  const std::string path = file_of(bytes);
  trainer::parse_progress(path, data::load_safetensors(path).metadata).epochs_begun();
  trainer::read_checkpoint_file(path);
}

Seeds checkpoint_seeds() {
  trainer::write_checkpoint_file(scratch("seed"), some_tensors(), {{"run.app", "wick-mnist"}},
                                 {.epoch = 2, .position = 640, .step = 948, .seconds = 1.5});
  return {data::read_file(scratch("seed"))};
}

void parse_image(const std::string& bytes) {
  const data::ImageFile file(file_of(bytes));
  file.decode_part({}, [](int height, int width) { return data::random_box(height, width, 0.08, 0, 0, 0); });
  file.decode({.upright = true, .migration = {.decodes_jpegs_with_stb = true}});
  file.content();
}

Seeds image_seeds() {
  Seeds seeds;
  for (const std::string& name : data::stored_files()) seeds.push_back(data::stored_file(name));
  for (const char* name : {"orientation 5", "orientation 6", "orientation 7"})
    seeds.push_back(data::stored_file(name));
  return seeds;
}

void parse_labels(const std::string& bytes) {
  static const test::TemporaryFolder folder;
  for (const char* name : {"train/1.png", "train/2.png", "train/2.jpg", "train/a/cat.png", "test/1.png"}) {
    if (!std::filesystem::exists(folder / name)) test::put_file(folder / name, "");
  }
  const data::FolderOptions options = {.labels = {file_of(bytes)}};
  data::FolderSplitter splitter(data::survey_folder(folder.path(), options), options);
  splitter.describe();
  splitter.training(INT64_MAX);
}

Seeds labels_seeds() {
  return {"\xef\xbb\xbf,file,label\r\n0,\"1.png\",a\r\n1,a\\cat,b\r\n",
          "Title\nid;split;kind\n01;train;a\n1;test;a\n2.png;train;b\n",
          std::string("\xff\xfe"
                      "1\0\t\0a\0\n\0",
                      10),
          "train/1.png 0\ncat.png 1\n"};
}

void parse_index(const std::string& bytes) { data::shards_in(file_of(bytes)); }

Seeds index_seeds() {
  return {R"({"metadata": {"total_size": 8}, "weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})"};
}

/// One object serves as both of a published model's configurations.
void parse_config(const std::string& bytes) {
  const std::string folder = scratch("input-model");
  for (const char* name : {"/config.json", "/preprocessor_config.json"}) test::put_file(folder + name, bytes);
  trainer::read_published_card(folder);
}

Seeds config_seeds() {
  return {R"({"architecture": "resnet18", "model_args": {"img_size": 224}, "label_names": ["a", "b"],
              "label_descriptions": {"a": "cat"}, "num_classes": 2, "pretrained_cfg": {"tag": "a1_in1k",
              "input_size": [3, 224, 224], "crop_pct": 0.95, "mean": [0.5], "std": [0.2]}})",
          R"({"model_type": "vit", "layer_norm_eps": 1e-12, "id2label": {"0": "a", "1": "b"}, "resample": 2,
              "size": {"height": 224, "width": 224}, "rescale_factor": 0.004, "image_mean": [0.5, 0.4, 0.3]})",
          R"({"model_type": "resnet", "depths": [3, 4, 6, 3], "architectures": ["ResNet"], "size": 224,
              "crop_pct": 0.875, "do_normalize": true, "image_std": 0.25})"};
}

void parse_tokenizer(const std::string& bytes) {
  const data::Tokenizer tokenizer(file_of(bytes));
  try {
    tokenizer.decode(tokenizer.encode("ab <end> a"));
  } catch (const Error& error) {
    fail("input: {}", error.what());
  }
}

Seeds tokenizer_seeds() {
  return {R"({"added_tokens": [{"id": 4, "content": "<end>", "normalized": true, "lstrip": true}],
              "normalizer": {"type": "NFC"}, "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
              {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": " ?\\p{L}+|\\s+"}},
              {"type": "ByteLevel", "add_prefix_space": true}]},
              "model": {"vocab": {"a": 0, "b": 1, "Ġ": 2, "ab": 3}, "merges": ["a b"]}})"};
}

/// The bytes are all that a client sends. The sockets fail where they would wait, so one thread can work
/// both.
void parse_requests(const std::string& bytes) {
  int ends[2] = {};
  check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0, "there is no pair of sockets");
  const dist::Socket client(ends[0]);
  const dist::Socket server(ends[1]);
  send(ends[0], bytes.data(), bytes.size(), 0);
  shutdown(ends[0], SHUT_WR);
  try {
    dist::KeyStore().serve(server);
  } catch (const Error& error) {
    fail("input: {}", error.what());
  }
}

Seeds requests_seeds() {
  using dist::Query;
  const auto raw = [](auto number) { return std::string(reinterpret_cast<char*>(&number), sizeof(number)); };
  const auto text = [&](const std::string& letters) { return raw(uint64_t{letters.size()}) + letters; };
  const std::string add = raw(Query::add) + text("left") + raw(INT64_MAX);
  const std::string ask = raw(Query::check) + raw(uint64_t{1}) + text("0/1");
  return {raw(dist::Greeting()) + add + add, raw(dist::Greeting()) + ask + raw(Query::set) + text("0/1") +
                                                 text("2 host") + ask + raw(Query::get) + text("0/1")};
}

}  // namespace

const std::vector<Target>& targets() {
  static const std::vector<Target> all = {
      {"idx", parse_idx, idx_seeds},
      {"cifar", parse_cifar, cifar_seeds},
      {"csv", parse_csv, csv_seeds},
      {"pickle", parse_pickle, pickle_seeds},
      {"safetensors", parse_safetensors, safetensors_seeds},
      {"checkpoint", parse_checkpoint, checkpoint_seeds},
      {"image", parse_image, image_seeds},
      {"labels", parse_labels, labels_seeds},
      {"index", parse_index, index_seeds},
      {"config", parse_config, config_seeds},
      {"tokenizer", parse_tokenizer, tokenizer_seeds},
      {"rendezvous", parse_requests, requests_seeds},
  };
  return all;
}

}  // namespace wick::fuzz
