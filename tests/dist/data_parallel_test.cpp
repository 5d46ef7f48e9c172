#include <chrono>
#include <cmath>
#include <optional>
#include <thread>

#include <wick/core/autograd.h>
#include <wick/core/captured_step.h>
#include <wick/core/engine/background.h>
#include <wick/core/engine/node.h>
#include <wick/core/random.h>
#include <wick/core/tensor_impl.h>
#include <wick/dist/data_parallel.h>
#include <wick/dist/host.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/layers/layers.h>
#include <wick/layers/sequential.h>
#include <wick/optim/grad_scaler.h>
#include <wick/tests/dist/job.h>

#if WICK_CUDASIM
#include <wick/tests/cudasim/cudasim.h>
#endif

namespace wick::test {
namespace {

using dist::DistributedDataParallel;

/// A network with dropout and SyncBatchNorm, replicated over a job.
struct Replica {
  std::shared_ptr<dist::Communicator> job;
  Device device;
  nn::Sequential model;
  DistributedDataParallel ddp;
  optim::SGD optimizer;

  static nn::Sequential make_model(const std::shared_ptr<dist::Communicator>& job, Device device) {
    manual_seed(job->rank());  // Only rank 0's weights count.
    nn::Sequential model = {nn::Conv2d(2, 4, 3), nn::ReLU(),         nn::BatchNorm2d(4), nn::Dropout(0.25),
                            nn::Flatten(),       nn::Linear(36, 16), nn::ReLU(),         nn::Linear(16, 3)};
    manual_seed(0);
    nn::convert_sync_batchnorm(model, job);
    model.to(device);
    return model;
  }

  Replica(const std::shared_ptr<dist::Communicator>& ranks, Device where)
      : job(ranks),
        device(where),
        model(make_model(job, device)),
        ddp(model.named_parameters(), model.named_buffers(), job, {.bucket_bytes = 512}),
        optimizer(model.parameters(), {.lr = 0.1, .momentum = 0.9}) {}

  struct Shard {
    Tensor images, labels;
    double weight;
  };

  Shard shard(int64_t samples, int seed) const {
    const auto own_rows = [&](const Tensor& all) {
      return all.slice(0, job->rank(), samples, job->size()).contiguous().to(device);
    };
    const Tensor labels = own_rows(seeded({samples, 3}, seed + 50).argmax(1));
    return {own_rows(seeded({samples, 2, 5, 5}, seed)), labels,
            static_cast<double>(job->size() * labels.numel()) / static_cast<double>(samples)};
  }

  void step(const Shard& batch) {
    optimizer.zero_grad();
    nn::cross_entropy(model(batch.images), batch.labels).backward(batch.weight);
    optimizer.step();
  }

  Tensor state() const {
    std::vector<Tensor> rows;
    for (const auto& entry : model.state_dict()) rows.push_back(entry.tensor.to(DType::float32).flatten());
    return cat(rows);
  }
};

/// Three parameters of ones. In pass(), each one's gradient is a given number.
struct Toy {
  std::shared_ptr<dist::Communicator> job = join();
  NamedTensors parameters;

  explicit Toy(Device device, int64_t size = 64) {
    for (const char* name : {"a", "b", "c"}) {
      parameters.push_back({name, Tensor::ones({size}, {.device = device, .requires_grad = true})});
    }
  }

  const Tensor& operator[](int index) const { return parameters[index].tensor; }

  /// Backward reaches the listed parameters, the last first.
  void pass(double gradient, const std::vector<int>& used = {0, 1, 2}) const {
    Tensor loss = Tensor::zeros({}, {.device = (*this)[0].device()});
    for (const int index : used) loss = loss + (*this)[index].sum() * (gradient * (index + 1));
    loss.backward();
  }

  void zero_grad() const {
    for (const auto& parameter : parameters) parameter.tensor.zero_grad();
  }

  Verdict has_gradient(int index, double gradient) const {
    const Tensor actual = (*this)[index].grad();
    if (!actual.defined()) return {"there is no gradient"};
    return close(actual, std::vector<double>(actual.numel(), gradient * (index + 1)));
  }

