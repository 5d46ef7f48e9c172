#include <algorithm>
#include <cmath>
#include <optional>

#include <wick/core/autograd.h>
#include <wick/core/captured_step.h>
#include <wick/core/random.h>
#include <wick/dist/data_parallel.h>
#include <wick/dist/exchange.h>
#include <wick/layers/layers.h>
#include <wick/layers/sequential.h>
#include <wick/optim/grad_scaler.h>
#include <wick/optim/weight_average.h>
#include <wick/tests/dist/job.h>
#include <wick/tests/support/dice.h>

namespace wick::test {
namespace {

constexpr Tolerance kShardedRounding{.relative = 2e-5, .absolute = 2e-5};

/// A rule of one's own, whose state starts from the weights.
struct Anchored : optim::UpdateRule {
  std::string name() const override { return "Anchored"; }
  bool is_elementwise() const override { return true; }
  NamedTensors initial_state(const Tensor& parameter) const override { return {{"anchor", parameter}}; }
  void update(const optim::Update& u) override {
    u["anchor"].mul_(0.5).add_(u.gradient);
    u.parameter.sub_(u.lr * u["anchor"] / u.step);
  }
};

optim::RuleGroup random_group(std::vector<Tensor> parameters, Dice& dice) {
  switch (dice.between(0, 5)) {
    case 0: return {parameters, optim::SGDOptions{.lr = 0.1, .momentum = 0.9, .nesterov = true}};
    case 1: return {parameters, optim::AdamOptions{.lr = 0.05, .eps = 0.01, .weight_decay = 0.1}};
    case 2: return {parameters, optim::AdamWOptions{.lr = 0.05, .eps = 0.01, .weight_decay = 0.5}};
    case 3: return {parameters, optim::AdadeltaOptions{.eps = 0.01}};
    case 4: return {parameters, optim::RMSpropOptions{.eps = 0.1, .momentum = 0.5}};
    default: return {parameters, Anchored(), {.lr = 0.1}};
  }
}

/// Parameters of many sizes and layouts. One is listed twice, and one is a part of another's memory.
NamedTensors random_parameters(Device device, Dice& dice) {
  NamedTensors parameters;
  for (int index = 0, count = dice.between(4, 8); index < count; ++index) {
    const auto shape = dice.among<Shape>({{}, {0}, {5}, {64}, {3, 43}, {4, 3, 5, 5}, {7, 3, 2, 9}, {4500}});
    const Layout layout = dice.one_in(2) ? Layout::channels_last : Layout::contiguous;
    parameters.push_back({std::to_string(index), seeded(shape, index, {.device = device, .layout = layout})});
  }
  const Tensor whole = seeded({dice.one_in(6) ? 300 : 10, 250}, 20, {.device = device});
  parameters.insert(parameters.begin() + dice.between(0, 3), {"whole", whole});
  parameters.push_back({"part", whole.detach().slice(0, 0, 9).slice(1, 3, 40)});
  for (const auto& [name, tensor] : parameters) tensor.requires_grad_();
  return parameters;
}

/// Trains in a way that the seed chooses. Returns all that a program could see.
NamedTensors train_randomly(const std::shared_ptr<dist::Communicator>& job, Device device, int seed,
                            bool is_sharded) {
  Dice dice(seed);
  const NamedTensors parameters = random_parameters(device, dice);
  // The last list has an optimizer that is never sharded, and the one before it a second that is.
  std::vector<Tensor> lists[4];
  for (const auto& [name, tensor] : parameters)
    lists[name == "whole" ? 0 : dice.among({0, 0, 1, 1, 1, 2, 3})].push_back(tensor);
  const auto freeze_some = [&] {
    for (const auto& [name, tensor] : parameters) tensor.requires_grad_(name == "part" || !dice.one_in(3));
  };
  freeze_some();
  NamedTensors tied = parameters;
  tied.push_back({"tied", parameters[1].tensor});
  const dist::DataParallelOptions options{.bucket_bytes = dice.among({0, 1, 3000}),
                                          .find_unused_parameters = dice.one_in(4)};
  dist::DistributedDataParallel ddp(tied, {}, job, options);

  std::vector<optim::Optimizer> optimizers;
  {
    const optim::DeferredState deferred(dice.one_in(2));
    optimizers.emplace_back(std::vector{random_group(lists[0], dice), random_group(lists[1], dice)});
    for (const int list : {2, 3}) {
      if (!lists[list].empty()) optimizers.emplace_back(std::vector{random_group(lists[list], dice)});
    }
  }
  const size_t shardable = optimizers.size() - (lists[3].empty() ? 0 : 1);
  const double max_norm = dice.among({0.0, 1.0});
  for (optim::Optimizer& optimizer : optimizers) optimizer.set_max_grad_norm(max_norm);
  optim::GradScaler scaler(device, {.enabled = dice.one_in(2), .init_scale = 64, .growth_interval = 2});
  optim::WeightAverage average({parameters.begin(), parameters.end() - 1}, {.decay = 0.5});

  const int first_sharded = dice.between(0, 1), overflowing = dice.between(1, 4);
  NamedTensors seen;
  for (int step = 0; step < 4; ++step) {
    for (size_t index = 0; is_sharded && step == first_sharded && index < shardable; ++index)
      optimizers[index].shard(ddp);
    if (dice.one_in(3)) freeze_some();
    const bool keeps_gradients = dice.one_in(4) && !scaler.enabled();
    for (const optim::Optimizer& optimizer : optimizers) {
      if (!keeps_gradients) optimizer.zero_grad();
    }
    for (int left = dice.between(1, 3); left > 0; --left) {
      const auto guard = ddp.no_sync(left > 1 && dice.one_in(2));
      Tensor loss = Tensor::zeros({}, {.device = device});
      for (const auto& [name, tensor] : tied) {
        const int draw = dice.between(0, 1000) + job->rank();
        if (options.find_unused_parameters && name != "part" && draw % 3 == 0) continue;
        loss = loss + ((tensor - seeded(tensor.shape(), draw, {.device = device})) * tensor).sum();
      }
      // One element's gradient overflows on one rank, and another rank may own it.
      const bool overflows = scaler.enabled() && step == overflowing && job->rank() == 0;
      scaler.scale(loss + parameters.back().tensor[8][30] * (overflows ? INFINITY : 1)).backward();
    }
    for (optim::Optimizer& optimizer : optimizers) {
      scaler.step(optimizer);
      seen.push_back({"norm", optimizer.grad_norm().clone()});
    }
    average.update();
  }

  for (const auto& [name, tensor] : parameters) CHECK(same_on_all_ranks(*job, tensor));
  const auto add = [&](const NamedTensors& more) { seen.insert(seen.end(), more.begin(), more.end()); };
  for (const NamedTensors& more : {parameters, average.averages(), scaler.state_dict()}) add(more);
  for (const optim::Optimizer& optimizer : optimizers)
    add(dist::broadcast_tensors(*job, optimizer.gather_state_dict()));
  return seen;
}

void check_same_tensors(const NamedTensors& actual, const NamedTensors& expected, Tolerance allowed) {
  CHECK(actual.size() == expected.size());
  for (size_t index = 0; index < std::min(actual.size(), expected.size()); ++index) {
    INFO(expected[index].name);
    CHECK(actual[index].name == expected[index].name);
    CHECK(close(actual[index].tensor, expected[index].tensor, allowed));
  }
}

TEST_CASE("sharded optimizers give the unsharded results, however they are used", "[job]") {
  const Device device = EACH_JOB_DEVICE();
  const auto job = join();
  for (int seed = 0; seed < sweep_rounds(WICK_CUDASIM ? 3 : 24); ++seed) {
    INFO("seed " << seed);
    const NamedTensors expected = train_randomly(job, device, seed, false);
    check_same_tensors(train_randomly(job, device, seed, true), expected, kShardedRounding);
  }
}

/// A network with a clipped and scaled AdamW.
struct ShardedNet {
  nn::Sequential model;
  dist::DistributedDataParallel ddp;
  optim::AdamW optimizer;
  optim::GradScaler scaler;
  Tensor images;

