#include <array>

#include <wick/apps/predict/predict.h>
#include <wick/apps/trainer/store/weights.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/temporary_folder.h>
#include <wick/wick.h>

namespace wick::trainer {
namespace {

TEST_CASE("the C interface gives a model's probabilities, and reports errors as codes and text") {
  const test::TemporaryFolder folder;
  const std::string path = folder / "model.safetensors";
  const ModelCard card{"thin_net", 2, {"cat", "dog"}, {.size = 20}, {0.5}, {0.25}};
  nn::Sequential model = make_network(card, 2);
  data::save_weights(path, model.state_dict(), {.metadata = to_metadata(card)});

  WickPredictor* predictor = nullptr;
  CHECK(wick_predictor_open("absent", "cpu", &predictor) == WICK_FAILED);
  CHECK_THAT(wick_last_error(), ContainsSubstring("absent"));
  CHECK(wick_predictor_open(path.c_str(), "gpu", &predictor) == WICK_BAD_ARGUMENT);
  CHECK(predictor == nullptr);
  REQUIRE(wick_predictor_open(path.c_str(), "cpu", &predictor) == WICK_OK);
  CHECK(wick_class_count(predictor) == 2);
  CHECK(std::string(wick_class_name(predictor, 1)) == "dog");
  CHECK(wick_class_name(predictor, 2) == nullptr);

  const std::vector<unsigned char> white(size_t{30} * 40 * 4, 255);
  std::array<float, 2> chances{};
  CHECK(wick_predict_pixels(predictor, white.data(), 30, 40, 4, chances.data(), 2) == WICK_OK);
  CHECK(test::close(nn::softmax(model.eval()(Tensor::full({1, 3, 20, 20}, 2))), {chances[0], chances[1]}));
  CHECK(wick_predict_pixels(predictor, white.data(), 30, 40, 4, chances.data(), 1) == WICK_BAD_ARGUMENT);
  CHECK(wick_predict_pixels(predictor, white.data(), -1, 40, 4, chances.data(), 2) == WICK_BAD_ARGUMENT);
  CHECK(wick_predict_file(nullptr, "a.png", chances.data(), 2) == WICK_BAD_ARGUMENT);
  wick_predictor_close(predictor);

  ModelCard of_labels = card;
  of_labels.scoring = Scoring::sigmoid;
  data::save_weights(path, model.state_dict(), {.metadata = to_metadata(of_labels)});
  REQUIRE(wick_predictor_open(path.c_str(), "cpu", &predictor) == WICK_OK);
  CHECK(wick_predict_pixels(predictor, white.data(), 30, 40, 4, chances.data(), 2) == WICK_OK);
  CHECK(test::close(model(Tensor::full({1, 3, 20, 20}, 2)).sigmoid(), {chances[0], chances[1]}));
  wick_predictor_close(predictor);

  ModelCard of_numbers = card;
  of_numbers.scoring = Scoring::none;
  of_numbers.output_mean = {10, -5};
  of_numbers.output_std = {2, 3};
  data::save_weights(path, model.state_dict(), {.metadata = to_metadata(of_numbers)});
  REQUIRE(wick_predictor_open(path.c_str(), "cpu", &predictor) == WICK_OK);
  CHECK(wick_predict_pixels(predictor, white.data(), 30, 40, 4, chances.data(), 2) == WICK_OK);
  CHECK(test::close(model(Tensor::full({1, 3, 20, 20}, 2)), {(chances[0] - 10) / 2, (chances[1] + 5) / 3}));
  std::vector<unsigned char> mask(size_t{30} * 40);
  CHECK(wick_segment_pixels(predictor, white.data(), 30, 40, 4, mask.data()) == WICK_BAD_ARGUMENT);
  wick_predictor_close(predictor);
}

TEST_CASE("the C interface gives a segmentation's mask at the picture's size") {
  const test::TemporaryFolder folder;
  const std::string path = folder / "model.safetensors";
  ModelCard card{"mobilenet_v3_small", 0, {"a", "b", "c"}, {.size = 8, .stretch = true}, {0.5}, {0.25}};
  card.task = kSegmentation;
  nn::Sequential model = make_network(card, 3);
  model.get_submodule(last_layer_of(card)).as<nn::Conv2d>().bias.detach()[2].fill_(1000);
  data::save_weights(path, model.state_dict(), {.metadata = to_metadata(card)});

  WickPredictor* predictor = nullptr;
  REQUIRE(wick_predictor_open(path.c_str(), "cpu", &predictor) == WICK_OK);
  const std::vector<unsigned char> grey(size_t{5} * 11, 100);
  std::vector<unsigned char> mask(grey.size());
  CHECK(wick_segment_pixels(predictor, grey.data(), 5, 11, 1, mask.data()) == WICK_OK);
  CHECK(mask == std::vector<unsigned char>(grey.size(), 2));
  std::array<float, 3> chances{};
  CHECK(wick_predict_pixels(predictor, grey.data(), 5, 11, 1, chances.data(), 3) == WICK_BAD_ARGUMENT);
  wick_predictor_close(predictor);
}

}  // namespace
}  // namespace wick::trainer
