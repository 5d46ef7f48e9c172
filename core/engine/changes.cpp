#include <algorithm>

#include <wick/core/engine/changes.h>
#include <wick/core/engine/mean_log.h>
#include <wick/core/engine/node.h>
#include <wick/core/graph/modes.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/deferred.h>

namespace wick {
namespace autograd {
namespace {

/// Where a tensor's elements lie, counted from the first element of the tensor that it views.
struct Region {
  Region(const Tensor& view, const Tensor& whole)
      : shape(view.shape()),
        strides(view.strides()),
        offset(TensorImpl::shared(view)->offset - TensorImpl::shared(whole)->offset) {}

  /// The distance from its first element to just past its last, or 0 if elements may share memory.
  int64_t span() const {
    std::vector<std::pair<int64_t, int64_t>> dims;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] > 1) dims.emplace_back(strides[dim], shape[dim]);
    }
    std::ranges::sort(dims);
    int64_t span = 1;
    for (const auto& [stride, size] : dims) {
      if (stride < span) return 0;
      span += stride * (size - 1);
    }
    return span;
  }

  /// Uninitialized memory that is laid out like this.
  Tensor make(const Tensor& like) const {
    return restrided(Tensor::empty({span()}, {like.dtype(), like.device()}), shape, strides);
  }

  Shape shape, strides;
  int64_t offset;
};

/// Any view of a tensor that is laid out as `whole`.
struct PartOf {
  static constexpr const char* name = "view";
  Region whole, part;

  Tensor describe(const Tensors& inputs) const {
    return restrided(inputs[0], part.shape, part.strides, part.offset);
  }
  Backward derivative(const Record& /*record*/) const {
    return [*this](const Tensor& gradient, Gradients& inputs) {
      if (part.span() == 0) {
        const Tensor places = Tensor::arange(whole.span(), {DType::int64, gradient.device()});
        const Tensor sums = Tensor::zeros(places.shape(), {gradient.dtype(), gradient.device()})
                                .scatter_add(0, describe({places}).flatten(), gradient.flatten());
        return inputs.add(0, call(PartOf{Region(sums, sums), whole}, sums));
      }
      const Tensor spread = whole.make(gradient).zero_();
      call(*this, spread).copy_(gradient);
      inputs.add(0, spread);
    };
  }
};

/// The tensor whose view this is, or else the tensor itself.
Tensor base_of(const Tensor& tensor) {
  const TensorImpl& own = *TensorImpl::shared(tensor);
  return own.base && own.base->storage == own.storage ? TensorImpl::handle_to(own.base) : tensor;
}

void replace_node(const Tensor& tensor, const Tensor& source) {
  TensorImpl& own = *TensorImpl::shared(tensor);
  if (own.node && own.node->leaf) own.kept_gradient = nullptr;
  if (own.node) own.node->kept_gradient.reset();
  own.node = TensorImpl::shared(source)->node;
  own.requires_grad = true;
  own.node->kept_gradient = own.kept_gradient;
}

void check_target(const char* name, const Tensor& target) {
  const Tensor base = base_of(target);
  check(Region(base, base).span() > 0, "{}: elements of the tensor {} share memory; clone() it first", name,
        base.shape());
  if (!grad_enabled()) return;  // Only a log of means is listening.
  const std::shared_ptr<Node>& node = TensorImpl::of(base).node;
  check(!node || !node->leaf || (!base.requires_grad() && !node->leaf->arena),
        "{}: the tensor {} is a leaf that requires a gradient, or a view of one; change it under NoGrad, or "
        "change a clone()",
        name, target.shape());
  check(!TensorImpl::shared(base)->is_unlinked_view,
        "{}: the tensor {} is a view that was made under NoGrad, so the change can't be recorded; make the "
        "view outside it, or detach() it",
        name, target.shape());
}

