#include <algorithm>

#include <wick/core/engine/anomaly.h>
#include <wick/core/engine/changes.h>
#include <wick/core/engine/mean_log.h>
#include <wick/core/engine/node.h>
#include <wick/core/graph/modes.h>
#include <wick/core/graph/queue.h>
#include <wick/core/graph/record.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/deferred.h>

namespace wick {
namespace {

Tensors call_parts(const Operation& operation, const Tensors& inputs, RecordListener* listener) {
  const ModeScope modes;
  thread_modes.autocast = DType::float32;
  thread_modes.listener = listener;
  return operation.spell_out(inputs);
}

}  // namespace

Tensors describe_parts(const Operation& operation, const Tensors& inputs) {
  return call_parts(operation, inputs, nullptr);
}

bool is_view(const Record& record) {
  return !record.outputs.empty() && !record.inputs.empty() && record.inputs[0].defined() &&
         &storage_of(record.outputs[0]) == &storage_of(record.inputs[0]);
}

bool Record::is_differentiable() const {
  const auto wants_gradient = [](const Tensor& input) { return input.defined() && input.requires_grad(); };
  return with_gradients && std::ranges::any_of(inputs, wants_gradient) && operation->has_derivative() &&
         is_floating(outputs[0].dtype());
}

void Record::set_result(const Tensor& values) const {
  if (values.dtype() != outputs[0].dtype() || !has_strides(values, outputs[0].strides()) ||
      !is_only_handle(values)) {
    result().copy_(values);
    return;
  }
  Storage& storage = storage_of(outputs[0]);
  storage.data = values.data();
  storage.buffer = std::move(storage_of(values).buffer);
}

Tensors issue(std::unique_ptr<Operation> operation, Tensors inputs) {
  if (!thread_modes.traces && operation->is_spelled_out())
    return call_parts(*operation, inputs, thread_modes.listener);
  Record record{.operation = std::move(operation),
                .inputs = std::move(inputs),
                .with_gradients = thread_modes.records_gradients};
  if (!record.with_gradients && !thread_modes.in_kernel)
    record.with_gradients = autograd::MeanLog::follows(record.inputs);
  record.outputs = record.operation->describe(record.inputs);
  // An operation that finds nothing to do returns its input. At other sizes, it might have work.
  const bool is_idle = is_view(record) && record.outputs[0].is(record.inputs[0]);
  if (is_idle && !thread_modes.traces) return std::move(record.outputs);
  if (is_idle) record.outputs[0] = alias_of(record.outputs[0]);
  if (!thread_modes.traces) record.operation->draw(record);
  if (thread_modes.listener != nullptr) thread_modes.listener->add(record);
  if (thread_modes.traces) return std::move(record.outputs);

  if (record.outputs.empty() && autograd::record_change(record)) return {};
  if (is_view(record)) {
    autograd::link_view(record);
  } else if (!thread_modes.in_kernel) {
    finish_other_threads_work(record);
    if (can_defer(record)) return defer(std::move(record));
    finish_deferred_work();
  }
  execute(record);
  return std::move(record.outputs);
}

void execute(Record& record) {
  Operation& operation = *record.operation;
  const bool is_checked = !thread_modes.in_kernel && autograd::detecting_anomalies();
  const KernelScope scope;
  for (size_t i = 0; i < record.inputs.size(); ++i) {
    if (record.inputs[i].defined() && operation.changes(i)) record.inputs[i].mark_changed();
  }
  if (!is_view(record)) {
    // If memory runs out, the record runs again, and must then find the work that it had taken over.
    std::vector<std::pair<Storage*, std::shared_ptr<const Unfinished>>> unfinished;
    for (const Tensor& input : record.inputs) {
      if (input.defined() && storage_of(input).unfinished)
        unfinished.emplace_back(&storage_of(input), storage_of(input).unfinished);
    }
    try {
      operation.compute(record);
    } catch (const OutOfMemory&) {
      for (auto& [storage, work] : unfinished) storage->unfinished = std::move(work);
      throw;
    }
    for (const Tensor& output : record.outputs) {
      if (!storage_of(output).unfinished) allocate(output);
    }
  }
  for (size_t i = 0; is_checked && operation.has_derivative() && i < record.outputs.size(); ++i)
    autograd::check_result_is_finite(operation.name(), record.outputs[i], record.inputs);
  if (!record.is_differentiable()) return;
  autograd::Node& node = autograd::attach_node(operation.name(), record.outputs, record.inputs);
  node.builtin = true;
  node.backward = operation.derivative(record);
}

}  // namespace wick
