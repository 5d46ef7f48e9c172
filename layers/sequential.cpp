#include <wick/core/engine/anomaly.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/neighbours.h>
#include <wick/kernels/runtime/context.h>
#include <wick/layers/layers.h>
#include <wick/layers/sequential.h>

namespace wick::nn {
namespace {

struct FusionMode {
  bool enabled = true;
};

/// Lists a Sequential's layers, with those of the Sequentials inside it in their places.
void flatten(const Sequential& sequential, std::vector<Module*>& layers) {
  for (const auto& [name, layer] : sequential.children()) {
    const auto* nested = dynamic_cast<const Sequential*>(layer.get());
    nested != nullptr && !nested->has_hooks() ? flatten(*nested, layers) : layers.push_back(layer.get());
  }
}

/// The same for a Sequential that is called, and so stays whole if it has hooks.
std::vector<Module*> layers_of_call(Sequential& sequential) {
  std::vector<Module*> layers;
  sequential.has_hooks() ? layers.push_back(&sequential) : flatten(sequential, layers);
  return layers;
}

/// What becomes of the last layer's output.
struct Ending {
  Tensor residual;  ///< Is added to it, if defined.
  Activation after = Activation::none;
  Sequential* shortcut = nullptr;        ///< Has yet to be applied to the residual.
  UnappliedNorm* leaves_norm = nullptr;  ///< Is set if it is itself a residual; see Neighbours.
};

/// Reads a list of layers from the front, and runs at each go as many as one fused kernel covers:
///
///     [Conv2d | Linear] [activation] BatchNorm [[activation] [MaxPool2d] | the residual and its activation]
///     [Conv2d | Linear] [activation] [MaxPool2d] [Dropout]
class Fuser {
 public:
  Fuser(std::vector<Module*> layers, Ending ending)
      : layers_(std::move(layers)), ending_(std::move(ending)) {}

  Tensor run(Tensor x) {
    const bool fusing = fusion_enabled() && !autograd::detecting_anomalies();
    while (next_ < layers_.size()) {
      const size_t start = next_;
      if (fusing) x = run_fused(std::move(x));
      if (next_ == start) x = (*layers_[next_++])(std::move(x));
    }
    run_shortcut(nullptr);
    if (ending_.residual.defined()) x = x + ending_.residual;
    const Activation after = ending_.after;
    return after == Activation::none ? std::move(x) : epilogue(std::move(x), {.activation = after});
  }

 private:
  void run_shortcut(UnappliedNorm* leaves_norm) {
    if (Sequential* shortcut = std::exchange(ending_.shortcut, nullptr))
      ending_.residual = Fuser(layers_of_call(*shortcut), {.leaves_norm = leaves_norm}).run(ending_.residual);
  }

  /// The next layer, if it is of this type. One with a hook must be called by itself.
  template <class Layer>
  const Layer* peek() const {
    return next_ == layers_.size() || layers_[next_]->has_hooks()
               ? nullptr
               : dynamic_cast<const Layer*>(layers_[next_]);
  }

  /// The same, and steps past it.
  template <class Layer>
  const Layer* take() {
    const auto* layer = peek<Layer>();
    if (layer != nullptr) ++next_;
    return layer;
  }

  /// A fused pass has one negative slope, so it takes at most one LeakyReLU.
  Activation take_activation(Activation earlier, double& negative_slope) {
    const auto* layer = peek<ActivationLayer>();
    const bool is_leaky = layer != nullptr && layer->activation() == Activation::leaky_relu;
    if (layer == nullptr || (is_leaky && earlier == Activation::leaky_relu)) return Activation::none;
    if (is_leaky) negative_slope = layer->negative_slope();
    return take<ActivationLayer>()->activation();
  }

