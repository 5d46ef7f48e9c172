#include <algorithm>
#include <sstream>
#include <utility>

#include <wick/dist/exchange.h>
#include <wick/dist/host.h>
#include <wick/kernels/runtime/check.h>

namespace wick::dist {
namespace {

Tensor length_of(std::string_view text) {
  return Tensor::full({1}, static_cast<double>(text.size()), {.dtype = DType::int64});
}

/// The text, cut or padded to `length` bytes.
Tensor bytes_of(std::string_view text, int64_t length) {
  Tensor bytes = Tensor::zeros({length}, {.dtype = DType::uint8});
  text.copy(bytes.data<char>(), length);
  return bytes;
}

// Names and values may hold any bytes, so each goes behind its length.
std::string encode(const std::vector<Setting>& settings) {
  std::string text;
  for (const auto& [name, value] : settings) {
    text += fmt::format("{}:{}{}:{}", name.size(), name, value.size(), value);
  }
  return text;
}

std::vector<Setting> decode(const std::string& text) {
  size_t at = 0;
  const auto next_field = [&] {
    const size_t start = text.find(':', at) + 1;
    at = start + std::stoul(text.substr(at, start - at));
    return text.substr(start, at - start);
  };
  std::vector<Setting> settings;
  while (at < text.size()) settings.push_back({next_field(), next_field()});
  return settings;
}

/// How a rank's settings differ from rank 0's, which they do.
std::string difference(const std::vector<Setting>& theirs, const std::vector<Setting>& first) {
  const auto find = [](const std::vector<Setting>& settings, const std::string& name) {
    return std::find_if(settings.begin(), settings.end(),
                        [&](auto& setting) { return setting.name == name; });
  };
  for (const auto& [name, value] : first) {
    const auto other = find(theirs, name);
    if (other == theirs.end()) return fmt::format("{} is missing there, but {} on rank 0", name, value);
    if (other->value != value)
      return fmt::format("{} is {} there, but {} on rank 0", name, other->value, value);
  }
  for (const auto& [name, value] : theirs) {
    if (find(first, name) == first.end())
      return fmt::format("{} is {} there, but missing on rank 0", name, value);
  }
  return "they are in another order there";
}

/// Throws a SharedError with the first rank's message, unless all are empty.
void throw_first(const std::vector<std::string>& messages) {
  const auto first = std::ranges::find_if_not(messages, &std::string::empty);
  if (first != messages.end()) throw SharedError(*first);
}

}  // namespace

std::string broadcast_text(Communicator& communicator, std::string text, int root) {
  const Tensor length = length_of(text);
  communicator.broadcast(length, root, "a text's length");
  if (communicator.size() == 1) return text;
  const Tensor bytes = bytes_of(text, *length.data<int64_t>());
  communicator.broadcast(bytes, root, "a text");
  return {bytes.data<char>(), bytes.data<char>() + bytes.numel()};
}

NamedTensors broadcast_tensors(Communicator& communicator, NamedTensors tensors, std::string_view label) {
  if (communicator.size() == 1) return tensors;
  std::vector<Setting> list;
  for (const auto& [name, tensor] : tensors) {
    std::string& numbers =
        list.emplace_back(Setting{name, std::to_string(static_cast<int>(tensor.dtype()))}).value;
    for (const int64_t size : tensor.shape()) numbers += fmt::format(" {}", size);
  }
  list = decode(broadcast_text(communicator, encode(list)));
  tensors.resize(list.size());
  for (size_t index = 0; index < list.size(); ++index) {
    std::istringstream numbers(list[index].value);
    int dtype = 0;
    numbers >> dtype;
    Shape shape;
    for (int64_t size = 0; numbers >> size;) shape.push_back(size);
    const Tensor sent = Tensor::empty(shape, {.dtype = static_cast<DType>(dtype)});
    if (communicator.rank() == 0) sent.copy_(tensors[index].tensor.detach());
    communicator.broadcast(sent, 0, label);
    if (communicator.rank() != 0) tensors[index] = {list[index].name, sent};
  }
  return tensors;
}

std::vector<std::string> all_gather_text(Communicator& communicator, std::string_view text) {
  const int ranks = communicator.size();
  const Tensor gathered_lengths = Tensor::empty({ranks}, {.dtype = DType::int64});
  communicator.all_gather(length_of(text), gathered_lengths, "texts' lengths");
  const auto* lengths = gathered_lengths.data<int64_t>();
  const int64_t longest = *std::max_element(lengths, lengths + ranks);

  std::vector<std::string> texts(ranks);
  if (longest == 0) return texts;
  const Tensor rows = Tensor::empty({ranks, longest}, {.dtype = DType::uint8});
  communicator.all_gather(bytes_of(text, longest), rows, "texts");
  for (int rank = 0; rank < ranks; ++rank)
    texts[rank].assign(rows.data<char>() + rank * longest, lengths[rank]);
  return texts;
}

bool on_all_ranks(Communicator& communicator, bool own) {
  if (communicator.size() == 1) return own;
  const Tensor dissent = Tensor::full({}, own ? 0 : 1);
  communicator.all_reduce(dissent, Reduction::max, "a vote");
  return dissent.item() == 0;
}

void require_same(Communicator& communicator, const std::vector<Setting>& settings,
                  std::string_view subject) {
  const std::string own = encode(settings);
  const std::string first = broadcast_text(communicator, own);
  const std::string complaint =
      own == first ? ""
                   : fmt::format("{} differs from rank 0 in its {}: {}", own_name(communicator.rank()),
                                 subject, difference(settings, decode(first)));
  throw_first(all_gather_text(communicator, complaint));
}

void fail_together(Communicator& communicator, const std::function<void()>& work) {
  std::string message;
  try {
    work();
  } catch (const std::exception& error) {
    message = *error.what() == 0 ? "an error without a message" : error.what();
  }
  const std::vector<std::string> messages = all_gather_text(communicator, message);
  if (std::ranges::count(messages, message) == std::ssize(messages)) return throw_first(messages);
  throw_first(
      all_gather_text(communicator, message.empty() ? "" : own_name(communicator.rank()) + ": " + message));
}

}  // namespace wick::dist
