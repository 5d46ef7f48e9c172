#include <unordered_set>
#include <utility>

#include <wick/core/engine/background.h>
#include <wick/core/engine/node.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/conv/widen.h>
#include <wick/kernels/runtime/run.h>
#include <wick/kernels/runtime/second_stream.h>

namespace wick::autograd {
namespace {

/// What was queued since the last join.
struct Background {
  std::unordered_set<std::shared_ptr<Storage>> written;
  kernels::WidenGradients widening;
};

Background& background() { return context().state<Background>(); }

bool in_background() { return second_stream().lane() != 0; }

/// On the second stream.
void widen_gradients() {
  const kernels::WidenGradients widening = std::exchange(background().widening, {});
  if (!widening.gradients.empty()) kernels::run(Device::cuda, widening);
}

}  // namespace

void write_gradient(Gradients& inputs, int input, Layout layout, std::vector<Tensor> reads,
                    const std::function<void(const Gradients::Target&)>& write) {
  const Gradients::Target target = inputs.target(input, layout);
  if (target.tensor.device() == Device::cpu || !is_leaf_gradient(input, target.tensor)) return write(target);

  background().written.insert(TensorImpl::of(target.tensor).storage);
  second_stream().run([&] { write(target); }, std::make_shared<std::vector<Tensor>>(std::move(reads)));
}

kernels::WidenGradients* deferred_widening() { return in_background() ? &background().widening : nullptr; }

void after_gradients(Device device, const std::function<void()>& work) {
  if (device == Device::cpu) return work();
  second_stream().run([&] {
    widen_gradients();
    work();
  });
}

void join_background() {
  if (in_background()) return;
  try {
    if (!background().widening.gradients.empty()) second_stream().run(widen_gradients);
  } catch (const Error&) {  // The GPU or the capture is lost, and the next backward must start afresh.
    background() = {};
    second_stream().join();
    throw;
  }
  const Background done = std::exchange(background(), {});
  second_stream().join();
}

void join_background_writing(const Tensor& gradient) {
  if (gradient.device() == Device::cuda && background().written.contains(TensorImpl::of(gradient).storage))
    join_background();
}

}  // namespace wick::autograd
