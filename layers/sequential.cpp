#include <wick/kernels/runtime/context.h>
#include <wick/layers/layers.h>
#include <wick/layers/sequential.h>

namespace wick::nn {
namespace {

struct FusionMode {
  bool enabled = true;
};

/// Reads a list of layers from the front, and runs at each go as many as one fused kernel covers:
///
///     [Conv2d | Linear] [activation] BatchNorm [activation | the residual and its activation]
///     [Conv2d | Linear] [activation] [MaxPool2d] [Dropout]
class Fuser {
 public:
  Fuser(const std::vector<Module::Child>& layers, Tensor residual, Activation after)
      : next_(layers.begin()), end_(layers.end()), residual_(std::move(residual)), after_(after) {}

  Tensor run(Tensor x) {
    const bool fusing = context().state<FusionMode>().enabled;
    while (next_ != end_) {
      const auto start = next_;
      if (fusing) x = run_fused(std::move(x));
      if (next_ == start) x = (next_++)->module->forward(std::move(x));
    }
    if (residual_.defined()) x = x + residual_;
    return after_ == Activation::none ? std::move(x) : epilogue(std::move(x), {.activation = after_});
  }

 private:
  /// Steps past the next layer if it is of this type.
  template <class Layer>
  const Layer* take() {
    const auto* layer = next_ == end_ ? nullptr : dynamic_cast<const Layer*>(next_->module.get());
    if (layer != nullptr) ++next_;
    return layer;
  }

  Activation take_activation() {
    const auto* layer = take<ActivationLayer>();
    return layer == nullptr ? Activation::none : layer->activation();
  }

  Tensor run_fused(Tensor x) {
    const auto start = next_;
    Epilogue steps;
    if (const auto* conv = take<Conv2d>()) {
      x = conv2d(x, conv->weight, {}, conv->options);
      steps.bias = conv->bias;
    } else if (const auto* dense = x.dim() == 2 ? take<Linear>() : nullptr) {
      x = linear(x, dense->weight);
      steps.bias = dense->bias;
    }
    steps.activation = take_activation();

    if (const auto* norm = take<BatchNorm>()) {
      BatchNormArguments arguments = norm->arguments(x);
      arguments.input_bias = steps.bias;
      arguments.before = steps.activation;
      const bool fits =
          !residual_.defined() || (residual_.shape() == x.shape() && residual_.dtype() == x.dtype());
      if (next_ == end_ && fits) {
        arguments.residual = std::exchange(residual_, {});
        arguments.after = std::exchange(after_, Activation::none);
      } else {
        arguments.after = take_activation();
      }
      return batch_norm(x, arguments);
    }
    if (const auto* pool = take<MaxPool2d>()) steps.max_pool = {pool->window, pool->options};
    if (const auto* drop = take<Dropout>(); drop != nullptr && drop->training()) steps.dropout = drop->p;
    return next_ == start ? std::move(x) : epilogue(std::move(x), steps);
  }

  std::vector<Module::Child>::const_iterator next_, end_;
  Tensor residual_;
  Activation after_;
};

}  // namespace

Sequential::Sequential(std::initializer_list<Entry> entries) {
  // Some compilers send a copy in braces here and others don't, and a model's keys mustn't depend on that.
  if (entries.size() == 1 && entries.begin()->name.empty()) {
    if (const auto* other = dynamic_cast<const Sequential*>(entries.begin()->module.get())) {
      *this = *other;
      return;
    }
  }
  for (const Entry& entry : entries) append(entry);
}

Sequential& Sequential::append(Entry entry) {
  register_module(entry.name.empty() ? std::to_string(children().size()) : std::move(entry.name),
                  std::move(entry.module));
  return *this;
}

Tensor Sequential::forward(Tensor input, const Tensor& residual, Activation after) {
  return Fuser(children(), residual, after).run(std::move(input));
}

void set_fusion(bool enabled) { context().state<FusionMode>().enabled = enabled; }

}  // namespace wick::nn
