// GPT-2 (Radford et al., 2019), with the keys and the shapes of transformers' GPT2LMHeadModel. It has no
// dropout.
#pragma once

#include <cstdint>
#include <vector>

#include <wick/core/ops/head.h>
#include <wick/layers/key_value_cache.h>
#include <wick/layers/network.h>

namespace wick::models {

/// The defaults are those of the model with 124 million parameters.
struct Gpt2Options {
  int layers = 12, heads = 12, features = 768;
  int context = 1024;  ///< The most tokens that it sees at once.
  int vocabulary = 50257;
  double eps = 1e-5;
  /// Of its matrices. With 16 bits they take half the memory, and generating reads half as much. Train in
  /// float32, under Autocast.
  DType dtype = DType::float32;
};

class Gpt2 final : public nn::Network<Gpt2> {
 public:
  /// What it has seen of a text. It starts empty.
  using Cache = std::vector<nn::KeyValueCache>;

  explicit Gpt2(const Gpt2Options& given = {});

  /// For int64 tokens [batch, length], the float32 logits [batch, length, vocabulary] of each one's
  /// successor.
  Tensor forward(Tensor tokens) override;

  /// The cross-entropy of those logits against `next`, for which they are never all in memory.
  Tensor loss(const Tensor& tokens, const Tensor& next, const nn::LinearLossOptions& settings = {});

  /// Adds tokens to those in the cache, and returns the logits [batch, vocabulary] of the token that follows
  /// them. It records no gradients.
  Tensor next_logits(const Tensor& tokens, Cache& cache);

  Gpt2Options options;

 private:
  struct Transformer;
  Transformer& transformer() const;
};

/// It draws its weights as llm.c does: with a deviation of 0.02, which is smaller where a block adds its
/// result.
inline Gpt2 gpt2(const Gpt2Options& options = {}) { return Gpt2(options); }

}  // namespace wick::models
