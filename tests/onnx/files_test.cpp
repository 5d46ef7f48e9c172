// Files that are whole, cut or damaged. Their bytes are written here by hand, with onnx.proto's numbers.
#include <filesystem>

#include <wick/core/graph/graph.h>
#include <wick/data/host_bytes.h>
#include <wick/tests/onnx/little_memory.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/temporary_folder.h>

namespace wick::test {
namespace {

std::string varint(uint64_t number) {
  return number < 128 ? std::string(1, static_cast<char>(number))
                      : static_cast<char>(number | 128) + varint(number >> 7);
}
std::string field(uint64_t tag, int64_t number) { return varint(tag << 3) + varint(number); }
std::string field(uint64_t tag, const std::string& bytes) {
  return varint(tag << 3 | 2) + varint(bytes.size()) + bytes;
}
std::string entry(const std::string& key, const std::string& value) {
  return field(1, key) + field(2, value);
}
std::string floats(const std::vector<double>& values) {
  return std::string(data::HostBytes(Tensor::from(values, {std::ssize(values)})).view());
}

std::string port(const std::string& name) {
  const std::string shape = field(1, field(2, "batch")) + field(1, field(1, 2));
  return field(1, name) + field(2, field(1, field(1, 1) + field(2, shape)));
}

std::string node(const std::string& op, const std::vector<std::string>& inputs, const std::string& output,
                 const std::string& attributes = "") {
  std::string bytes = field(4, op) + field(2, output) + attributes;
  for (const std::string& input : inputs) bytes += field(1, input);
  return field(1, bytes);
}

std::string branches(const std::string& graph) {
  const auto branch = [&](const char* name, const std::string& own) {
    return field(5, field(1, name) + field(20, 5) + field(6, own));
  };
  return branch("then_branch", graph) + branch("else_branch", field(12, field(1, "x")));
}

/// y = leaky_relu(x × w, 0.5), with its columns swapped inside a branch. The fields say where w's elements
/// lie.
std::string model_with(const std::string& elements, const std::string& more_nodes = "") {
  const std::string slope = field(5, field(1, "alpha") + field(20, 1) + varint(2 << 3 | 5) + floats({0.5}));
  const std::string swap =
      node("Gather", {"a", "order"}, "b", field(5, field(1, "axis") + field(20, 2) + field(3, 1)));
  const std::string graph =
      node("MatMul", {"x", "w"}, "p") + node("LeakyRelu", {"p"}, "a", slope) +
      node("If", {"yes"}, "y", branches(swap + field(12, field(1, "b")))) + more_nodes +
      field(5, field(8, "w") + field(1, 2) + field(1, 2) + field(2, 1) + elements) +
      field(5, field(8, "order") + field(1, varint(2)) + field(2, 6) + field(5, varint(-1) + varint(0))) +
      field(5, field(8, "yes") + field(2, 9) + field(5, 1)) + field(11, port("x")) + field(12, port("y"));
  return field(1, 8) + field(14, entry("task", "test")) + field(7, graph) + field(8, field(2, 17));
}

std::string weight_bytes() { return floats({1, 2, 3, -4}); }

std::string external(const std::string& location, const std::string& offset = "4",
                     const std::string& length = "16") {
  return field(14, 1) + field(13, entry("location", location)) + field(13, entry("offset", offset)) +
         field(13, entry("length", length));
}

struct ModelFolder {
  ModelFolder() { put_file(folder / "model/weights/w.data", "skip" + weight_bytes()); }

  Graph load(const std::string& bytes) const {
    put_file(path, bytes);
    return Graph::load(path);
  }

