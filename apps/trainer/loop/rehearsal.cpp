#include <wick/apps/trainer/loop/rehearsal.h>
#include <wick/core/autocast.h>
#include <wick/core/graph/record.h>
#include <wick/core/shape.h>

namespace wick::trainer {
namespace {

/// Stands in the trace for what the trainer would do with a tensor.
struct Use {
  static constexpr const char* name = "use";
  std::string purpose;

  void list(Attributes& attributes) const { attributes.text("purpose", purpose); }
  static Tensors describe(const Tensors& /*inputs*/) { return {}; }
};

class RehearsedMetrics final : public Metrics {
 public:
  explicit RehearsedMetrics(Device device) : device_(device) {}

  void add(const std::string& name, const Tensor& values) override { issue(Use{"metric " + name}, {values}); }
  void add(const std::string& name, const MetricSums& metric) override { add(name, metric.sums); }
  Tensor loss_and_correct() override { return Tensor::empty({3}, {.device = device_}); }

 private:
  Device device_;
};

/// A batch of the same shapes, without values.
data::Batch planned_batch(const data::Batch& batch) {
  const auto like = [](const Tensor& tensor) {
    return tensor.defined() ? planned_like(tensor, tensor.dtype()) : tensor;
  };
  data::Batch copy = batch;
  copy.weight = static_cast<double>(batch.weight);
  copy.images = like(batch.images);
  copy.labels = like(batch.labels);
  for (NamedTensor& named : copy.tensors) named.tensor = like(named.tensor);
  return copy;
}

}  // namespace

void Rehearsal::remember(const data::Batch& batch) { batch_ = planned_batch(batch); }

void Rehearsal::run(const Run& run, TrainState& state) const {
  Task& task = *state.task;
  const TaskConnection connection(
      task, [](const Tensor& loss, const std::string& name) { issue(Use{"loss of " + name}, {loss}); });
  const Autocast autocast(run.job.precision);
  RehearsedMetrics metrics(run.job.device);
  issue(Use{"loss"}, {task.loss(state.model(), planned_batch(batch_), metrics)});
}

}  // namespace wick::trainer
