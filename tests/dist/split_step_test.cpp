// Means over counts that depend on the data, in steps that are split among ranks and accumulated batches. The
// reference is a plain backward of one batch with all the samples.
#include <functional>
#include <optional>

#include <wick/tests/dist/job.h>
#include <wick/tests/support/errors.h>
#include <wick/wick.h>

namespace wick::test {
namespace {

using SplitLoss = std::function<Tensor(const Tensor& scores, const data::Batch& batch)>;
using BackwardCall = std::function<void(const Tensor& loss, const data::Batch& batch)>;

constexpr int64_t kIgnored = 255;

/// Each sample has three tokens. The first sample's labels are all ignored, and about a third of the others.
data::Dataset tokens(int64_t samples, uint32_t seed) {
  const Tensor labels = seeded({samples, 3, 4}, seed + 1).argmax(2);
  const Tensor ignored =
      seeded({samples, 3}, seed + 2).gt(0.3).logical_or(Tensor::arange(samples).eq(0).unsqueeze(1));
  return data::tensor_dataset({{"x", seeded({samples, 3, 2}, seed)},
                               {"all", labels},
                               {"some", where(ignored, kIgnored, labels)},
                               {"y", seeded({samples, 4, 3}, seed + 3)},
                               {"weights", seeded({samples, 4, 3}, seed + 4).relu()}});
}

Tensor ignoring(const Tensor& scores, const data::Batch& batch) {
  return nn::cross_entropy(scores, batch["some"], {.ignore_index = kIgnored});
}

Tensor weighing(const Tensor& scores, const data::Batch& batch) {
  const Tensor weight = Tensor::arange(0, 12, 3, {.device = scores.device()});  // The first class has none.
  return nn::cross_entropy(scores, batch["some"],
                           {.label_smoothing = 0.1, .ignore_index = kIgnored, .weight = weight});
}

Tensor weighted_squares(const Tensor& scores, const data::Batch& batch) {
  return nn::mse_loss(scores, batch["y"], {.weight = batch["weights"]});
}

Tensor with_a_plain_mean(const Tensor& scores, const data::Batch& batch) {
  return ignoring(scores, batch) + nn::mse_loss(scores, batch["y"]);
}

Tensor with_three_counts(const Tensor& scores, const data::Batch& batch) {
  return ignoring(scores, batch) + 2 * weighing(scores, batch) - weighted_squares(scores, batch) / 3;
}

/// Those that can be accumulated.
std::vector<SplitLoss> losses_of_one_count() {
  return {
      ignoring,
      weighing,
      weighted_squares,
      [](auto& scores, auto& batch) { return nn::l1_loss(scores, batch["y"], {.weight = batch["weights"]}); },
      [](auto& scores, auto& batch) {
        return ignoring(scores, batch) + 0.4 * ignoring(scores.tanh(), batch);
      },
      [](auto& scores, auto& batch) {
        const Tensor mask = batch["y"].gt(0);
        return mean_over((scores.square() * mask).sum(), mask.sum());
      },
      [](auto& scores, auto& batch) {
        return nn::cross_entropy(scores, batch["all"]) + nn::mse_loss(scores, batch["y"]);
      }};
}

void by_share(const Tensor& loss, const data::Batch& batch) { loss.backward(batch.weight); }
void by_itself(const Tensor& loss, const data::Batch& /*batch*/) { loss.backward(); }

struct SplitOptions {
  int64_t batch_size = 100;
  bool pauses = true;  ///< Whether all batches but the last are under no_sync().
  bool replicates = true;
};

/// A model, and a loader whose epoch is one step.
struct SplitModel {
  static nn::Sequential make_model(Device device) {
    manual_seed(1);
    nn::Sequential made = {nn::Linear(2, 5), nn::Tanh(), nn::Linear(5, 4)};
    made.to(device);
    return made;
  }

  SplitModel(const data::Dataset& set, Device device, const SplitOptions& given = {},
             const std::shared_ptr<dist::Communicator>& job = std::make_shared<dist::Communicator>())
      : options(given),
        model(make_model(device)),
        loader(set,
               {.sampling = {.batch_size = options.batch_size, .rank = job->rank(), .ranks = job->size()},
                .device = device}) {
    if (options.replicates) ddp.emplace(model.named_parameters(), model.named_buffers(), job);
  }

  Tensor scores(const data::Batch& batch) { return model(batch["x"]).transpose(1, 2); }

  void step(const SplitLoss& loss, const BackwardCall& backward = by_share, int64_t batches = 100) {
    model.zero_grad();
    const int64_t samples = loader.global_samples(batches);
    for (int64_t left = std::min(batches, loader.sampler().batches(loader.position())); left > 0; --left) {
      const data::Batch batch = loader.next(samples);
      std::shared_ptr<void> pause;
      if (ddp) pause.reset(new auto(ddp->no_sync(options.pauses && left > 1)));
      backward(loss(scores(batch), batch), batch);
    }
  }

  Tensor gradients() const {
    std::vector<Tensor> all;
    for (const Tensor& parameter : model.parameters()) all.push_back(parameter.grad().flatten());
    return cat(all);
  }

