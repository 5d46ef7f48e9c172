// MNIST with Adadelta, a step schedule, gradient accumulation and a profile of each epoch.

#include <fmt/core.h>

#include <wick/apps/trainer/app.h>
#include <wick/layers/models/models.h>

using namespace wick;
using trainer::Scope;

int main(int argc, char** argv) {
  int64_t test_batch_size = 1000;
  int64_t accumulate = 2;
  int64_t use_ddp = 1;
  double gamma = 0.7;
  bool dry_run = false;

  trainer::App app{
      .name = "wick-mnist",
      .description = "Trains a small convolutional network on MNIST.",
      .settings = {.dataset = "mnist",
                   .epochs = 3,
                   .batch_sizes = {64},
                   .rates = {1.0},
                   .seed = 1,
                   .profile = true,
                   .download = true},
      .flags = {
          {"--gamma", &gamma, "Multiplies the rate after each epoch"},
          {"--accumulate-grad-batches", &accumulate, "Batches per update", {.min = 1, .max = 1 << 20}},
          {"--test-batch-size",
           &test_batch_size,
           "Per rank",
           {.min = 1, .max = 1 << 24, .scope = Scope::job}},
          {"--dry-run", &dry_run, "Ends each epoch after one update"},
          {"--use-ddp", &use_ddp, "0 trains in one process", {.max = 1, .scope = Scope::job}},
      }};

  return app.run(argc, argv, [&](const trainer::Job& job) {
    if (use_ddp == 0 && job.ranks->size() > 1) throw trainer::UsageError("--use_ddp 0 allows only one rank");
    if (use_ddp == 1) fmt::print("REGISTERING RANK {}\n", job.ranks->rank());
    if (dry_run) app.settings.log_interval = 1;

    return trainer::Recipe{
        .name = "mnist_net",
        .model = models::mnist_net,
        .optimizer = optim::AdadeltaOptions{},
        .scheduler = [&](auto& optimizer) { return optim::StepLR(optimizer, {.gamma = gamma}); },
        .transform = {.mean = {0.1307}, .std = {0.3081}},
        .shuffle = false,
        .test_batch_size = test_batch_size,
        .accumulate = accumulate,
        .drop_between_updates = app.settings.as_written,
        .dry_run = dry_run,
        .lines = {.step = "Train Epoch: {epoch} [{seen}/{samples} ({percent:.0f}%)]\tLoss: {loss:.6f}",
                  .epoch = "\nTest set: Average loss: {test_loss:.4f}, Accuracy: {correct}/{total} "
                           "({test_percent:.0f}%)\n",
                  .end = "TIME SPENT: {seconds:.3f}"},
        .weights_file = "mnist_cnn.pt",
    };
  });
}