  static nn::Sequential make_model(Device device) {
    manual_seed(1);
    nn::Sequential model = {nn::Conv2d(2, 8, 3), nn::ReLU(), nn::Flatten(), nn::Linear(72, 40),
                            nn::Linear(40, 3)};
    model.to(device);
    return model;
  }

  ShardedNet(const std::shared_ptr<dist::Communicator>& job, Device device, bool is_sharded,
             bool rounds = false)
      : model(make_model(device)),
        ddp(model.named_parameters(), {}, job, {.bucket_bytes = 400, .bf16_gradients = rounds}),
        optimizer(model.parameters(), {.lr = 0.01, .eps = 1e-3}),
        scaler(device),
        images(seeded({2, 2, 5, 5}, job->rank(), {.device = device})) {
    optimizer.set_max_grad_norm(0.1);
    if (is_sharded) optimizer.shard(ddp);
  }

  void step() {
    optimizer.zero_grad();
    const Tensor errors = model(images) - 1;
    scaler.scale((errors * errors).mean()).backward();
    scaler.step(optimizer);
  }
};

TEST_CASE("a sharded step can be captured, with gradients of either precision", "[job]") {
  NEEDS_JOB_GPUS();
  math_settings().deterministic = true;
  const auto job = join();
  const bool rounds = GENERATE(false, true);
  ShardedNet plain(job, Device::cuda, false, rounds), eager(job, Device::cuda, true, rounds),
      replayed(job, Device::cuda, true, rounds);
  for (ShardedNet* net : {&plain, &eager, &replayed}) net->step();
  CapturedStep graph([&] { replayed.step(); });
  for (const double lr : {0.02, 0.005}) {
    for (ShardedNet* net : {&plain, &eager, &replayed}) net->optimizer.set_lr(lr);
    plain.step();
    eager.step();
    graph.replay();
  }
  job->synchronize(Device::cuda);
  check_same_tensors(replayed.model.state_dict(), eager.model.state_dict(), {});
  check_same_tensors(eager.model.state_dict(), plain.model.state_dict(), kShardedRounding);
}

TEST_CASE("the gathered state resumes a sharded optimizer and a plain one", "[job]") {
  const Device device = EACH_JOB_DEVICE();
  math_settings().deterministic = true;
  const auto job = join();
  ShardedNet first(job, device, true);
  first.step();
  const NamedTensors gathered = first.optimizer.gather_state_dict();
  CHECK(gathered.empty() == (job->rank() != 0));
  const NamedTensors saved = dist::broadcast_tensors(*job, gathered);
  ShardedNet sharded(job, device, true), plain(job, device, false);
  for (ShardedNet* net : {&sharded, &plain}) net->model.load_state_dict(first.model.state_dict());
  first.step();
  for (ShardedNet* net : {&sharded, &plain}) {
    net->optimizer.load_state_dict(saved);
    check_same_tensors(dist::broadcast_tensors(*job, net->optimizer.gather_state_dict()), saved, {});
    net->step();
  }
  check_same_tensors(sharded.model.state_dict(), first.model.state_dict(), {});
  check_same_tensors(plain.model.state_dict(), first.model.state_dict(), kShardedRounding);
}

TEST_CASE("each rank holds its share of Adam's state, and needs no room for more", "[job][memory]") {
  const Device device = EACH_JOB_DEVICE();
  const auto job = join();
  NamedTensors named;
  std::vector<Tensor> parameters;
  for (int index = 0; index < 12; ++index) {
    parameters.push_back(Tensor::zeros({100 + index, 96}, {.device = device, .requires_grad = true}));
    named.push_back({std::to_string(index), parameters.back()});
  }
  dist::DistributedDataParallel ddp(named, {}, job, {.bucket_bytes = 100'000});
  const auto before = static_cast<double>(memory_allocated(device));
  const auto held = [&] { return static_cast<double>(memory_allocated(device)) - before; };
  double whole = 0;
  {
    const optim::Adam plain(parameters);
    whole = held();
  }
  CHECK(whole > 2 * 4 * 12 * 100 * 96);

  const double share = whole / job->size();
  set_memory_limit(device, static_cast<size_t>(before + share + 0.15 * whole));
  const optim::DeferredState deferred;
  optim::Adam optimizer(parameters);
  CHECK_NOTHROW(optimizer.shard(ddp));
  set_memory_limit(device);
  CHECK(held() == Approx(share).epsilon(0.05));
}

TEST_CASE("a rule's first state is rank 0's, as the weights are", "[job]") {
  const auto job = join();
  const Tensor weight = Tensor::full({200}, job->rank() + 1.0, {.requires_grad = true});
  optim::Optimizer optimizer({weight}, Anchored());
  dist::DistributedDataParallel ddp({{"weight", weight}}, {}, job);
  optimizer.shard(ddp);
  CHECK(equal(dist::broadcast_tensors(*job, optimizer.gather_state_dict())[0].tensor, std::vector(200, 1.0)));
}

TEST_CASE("what sharding would get wrong is refused", "[job]") {
  struct Undeclared : optim::UpdateRule {
    std::string name() const override { return "Undeclared"; }
    void update(const optim::Update& u) override { u.parameter.sub_(u.gradient / u.gradient.norm()); }
  };
  struct Factored : Anchored {
    NamedTensors initial_state(const Tensor& parameter) const override {
      return {{"rows", parameter.sum(1)}};
    }
  };
  const auto job = join();
  const Tensor weight = Tensor::ones({8, 8}, {.requires_grad = true});
  std::optional<dist::DistributedDataParallel> ddp(std::in_place, NamedTensors{{"weight", weight}},
                                                   NamedTensors(), job);
  CHECK_THROWS_WITH(optim::Muon({weight}).shard(*ddp), ContainsSubstring("Muon: its state can't be sharded"));
  CHECK_THROWS_WITH(optim::Optimizer({weight}, Undeclared()).shard(*ddp),
                    ContainsSubstring("is_elementwise()"));
  CHECK_THROWS_WITH(optim::Optimizer({weight}, Factored()).shard(*ddp), ContainsSubstring("\"rows\" is [8]"));

  optim::Adam optimizer({weight}), second({weight});
  optimizer.shard(*ddp);
  CHECK_THROWS_WITH(optimizer.shard(*ddp), ContainsSubstring("sharded already"));
  CHECK_THROWS_WITH(optimizer.state_dict(), ContainsSubstring("gather_state_dict()"));
  NEEDS_RANKS(job);
  CHECK_THROWS_WITH(optim::Adam({weight.detach().clone().requires_grad_()}).shard(*ddp),
                    ContainsSubstring("isn't one of"));
  CHECK_THROWS_WITH(second.shard(*ddp), ContainsSubstring("another sharded optimizer"));
  CHECK_THROWS_WITH(second.step(), ContainsSubstring("only a part of its gradient"));
  ddp.reset();
  CHECK_THROWS_WITH(optimizer.step(), ContainsSubstring("no longer averages"));
}

TEST_CASE("a reduce-scatter and an all-gather make an all-reduce", "[job]") {
  const Device device = EACH_JOB_DEVICE();
  const auto job = join();
  const int64_t part = GENERATE(0, 3, 5000), ranks = job->size(), own = job->rank() * part;
  const Tensor places = Tensor::arange(part * ranks, {.device = device});
  const Tensor values = places + job->rank();
  const Tensor sums = places * ranks + ranks * (ranks - 1) / 2;
  Tensor expected = values.clone();
  expected.slice(0, own, own + part).copy_(sums.slice(0, own, own + part));
  job->start_reduce_scatter(values, dist::Reduction::sum);
  job->finish();
  CHECK(equal(values, expected));
  job->start_all_gather(values);
  job->finish();
  CHECK(equal(values, sums));
  NEEDS_RANKS(job);
  CHECK_THROWS_WITH(job->start_all_gather(Tensor::zeros({ranks + 1})), ContainsSubstring("share equally"));
}

}  // namespace
}  // namespace wick::test
