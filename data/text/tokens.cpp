#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include <wick/data/checksum.h>
#include <wick/data/formats/input_file.h>
#include <wick/data/formats/text_file.h>
#include <wick/data/lazy_dataset.h>
#include <wick/data/text/tokens.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick::data {
namespace {

struct ShardKind {
  int32_t magic, version;
  int64_t token_bytes;
};
constexpr ShardKind kShardKinds[] = {{20240520, 1, 2}, {20240801, 7, 4}};
constexpr int64_t kShardHeaderBytes = 1024;

/// The magic number, the version and the count. What a short file lacks is 0.
std::array<int32_t, 3> shard_header(const InputFile& file) {
  std::array<int32_t, 3> header{};
  file.first_bytes().copy(reinterpret_cast<char*>(header.data()), sizeof(header));
  return header;
}

using OpenFile = std::shared_ptr<std::FILE>;

OpenFile owned_file(std::FILE* file, const std::string& path) {
  check(file != nullptr, "can't open {}: {}", path, std::strerror(errno));
  return {file, [](std::FILE* own) { std::fclose(own); }};
}

std::shared_ptr<const char> map_file(const OpenFile& file, int64_t bytes, const std::string& path) {
  if (bytes == 0) return nullptr;
  void* memory = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, fileno(file.get()), 0);
  check(memory != MAP_FAILED, "can't map the tokens of {}: {}", path, std::strerror(errno));
  return {static_cast<const char*>(memory), [memory, bytes](const char*) { munmap(memory, bytes); }};
}

/// The last place, from `first` on, at which a text can be cut without changing its tokens, or 0. No pattern
/// joins a visible character to the space after it, and no added token is taken to have one inside.
size_t last_safe_cut(std::string_view text, size_t first) {
  for (size_t place = text.size(); place-- > std::max<size_t>(first, 1);) {
    if (text[place] == ' ' && text[place - 1] > ' ' && text[place - 1] <= '~') return place;
  }
  return 0;
}

}  // namespace

bool Tokens::is_shard(const std::string& path) {
  return std::ranges::count(kShardKinds, shard_header(InputFile(path))[0], &ShardKind::magic) > 0;
}

Tokens Tokens::from_shard(const std::string& path) {
  const InputFile file(path);
  const auto [magic, version, count] = shard_header(file);
  const auto* kind = std::ranges::find(kShardKinds, magic, &ShardKind::magic);
  const char* expected = "a shard of tokens";
  if (kind == std::end(kShardKinds)) file.reject(expected, "it doesn't start with llm.c's magic number");
  if (version != kind->version)
    file.reject(expected, fmt::format("its version is {}, not {}", version, kind->version));
  const int64_t bytes = kShardHeaderBytes + count * kind->token_bytes;
  if (count < 0 || file.size() != bytes)
    file.reject(expected,
                fmt::format("its {} tokens take {} bytes, but it has {}", count, bytes, file.size()));

  const std::shared_ptr<const char> all =
      map_file(owned_file(std::fopen(path.c_str(), "rbe"), path), bytes, path);
  const std::string_view whole(all.get(), bytes);
  const size_t end_bytes = std::min<size_t>(bytes, 1 << 16);
  Tokens tokens;
  tokens.bytes_ = {all, all.get() + kShardHeaderBytes};
  tokens.size_ = count;
  tokens.token_bytes_ = kind->token_bytes;
  tokens.path_ = path;
  tokens.checksum_ =
      data::checksum(whole.substr(bytes - end_bytes), data::checksum(whole.substr(0, end_bytes)));
  return tokens;
}

Tokens Tokens::from_text(const std::string& path, const Tokenizer& tokenizer) {
  std::string name = std::filesystem::temp_directory_path() / "wick-tokens-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  const OpenFile file = owned_file(descriptor < 0 ? nullptr : fdopen(descriptor, "w+b"), name);
  unlink(name.c_str());

  Tokens tokens;
  tokens.token_bytes_ = sizeof(int32_t);
  tokens.path_ = path;
  std::string waiting;
  const auto encode_first = [&](size_t count) {
    const std::vector<int32_t> ids = tokenizer.encode(std::string_view(waiting).substr(0, count));
    waiting.erase(0, count);
    if (ids.empty()) return;
    const std::string_view bytes(reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(int32_t));
    check(std::fwrite(bytes.data(), bytes.size(), 1, file.get()) == 1 && std::fflush(file.get()) == 0,
          "can't write the tokens of {} to {}: {}; TMPDIR names another folder", path, name,
          std::strerror(errno));
    tokens.size_ += std::ssize(ids);
    tokens.checksum_ = data::checksum(bytes, tokens.checksum_);
  };
  read_text_in_pieces(path, [&](std::string_view piece) {
    waiting += piece;
    if (const size_t cut = last_safe_cut(waiting, waiting.size() - piece.size()); cut > 0) encode_first(cut);
  });
  encode_first(waiting.size());
  tokens.bytes_ = map_file(file, tokens.size_ * tokens.token_bytes_, path);
  return tokens;
}

int64_t Tokens::operator[](int64_t index) const {
  check(index >= 0 && index < size_, "there is no token {} among the {} of {}", index, size_, path_);
  uint32_t token = 0;
  std::memcpy(&token, bytes_.get() + index * token_bytes_, token_bytes_);
  return token;
}

Tokens Tokens::slice(int64_t begin, int64_t end) const {
  Tokens part = *this;
  begin = std::clamp<int64_t>(begin, 0, size_);
  part.bytes_ = {bytes_, bytes_.get() + begin * token_bytes_};
  part.size_ = std::clamp(end, begin, size_) - begin;
  return part;
}

Dataset token_dataset(const std::vector<Tokens>& parts, const TokenWindows& windows) {
  const int64_t length = windows.length;
  check(length > 0 && !parts.empty(),
        "token_dataset: it needs a positive length and some parts, but has {} and {}", length, parts.size());
  std::vector<int64_t> starts{0};  // The number of each part's first window, and last that of all.
  LazyOptions options{.same_shapes = true};
  for (const Tokens& part : parts) {
    const int64_t predicted = std::max<int64_t>(part.size() - 1, 0);
    starts.push_back(starts.back() + (windows.keeps_rest ? ceil_div(predicted, length) : predicted / length));
    options.checksum = checksum(std::to_string(part.checksum()), options.checksum);
  }
  check(starts.back() > 0, "{} is too short: a window needs {} tokens, but its part has {}", parts[0].path(),
        windows.keeps_rest ? 2 : length + 1, parts[0].size());

  const auto read = [parts, windows, length, starts](int64_t index) {
    const auto number = std::ranges::upper_bound(starts, index) - starts.begin() - 1;
    const int64_t first = (index - starts[number]) * length;
    const Tokens window = parts[number].slice(first, first + length + 1);
    const Tensor tokens = Tensor::zeros({length}, {DType::int64});
    const Tensor next = Tensor::full({length}, -100, {DType::int64});
    auto* const own = tokens.data<int64_t>();
    auto* const successors = next.data<int64_t>();
    for (int64_t place = 0; place < window.size(); ++place) {
      const int64_t token = window[place];
      check(token < windows.vocabulary, "{} has the token {}, but the vocabulary has only {}", window.path(),
            token, windows.vocabulary);
      if (place < length) own[place] = token;
      if (place > 0) successors[place - 1] = token;
    }
    return Sample{{"tokens", tokens}, {"next", next}};
  };
  return lazy_dataset(starts.back(), read, options);
}

}  // namespace wick::data
