// The layers' kernels have options, which are the work of the operations beside them:
//
//     [convolution | product] [bias] [activation] [max-pool] [dropout]
//     [convolution | product] [bias] [activation] BatchNorm [residual] [activation] [max-pool]
//     [addition] LayerNorm [a product's conversion to 16 bits]
//
// Only neighbours are joined, so random draws and collectives keep their order however much is fused.
#include <wick/core/graph/fuser.h>
#include <wick/core/ops/batch_norm.h>
#include <wick/core/ops/conv.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/epilogue.h>
#include <wick/core/ops/matmul.h>
#include <wick/core/ops/sample_norms.h>
#include <wick/kernels/activation/traits.h>

namespace wick {
namespace {

/// Which input of the second record is the first one's result, if nothing else reads that. Otherwise -1.
int only_use(const Record& first, const Record& second) {
  if (count_readers(first) != 1 || first.with_gradients != second.with_gradients) return -1;
  const auto is_result = [&](const Tensor& input) { return input.is(first.outputs[0]); };
  const auto found = std::ranges::find_if(second.inputs, is_result);
  return found == second.inputs.end() ? -1 : static_cast<int>(found - second.inputs.begin());
}

/// Whether a record adds two tensors that are like its result, without broadcasting.
bool adds_alike(const Record& record) {
  const auto is_alike = [&](const Tensor& input) {
    return input.shape() == record.outputs[0].shape() && is_floating(input.dtype());
  };
  return ops::is_addition(record) && std::ranges::all_of(record.inputs, is_alike);
}

bool has_one_dtype(const Record& addition) {
  return addition.inputs[0].dtype() == addition.inputs[1].dtype();
}

/// A kernel has one slope for all its leaky ReLUs.
bool take_slope(ops::BatchNorm& norm, const ops::Epilogue& step) {
  if (step.activation != Activation::leaky_relu) return true;
  if (norm.before == Activation::leaky_relu || norm.after == Activation::leaky_relu) return false;
  norm.negative_slope = step.negative_slope;
  return true;
}

// Each of these four gives the first record the work of the second, if one kernel can do both.

bool join_epilogues(Record& first, const Record& second) {
  auto* steps = first.as<ops::Epilogue>();
  const auto* next = second.as<ops::Epilogue>();
  if (steps == nullptr || next == nullptr || second.inputs[1].defined() || steps->dropout != 0) return false;
  const bool activates = next->activation != Activation::none;
  if ((activates && steps->activation != Activation::none) || (next->pool && steps->pool)) return false;
  const kernels::ActivationTraits traits =
      kernels::traits_of(activates ? next->activation : steps->activation);
  // The kernel pools first, and numbers the elements of four dimensions as those of images.
  if ((steps->pool || next->pool) && !(traits.is_clamp && traits.commutes_with_max_pool)) return false;
  if (steps->by_rows && first.inputs[0].dim() == 4 && (next->pool || next->dropout != 0)) return false;
  if (activates)
    std::tie(steps->activation, steps->negative_slope) = std::tie(next->activation, next->negative_slope);
  if (next->pool) steps->pool = next->pool;
  steps->dropout = next->dropout;
  steps->mask = next->mask;
  return true;
}

bool join_norm_to_epilogue(Record& first, Record& second) {
  const auto* steps = first.as<ops::Epilogue>();
  auto* norm = second.as<ops::BatchNorm>();
  if (steps == nullptr || norm == nullptr || steps->pool || steps->dropout != 0) return false;
  if (norm->before != Activation::none || second.inputs[ops::BatchNorm::kInputBias].defined()) return false;
  if ((steps->by_rows && first.inputs[0].dim() != 2) || !take_slope(*norm, *steps)) return false;
  norm->before = steps->activation;
  std::ranges::move(first.inputs, second.inputs.begin());
  first.inputs = std::move(second.inputs);
  first.operation = std::move(second.operation);
  return true;
}

bool join_residual_to_norm(Record& first, Record& second, int used) {
  const auto* norm = first.as<ops::BatchNorm>();
  if (norm == nullptr || norm->after != Activation::none || norm->pool) return false;
  Tensor& residual = first.inputs[ops::BatchNorm::kResidual];
  if (residual.defined() || !adds_alike(second) || !has_one_dtype(second)) return false;
  if (!has_strides(second.outputs[0], first.outputs[0].strides())) return false;
  residual = std::move(second.inputs[1 - used]);
  return true;
}

bool join_epilogue_to_norm(Record& first, const Record& second) {
  auto* norm = first.as<ops::BatchNorm>();
  const auto* next = second.as<ops::Epilogue>();
  if (norm == nullptr || next == nullptr || norm->pool || second.inputs[1].defined() || next->dropout != 0)
    return false;
  if (next->pool) {
    if (next->activation != Activation::none || !norm->can_pool(first.inputs, *next->pool)) return false;
    norm->pool = next->pool;
    return true;
  }
  if (norm->after != Activation::none || !take_slope(*norm, *next)) return false;
  norm->after = next->activation;
  return true;
}

/// The record at a place takes over the result and the claims of the next, which goes.
void replace_next(Records& records, size_t place) {
  records[place].outputs = std::move(records[place + 1].outputs);
  move_claims(records[place + 1], records[place]);
  records.erase(records.begin() + static_cast<ptrdiff_t>(place) + 1);
}

void join_following(Records& records, size_t place) {
  while (place + 1 < records.size()) {
    Record& first = records[place];
    Record& second = records[place + 1];
    const int used = only_use(first, second);
    const bool joined =
        (used >= 0 && join_residual_to_norm(first, second, used)) ||
        (used == 0 && (join_epilogues(first, second) || join_norm_to_epilogue(first, second) ||
                       join_epilogue_to_norm(first, second)));
    if (!joined) return;
    if (auto* norm = first.as<ops::BatchNorm>()) norm->is_fused = true;
    replace_next(records, place);
  }
}

void leave_work(Record& record, Record& reader) {
  record.may_leave_work = true;
  move_claims(record, reader);
}

/// On the CPU, the epilogue or BatchNorm after a convolution takes its pixels while they are in the cache.
void fuse_convolution(Records& records) {
  if (only_use(records[0], records[1]) != 0) return;
  join_following(records, 1);
  const auto* norm = records[1].as<ops::BatchNorm>();
  const auto* steps = records[1].as<ops::Epilogue>();
  if (!ops::streams_pixels(records[0]) || (norm == nullptr && (steps == nullptr || steps->by_rows))) return;
  leave_work(records[0], records[1]);
  // The convolution's backward reads the gradient anyway, so it sums the bias's. But BatchNorm knows that of
  // a bias straight before it without summing anything.
  Tensor& bias = records[1].inputs[1];
  if (bias.defined() && bias.requires_grad() && (norm == nullptr || norm->before != Activation::none))
    records[0].inputs[2] = std::exchange(bias, alias_of(bias));
}

/// A product adds its bias itself, unless a pass for further steps follows anyway.
void fuse_product(Records& records) {
  const int used = only_use(records[0], records[1]);
  if (used < 0 || records[0].inputs[2].defined()) return;
  if (Record& sum = records[1]; ops::is_addition(sum)) {
    const Tensor& product = records[0].outputs[0];
    if (sum.inputs[1 - used].shape() != Shape{product.size(-1)} || !has_one_dtype(sum)) return;
    if (used == 1) std::swap(sum.inputs[0], sum.inputs[1]);
    sum.operation = std::make_unique<Defined<ops::Epilogue>>(ops::Epilogue{.by_rows = true});
  } else if (used != 0) {
    return;
  }
  join_following(records, 1);
  const auto* steps = records[1].as<ops::Epilogue>();
  if (steps == nullptr || !steps->by_rows || steps->activation != Activation::none || steps->dropout != 0)
    return;
  if (!records[1].outputs[0].is_contiguous()) return;
  records[0].inputs[2] = std::move(records[1].inputs[1]);
  replace_next(records, 0);
}

/// The CPU normalizes as the next convolution reads. A GPU does as a residual block's other BatchNorm does.
void fuse_norm_with_reader(Records& records) {
  Record& norm = records[0];
  if (norm.outputs[0].device() == Device::cpu) {
    if (only_use(norm, records[1]) == 0 && ops::streams_pixels(records[1])) leave_work(norm, records[1]);
    return;
  }
  for (size_t place = 1; place + 1 < records.size(); ++place) {
    const Record& sum = records[place + 1];
    if (records[place].as<ops::BatchNorm>() != nullptr && adds_alike(sum) && only_use(norm, sum) >= 0 &&
        only_use(records[place], sum) >= 0)
      return leave_work(norm, records[place + 1]);
  }
}

}  // namespace

void fuse_front(Records& records) {
  if (records.size() < 2 || records[0].may_leave_work) return;
  if (records[0].as<ops::Convolution>() != nullptr) return fuse_convolution(records);
  if (records[0].as<ops::Product>() != nullptr) return fuse_product(records);
  if (fuse_elementwise(records)) return;
  join_following(records, 0);
  if (records.size() < 2) return;
  if (records[0].as<ops::BatchNorm>() != nullptr) return fuse_norm_with_reader(records);
  if (adds_alike(records[0]) && ops::can_add_for_norm(records[0], records[1]))
    leave_work(records[0], records[1]);
  if (const auto* product = records[1].as<ops::Product>(); product && only_use(records[0], records[1]) == 0)
    ops::round_norm_for_reader(records[0], records[1].inputs[0], product->dtype);
}

}  // namespace wick