  double own() const { return job->rank() + 1; }
  double mean() const { return (job->size() + 1) / 2.0; }
  int with_peers(int count) const { return job->size() > 1 ? count : 0; }
};

constexpr dist::DataParallelOptions kBucketEach = {.bucket_bytes = 1};

TEST_CASE("any number of ranks trains as one does, and replicas stay identical", "[job]") {
  const Device device = EACH_JOB_DEVICE();
  math_settings().deterministic = true;
  const auto train = [&](const std::shared_ptr<dist::Communicator>& job) {
    Replica replica(job, device);
    // Even and uneven shards, and fewer samples than ranks.
    for (const int samples : {6, 7, 1, 6}) replica.step(replica.shard(samples, samples));
    return replica.state();
  };
  const auto job = join();
  const Tensor together = train(job);
  CHECK(close(together, train(std::make_shared<dist::Communicator>()), {.relative = 1e-5, .absolute = 1e-5}));
  CHECK(same_on_all_ranks(*job, together));
  CHECK(equal(train(job), together));
}

TEST_CASE("a captured step holds its collectives, and gives the eager bits", "[job]") {
  NEEDS_JOB_GPUS();
  math_settings().deterministic = true;
  const auto job = join();
  const auto train = [&](bool captured) {
    const int64_t collectives_before = job->collectives();
    Replica replica(job, Device::cuda);
    const Replica::Shard batch = replica.shard(6, 1);
    replica.step(batch);
    std::optional<CapturedStep> graph;
    if (captured) graph.emplace([&] { replica.step(batch); });
    for (int step = 0; step < 3; ++step) graph ? graph->replay() : replica.step(batch);
    job->synchronize(Device::cuda);
    return std::pair(replica.state(), job->collectives() - collectives_before);
  };
  train(false);  // The first use of the GPU takes a collective more.
  const auto eager = train(false);
  const auto replayed = train(true);
  CHECK(equal(replayed.first, eager.first));
  CHECK(replayed.second == eager.second);
}

TEST_CASE("a collective on the host can't be captured", "[job]") {
  NEEDS_JOB_GPUS();
  const auto job = join();
  NEEDS_RANKS(job);
  CHECK_THROWS_WITH(CapturedStep([&] { job->barrier(); }), ContainsSubstring("a collective on the host"));
}

TEST_CASE("closing names a captured step that still holds a collective", "[job]") {
  NEEDS_JOB_GPUS();
  const auto job = join();
  NEEDS_RANKS(job);
  const Tensor ones = Tensor::ones({4}, {.device = Device::cuda});
  const auto reduce = [&] { job->all_reduce(ones, dist::Reduction::max); };
  reduce();
  job->synchronize(Device::cuda);
  std::optional<CapturedStep> graph(reduce);
  CHECK_THROWS_WITH(job->close(), ContainsSubstring("a CapturedStep that holds a collective still exists"));
  graph.reset();
  CHECK_NOTHROW(job->close());
}

TEST_CASE("a bucket lets a SyncBatchNorm just ahead go first, and then starts at once", "[job]") {
  const Toy toy(EACH_JOB_DEVICE());
  NEEDS_RANKS(toy.job);
  const DistributedDataParallel ddp(toy.parameters, {}, toy.job, kBucketEach);
  std::vector<int64_t> started;
  const auto watched = [&](const Tensor& tensor) {
    tensor.register_hook([&](const Tensor& /*gradient*/) {
      started.push_back(toy.job->collectives());
      return Tensor();
    });
    return tensor;
  };
  const Tensor input = watched(seeded({2, 64}, 1, {.device = toy[0].device()}) * toy[0] * toy[1]);
  const Tensor normalized = watched(nn::batch_norm(input, {.training = true, .communicator = toy.job}));
  const int64_t before = toy.job->collectives();
  (normalized * toy[2]).sum().backward();
  CHECK(started == std::vector{before, before + 2});
  for (const int index : {0, 1, 2}) CHECK(same_on_all_ranks(*toy.job, toy[index].grad()));
}

TEST_CASE("on a GPU a bucket stays back for four SyncBatchNorms, and no more", "[job]") {
  const Device device = EACH_JOB_DEVICE();
  const Toy toy(device);
  NEEDS_RANKS(toy.job);
  const DistributedDataParallel ddp(toy.parameters, {}, toy.job, kBucketEach);
  Tensor hidden = seeded({2, 64}, 1, {.device = device}) * toy[0] * toy[1];
  int64_t before = 0;
  std::vector<int64_t> started;
  for (int layer = 0; layer < 6; ++layer) {
    hidden.register_hook([&](const Tensor& /*gradient*/) {
      started.push_back(toy.job->collectives() - before);
      return Tensor();
    });
    hidden = nn::batch_norm(hidden * 2, {.training = true, .communicator = toy.job});
  }
  before = toy.job->collectives();
  (hidden * toy[2]).sum().backward();
  CHECK(started == (device == Device::cuda ? std::vector<int64_t>{1, 2, 3, 5, 6, 7}
                                           : std::vector<int64_t>{2, 3, 4, 5, 6, 7}));
  for (const int index : {0, 1, 2}) CHECK(same_on_all_ranks(*toy.job, toy[index].grad()));
}

TEST_CASE("plans are timed only once the all-reduces before them have ended", "[job]") {
  NEEDS_JOB_GPUS();
  const auto job = join();
  NEEDS_RANKS(job);
  const Tensor pixels = Tensor::ones({1, 1, 1, 1}, {.device = Device::cuda});
  job->all_reduce(pixels, dist::Reduction::max);
  const MathSettings settings = std::exchange(math_settings(), {});
  nn::conv2d(pixels, pixels);  // This loads cuDNN.
  job->synchronize(Device::cuda);
  const PinnedBuffer count(sizeof(float));  // The host can read this without waiting.
  *count.data<float>() = 1;
  if (job->rank() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(500));
  job->start_all_reduce(Tensor::wrap(count.data<float>(), {1}, {.device = Device::cuda}),
                        dist::Reduction::sum);
  math_settings().benchmark = true;
  nn::conv2d(pixels, pixels).data();
  CHECK(*count.data<float>() == static_cast<float>(job->size()));
  math_settings() = settings;
  job->synchronize(Device::cuda);
}

#if WICK_CUDASIM
TEST_CASE("no SyncBatchNorm waits for a slow weight gradient by way of its bucket", "[job]") {
  NEEDS_JOB_GPUS();
  const auto longest_path = [](const dist::DataParallelOptions& options) {
    const Toy toy(Device::cuda);
    const DistributedDataParallel ddp(toy.parameters, {}, toy.job, options);
    const Tensor input = seeded({2, 64}, 1, {.device = Device::cuda});
    const auto slow_backward = [](Tensor gradient, autograd::Gradients& inputs) {
      autograd::write_gradient(inputs, 1, Layout::contiguous, {}, [](const auto& target) {
        for (int kernel = 0; kernel < 50; ++kernel) target.tensor.fill_(kernel);
      });
      inputs.add(0, std::move(gradient));
    };
    const auto step = [&] {
      toy.zero_grad();
      Tensor hidden = input * toy[0] * toy[1];
      for (int layer = 0; layer < 4; ++layer)
        hidden = nn::batch_norm(hidden, {.training = true, .communicator = toy.job});
      const Tensor slow = autograd::record("slow", hidden.detach().clone(), {hidden, toy[2]}, slow_backward);
      TensorImpl::of(slow).node->builtin = true;
      slow.sum().backward();
    };
    step();
    toy.job->synchronize(Device::cuda);
    const cudasim::Counters before = cudasim::counters();
    const CapturedStep graph(step);
    return (cudasim::counters() - before).graph_path_nodes;
  };
  // One bucket starts after all of backward. Three add two all-reduces to the path, and nothing else.
  CHECK(longest_path(kBucketEach) <= longest_path({}) + 2);
}

TEST_CASE("a steady eager step neither waits for the GPU nor allocates", "[job]") {
  NEEDS_JOB_GPUS();
  Replica replica(join(), Device::cuda);
  const Replica::Shard batch = replica.shard(6, 1);
  for (int step = 0; step < 2; ++step) replica.step(batch);
  const cudasim::Counters before = cudasim::counters();
  replica.step(batch);
  const cudasim::Counters spent = cudasim::counters() - before;
  CHECK(spent.synchronizations == 0);
  CHECK(spent.allocations == 0);
}
#endif

TEST_CASE("a 2 MB model's first all-reduce starts before backward ends", "[job]") {
  const Toy toy(EACH_JOB_DEVICE(), 175'000);
  const DistributedDataParallel ddp(toy.parameters, {}, toy.job);
  CHECK(ddp.buckets() == toy.with_peers(3));

  const int64_t before = toy.job->collectives();
  int64_t started_early = -1;
  const Tensor hidden = toy[0].sum();
  hidden.register_hook([&](const Tensor& /*gradient*/) {
    started_early = toy.job->collectives() - before;
    return Tensor();
  });
  ((hidden + toy[1].sum() * 2 + toy[2].sum() * 3) * toy.own()).backward();
  CHECK(started_early == toy.with_peers(2));
  for (const int index : {0, 1, 2}) CHECK(toy.has_gradient(index, toy.mean()));
}

TEST_CASE("buckets keep one order when the ranks' backward doesn't", "[job]") {
  const Toy toy(EACH_JOB_DEVICE());
  const DistributedDataParallel ddp(toy.parameters, {}, toy.job, kBucketEach);
  toy.pass(toy.own(), toy.job->rank() == 1 ? std::vector{2, 0, 1} : std::vector{0, 1, 2});
  for (const int index : {0, 1, 2}) CHECK(toy.has_gradient(index, toy.mean()));
}

TEST_CASE("no_sync accumulates without communicating", "[job]") {
  const Toy toy(EACH_JOB_DEVICE());
  DistributedDataParallel ddp(toy.parameters, {}, toy.job);
  const int64_t before = toy.job->collectives();
  for (const bool last : {false, true}) {
    CHECK(toy.job->collectives() == before);
    const auto guard = ddp.no_sync(!last);
    toy.pass(toy.own());
    CHECK(toy.has_gradient(1, last ? 2 * toy.mean() : toy.own()));
  }
  CHECK(toy.job->collectives() - before == toy.with_peers(1));
}

TEST_CASE("parameters may be frozen and thawed at any time", "[job]") {
  const Toy toy(EACH_JOB_DEVICE());
  toy[1].requires_grad_(false);
  const DistributedDataParallel ddp(toy.parameters, {}, toy.job, kBucketEach);
  for (const int frozen : {1, 0, 2}) {
    for (const int index : {0, 1, 2}) toy[index].requires_grad_(index != frozen);
    toy.zero_grad();
    toy.pass(toy.own());
    CHECK(ddp.buckets() == toy.with_peers(2));
    for (const int index : {0, 1, 2}) {
      CHECK((index == frozen ? !toy[index].grad().defined() : !!toy.has_gradient(index, toy.mean())));
    }
  }
}

TEST_CASE("a bucket never spans a parameter that isn't the model's", "[job]") {
  const Toy toy(EACH_JOB_DEVICE());
  const optim::SGD packs_all({toy[0], toy[1], toy[2]});
  const DistributedDataParallel ddp({toy.parameters[0], toy.parameters[2]}, {}, toy.job);
  toy.pass(toy.own());
  CHECK(toy.has_gradient(0, toy.mean()));
  CHECK(toy.has_gradient(1, toy.own()));
  CHECK(toy.has_gradient(2, toy.mean()));
}

TEST_CASE("with find_unused_parameters, a rank that skips a layer contributes zeros", "[job]") {
  const Toy toy(EACH_JOB_DEVICE());
  const DistributedDataParallel ddp(toy.parameters, {}, toy.job, {.find_unused_parameters = true});
  toy.pass(100);  // Leaves stale values in the slices.
  toy.zero_grad();
  toy.pass(toy.own(), toy.job->rank() == 1 ? std::vector{0} : std::vector{0, 1});
  CHECK(toy.has_gradient(0, toy.mean()));
  CHECK(toy.has_gradient(1, toy.mean() - toy.with_peers(2) / static_cast<double>(toy.job->size())));
  CHECK_FALSE(toy[2].grad().defined());
}

TEST_CASE("a backward that fails on all ranks can be tried again", "[job]") {
  const Toy toy(EACH_JOB_DEVICE());
  const DistributedDataParallel ddp(toy.parameters, {}, toy.job, kBucketEach);
  if (toy.job->size() > 1)
    CHECK_THROWS_WITH(toy.pass(1, {2}), ContainsSubstring("backward didn't reach b, a;"));

  const Tensor hidden = toy[0].sum();
  hidden.register_hook([](const Tensor& /*gradient*/) -> Tensor { throw OutOfMemory("no room"); });
  CHECK_THROWS_AS((hidden + toy[2].sum()).backward(), OutOfMemory);
  toy.zero_grad();
  toy.pass(toy.own());
  for (const int index : {0, 1, 2}) CHECK(toy.has_gradient(index, toy.mean()));
}

TEST_CASE("bf16 gradients are rounded on the wire", "[job]") {
  const Toy toy(EACH_JOB_DEVICE());
  const DistributedDataParallel ddp(toy.parameters, {}, toy.job, {.bucket_bytes = 1, .bf16_gradients = true});
  toy.pass(toy.own() * 1.001);
  NEEDS_RANKS(toy.job);
  for (const int index : {0, 1, 2}) {
    const Tensor gradient = toy[index].grad();
    CHECK(close(gradient, std::vector(64, toy.mean() * 1.001 * (index + 1)), {.relative = 0x1p-7}));
    CHECK(equal(gradient.to(DType::bfloat16).to(DType::float32), gradient));
    CHECK(same_on_all_ranks(*toy.job, gradient));
  }
}

TEST_CASE("rank 0's buffers reach all, at the start and on request", "[job]") {
  const Device device = EACH_JOB_DEVICE();
  const Toy toy(device);
  const Tensor buffer = Tensor::full({2, 3}, toy.own(), {DType::int64, device}).transpose(0, 1);
  DistributedDataParallel ddp(toy.parameters, {{"count", buffer}}, toy.job);
  CHECK(equal(buffer, std::vector(6, 1.0)));
  buffer.fill_(10 * toy.own());
  ddp.broadcast_buffers();
  CHECK(equal(buffer, std::vector(6, 10.0)));
}

TEST_CASE("after a backward all ranks have rank 0's buffers, at the price of one collective", "[job]") {
  const Device device = EACH_JOB_DEVICE();
  const Toy toy(device);
  const Tensor mean = Tensor::zeros({3}, {.device = device});
  const Tensor count = Tensor::zeros({}, {DType::int64, device});
  const Tensor earlier_view = mean[1];
  const DistributedDataParallel ddp(toy.parameters, {{"mean", mean}, {"count", count}}, toy.job);
  mean.fill_(toy.own());
  count.fill_(10 * toy.own());
  const int64_t before = toy.job->collectives();
  (toy[0] + toy[1] + toy[2]).sum().backward();
  CHECK(toy.job->collectives() - before == ddp.buckets() + toy.with_peers(1));
  CHECK(equal(mean, {1, 1, 1}));
  CHECK((earlier_view.item() == 1 && count.item() == 10));
}

TEST_CASE("all ranks learn whose model differs", "[job]") {
  Toy toy(Device::cpu);
  NEEDS_RANKS(toy.job);
  if (toy.job->rank() == 1) toy.parameters[1].tensor = Tensor::ones({65}, {.requires_grad = true});
  CHECK_THROWS_WITH(DistributedDataParallel(toy.parameters, {}, toy.job),
                    dist::own_name(1) +
                        " differs from rank 0 in its model: b is float32 [65] on cpu there, but float32 "
                        "[64] on cpu on rank 0");
}

TEST_CASE("an infinite gradient on one rank makes all skip the step", "[job]") {
  const Device device = EACH_JOB_DEVICE();
  const Toy toy(device);
  const DistributedDataParallel ddp(toy.parameters, {}, toy.job, {.bf16_gradients = GENERATE(false, true)});
  optim::Adam optimizer({toy[0], toy[1], toy[2]});
  optim::GradScaler scaler(device);
  toy.pass(toy.job->rank() == toy.job->size() - 1 ? INFINITY : 1);
  scaler.step(optimizer);

  CHECK(scaler.current_scale().item() == 32768);
  CHECK(equal(toy[0], std::vector(64, 1.0)));
  for (const auto& entry : optimizer.state_dict()) {
    if (entry.name.starts_with("state.")) CHECK(entry.tensor.abs().sum().item() == 0);
  }
}

}  // namespace
}  // namespace wick::test
