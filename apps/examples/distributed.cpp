// Trains on MNIST across mpirun's ranks, with SyncBatchNorm and mixed precision.

#include <iostream>

#include <wick/wick.h>

using namespace wick;

namespace {

nn::Sequential network() {
  // clang-format off
  return {
      nn::Conv2d(1, 16, 3, {.bias = false}),  nn::BatchNorm2d(16), nn::ReLU(), nn::MaxPool2d(2),
      nn::Conv2d(16, 32, 3, {.bias = false}), nn::BatchNorm2d(32), nn::ReLU(), nn::MaxPool2d(2),
      nn::Flatten(), nn::Linear(800, 10),
  };
  // clang-format on
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("usage: mpirun -n RANKS distributed DATA_FOLDER WEIGHTS");
  const auto job = dist::init();
  const Device device = cuda_available() ? Device::cuda : Device::cpu;
  if (device == Device::cuda) dist::choose_gpu(*job);
  if (device == Device::cpu) set_num_threads(std::max(1, available_cores() / job->local_size()));

  data::Loader loader(
      data::load_dataset("mnist", argv[1], data::Split::train),
      {.sampling = {.batch_size = 32, .shuffle = true, .rank = job->rank(), .ranks = job->size()},
       .transform = {.mean = {0.1307}, .std = {0.3081}},
       .device = device});

  nn::Sequential model = network();
  nn::convert_sync_batchnorm(model.to(device), job);
  const dist::DistributedDataParallel ddp(model.named_parameters(), model.named_buffers(), job);
  optim::AdamW optimizer(model.parameters(), {.lr = 2e-3});

  // Every GPU has float16, whose gradients need scaling. bfloat16's don't.
  const DType dtype = device == Device::cuda ? DType::float16 : DType::bfloat16;
  optim::GradScaler scaler(device, {.enabled = dtype == DType::float16, .init_scale = 1024});

  for (int epoch = 0; epoch < 2; ++epoch) {
    const Tensor totals = Tensor::zeros({3}, {.device = device});
    for (const auto& batch : loader.epoch(epoch)) {
      const Autocast autocast(dtype);
      optimizer.zero_grad();
      const Tensor loss = nn::cross_entropy(model(batch.images), batch.labels, {.loss_and_correct = totals});
      scaler.scale(loss).backward(
          batch.weight);  // The weight evens out a last batch that ranks share unevenly.
      scaler.step(optimizer);
    }
    job->all_reduce(totals, dist::Reduction::sum);
    job->synchronize(device);
    const std::vector<double> sums = totals.to_vector();  // The losses, the correct answers, the samples.
    if (job->rank() == 0)
      std::cout << "epoch " << epoch + 1 << ": loss " << sums[0] / sums[2] << " on " << sums[2]
                << " samples\n";
  }
  if (job->rank() == 0) data::save_weights(argv[2], model.state_dict());
  job->close();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
