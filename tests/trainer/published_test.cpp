// Keys as timm and transformers have them. scripts/pytorch/published.py compares whole models with those two.
#include <wick/apps/trainer/hub/published.h>
#include <wick/apps/trainer/store/weights.h>
#include <wick/core/random.h>
#include <wick/layers/layers.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/temporary_folder.h>

namespace wick::trainer {
namespace {

void check_renamed(const std::string& model, const std::map<std::string, std::string>& keys) {
  NamedTensors published;
  std::map<std::string, double> expected, found;
  for (const auto& [theirs, ours] : keys) {
    expected[ours] = static_cast<double>(published.size());
    published.push_back({theirs, Tensor::full({1, 1}, expected[ours])});
  }
  for (const auto& [key, tensor] : with_own_keys(published, model)) found[key] = tensor.item();
  CHECK(found == expected);
}

TEST_CASE("published keys become torchvision's") {
  check_renamed(
      "resnet50",
      {{"layer1.0.conv1.weight", "layer1.0.conv1.weight"},
       {"resnet.encoder.stages.2.layers.11.layer.1.normalization.bias", "layer3.11.bn2.bias"},
       {"resnet.encoder.stages.0.layers.0.shortcut.convolution.weight", "layer1.0.downsample.0.weight"}});
  check_renamed("convnext_tiny",
                {{"stages.2.blocks.8.gamma", "features.5.8.layer_scale"},
                 {"stages.3.downsample.1.bias", "features.6.1.bias"},
                 {"head.fc.bias", "classifier.2.bias"},
                 {"convnext.layernorm.bias", "classifier.0.bias"},
                 {"convnext.encoder.stages.0.layers.1.pwconv2.bias", "features.1.1.block.5.bias"}});
  check_renamed("vit_b_16",
                {{"blocks.10.attn.qkv.bias", "encoder.layers.encoder_layer_10.self_attention.in_proj_bias"},
                 {"vit.encoder.layer.3.output.dense.bias", "encoder.layers.encoder_layer_3.mlp.3.bias"},
                 {"vit.encoder.layer.3.attention.output.dense.bias",
                  "encoder.layers.encoder_layer_3.self_attention.out_proj.bias"},
                 {"norm.bias", "encoder.ln.bias"}});
  check_renamed("mobilenet_v3_small", {{"blocks.0.0.conv_dw.weight", "features.1.block.0.0.weight"},
                                       {"blocks.0.0.se.conv_expand.bias", "features.1.block.1.fc2.bias"},
                                       {"blocks.0.0.conv_pw.weight", "features.1.block.2.0.weight"},
                                       {"blocks.0.0.bn2.bias", "features.1.block.2.1.bias"},
                                       {"blocks.1.0.conv_pw.weight", "features.2.block.0.0.weight"},
                                       {"blocks.1.0.conv_dw.weight", "features.2.block.1.0.weight"},
                                       {"blocks.1.0.conv_pwl.weight", "features.2.block.2.0.weight"},
                                       {"blocks.2.0.conv.weight", "features.3.0.weight"}});
}

TEST_CASE("transformers' query, key and value become one projection, in that order") {
  NamedTensors parts;
  for (const std::string part : {"value", "query", "key"})
    parts.push_back(
        {"vit.encoder.layer.0.attention.attention." + part + ".bias", Tensor::full({1}, part[0])});
  const NamedTensors own = with_own_keys(parts, "vit_b_16");
  REQUIRE(own.size() == 1);
  CHECK(own[0].name == "encoder.layers.encoder_layer_0.self_attention.in_proj_bias");
  CHECK(test::equal(own[0].tensor, {'q', 'k', 'v'}));
}

/// The card of a published configuration, after it has been stored.
ModelCard card_for(const std::string& config, const std::string& processor = "{}") {
  const test::TemporaryFolder folder;
  test::put_file(folder / "config.json", config);
  test::put_file(folder / "preprocessor_config.json", processor);
  return card_in(to_metadata(read_published_card(folder.path())), "");
}

/// One number of each layer of a kind.
template <class Layer, class Number>
std::vector<double> in_layers(const ModelCard& card, Number number) {
  const SkipInitialization only_settings;
  std::vector<double> numbers;
  make_network(card, 2).apply([&](nn::Module& each) {
    if (const auto* layer = dynamic_cast<Layer*>(&each)) numbers.push_back(number(*layer));
  });
  return numbers;
}

TEST_CASE("timm's models train with timm's momentum, dropout and stochastic depth") {
  const auto timm = [](const std::string& name, const std::string& arguments) {
    return card_for(R"({"input_size": [3, 224, 224], "mean": [0.5], "std": [0.5], "architecture": ")" + name +
                    R"(", "model_args": {)" + arguments + "}}");
  };
  const auto rate = [](const nn::DropLayer& layer) { return layer.p; };
  const ModelCard plain = timm("mobilenetv3_small_100", "");
  CHECK(in_layers<nn::BatchNorm>(plain, [](auto& norm) { return norm.options.momentum; }) ==
        std::vector(34, 0.1));
  CHECK(in_layers<nn::DropLayer>(plain, rate) == std::vector(12, 0.0));
  CHECK(in_layers<nn::DropLayer>(timm("efficientnet_b0", ""), rate) == std::vector(17, 0.0));

