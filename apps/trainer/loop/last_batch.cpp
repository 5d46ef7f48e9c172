#include <wick/apps/trainer/loop/last_batch.h>
#include <wick/core/autograd.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/layers.h>

namespace wick::trainer {
namespace {

/// Which of a model's BatchNorms get only one value of each channel from a sample.
struct NarrowNorms {
  bool own = false;     ///< One that sees a rank's samples.
  bool shared = false;  ///< One that sees those of all ranks.
};

NarrowNorms find_narrow_norms(const Run& run) {
  NarrowNorms found;
  const data::Dataset& set = run.train_set;
  const std::shared_ptr<nn::Module> model = run.recipe.model(static_cast<int>(set.classes().size())).module;
  std::vector<nn::HookHandle> hooks;
  model->apply([&](nn::Module& layer) {
    const auto* norm = dynamic_cast<nn::BatchNorm*>(&layer);
    if (norm == nullptr) return;
    bool& kind = run.recipe.sync_batch_norm || norm->communicator ? found.shared : found.own;
    hooks.push_back(layer.register_forward_pre_hook([&kind](const Tensor& input) {
      bool narrow = true;
      for (int dim = 2; dim < input.dim(); ++dim) narrow = narrow && input.size(dim) == 1;
      kind = kind || narrow;
    }));
  });
  Shape shape = set.shape();
  shape[0] = 0;
  // A lazy set's shape is that of its first sample before any framing.
  if (const auto& framing = run.recipe.framing) shape = {0, framing->channels, framing->size, framing->size};
  const bool was_training = model->training();
  try {
    const NoGrad no_grad;
    if (!hooks.empty()) model->eval()(Tensor::empty(shape));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a task may give its model other inputs.
  }
  model->train(was_training);
  for (nn::HookHandle& hook : hooks) hook.remove();
  return found;
}

}  // namespace

bool must_drop_last_batch(const Run& run) {
  if (run.settings.epochs == 0) return false;
  const int64_t samples = run.sampler().length();
  check(samples > 0, "--drop-last leaves nothing of {} samples in global batches of {}; lower --batch-size",
        run.train_set.size(), run.global_batch());
  const int64_t last = (samples - 1) % run.global_batch() + 1;
  // The samples are dealt to the ranks in turn, so with fewer than two rounds some rank gets one.
  if (last >= 2L * run.job.ranks->size() || run.recipe.freeze_body) return false;
  const NarrowNorms narrow = find_narrow_norms(run);
  const bool would_fail = narrow.own || (narrow.shared && last == 1);
  if (!would_fail) return false;
  check(last < samples && last < run.global_batch(),
        "BatchNorm needs more than one value per channel, but every batch would give it one; use more "
        "samples in a batch, or larger pictures");
  return true;
}

}  // namespace wick::trainer