/// Gives a target's base the node that stands for its old values with the new ones in the target's place.
void note_overwritten(const char* name, const Tensor& target, const Tensor& values, bool reads_target) {
  const Tensor base = base_of(target);
  const bool is_whole = base.is(target);
  const Tensor changed = alias_of(base);
  // Values that are computed from the target give its old ones their gradient.
  Node& node = attach_node(name, {changed}, {values, is_whole && reads_target ? Tensor() : base});
  node.builtin = true;
  node.backward = of_one_output([is_whole, view = PartOf{Region(base, base), Region(target, base)}](
                                    Tensor gradient, Gradients& inputs) {
    if (is_whole) {
      if (inputs.wanted(1)) inputs.add(1, Tensor::zeros_like(gradient));
      return inputs.add(0, std::move(gradient));
    }
    // A loop that fills a tensor piece by piece then costs each piece only its own size.
    const bool is_own =
        !grad_enabled() && is_only_handle(gradient) && gradient.strides() == view.whole.strides;
    if (!is_own) gradient = view.whole.make(gradient).copy_(gradient);
    {
      const Tensor part = call(view, gradient);
      if (inputs.wanted(0)) inputs.add(0, part.clone());
      part.zero_();
    }
    inputs.add(1, std::move(gradient));
  });
  replace_node(base, changed);
  ++TensorImpl::shared(base)->recorded_changes;
}

}  // namespace

void link_view(const Record& record) {
  if (!record.operation->has_derivative() || !is_floating(record.inputs[0].dtype())) return;
  for (const Tensor& output : record.outputs) {
    TensorImpl& view = *TensorImpl::shared(output);
    view.is_unlinked_view = !record.with_gradients;
    if (view.is_unlinked_view) continue;
    view.base = TensorImpl::shared(base_of(record.inputs[0]));
    view.recorded_changes = view.base->recorded_changes;
  }
}

bool record_change(const Record& record) {
  if (!record.with_gradients || !recording(record.inputs)) return false;
  Tensors targets;
  for (size_t i = 0; i < record.inputs.size(); ++i) {
    if (record.operation->changes(i)) targets.push_back(record.inputs[i]);
  }
  const auto has_history = [](const Tensor& target) {
    return is_floating(target.dtype()) && target.numel() > 0 &&
           (grad_enabled() || MeanLog::is_within(target));
  };
  if (std::ranges::none_of(targets, has_history)) return false;
  const char* name = record.operation->name();
  for (const Tensor& target : targets) check_target(name, target);

  const ModeScope modes;
  thread_modes.listener = nullptr;  // It has heard of the change itself.
  Tensors operands = record.inputs;
  for (Tensor& operand : operands) {  // Backward may need the values that are about to be overwritten.
    const auto is_overwritten = [&](const Tensor& target) {
      return &storage_of(target) == &storage_of(operand);
    };
    if (!operand.defined() || std::ranges::none_of(targets, is_overwritten)) continue;
    const bool is_all = operand.nbytes() == storage_of(operand).bytes;
    operand =
        is_all ? with_node(borrow(operand), operand.requires_grad() ? TensorImpl::of(operand).node : nullptr)
               : operand.clone();
  }
  const Tensors values = record.operation->new_values(std::move(operands));
  finish_deferred_work();
  for (size_t i = 0; i < targets.size(); ++i) {
    {
      const NoGrad no_grad;
      targets[i].copy_(values[i].detach());
    }
    const auto uses =
        std::ranges::count_if(record.inputs, [&](const Tensor& input) { return input.is(targets[i]); });
    if (has_history(targets[i]))
      note_overwritten(name, targets[i], values[i].to(targets[i].device()), uses > 1);
  }
  return true;
}

}  // namespace autograd

void follow_base(const Tensor& view) {
  TensorImpl& own = *TensorImpl::shared(view);
  own.recorded_changes = own.base->recorded_changes;
  const Tensor base = autograd::base_of(view);
  if (base.is(view)) return;
  const KernelScope scope(true);
  autograd::replace_node(view, call(autograd::PartOf{{base, base}, {view, base}}, base));
}

}  // namespace wick
