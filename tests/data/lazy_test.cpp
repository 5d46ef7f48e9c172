// Lazy data sets: their order and randomness, their collation, and their errors.
#include <atomic>
#include <stdexcept>

#include <wick/core/autocast.h>
#include <wick/core/random.h>
#include <wick/data/lazy_dataset.h>
#include <wick/tests/data/batches.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/errors.h>

namespace wick::data::lazy_test {
namespace {

int64_t length_of(int64_t index) { return index * index % 11; }

/// Its tokens count up from its index, and the rest is drawn in each way that a program might.
Sample sentence(int64_t index, Random& random) {
  return {{"tokens", Tensor::arange(length_of(index)) + index},
          {"labels", Tensor::full({}, static_cast<double>(index), {DType::int64})},
          {"drawn", Tensor::from({static_cast<double>(random() % 1000000)}, {1})},
          {"noise", cat({Tensor::rand({2}), Tensor::rand_like(Tensor::empty({2}))})}};
}

Dataset sentences(int64_t count) { return lazy_dataset(count, sentence, {.padding = {{"tokens", -100}}}); }

/// All of a sample's values, without its padding, which is checked.
std::vector<double> row_of(const Batch& batch, int64_t row) {
  const auto index = static_cast<int64_t>(batch.labels[row].item());
  std::vector<double> tokens(batch["tokens"].size(1), -100);
  std::iota(tokens.begin(), tokens.begin() + length_of(index), index);
  CHECK(test::equal(batch["tokens"][row], tokens));
  CHECK(batch["tokens_lengths"][row].item() == length_of(index));
  std::vector<double> values = batch["noise"][row].to_vector();
  values.insert(values.end(), {batch["drawn"][row].item(), static_cast<double>(index)});
  return values;
}

TEST_CASE("a lazy set's samples don't depend on the ranks, the workers or a resume") {
  const Device device = EACH_DEVICE();
  for (int round = 0; round < test::sweep_rounds(12); ++round) {
    CAPTURE(device, round);
    test::Dice dice(round);
    const int64_t count = dice.between(1, 30);
    const int ranks = dice.between(1, 4);
    const int64_t batch_size = dice.between(1, 3);
    Selection selection;
    if (dice.one_in(2)) selection = {test::seeded({count}, 1).abs(), true, dice.between(1, 40)};
    if (dice.one_in(2)) selection.lengths = test::seeded({count}, 2).abs();
    const Dataset set = sentences(count);
    LoaderOptions options{
        .sampling = {.batch_size = batch_size * ranks, .shuffle = true, .selection = selection},
        .transform = {.seed = 5},
        .workers = 0};
    Loader whole(set, options);
    std::vector<std::vector<double>> expected;
    for (const Batch& batch : whole.epoch(2)) {
      CHECK(batch["tokens"].size(1) == batch["tokens_lengths"].max().item());
      for (int64_t row = 0; row < batch.size(); ++row) expected.push_back(row_of(batch, row));
    }
    const std::vector<int64_t> order = whole.sampler().order(2);
    REQUIRE(expected.size() == order.size());
    for (size_t position = 0; position < order.size(); ++position)
      CHECK(expected[position].back() == order[position]);

    options.sampling.batch_size = batch_size;
    options.sampling.ranks = ranks;
    options.device = device;
    for (int& rank = options.sampling.rank; rank < ranks; ++rank) {
      options.workers = dice.between(0, 3);
      Loader loader(set, options);
      loader.next();  // What it has read ahead is of no use below.
      loader.begin_epoch(2, dice.between(0, 1) * batch_size * ranks);
      std::vector<std::pair<int64_t, Batch>> kept;
      while (!loader.done()) {
        const int64_t position = loader.position();
        dice.one_in(5) ? loader.skip() : static_cast<void>(kept.emplace_back(position, loader.next()));
      }
      for (const auto& [position, batch] : kept) {
        CHECK((batch.size() == loader.sampler().local_samples(position) && batch.images.device() == device));
        for (int64_t row = 0; row < batch.size(); ++row)
          CHECK(row_of(batch, row) == expected[position + row * ranks + rank]);
      }
    }
  }
}

TEST_CASE("a lazy set draws anew for each seed, epoch and position, and leaves the caller's draws alone") {
  const Dataset set = lazy_dataset(2, [](int64_t, Random& random) { return sentence(3, random); });
  manual_seed(1);
  const Tensor next_draw = Tensor::rand({3});
  manual_seed(1);
  std::vector<double> seen;
  for (const uint64_t seed : {0, 1}) {
    Loader loader(set, {.transform = {.seed = seed}, .workers = 0});
    for (const int epoch : {0, 1}) {
      for (const Batch& batch : loader.epoch(epoch)) {
        for (const double value : cat({batch["drawn"], batch["noise"]}, 1).to_vector()) seen.push_back(value);
      }
    }
  }
  std::ranges::sort(seen);
  CHECK((seen.size() == 40 && std::ranges::adjacent_find(seen) == seen.end()));
  CHECK((test::equal(Tensor::rand({3}), next_draw) && dropout_calls() == 0));
}

TEST_CASE("a loader without workers reads a lazy set's samples only when it is asked for them") {
  std::atomic<int> calls = 0;
  const Dataset set = lazy_dataset(1'000'000, [&](int64_t) {
    ++calls;
    return Sample{{"x", matmul(Tensor::ones({2, 2}), Tensor::ones({2, 2}))}};
  });
  Loader loader(set.first(9), {.sampling = {.batch_size = 4}, .workers = 0});
  const Autocast autocast(DType::bfloat16);
  CHECK(loader.next()["x"].dtype() == DType::float32);
  CHECK((calls == 5 && !loader.capturable() && loader.sampler().batches() == 3));
}

TEST_CASE("padding takes any dimensions and a multiple") {
  const Tensor wide = Tensor::from({1, 2, 3}, {1, 1, 3}, {DType::uint8});
  const NamedTensors batch =
      collate({{{"x", wide}}, {{"x", wide.transpose(1, 2).slice(1, 1)}}}, {{"x", 9, {1, -1}, 2}});
  REQUIRE((batch.size() == 2 && batch[1].name == "x_lengths"));
  CHECK(test::equal(batch[0].tensor, Tensor::from({1, 2, 3, 9, 9, 9, 9, 9, 2, 9, 9, 9, 3, 9, 9, 9},
                                                  {2, 1, 2, 4}, {DType::uint8})));
  CHECK(test::equal(batch[1].tensor, Tensor::from({1, 3, 2, 1}, {2, 2}, {DType::int64})));
  CHECK_ERROR(collate({{{"x", wide}}}, {{"x", -100}}), "\"x\" is uint8", "-100");
  CHECK_ERROR(collate({{{"x", wide}}}, {{"y"}}), "no \"y\"");
}

TEST_CASE("a rank without samples gets a batch of the same names, dtypes and dimensions") {
  const Device device = EACH_DEVICE();
  const auto second_rank = [&](const LazyOptions& options) {
    const Dataset set = lazy_dataset(1, [](int64_t, Random& random) { return sentence(3, random); }, options);
    return Loader(set, {.sampling = {.rank = 1, .ranks = 2}, .device = device}).next();
  };
  const Batch padded = second_rank({.padding = {{"tokens"}}});
  CHECK((padded.size() == 0 && padded.weight == 0.0 && padded.tensors.size() == 5));
  CHECK(test::equal(padded["tokens"], Tensor::empty({0, 9}, {DType::int64})));
  CHECK(test::equal(padded["tokens_lengths"], Tensor::empty({0}, {DType::int64})));
  CHECK(test::equal(padded["noise"], Tensor::empty({0, 4})));

  const Batch own = second_rank({.collate = [](const std::vector<Sample>& samples) {
    const NamedTensors usual = collate(samples, {{"tokens"}});
    return NamedTensors{
        usual[1], {"by time", usual[0].tensor.transpose(0, 1)}, {"joined", usual[0].tensor.flatten()}};
  }});
  CHECK((own["by time"].shape() == Shape{9, 0} && own["joined"].shape() == Shape{0}));
  CHECK((own.size() == 0 && own["joined"].device() == device));
}

TEST_CASE("a collate function's tensors reach the batch, whatever their strides") {
  const auto by_time = [](const std::vector<Sample>& samples) {
    const NamedTensors usual = collate(samples, {{"tokens", -1}});
    return NamedTensors{usual[1], {"tokens", usual[0].tensor.transpose(0, 1)}};
  };
  Loader loader(lazy_dataset(3, sentence, {.collate = by_time}), {.sampling = {3}, .device = EACH_DEVICE()});
  CHECK(test::equal(loader.next()["tokens"], {-1, 1, 2, -1, -1, 3, -1, -1, 4, -1, -1, 5}));
}

TEST_CASE("a lazy set's failure names the sample, and the loader stays where it was") {
  std::atomic<bool> fails = true;
  const Dataset set = lazy_dataset(20, [&](int64_t index) {
    if (fails && (index == 6 || index == 7)) throw std::out_of_range("no such line");
    return Sample{{"x", Tensor::full({}, static_cast<double>(index))}};
  });
  Loader loader(set, {.sampling = {.batch_size = 4}, .device = EACH_DEVICE(), .workers = GENERATE(0, 3)});
  loader.next();
  CHECK_ERROR(loader.next(), "sample 6: no such line");
  try {
    loader.next();
    FAIL("nothing was thrown");
  } catch (const Error& error) {
    CHECK_THROWS_AS(std::rethrow_if_nested(error), std::out_of_range);
  }
  fails = false;
  CHECK(test::equal(loader.next()["x"], {4, 5, 6, 7}));
}

TEST_CASE("a lazy set names its mistakes") {
  const Tensor x = Tensor::zeros({2});
  const auto with_second = [&](const Sample& second, const LazyOptions& options = {}) {
    const auto read = [&](int64_t index) { return index == 0 ? Sample{{"x", x}} : second; };
    return Loader(lazy_dataset(2, read, options), {.sampling = {2}}).next();
  };
  CHECK_ERROR(with_second({{"y", x}}), "sample 1", "no \"x\"");
  CHECK_ERROR(with_second({{"x", x}, {"y", x}}), "sample 1", "2 tensors");
  CHECK_ERROR(with_second({{"x", {}}}), "sample 1", "must be a tensor");
  CHECK_ERROR(with_second({{"x", x.to(DType::int64)}}), "sample 1", "int64 [2], but float32 [2]");
  CHECK_ERROR(with_second({{"x", Tensor::zeros({1})}}), "[2] in one sample and [1] in another", "padding");
  CHECK_ERROR(with_second({{"x", x}}, {.padding = {{"y"}}}), "no \"y\"");
  CHECK_ERROR(with_second({{"x", x}}, {.boxes = {"x"}}), "need an image");
  CHECK_ERROR(with_second({{"x", x}}, {.image = "x"}), "must be uint8 [C, H, W]");
  CHECK_ERROR(with_second({{"x", x}}, {.collate = [&](const auto&) { return NamedTensors{{"x", x.sum()}}; }}),
              "a row for each");
  CHECK_ERROR(Loader(sentences(2), {.transform = {.augment = {random_flip()}}}), "name an image");
  CHECK(sentences(2).checksum() == sentences(2).checksum());
  CHECK(sentences(2).checksum() != lazy_dataset(2, sentence, {.checksum = 1}).checksum());
}

TEST_CASE("weighted epochs draw each sample as often as its weight says") {
  const Tensor weights = Tensor::from({0, 1, 2, 0, 5, 0}, {6});
  const std::vector<double> shares = {0, 1.0 / 8, 2.0 / 8, 0, 5.0 / 8, 0};
  constexpr int64_t draws = 4000;
  const auto check_shares = [&](const std::vector<int64_t>& drawn, const std::vector<double>& expected) {
    for (int64_t index = 0; index < 6; ++index) {
      const double share = static_cast<double>(std::ranges::count(drawn, index)) / draws;
      CHECK(std::abs(share - expected[index]) <=
            4 * std::sqrt(expected[index] * (1 - expected[index]) / draws));
    }
  };
  check_shares(Sampler(6, {.selection = {weights, true, draws}}).order(0), shares);

  const Sampler without(6, {.selection = {weights, false, 2}});
  std::vector<int64_t> firsts, seconds;
  for (int64_t epoch = 0; epoch < draws; ++epoch) {
    const std::vector<int64_t> order = without.order(epoch);
    firsts.push_back(order.at(0));
    seconds.push_back(order.at(1));
  }
  CHECK(std::ranges::equal(firsts, seconds, std::not_equal_to()));
  check_shares(firsts, shares);
  std::vector<double> second_shares(6);
  for (int first = 0; first < 6; ++first) {
    for (int second = 0; second < 6; ++second)
      second_shares[second] += first == second ? 0 : shares[first] * shares[second] / (1 - shares[first]);
  }
  check_shares(seconds, second_shares);

  CHECK(test::close(balancing_weights(Tensor::from({2, 0, 2, 2, 2}, {5}, {DType::int64})),
                    {0.25, 1, 0.25, 0.25, 0.25}));
  CHECK_ERROR(Sampler(6, {.selection = {weights, false}}).order(0), "6 samples without", "3 have");
  CHECK_ERROR(Sampler(6, {.selection = {weights * 0}}).order(0), "0 have");
  CHECK_ERROR(Sampler(6, {.selection = {weights - 1}}).order(0), "sample 0 has the weight -1");
  CHECK_ERROR(Sampler(5, {.selection = {weights}}), "[6]", "5 samples");
  CHECK_ERROR(Sampler(5, {.selection = {.samples = 3}}), "takes weights");
}

TEST_CASE("a weighted epoch of a held set may be longer than the set") {
  const Selection selection{.weights = Tensor::from({1, 0, 3}, {3}), .samples = 10};
  Loader loader(numbered({3, 1, 2, 2}),
                {.sampling = {.batch_size = 16, .selection = selection}, .device = EACH_DEVICE()});
  const std::vector<int64_t> order = loader.sampler().order(0);
  CHECK(order.size() == 10);
  CHECK(test::equal(loader.next().labels, std::vector<double>(order.begin(), order.end())));
}

TEST_CASE("buckets of lengths visit each sample once, in shuffled batches that need little padding") {
  constexpr int64_t count = 1003, batch = 8;
  const Tensor lengths = test::seeded({count}, 1).abs();
  const std::vector<double> values = lengths.to_vector();
  const Sampler sampler(count, {.batch_size = batch, .shuffle = true, .selection = {.lengths = lengths}});
  std::vector<int64_t> order = sampler.order(0);
  std::vector<double> longest(sampler.batches());
  for (int64_t position = 0; position < count; ++position)
    longest[position / batch] = std::max(longest[position / batch], values[order[position]]);
  // Random batches of even lengths would be padded to 8/9, which is 1.78 times the mean.
  CHECK(batch * std::accumulate(longest.begin(), longest.end(), 0.0) < 1.06 * lengths.sum().item());
  int rises = 0;
  for (size_t next = 1; next < longest.size(); ++next) rises += longest[next] > longest[next - 1] ? 1 : 0;
  CHECK((rises > 50 && rises < 75));
  const std::vector<int64_t> plain = Sampler(count, {.shuffle = true}).order(0);
  CHECK(std::equal(order.end() - 3, order.end(), plain.end() - 3));
  CHECK(order != sampler.order(1));
  std::ranges::sort(order);
  CHECK(order == Sampler(count, {}).order(0));
}

}  // namespace
}  // namespace wick::data::lazy_test
