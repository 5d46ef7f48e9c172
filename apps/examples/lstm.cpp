// An LSTM that predicts each next byte of a sentence. --data names a text file with a sentence on each line,
// of which every tenth is kept for testing.
#include <sstream>
#include <string>
#include <vector>

#include <wick/apps/trainer/app.h>
#include <wick/wick.h>

using namespace wick;

namespace {

constexpr int kBytes = 256;
constexpr int kNoTarget = -100;
constexpr size_t kLongest = 2000;

struct Reader : nn::Network<Reader> {
  nn::Embedding embedding = child("embedding", nn::Embedding(kBytes, 32));
  nn::LSTM lstm = child("lstm", nn::LSTM(32, 128, {.num_layers = 2, .batch_first = true}));
  nn::Dropout dropout = child("dropout", nn::Dropout(0.1));
  nn::Linear head = child("head", nn::Linear(128, kBytes));

  /// The logits of the next byte, as [sentences, bytes, places].
  Tensor forward(const Tensor& text, const Tensor& lengths) {
    const auto [outputs, h, c] = lstm(embedding(text), {.lengths = lengths});
    return head(dropout(outputs)).transpose(1, 2);
  }
};

struct Predicting : trainer::TaskFor<Reader> {
  Tensor loss(Reader& model, const data::Batch& batch, trainer::Metrics& metrics) override {
    const Tensor logits = model(batch["text"], batch["text_lengths"]);
    metrics.add("perplexity", trainer::perplexity(logits, batch["next"], kNoTarget));
    return nn::cross_entropy(logits, batch["next"], {.ignore_index = kNoTarget});
  }
};

using Sentences = std::vector<std::string>;

Sentences sentences_of(const std::string& path, data::Split split) {
  Sentences train, test;
  std::istringstream text(data::read_text(path));
  int64_t number = 1;
  for (std::string line; std::getline(text, line); ++number) {
    line = data::trimmed(line);
    if (line.size() > kLongest)
      throw Error(path + ": line " + std::to_string(number) + " is too long; put each sentence on its own");
    if (!line.empty()) ((train.size() + test.size()) % 10 == 9 ? test : train).push_back(line);
  }
  if (test.empty()) throw Error(path + " has fewer than ten sentences");
  return split == data::Split::train ? train : test;
}

data::Dataset dataset_of(const Sentences& sentences) {
  // A line break stands for a sentence's start and for its end.
  const auto read = [sentences](int64_t index) {
    std::vector<double> values;
    for (const unsigned char byte : "\n" + sentences[index] + "\n") values.push_back(byte);
    const Tensor bytes = Tensor::from(values, {std::ssize(values)}, {DType::int64});
    return data::Sample{{"text", bytes.slice(0, 0, -1)}, {"next", bytes.slice(0, 1)}};
  };
  uint32_t checksum = 0;  // With it, a resume notices that the file has changed.
  for (const std::string& sentence : sentences) checksum = data::checksum(sentence + "\n", checksum);
  return data::lazy_dataset(std::ssize(sentences), read,
                            {.padding = {{"text"}, {"next", kNoTarget}}, .checksum = checksum});
}

/// Puts sentences of about one length into a batch, which saves padding.
data::Selection by_length(const Sentences& sentences) {
  std::vector<double> lengths;
  for (const std::string& sentence : sentences) lengths.push_back(sentence.size());
  return {.lengths = Tensor::from(lengths, {std::ssize(lengths)})};
}

}  // namespace

int main(int argc, char** argv) {
  trainer::App app{
      .name = "lstm",
      .description = "Trains an LSTM on the sentences of a text file.",
      .settings = {.epochs = 10, .batch_sizes = {32}, .rates = {0.003}, .data = "sentences.txt"}};
  const std::string& path = app.settings.data;
  return app.run(argc, argv, [&](const trainer::Job&) {
    return trainer::Recipe{
        .name = "lstm",
        .model = [](int) { return Reader(); },
        .optimizer = optim::AdamOptions{},
        .max_grad_norm = 0.25,
        .dataset = [&](data::Split split) { return dataset_of(sentences_of(path, split)); },
        .task = Predicting(),
        .selection = [&](const data::Dataset&) { return by_length(sentences_of(path, data::Split::train)); }};
  });
}