  TemporaryFolder folder;
  std::string path = folder / "model/m.onnx";
};

TEST_CASE("a file's elements may be bytes, numbers or external data") {
  const ModelFolder files;
  for (const std::string& elements :
       {field(9, weight_bytes()), field(4, weight_bytes()), external("weights/w.data")}) {
    const Graph graph = files.load(model_with(elements));
    CHECK(equal(graph(Tensor::ones({1, 2})), {-1, 4}));
    CHECK(graph.metadata() == Metadata{{"task", "test"}});
    CHECK(graph.inputs().at(0).type() == "float32[batch, 2]");
    CHECK(graph.outputs().at(0).name == "y");
  }
  CHECK_ERROR(files.load(model_with(field(9, floats({1, 2, 3})))), "m.onnx", "\"w\"",
              "needs 16 bytes, but it has 12");
  CHECK_ERROR(files.load(model_with(field(1, int64_t{1} << 40))), "past the limit of 2147483648 elements");
}

TEST_CASE("external data stays inside the model's folder") {
  namespace fs = std::filesystem;
  const ModelFolder files;
  const std::string outside = files.folder / "model-2/w.data";
  put_file(outside, "skip" + weight_bytes());
  fs::create_symlink(outside, files.folder / "model/link");
  fs::create_symlink("../model-2", files.folder / "model/folder");
  for (const std::string& location :
       {outside, std::string("../model-2/w.data"), std::string("weights/../../model-2/w.data")})
    CHECK_ERROR(files.load(model_with(external(location))), "isn't inside the model's folder");
  for (const char* location : {"link", "folder/w.data"})
    CHECK_ERROR(files.load(model_with(external(location))), "leads out of the model's folder");
  CHECK_ERROR(files.load(model_with(external("absent.data"))), "\"absent.data\"", "beside the model");
  CHECK_ERROR(files.load(model_with(external("weights"))), "is not a file");
  CHECK_ERROR(files.load(model_with(external("weights/w.data", "5"))), "w.data is cut short");
  CHECK_ERROR(files.load(model_with(external("weights/w.data", "-4"))), "the offset \"-4\"");
  CHECK_ERROR(files.load(model_with(external("weights/w.data", "4", "8"))), "needs 16 bytes");

  // A cache of downloads links both files into one folder.
  put_file(files.folder / "model-2/blob", model_with(external("link")));
  fs::create_symlink("../model-2/blob", files.folder / "model/cached.onnx");
  CHECK(equal(Graph::load(files.folder / "model/cached.onnx")(Tensor::ones({1, 2})), {-1, 4}));
}

TEST_CASE("a file that is cut, nested too deeply or no model at all is named") {
  const ModelFolder files;
  const std::string whole = model_with(field(9, weight_bytes()));
  for (size_t size = 1; size < whole.size(); ++size)
    CHECK_ERROR(files.load(whole.substr(0, size)), "m.onnx", "cut short");
  CHECK_ERROR(files.load(""), "m.onnx is empty");
  CHECK_ERROR(files.load("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer");
  CHECK_ERROR(files.load(model_with(field(9, weight_bytes()), node("Relu", {"z"}, "z"))),
              "\"z\" is read before");

  std::string nested = node("Relu", {"x"}, "inner");
  for (int depth = 1; depth <= 17; ++depth) {
    nested = node("If", {"yes"}, "inner", branches(nested + field(12, field(1, "inner"))));
    if (depth == 16) CHECK_NOTHROW(files.load(model_with(field(9, weight_bytes()), nested)));
  }
  CHECK_ERROR(files.load(model_with(field(9, weight_bytes()), nested)), "deeper than the limit of 16");
}

TEST_CASE("a file with random changes runs, or gets an error that names it") {
  const LittleMemory limit;
  const ModelFolder files;
  const std::string seeds[] = {model_with(field(9, weight_bytes())), model_with(field(4, weight_bytes())),
                               model_with(external("weights/w.data"))};
  int ran = 0;
  const int rounds = sweep_rounds(1500);
  for (int round = 0; round < rounds; ++round) {
    INFO("round " << round);
    Dice dice(round);
    std::string bytes = seeds[round % 3];
    for (int changes = dice.between(1, 3); changes > 0; --changes) {
      const auto place = [&] { return dice.between(0, static_cast<int>(bytes.size()) - 1); };
      const int first = place();
      const int kind = dice.between(0, 7);
      if (kind < 3) bytes[first] = static_cast<char>(bytes[first] ^ 1 << dice.between(0, 7));
      if (kind == 3 || kind == 4) bytes[first] = static_cast<char>(dice.among({0, 1, 2, 7, 127, 128, 255}));
      if (kind == 5) bytes[first] = bytes[place()];
      if (kind == 6) bytes.insert(first, bytes.substr(place(), 12));
      if (kind == 7) bytes.erase(first, dice.between(1, 12));
    }
    try {
      files.load(bytes).freeze().run({Tensor::ones({3, 2})});
      ++ran;
    } catch (const Error& error) {
      CHECK_THAT(error.what(), ContainsSubstring("m.onnx"));
    }
  }
  CHECK(ran > rounds / 50);
  CHECK(ran < rounds / 2);
}

}  // namespace
}  // namespace wick::test