  const ModelCard dropping = timm("mobilenetv3_small_100", R"("drop_rate": 0.25, "drop_path_rate": 0.75)");
  CHECK(in_layers<nn::Dropout>(dropping, rate) == std::vector{0.25});
  CHECK(in_layers<nn::StochasticDepth>(dropping, rate).back() == 0.625);
  CHECK(timm("resnet18", R"("drop_path_rate": 0.5)").unsupported_dropout == "drop_path_rate=0.5");
}

TEST_CASE("ConvNeXt's layer_norm_eps is that of its last norm") {
  const std::vector<double> found = in_layers<nn::SampleNorm>(
      card_for(R"({"model_type": "convnext", "layer_norm_eps": 0.5})"), [](auto& norm) { return norm.eps; });
  std::vector expected(23, 1e-6);
  expected.back() = 0.5;
  CHECK(found == expected);
}

TEST_CASE("a setting of the wrong kind is named") {
  const std::string resnet = R"({"model_type": "resnet")";
  CHECK_THROWS_WITH(card_for(resnet + "}", R"({"size": 224, "crop_pct": "0.9"})"),
                    ContainsSubstring(R"(its "crop_pct" can't be "0.9")"));
  CHECK_THROWS_WITH(card_for(resnet + "}", R"({"image_mean": [0.5, "n/a", 0.5]})"),
                    ContainsSubstring("image_mean"));
  for (const char* labels : {R"({"0": "a", "2": "b"})", R"({"0": "a", "1": null})", R"(["a", 7])"})
    CHECK_THROWS_WITH(card_for(resnet + R"(, "id2label": )" + labels + "}"),
                      ContainsSubstring("no name for class 1"));
}

TEST_CASE("a processor's crop is followed or refused") {
  const auto framing = [](const std::string& type, const std::string& size, const std::string& crop) {
    const data::Framing found =
        card_for(R"({"model_type": ")" + type + R"("})",
                 R"({"do_center_crop": true, "size": )" + size + R"(, "crop_size": )" + crop + "}")
            .framing;
    return std::vector<int>{found.size, found.resize, found.stretch};
  };
  CHECK(framing("vit", "256", R"({"height": 224, "width": 224})") == std::vector{224, 256, 1});
  CHECK(framing("vit", R"({"shortest_edge": 256})", "224") == std::vector{224, 256, 0});
  CHECK(framing("resnet", "224", "200") == std::vector{200, 256, 0});
  for (const char* crop : {"201", "226", R"({"height": 200, "width": 100})"})
    CHECK_THROWS_WITH(framing("resnet", "224", crop), ContainsSubstring("can't prepare pictures"));
}

}  // namespace
}  // namespace wick::trainer
