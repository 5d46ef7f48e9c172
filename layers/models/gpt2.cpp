#include <cmath>

#include <wick/core/autocast.h>
#include <wick/core/autograd.h>
#include <wick/core/ops/attention.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/layers.h>
#include <wick/layers/models/gpt2.h>
#include <wick/layers/module_list.h>

namespace wick::models {
namespace gpt2_parts {

constexpr double kDeviation = 0.02;

Tensor draw_matrix(const Shape& shape, double deviation, DType dtype) {
  return Tensor::empty(shape).normal_(0, deviation).to(dtype);
}

/// A linear layer whose weight is [inputs, outputs], as in transformers' Conv1D.
struct Projection : nn::Network<Projection> {
  Projection(const Gpt2Options& options, int inputs, int outputs, double deviation)
      : weight(parameter("weight", draw_matrix({inputs, outputs}, deviation, options.dtype))),
        bias(parameter("bias", Tensor::zeros({outputs}))) {}

  nn::Parameter weight, bias;

  Tensor forward(Tensor x) override {
    x = matmul(x, weight);  // With no handle left to its input, a LayerNorm before it can fuse with it.
    // NOLINTNEXTLINE(cppcoreguidelines-slicing): the epilogue wants only the parameter's tensor.
    return nn::epilogue(std::move(x), {.bias = bias});
  }
};

/// Each block adds twice to the same stream, whose variance would otherwise grow with the depth.
Projection output_projection(const Gpt2Options& options, int inputs) {
  return {options, inputs, options.features, kDeviation / std::sqrt(2 * options.layers)};
}

struct Attention : nn::Network<Attention> {
  explicit Attention(const Gpt2Options& given) : options(given) {}

  Gpt2Options options;
  Projection c_attn =
      child("c_attn", Projection(options, options.features, 3 * options.features, kDeviation));
  Projection c_proj = child("c_proj", output_projection(options, options.features));

  Tensor forward(Tensor x, nn::KeyValueCache* cache) {
    std::vector<Tensor> parts = c_attn(std::move(x)).chunk(3, -1);
    for (Tensor& part : parts)
      part = part.view({part.size(0), part.size(1), options.heads, options.features / options.heads})
                 .transpose(1, 2);
    const Tensor mixed = cache != nullptr ? cache->attend(parts[0], parts[1], parts[2])
                                          : nn::scaled_dot_product_attention(parts[0], parts[1], parts[2],
                                                                             {.is_causal = true});
    return c_proj(mixed.transpose(1, 2).flatten(2));
  }
};

struct Mlp : nn::Network<Mlp> {
  explicit Mlp(const Gpt2Options& given) : options(given) {}

  Gpt2Options options;
  Projection c_fc = child("c_fc", Projection(options, options.features, 4 * options.features, kDeviation));
  Projection c_proj = child("c_proj", output_projection(options, 4 * options.features));

  Tensor forward(Tensor x) override { return c_proj(nn::gelu_tanh(c_fc(std::move(x)))); }
};

struct Block : nn::Network<Block> {
  explicit Block(const Gpt2Options& given) : options(given) {}

  Gpt2Options options;
  nn::LayerNorm ln_1 = child("ln_1", nn::LayerNorm(options.features, {.eps = options.eps}));
  Attention attn = child("attn", Attention(options));
  nn::LayerNorm ln_2 = child("ln_2", nn::LayerNorm(options.features, {.eps = options.eps}));
  Mlp mlp = child("mlp", Mlp(options));

  Tensor forward(Tensor x, nn::KeyValueCache* cache) {
    x = x + attn(ln_1(x), cache);
    return x + mlp(ln_2(x));
  }
};

struct Table : nn::Network<Table> {
  Table(const Gpt2Options& options, int rows)
      : weight(parameter("weight", draw_matrix({rows, options.features}, kDeviation, options.dtype))) {}

  nn::Parameter weight;

  Tensor forward(Tensor index) override { return nn::embedding(index, weight).to(DType::float32); }
};

/// Matrices of 16 bits bring their own autocast.
DType compute_dtype(const Gpt2Options& options) {
  return options.dtype == DType::float32 ? autocast_dtype() : options.dtype;
}

}  // namespace gpt2_parts

struct Gpt2::Transformer : nn::Network<Transformer> {
  explicit Transformer(const Gpt2Options& given) : options(given) {}

  Gpt2Options options;
  gpt2_parts::Table wte = child("wte", gpt2_parts::Table(options, options.vocabulary));
  gpt2_parts::Table wpe = child("wpe", gpt2_parts::Table(options, options.context));
  nn::ModuleList<gpt2_parts::Block> h = child(
      "h", nn::ModuleList(options.layers, [this](int /*layer*/) { return gpt2_parts::Block(options); }));
  nn::LayerNorm ln_f = child("ln_f", nn::LayerNorm(options.features, {.eps = options.eps}));

  Tensor forward(const Tensor& tokens, Cache* cache) {
    check(tokens.dim() == 2, "gpt2: the tokens must be [batch, length], but are {}", tokens.shape());
    const int64_t first = cache == nullptr ? 0 : cache->front().length();
    const int64_t end = first + tokens.size(1);
    check(end <= options.context, "gpt2: {} tokens are more than its context of {}", end, options.context);
    const Tensor places = wpe(Tensor::arange(first, end, 1, {DType::int64, tokens.device()}));
    // In training the stream has the products' dtype, as in llm.c, which halves the bytes that LayerNorms
    // move.
    Tensor x = (wte(tokens) + places).to(training() ? autocast_dtype() : DType::float32);
    for (int layer = 0; layer < options.layers; ++layer)
      x = h[layer](std::move(x), cache == nullptr ? nullptr : &(*cache)[layer]);
    return ln_f(std::move(x));
  }
};

Gpt2::Gpt2(const Gpt2Options& given) : options(given) {
  check(given.layers > 0 && given.context > 0 && given.vocabulary > 0 && is_floating(given.dtype),
        "gpt2: it needs layers, a context, a vocabulary and a floating dtype, but has {}, {}, {} and {}",
        given.layers, given.context, given.vocabulary, given.dtype);
  check(given.heads > 0 && given.features > 0 && given.features % given.heads == 0,
        "gpt2: {} features can't form {} heads", given.features, given.heads);
  register_module("transformer", Transformer(given));
}

Gpt2::Transformer& Gpt2::transformer() const { return children().front().module->as<Transformer>(); }

// The head shares its weight with the tokens' table.

Tensor Gpt2::forward(Tensor tokens) {
  const Autocast autocast(gpt2_parts::compute_dtype(options));
  return nn::linear_logits(transformer()(tokens, nullptr), transformer().wte.weight);
}

Tensor Gpt2::loss(const Tensor& tokens, const Tensor& next, const nn::LinearLossOptions& settings) {
  const Autocast autocast(gpt2_parts::compute_dtype(options));
  return nn::linear_cross_entropy(transformer()(tokens, nullptr), transformer().wte.weight, next, settings);
}

Tensor Gpt2::next_logits(const Tensor& tokens, Cache& cache) {
  const Autocast autocast(gpt2_parts::compute_dtype(options));
  const NoGrad no_grad;
  cache.resize(options.layers);
  return nn::linear_logits(transformer()(tokens, &cache).select(1, -1), transformer().wte.weight);
}

}  // namespace wick::models
