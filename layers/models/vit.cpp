#include <cmath>

#include <wick/kernels/runtime/check.h>
#include <wick/layers/attention.h>
#include <wick/layers/init.h>
#include <wick/layers/models/families.h>

namespace wick::models {
namespace {

nn::LayerNorm token_norm(const VitOptions& options) { return nn::LayerNorm(options.features, {.eps = 1e-6}); }

nn::Linear mlp_layer(int inputs, int outputs) {
  const nn::Linear layer(inputs, outputs);
  nn::init::xavier_uniform_(layer.weight);
  layer.bias.detach().normal_(0, 1e-6);
  return layer;
}

struct EncoderBlock : nn::Network<EncoderBlock> {
  explicit EncoderBlock(const VitOptions& given) : options(given) {}

  VitOptions options;
  nn::LayerNorm ln_1 = child("ln_1", token_norm(options));
  nn::MultiheadAttention self_attention =
      child("self_attention", nn::MultiheadAttention(options.features, options.heads, {.batch_first = true}));
  nn::Dropout dropout = child("dropout", nn::Dropout(options.dropout));
  nn::LayerNorm ln_2 = child("ln_2", token_norm(options));
  nn::Sequential mlp = child(
      "mlp", nn::Sequential{mlp_layer(options.features, options.mlp_features), nn::GELU(),
                            nn::Dropout(options.dropout), mlp_layer(options.mlp_features, options.features),
                            nn::Dropout(options.dropout)});

  Tensor forward(Tensor x) override {
    x = x + dropout(self_attention(ln_1(x)));
    return x + mlp(ln_2(x));
  }
};

struct Encoder : nn::Network<Encoder> {
  Encoder(const VitOptions& given, int64_t length) : options(given), tokens(length) {
    for (int layer = 0; layer < options.layers; ++layer)
      layers.append({"encoder_layer_" + std::to_string(layer), EncoderBlock(options)});
  }

  VitOptions options;
  int64_t tokens;
  nn::Parameter pos_embedding =
      parameter("pos_embedding", Tensor::randn({1, tokens, options.features}) * 0.02);
  nn::Dropout dropout = child("dropout", nn::Dropout(options.dropout));
  nn::Sequential layers = child("layers", nn::Sequential());
  nn::LayerNorm ln = child("ln", token_norm(options));

  // NOLINTNEXTLINE(cppcoreguidelines-slicing): the sum wants only the parameter's tensor.
  Tensor forward(const Tensor& x) { return ln(layers(dropout(x + pos_embedding))); }
};

template <VitOptions Options>
Architecture vit_named(const char* name) {
  return {name, sized<vision_transformer, Options>, 3, Options.image_size, 0, "heads.head"};
}

}  // namespace

nn::Sequential vision_transformer(const VitOptions& options, int classes) {
  check(options.patch_size > 0 && options.image_size % options.patch_size == 0,
        "vision_transformer: patches of {} don't tile images of {}", options.patch_size, options.image_size);
  const int64_t across = options.image_size / options.patch_size;
  const nn::Conv2d patches(options.channels, options.features, options.patch_size,
                           {.stride = options.patch_size});
  nn::init::trunc_normal_(patches.weight, {.std = 1 / std::sqrt(options.channels) / options.patch_size});
  patches.bias.detach().zero_();

  nn::Sequential network{{"conv_proj", patches}};
  const nn::Parameter token = network.parameter("class_token", Tensor::zeros({1, 1, options.features}));
  network.append(nn::Lambda("Tokens", [token, across](const Tensor& x) {
    check(x.dim() == 4 && x.size(2) == across && x.size(3) == across,
          "vision_transformer: the images make the patches {}, but it was made for {}×{}", x.shape(), across,
          across);
    return cat({token.expand({x.size(0), -1, -1}), x.flatten(2).transpose(1, 2)}, 1);
  }));
  network.append({"encoder", Encoder(options, across * across + 1)});

  const nn::Linear head(options.features, classes);
  for (const Tensor& parameter : head.parameters()) parameter.detach().zero_();
  network.append(nn::Lambda("ClassToken", [](const Tensor& x) { return x.select(1, 0); }));
  return network.append({"heads", nn::Sequential{{"head", head}}});
}

std::vector<Architecture> vit_sizes() {
  return {
      vit_named<VitOptions{16}>("vit_b_16"),
      vit_named<VitOptions{32}>("vit_b_32"),
      vit_named<VitOptions{16, 24, 16, 1024, 4096}>("vit_l_16"),
      vit_named<VitOptions{32, 24, 16, 1024, 4096}>("vit_l_32"),
      vit_named<VitOptions{14, 32, 16, 1280, 5120}>("vit_h_14"),
  };
}

}  // namespace wick::models
