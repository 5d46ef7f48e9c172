#include <algorithm>
#include <array>

#include <wick/apps/predict/predict.h>
#include <wick/apps/trainer/store/weights.h>
#include <wick/data/onnx/save/model_file.h>
#include <wick/data/onnx/save/translation.h>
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

  const Tensor images = Tensor::full({1, 3, 20, 20}, 2);
  trace(model, {images}, {.input_names = {"input"}, .output_names = {"output"}})
      .save(folder / "model.onnx", to_metadata(card));
  for (const std::string& source : {path, folder / "model.onnx"}) {
    REQUIRE(wick_predictor_open(source.c_str(), "cpu", &predictor) == WICK_OK);
    CHECK(wick_predict_pixels(predictor, white.data(), 30, 40, 4, chances.data(), 2) == WICK_OK);
    CHECK(test::close(nn::softmax(model(images)), {chances[0], chances[1]}));
    const WickArray input{"input", WICK_FLOAT32, 4, images.shape().data(), images.data()};
    WickResults* results = nullptr;
    REQUIRE(wick_run(predictor, &input, 1, &results) == WICK_OK);
    const auto* logits = static_cast<const float*>(wick_result(results, "output")->data);
    CHECK(test::close(model(images), {logits[0], logits[1]}));
    wick_results_free(results);
    wick_predictor_close(predictor);
  }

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

TEST_CASE("the C interface runs any graph on named arrays") {
  const auto function = [](const Tensor& x, const Tensor& counts, const Tensor& mask) {
    return std::vector{where(mask, x, 0), counts * 2, mask.logical_not()};
  };
  onnx::Model model = onnx::model_of(
      trace(function,
            {Tensor::zeros({2}), Tensor::zeros({2}, {DType::int64}), Tensor::zeros({2}, {DType::boolean})},
            {.input_names = {"x", "counts", "mask"}, .output_names = {"kept", "doubled", "others"}}));
  model.graph.inputs.push_back({"small", onnx::ElementType::int32});
  model.graph.nodes.push_back({"Neg", {"small"}, {"negated"}});
  model.graph.outputs.push_back({"negated", onnx::ElementType::int32});
  const test::TemporaryFolder folder;
  onnx::write_model(folder / "any.onnx", model);

  WickPredictor* predictor = nullptr;
  REQUIRE(wick_predictor_open((folder / "any.onnx").c_str(), to_string(EACH_DEVICE()), &predictor) ==
          WICK_OK);
  REQUIRE((wick_input_count(predictor) == 4 && wick_output_count(predictor) == 4));
  const WickArray& described = *wick_input(predictor, 2);
  CHECK((described.name == std::string("mask") && described.type == WICK_BOOL && described.shape[0] == -1));
  CHECK((wick_output(predictor, 3)->rank == -1 && wick_output(predictor, 4) == nullptr));
  float chance = 0;
  CHECK(wick_class_count(predictor) == 0);
  CHECK(wick_predict_file(predictor, "a.png", &chance, 0) == WICK_BAD_ARGUMENT);
  CHECK_THAT(wick_last_error(), ContainsSubstring("wick convert"));

  const int64_t three = 3;
  const std::vector<float> x{0.5, 1.5, 2.5};
  const std::vector<int64_t> counts{1, -2, (int64_t{1} << 60) + 1};
  const std::vector<uint8_t> mask{1, 0, 255};
  const std::vector<int32_t> small{7, -8, INT32_MAX};
  std::vector<WickArray> inputs{{"small", WICK_INT32, 1, &three, small.data()},
                                {"mask", WICK_BOOL, 1, &three, mask.data()},
                                {"x", WICK_FLOAT32, 1, &three, x.data()},
                                {"counts", WICK_INT64, 1, &three, counts.data()}};
  WickResults* results = nullptr;
  REQUIRE(wick_run(predictor, inputs.data(), 4, &results) == WICK_OK);
  const auto holds = [&]<class T>(const char* name, WickType type, const std::vector<T>& values) {
    const WickArray& array = *wick_result(results, name);
    return array.type == type && array.rank == 1 && array.shape[0] == 3 &&
           std::equal(values.begin(), values.end(), static_cast<const T*>(array.data));
  };
  CHECK(holds("kept", WICK_FLOAT32, std::vector<float>{0.5, 0, 2.5}));
  CHECK(holds("doubled", WICK_INT64, std::vector<int64_t>{2, -4, (int64_t{1} << 61) + 2}));
  CHECK(holds("others", WICK_BOOL, std::vector<uint8_t>{0, 1, 0}));
  CHECK(holds("negated", WICK_INT32, std::vector<int32_t>{-7, 8, -INT32_MAX}));
  CHECK(wick_result(results, "absent") == nullptr);
  wick_results_free(results);

  const auto refusal = [&](const WickArray& last, int count = 4) {
    inputs[3] = last;
    const bool is_refused = wick_run(predictor, inputs.data(), count, &results) == WICK_BAD_ARGUMENT;
    return std::string(is_refused && results == nullptr ? wick_last_error() : "");
  };
  CHECK_THAT(refusal(inputs[3], 3), ContainsSubstring("\"counts\" must be given once"));
  CHECK_THAT(refusal({"count", WICK_INT64, 1, &three, counts.data()}), ContainsSubstring("x, counts, mask"));
  CHECK_THAT(refusal({"counts", WICK_INT32, 1, &three, small.data()}), ContainsSubstring("WICK_INT64"));
  CHECK_THAT(refusal({"counts", WICK_INT64, 0, nullptr, counts.data()}), ContainsSubstring("shape [-1]"));
  CHECK_THAT(refusal({"counts", WICK_INT64, 1, &three, nullptr}), ContainsSubstring("no data"));
  wick_predictor_close(predictor);
}

}  // namespace
}  // namespace wick::trainer