  Tensor gradients_of(const SplitLoss& loss, const BackwardCall& backward = by_share) {
    loader.begin_epoch(0);
    step(loss, backward);
    return gradients();
  }

  SplitOptions options;
  nn::Sequential model;
  data::Loader loader;
  std::optional<dist::DistributedDataParallel> ddp;
};

constexpr Tolerance kSplitRounding = {.relative = 1e-4, .absolute = 1e-5};

TEST_CASE("class weights of 9 and 1 give the gradient that is worked out by hand", "[job][split]") {
  const Device device = EACH_JOB_DEVICE();
  const int64_t batch_size = GENERATE(1, 2, 4);
  const auto job = join();
  nn::Linear model(1, 2);
  model.to(device);
  for (const Tensor& parameter : model.parameters()) parameter.detach().zero_();
  dist::DistributedDataParallel ddp(model.named_parameters(), model.named_buffers(), job);
  data::Loader loader(
      data::tensor_dataset({{"x", Tensor::from({1, 2, 1, 2}, {4, 1})},
                            {"labels", Tensor::from({0, 1, 0, 1}, {4}, {DType::int64})}}),
      {.sampling = {.batch_size = batch_size, .rank = job->rank(), .ranks = job->size()}, .device = device});
  const nn::LossOptions options{.weight = Tensor::from({9, 1}, {2}, {.device = device})};
  while (!loader.done()) {
    const data::Batch batch = loader.next(4);
    const auto guard = ddp.no_sync(!loader.done());
    nn::cross_entropy(model(batch.images), batch.labels, options).backward(batch.weight);
  }
  CHECK(close(model.weight.grad(), {-0.35, 0.35}));
}

TEST_CASE("a loss of one count doesn't depend on ranks or accumulation", "[job][split]") {
  const Device device = EACH_JOB_DEVICE();
  const auto job = join();
  uint32_t seed = 0;
  for (const SplitLoss& loss : losses_of_one_count()) {
    // Among these are empty batches, and batches and a whole step in which no label counts.
    for (const auto& [samples, batch_size] : {std::pair(1, 1), {7, 1}, {13, 2}, {11, 100}}) {
      const data::Dataset set = tokens(samples, seed += 10);
      const Tensor expected = SplitModel(set, device).gradients_of(loss, by_itself);
      for (const bool pauses : {true, false}) {
        CAPTURE(seed, samples, batch_size, pauses);
        const Tensor gradients = SplitModel(set, device, {batch_size, pauses}, job).gradients_of(loss);
        CHECK(close(gradients, expected, kSplitRounding));
        CHECK(same_on_all_ranks(*job, gradients));
      }
    }
  }
}

TEST_CASE("ranks may share a loss of several counts", "[job][split]") {
  const Device device = EACH_JOB_DEVICE();
  const data::Dataset set = tokens(GENERATE(2, 11), 5);
  for (const auto loss : {with_a_plain_mean, with_three_counts}) {
    CHECK(close(SplitModel(set, device, {}, join()).gradients_of(loss),
                SplitModel(set, device).gradients_of(loss, by_itself), kSplitRounding));
  }
}

TEST_CASE("a share may be scaled, or multiply the loss", "[job][split]") {
  const Device device = EACH_JOB_DEVICE();
  const data::Dataset set = tokens(13, 6);
  const optim::GradScaler scaler(device, {.init_scale = 4});
  const Tensor expected = 4 * SplitModel(set, device).gradients_of(ignoring, by_itself);
  SplitModel split(set, device, {.batch_size = 2}, join());
  for (const BackwardCall& backward : std::vector<BackwardCall>{
           [&](auto& loss, auto& batch) { scaler.scale(loss).backward(batch.weight); },
           [&](auto& loss, auto& batch) { scaler.scale(loss * batch.weight).backward(); },
           [](auto& loss, auto& batch) { (batch.weight * loss + 3 * loss * batch.weight).backward(); },
           [](auto& loss, auto& batch) { loss.backward(2 * batch.weight * 4.0 / 2); }})
    CHECK(close(split.gradients_of(ignoring, backward), expected, kSplitRounding));
}

TEST_CASE("each step starts its counts afresh, eager or replayed", "[job][split]") {
  const Device device = EACH_JOB_DEVICE();
  const auto job = join();
  const data::Dataset set = tokens(4L * 6 * job->size(), 7);
  SplitModel whole(set, device, {.batch_size = 6L * job->size()});
  SplitModel split(set, device, {.batch_size = 2}, job);
  std::optional<CapturedStep> graph;
  for (int step = 0; step < 4; ++step) {
    if (step == 1 && device == Device::cuda) graph.emplace([&] { split.step(weighing, by_share, 3); });
    graph ? graph->replay() : split.step(weighing, by_share, 3);
    job->synchronize(device);
    whole.step(weighing, by_itself, 1);
    CHECK(close(split.gradients(), whole.gradients(), kSplitRounding));
  }
}

TEST_CASE("counts travel once in a step, and only for a mean that has one", "[job][split]") {
  const auto job = join();
  NEEDS_RANKS(job);
  SplitModel split(tokens(13, 8), Device::cpu, {.batch_size = 1}, job);
  const auto collectives = [&](int64_t ignored) {
    const int64_t before = job->collectives();
    split.gradients_of([&](auto& scores, auto& batch) {
      return nn::cross_entropy(scores, batch["all"], {.ignore_index = ignored});
    });
    return job->collectives() - before;
  };
  CHECK(collectives(1) == split.ddp->buckets() + 1);
  CHECK(collectives(nn::kIgnoreNothing) == split.ddp->buckets());
}

TEST_CASE("a plain number weighs the batch's own mean, as in PyTorch", "[split]") {
  const data::Dataset set = tokens(6, 9);
  SplitModel split(set, Device::cpu, {.batch_size = 3});
  const auto by_quarter = [](const Tensor& loss, const data::Batch&) { loss.backward(0.25); };
  const auto by_hand = [](const Tensor& scores, const data::Batch& batch) {
    return nn::cross_entropy(scores, batch["some"],
                             {.reduction = nn::Reduction::sum, .ignore_index = kIgnored}) /
           batch["some"].ne(kIgnored).sum();
  };
  const Tensor expected = split.gradients_of(by_hand, by_itself) / 4;
  CHECK(close(split.gradients_of(ignoring, by_quarter), expected, kSplitRounding));
}

TEST_CASE("gradients outside an arena are converted, also where the last batch misses them", "[split]") {
  const data::Dataset set = tokens(8, 10);
  const Tensor extra = Tensor::zeros({4, 1}, {.requires_grad = true});
  const Tensor first_half = Tensor::arange(8).lt(4).view({8, 1, 1});
  SplitModel(set, Device::cpu)
      .gradients_of([&](auto& scores, auto& batch) { return ignoring(scores + extra * first_half, batch); },
                    by_itself);
  const Tensor expected = extra.grad();
  extra.zero_grad();
  int batches = 0;
  SplitModel(set, Device::cpu, {.batch_size = 4, .replicates = false})
      .gradients_of([&](auto& scores, auto& batch) {
        return ignoring(batches++ == 0 ? scores + extra : scores, batch);
      });
  CHECK(close(extra.grad(), expected, kSplitRounding));
}

TEST_CASE("a step that can't be made right is an error that names the cure", "[split]") {
  const Device device = EACH_JOB_DEVICE();
  const data::Dataset set = tokens(12, 11);
  const auto accumulate = [&](const SplitLoss& loss, const BackwardCall& backward = by_share) {
    SplitModel(set, device, {.batch_size = 6}).gradients_of(loss, backward);
    synchronize(device);
  };
  CHECK_ERROR(accumulate(with_a_plain_mean), "another count", "Reduction::sum");
  CHECK_ERROR(accumulate(with_three_counts), "another count");

  SplitModel twice(set, device, {.batch_size = 6});
  const auto with_a_second_backward = [&](const Tensor& loss, const data::Batch& batch) {
    loss.backward(batch.weight);
    twice.scores(batch).mean().backward(batch.weight);
  };
  CHECK_ERROR(twice.gradients_of(ignoring, with_a_second_backward).to_vector(),
              "backward once for each batch");

  const Tensor learned = Tensor::ones({}, {.device = device, .requires_grad = true});
  CHECK_ERROR(accumulate([&](auto& scores, auto& batch) { return ignoring(scores, batch) * learned; }),
              "Reduction::sum");
  CHECK_ERROR(accumulate([&](auto& scores, auto& batch) {
                return nn::mse_loss(scores, batch["y"], {.weight = batch["weights"] * learned});
              }),
              "detach() the weights");

  SplitModel together(set, device, {.batch_size = 6});
  Tensor total = Tensor::zeros({}, {.device = device});
  together.step(ignoring,
                [&](const Tensor& loss, const data::Batch& batch) { total = total + loss * batch.weight; });
  CHECK_ERROR((total.backward(), synchronize(device)), "a backward of its own");

  // Nothing here knows of the other rank, which is an error only if some label is ignored.
  data::Loader shard(set, {.sampling = {.batch_size = 6, .ranks = 2}, .device = device});
  const data::Batch batch = shard.next();
  nn::cross_entropy(together.scores(batch), batch["all"]).backward(batch.weight);
  synchronize(device);
  CHECK_ERROR((ignoring(together.scores(batch), batch).backward(batch.weight), synchronize(device)),
              "DistributedDataParallel");
}

TEST_CASE("a mean's learned factor is refused where the ranks' counts differ", "[job][split]") {
  const auto job = join();
  NEEDS_RANKS(job);
  const Tensor learned = Tensor::ones({}, {.requires_grad = true});
  SplitModel split(tokens(job->size(), 12), Device::cpu, {}, job);
  const auto scaled = [&](const Tensor& scores, const data::Batch&) {
    return mean_over(scores.sum(), Tensor::full({}, 1 + job->rank() * job->rank())) * learned;
  };
  CHECK_ERROR(split.gradients_of(scaled), "learned factor");
}

}  // namespace
}  // namespace wick::test
