#include <cmath>

#include <wick/apps/trainer/evaluation.h>
#include <wick/core/autograd.h>
#include <wick/data/loader.h>
#include <wick/layers/functional.h>

namespace wick::trainer {

Score evaluate(const Run& run, Learner& learner) {
  const Invocation& job = run.job;
  const Recipe& recipe = run.recipe;
  data::Loader loader(
      run.test_set,
      {.sampling = {.batch_size = recipe.test_batch_size > 0 ? recipe.test_batch_size : run.batch_size,
                    .rank = job.ranks->rank(),
                    .ranks = job.ranks->size()},
       .transform = {.mean = recipe.transform.mean, .std = recipe.transform.std},
       .device = job.device,
       .workers = static_cast<int>(job.settings.workers)});

  learner.replicas.broadcast_buffers();
  job.ranks->synchronize(job.device);
  const NoGrad no_grad;
  nn::Module& model = learner.model->eval();
  const Tensor tally = Tensor::zeros({3}, {.device = job.device});
  for (const auto& batch : loader.epoch(0))
    nn::cross_entropy(model(batch.images), batch.labels, {.tally = tally});
  learner.train();

  job.ranks->synchronize(job.device);
  const Tensor on_host = tally.to(Device::cpu);
  job.ranks->all_reduce(on_host, dist::Reduction::sum, "the test score");
  const std::vector<double> sums = on_host.to_vector();
  return {.loss = sums[0] / sums[2], .correct = std::llround(sums[1]), .total = std::llround(sums[2])};
}

}  // namespace wick::trainer
