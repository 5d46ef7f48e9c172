#include <algorithm>

#include <wick/core/autograd.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/core/upload.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/optim/saved_state.h>
#include <wick/optim/weight_average.h>

namespace wick::optim {

using kernels::AveragedRun;

struct WeightAverage::State {
  WeightAverageOptions options;
  NamedTensors weights, averages;
  Tensor updates;
  Buffer runs;                   ///< A table of AveragedRun on the device.
  std::vector<void*> addresses;  ///< Of the tensors when it was written. A new optimizer may move them.
  int run_count = 0;

  /// A state dict's tensors stay behind when their model moves, so this goes on with the model's new ones.
  void follow_device() {
    for (size_t index = 0; index < weights.size(); ++index) {
      auto& [name, weight] = weights[index];
      if (const auto moved = TensorImpl::of(weight).storage->moved_tensor.lock()) {
        check(moved->shape == weight.shape(), "WeightAverage: {} is a part of a tensor that has moved", name);
        weight = TensorImpl::handle_to(moved).detach();
      }
      Tensor& average = averages[index].tensor;
      average = weight.dtype() == DType::float32 ? average.to(weight.device()) : weight;
    }
    if (updates.device() == weights[0].tensor.device()) return;
    updates = updates.to(weights[0].tensor.device());
    addresses.clear();
  }

  void follow_weights() {
    follow_device();
    std::vector<void*> now;
    now.reserve(weights.size());
    for (const NamedTensor& weight : weights) now.push_back(address_of(weight.tensor));
    for (const NamedTensor& average : averages) now.push_back(address_of(average.tensor));
    if (now == addresses) return;
    check(!context().capturing(), "WeightAverage: an update can be captured only after an eager one");
    std::vector<AveragedRun> table;
    for (size_t index = 0; index < weights.size(); ++index) {
      const auto& [name, weight] = weights[index];
      const Tensor& average = averages[index].tensor;
      if (weight.dtype() != DType::float32) continue;
      const std::vector<int> order = memory_order({&weight, 1}, weight.shape());
      check(weight.device() == updates.device() && weight.permute(order).is_contiguous() &&
                average.permute(order).is_contiguous(),
            "WeightAverage: {} must be dense and on {}", name, updates.device());
      for (int64_t start = 0; start < weight.numel(); start += AveragedRun::kMaxLength) {
        table.push_back({address_of<float>(weight) + start, average.data<float>() + start,
                         std::min<int64_t>(weight.numel() - start, AveragedRun::kMaxLength)});
      }
    }
    run_count = static_cast<int>(table.size());
    if (addresses.empty()) runs = Buffer(table.size() * sizeof(AveragedRun), updates.device());
    upload(runs.data<AveragedRun>(), updates.device(), table.data(), table.size());
    addresses = now;
  }
};

WeightAverage::WeightAverage(NamedTensors weights, const WeightAverageOptions& options)
    : state_(std::make_unique<State>(State{options, std::move(weights)})) {
  check(!state_->weights.empty(), "WeightAverage: there are no weights to average");
  check(options.decay >= 0 && options.decay < 1,
        "WeightAverage: decay must be at least 0 and below 1, but is {}", options.decay);
  const NoGrad no_grad;
  for (const auto& [name, weight] : state_->weights) {
    const bool averaged = weight.dtype() == DType::float32;
    state_->averages.push_back({name, averaged ? weight.clone() : weight});
  }
  state_->updates = Tensor::zeros({}, {DType::int64, state_->weights[0].tensor.device()});
  state_->follow_weights();
}

WeightAverage::~WeightAverage() = default;
WeightAverage::WeightAverage(WeightAverage&&) noexcept = default;
WeightAverage& WeightAverage::operator=(WeightAverage&&) noexcept = default;

void WeightAverage::update() {
  State& state = *state_;
  state.follow_weights();
  state.updates.add_(1);
  kernels::run(state.updates.device(), kernels::UpdateAverages{state.runs.data<AveragedRun>(),
                                                               state.run_count, state.updates.data<int64_t>(),
                                                               state.options.decay, state.options.unbiased});
}

const NamedTensors& WeightAverage::averages() const {
  state_->follow_device();
  return state_->averages;
}

void WeightAverage::swap() const {
  const NoGrad no_grad;
  state_->follow_device();
  // A shared weight may be listed twice, so all are read before any is written.
  NamedTensors present = state_->weights;
  for (auto& [name, tensor] : present) tensor = tensor.clone();
  for (size_t index = 0; index < present.size(); ++index) {
    state_->weights[index].tensor.copy_(state_->averages[index].tensor);
    state_->averages[index].tensor.copy_(present[index].tensor);
  }
}

NamedTensors WeightAverage::state_dict() const {
  state_->follow_device();
  NamedTensors state = {{"n_averaged", state_->updates}};
  for (const auto& [name, average] : state_->averages) {
    if (average.dtype() == DType::float32) state.push_back({name, average});
  }
  return state;
}

void WeightAverage::load_state_dict(const NamedTensors& state) {
  check_state("WeightAverage", state_dict(), state);
  copy_state(state_dict(), state);
}

}  // namespace wick::optim
