// What the tables in composed_cases.cpp can't show: modules, random draws and errors.
#include <cmath>

#include <wick/tests/layers/pytorch_results.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/seeded.h>
#include <wick/tests/support/strict.h>
#include <wick/wick.h>

namespace wick::test::layers {
namespace {

Tensor integers_on(Device device, const std::vector<double>& values) {
  return Tensor::from(values, {std::ssize(values)}, {DType::int64, device});
}

TEST_CASE("recurrent layers and those of volumes have PyTorch's keys, initial weights and outputs") {
  const Device device = EACH_DEVICE();
  const Strict strict;
  const Tensor x = seeded({2, 4, 6}, 1, {.device = device});
  manual_seed(2);
  nn::LSTM lstm(6, 2, {.num_layers = 2, .batch_first = true, .dropout = 0.5, .bidirectional = true});
  nn::GRU gru(6, 2, {.num_layers = 2, .bias = false});
  nn::Sequential volumes{nn::Conv3d(1, 2, {2, 3, 2}, {.padding = nn::kSame}), nn::MaxPool3d({1, 2, 1}),
                         nn::AvgPool3d({1, 1, 2}), nn::AdaptiveAvgPool3d({2, 1, 2})};
  nn::Sequential lines{nn::MaxPool1d(2, {.stride = 1}), nn::AvgPool1d(2), nn::AdaptiveAvgPool1d(1)};
  const NamedTensors state = lstm.to(device).eval().state_dict();
  REQUIRE(state.size() == 16);
  CHECK(state[1].name == "weight_hh_l0");
  CHECK(state[14].name == "bias_ih_l1_reverse");
  const auto [output, h, c] = nn::deep_copy(lstm)(x, {.lengths = integers_on(device, {3, 4})});
  CHECK(close(cat({output.flatten(), h.flatten(), c.flatten()}), kPyTorch["LSTM"], {.absolute = 1e-5}));
  gru.to(device);
  CHECK(close(std::get<0>(gru(x[0])), kPyTorch["GRU"], {.absolute = 1e-5}));
  CHECK(close(nn::deep_copy(volumes).to(device)(x.unsqueeze(0)), kPyTorch["volume layers"],
              {.absolute = 1e-5}));
  CHECK(close(lines(x), kPyTorch["sequence pools"], {.absolute = 1e-5}));
  CHECK(volumes.get_submodule("0").describe() == "Conv3d(1, 2, (2, 3, 2), padding=same)");
}

TEST_CASE("an LSTM drops values between its layers in training, by each sample's place in the batch") {
  const Device device = EACH_DEVICE();
  nn::LSTM lstm(3, 8, {.num_layers = 2, .dropout = 0.5});
  lstm.to(device);
  const Tensor x = seeded({5, 4, 3}, 1, {.device = device});
  const auto run = [&](const Tensor& input) {
    manual_seed(1);
    return std::get<0>(lstm(input));
  };
  const Tensor dropped = run(x);
  CHECK(dropped.ne(0).all().item() == 1);
  CHECK(close(run(x.slice(1, 0, 2)), dropped.slice(1, 0, 2).to_vector(), {.absolute = 1e-3}));
  lstm.eval();
  CHECK((run(x) - dropped).abs().max().item() > 0.01);
}

TEST_CASE("a recurrent layer never uses what lies beyond a sequence's length") {
  const Device device = EACH_DEVICE();
  nn::GRU gru(2, 3, {.bidirectional = true});
  gru.to(device);
  const Tensor x = seeded({3, 2, 2}, 1, {.device = device});
  x[2].fill_(NAN);
  const Tensor start = seeded({2, 2, 3}, 2, {.device = device});
  const auto [output, h] = gru(x, {.h = start, .lengths = integers_on(device, {2, 0})});
  CHECK(equal(h.select(1, 1), start.select(1, 1).to_vector()));
  (output.sum() + h.sum()).backward();
  for (const Tensor& weight : gru.parameters()) CHECK(weight.grad().isfinite().all().item() == 1);
}

TEST_CASE("multinomial draws by the weights, and the same on both devices") {
  const Device device = EACH_DEVICE();
  const Tensor weights = Tensor::from({0, 1, 2, 0, 5, 0}, {6}, {.device = device});
  const auto check_shares = [](const Tensor& drawn, const std::vector<double>& shares) {
    const Tensor found = nn::one_hot(drawn.flatten(), 6).to(DType::float32).mean(0);
    CHECK(close(found, shares, {.relative = 0.15}));
  };
  manual_seed(1);
  const Tensor many = weights.multinomial(4000, true);
  check_shares(many, {0, 0.125, 0.25, 0, 0.625, 0});
  const Tensor rows = weights.expand({4000, 6});
  check_shares(rows.multinomial(1), {0, 0.125, 0.25, 0, 0.625, 0});
  const Tensor pairs = rows.multinomial(2);
  CHECK(pairs.select(1, 0).ne(pairs.select(1, 1)).all().item() == 1);
  check_shares(pairs.select(1, 1),
               {0, 0.25 / 6 + 0.625 / 3, 0.25 / 7 + 1.25 / 3, 0, 0.625 / 7 + 1.25 / 6, 0});
  manual_seed(1);
  const Graph graph = trace([](const Tensor& x) { return x.multinomial(4000, true); },
                            {weights.to(Device::cpu)}, {.free_batch = false});
  CHECK(equal(graph(weights.to(Device::cpu)), many.to_vector()));
}

TEST_CASE("composed operations say what is wrong with their arguments") {
  const Device device = EACH_DEVICE();
  const Tensor x = Tensor::ones({2, 3, 4}, {.device = device});
  const auto read = [](const Tensor& result) { return result.to_vector(); };
  CHECK_ERROR(read(x.index({integers_on(device, {0}), integers_on(device, {3})})), "index 3", "size 3");
  CHECK_ERROR(read(x.index_put({integers_on(device, {-3})}, 0)), "index -3", "size 2");
  CHECK_ERROR(read(x[0][0].scatter(0, integers_on(device, {4}), 1)), "index 4", "size 4");
  CHECK_ERROR(x.index({x.gt(0)}), "index", "masked_select");
  CHECK_ERROR(x.index_put({integers_on(device, {0})}, x[0][0].slice(0, 1)), "index_put", "[3]");
  CHECK_ERROR(x.scatter(0, integers_on(device, {0}), 1), "scatter", "[1]", "[2, 3, 4]");
  for (const std::vector<double>& bad :
       {std::vector<double>{2, -1, 1}, {0, 0, 0}, {1, NAN, 1}, {1, INFINITY, 1}})
    CHECK_ERROR(read(Tensor::from(bad, {3}, x.options()).multinomial(2, true)), "multinomial", "weights");
  CHECK_ERROR(read(Tensor::from({0, 1, 0}, {3}, x.options()).multinomial(2)), "multinomial", "weights");
  CHECK_ERROR(x[0].multinomial(5), "multinomial", "5 samples of 4");
  CHECK_ERROR(einsum("ij,jk", {x[0], x[0]}), "einsum", "[3, 4]", "size 4");
  CHECK_ERROR(einsum("ij", {x}), "einsum", "\"ij\"", "[2, 3, 4]");
  CHECK_ERROR(einsum("ijk->l", {x}), "einsum", "label l");
  CHECK_ERROR(einsum("i..k", {x}), "einsum", "letters");
  CHECK_ERROR(nn::conv1d(x, x, {}, {.stride = 2, .padding = nn::kSame}), "same", "stride");
  CHECK_ERROR(nn::max_pool3d(x.unsqueeze(0), 3), "max_pool3d", "dimension 1", "[1, 2, 3, 4]");
  CHECK_ERROR(nn::grid_sample(x.unsqueeze(0), x.unsqueeze(0)), "grid_sample", "[1, 2, 3, 4]");
  nn::LSTM lstm(4, 2);
  lstm.to(device);
  CHECK_ERROR(lstm(x.slice(2, 1)), "lstm", "[steps, batch, 4]");
  CHECK_ERROR(lstm(x, {.h = x}), "lstm", "[1, 3, 2]");
  CHECK_ERROR(read(std::get<0>(lstm(x, {.lengths = integers_on(device, {1, 3, 2})}))), "1 of the lengths");
}

}  // namespace
}  // namespace wick::test::layers