  /// `steps` has the bias and the activation before it.
  Tensor run_norm(const BatchNorm& norm, const Tensor& x, const Epilogue& steps, Neighbours& neighbours) {
    BatchNormArguments arguments = norm.arguments(x);
    arguments.input_bias = steps.bias;
    arguments.before = steps.activation;
    arguments.negative_slope = steps.negative_slope;
    const bool is_last = next_ == layers_.size();
    if (is_last) run_shortcut(&neighbours.residual_norm);
    const Tensor& residual = ending_.residual;
    const bool fits = !residual.defined() || neighbours.residual_norm ||
                      (residual.shape() == x.shape() && residual.dtype() == x.dtype());
    if (is_last && fits && ending_.after != Activation::leaky_relu) {
      arguments.residual = std::exchange(ending_.residual, {});
      arguments.after = std::exchange(ending_.after, Activation::none);
      neighbours.leaves_norm = ending_.leaves_norm;
    } else {
      arguments.after = take_activation(arguments.before, arguments.negative_slope);
    }
    neighbours.convolution_follows = peek<Conv2d>() != nullptr;
    const auto* pool = peek<MaxPool2d>();
    const bool offers_pool = pool != nullptr && is_fusable(x, {pool->window, pool->options});
    if (offers_pool) neighbours.max_pool = {pool->window, pool->options};
    Tensor output = batch_norm(x, arguments, neighbours);
    if (offers_pool && !neighbours.max_pool) ++next_;
    return output;
  }

  Tensor run_fused(Tensor x) {
    const size_t start = next_;
    const auto* conv = x.dim() == 4 ? take<Conv2d>() : nullptr;
    const auto* dense = conv == nullptr && x.dim() >= 2 ? take<Linear>() : nullptr;
    Epilogue steps;
    steps.activation = take_activation(Activation::none, steps.negative_slope);
    if (dense != nullptr && x.dim() > 2) {  // Its features aren't the channels that later layers mean.
      Shape shape = x.shape();
      shape.back() = dense->weight.size(0);
      steps.bias = dense->bias;
      return epilogue(linear(x.flatten(0, -2), dense->weight), steps).view(shape);
    }
    Neighbours neighbours;
    if (conv != nullptr) {
      // BatchNorm knows the gradient of a bias straight before it without summing anything.
      const bool cancels = steps.activation == Activation::none && peek<BatchNorm>() != nullptr;
      steps.bias = cancels ? Tensor() : conv->bias;
      x = start_conv2d(x, conv->weight, steps.bias, conv->options, neighbours);
      if (cancels) steps.bias = conv->bias;
    } else if (dense != nullptr) {
      x = linear(x, dense->weight);
      steps.bias = dense->bias;
    }

    if (const auto* norm = take<BatchNorm>()) return run_norm(*norm, x, steps, neighbours);
    if (const auto* pool = take<MaxPool2d>()) steps.max_pool = {pool->window, pool->options};
    if (const auto* drop = take<Dropout>(); drop != nullptr && drop->training()) steps.dropout = drop->p;
    return next_ == start ? std::move(x) : epilogue(std::move(x), steps, neighbours);
  }

  std::vector<Module*> layers_;
  size_t next_ = 0;
  Ending ending_;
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

Sequential& Sequential::replace(Entry entry) {
  replace_module(entry.name, std::move(entry.module));
  return *this;
}

Tensor Sequential::forward(Tensor input) {
  std::vector<Module*> layers;
  flatten(*this, layers);
  return Fuser(std::move(layers), {}).run(std::move(input));
}

Tensor Sequential::forward(Tensor input, const Tensor& residual, Activation after) {
  return Fuser(layers_of_call(*this), {residual, after}).run(std::move(input));
}

Tensor join_branches(Sequential& layers, Sequential& shortcut, const Tensor& input) {
  return Fuser(layers_of_call(layers), {input, Activation::relu, &shortcut}).run(input);
}

void set_fusion(bool enabled) { context().state<FusionMode>().enabled = enabled; }
bool fusion_enabled() { return context().state<FusionMode>().enabled; }

}  // namespace wick::nn
