#include <algorithm>
#include <cmath>

#include <wick/core/engine/node.h>
#include <wick/core/graph/record.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/attention.h>
#include <wick/core/ops/functional.h>
#include <wick/core/shape.h>
#include <wick/kernels/attention/attention.h>
#include <wick/kernels/epilogue/epilogue.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>

namespace wick::nn {
namespace {

/// Repeats each head of keys or values, until there are as many as given.
Tensor shared_heads(const Tensor& heads, int64_t count) {
  Shape shape = heads.shape();
  shape.insert(shape.end() - 2, count / std::max<int64_t>(heads.size(-3), 1));
  return heads.unsqueeze(-3).expand(shape).flatten(-4, -3);
}

/// A tensor of heads with dense features, whose other dimensions lie in the order of another's. So what is
/// computed for heads that were cut out of tokens can be viewed as tokens again.
Tensor planned_heads(const Shape& shape, const Tensor& like) {
  std::vector<int> order = memory_order({&like, 1}, like.shape());
  std::erase(order, 3);
  Shape strides(4, 1);
  int64_t step = std::max<int64_t>(shape[3], 1);
  for (int place = 2; place >= 0; --place) {
    strides[order[place]] = step;
    step *= std::max<int64_t>(shape[order[place]], 1);
  }
  return planned(shape, strides, like.dtype(), like.device());
}

/// If the queries, keys and values are the thirds of one dense tensor, as after a joint projection, their
/// gradients are the thirds of another. The split's backward then has nothing to copy.
Tensors joined_gradients(const Tensors& in) {
  const auto offset = [&](int input) { return TensorImpl::shared(in[input])->offset; };
  const int64_t step = offset(1) - offset(0);
  for (int i = 1; i < 3; ++i) {
    if (&storage_of(in[i]) != &storage_of(in[0]) || in[i].shape() != in[0].shape() ||
        in[i].strides() != in[0].strides() || offset(i) != offset(0) + i * step || step <= 0)
      return {};
  }
  Shape shape = in[0].shape();
  Shape strides = in[0].strides();
  shape.push_back(3);
  strides.push_back(step);
  const Tensor whole = planned_like(restrided(in[0], shape, strides), in[0].dtype());
  return has_strides(whole, strides) ? allocate(whole).unbind(-1) : Tensors();
}

kernels::Heads as_heads(const Tensor& tensor) {
  const auto stride = [&](int dim) { return tensor.size(dim) == 1 ? 0 : tensor.strides()[dim]; };
  return {tensor.data(), stride(0), stride(1), stride(2)};
}

/// The inputs are the queries, keys and values, and perhaps a mask. All have four dimensions, of which the
/// batch and the heads are broadcast.
struct Attend {
  static constexpr const char* name = "attention";
  double scale, dropout;
  bool is_causal;
  bool has_groups;  ///< Whether the heads of keys and values may also be any divisor of the queries'.

  kernels::DropoutMask mask = kernels::DropoutMask::with_probability(dropout);
  Tensors operands;  ///< The inputs, as the kernel has read them.
  Tensor statistics;

  void list(Attributes& attributes) {
    attributes("scale", scale)("dropout", dropout)("causal", is_causal)("groups", has_groups);
  }
  bool draws() const { return dropout != 0; }

  Tensor describe(const Tensors& inputs) const {
    const Tensor& query = inputs[0];
    Shape shape{query.size(0), query.size(1)};
    for (size_t i = 1; i < inputs.size() && inputs[i].defined(); ++i) {
      const int64_t heads = has_groups && i < 3 ? 1 : inputs[i].size(1);
      shape = broadcast_shape("attention's batches and heads", shape, {inputs[i].size(0), heads});
    }
    shape.insert(shape.end(), {query.size(2), inputs[2].size(3)});
    return planned_heads(shape, query);
  }

  /// The kernel for these operands. It can read a size of 1 as a larger one.
  kernels::Attention kernel_for(const Tensors& in, const Tensor& output) const {
    kernels::Attention op{.dtype = output.dtype(),
                          .batch = output.size(0),
                          .heads = output.size(1),
                          .key_heads = in[1].size(1) == 1 ? in[2].size(1) : in[1].size(1),
                          .queries = output.size(2),
                          .keys = in[1].size(2),
                          .features = in[0].size(3),
                          .value_features = output.size(3),
                          .scale = static_cast<float>(scale),
                          .is_causal = is_causal,
                          .dropout = mask,
                          .query = as_heads(in[0]),
                          .key = as_heads(in[1]),
                          .value = as_heads(in[2]),
                          .output = as_heads(output),
                          .statistics = statistics.data<float>()};
    op.dropout.sample_size = std::max<int64_t>(1, op.heads * op.queries * op.padded_keys());
    if (!in[3].defined()) return op;
    op.mask = {in[3].data(), in[3].dtype()};
    for (int dim = 0; dim < 4; ++dim) {
      op.mask.sizes[dim] = in[3].size(dim);
      op.mask.strides[dim] = in[3].size(dim) == 1 ? 0 : in[3].strides()[dim];
    }
    return op;
  }

  void compute(const Record& record) {
    operands = record.inputs;
    for (int i = 0; i < 3; ++i) {
      if (operands[i].size(3) > 1 && operands[i].strides()[3] != 1) operands[i] = operands[i].contiguous();
    }
    const Tensor& output = record.result();
    statistics =
        Tensor::empty({2, output.size(0), output.size(1), output.size(2)}, {.device = output.device()});
    kernels::run(output.device(), kernel_for(operands, output));
  }

  autograd::Backward derivative(const Record& record) const {
    std::vector<autograd::Saved> saved;
    saved.reserve(operands.size());
    for (size_t i = 0; i < operands.size(); ++i) saved.emplace_back(record.inputs[i], operands[i]);
    Attend kept = *this;
    kept.operands.clear();
    // The output is only borrowed, since a residual may well be added to it in place.
    return [kept, saved, output = borrow(record.outputs[0])](const Tensor& gradient,
                                                             autograd::Gradients& inputs) {
      Tensors in;
      for (const autograd::Saved& each : saved) in.push_back(each());
      if (!grad_enabled()) return kept.differentiate(in, output, gradient, inputs);
      autograd::differentiate_spelled_out(gradient, inputs, in, [&](const Tensors& terms) {
        return kept.spelled_out(terms, kept.kernel_for(in, output)).to(output.dtype());
      });
    };
  }

  void differentiate(const Tensors& in, const Tensor& output, const Tensor& gradient,
                     autograd::Gradients& inputs) const {
    const kernels::Attention op = kernel_for(in, output);
    const Tensor given = with_strides(gradient, output.strides());
    const bool is_broadcast = op.batch != in[0].size(0) || op.heads != in[0].size(1);
    Tensors results = is_broadcast ? Tensors() : joined_gradients(in);
    results.resize(4);
    for (int i = 0; i < 3 && !results[i].defined(); ++i) {
      results[i] =
          planned_heads({op.batch, i == 0 ? op.heads : op.key_heads, in[i].size(2), in[i].size(3)}, in[i]);
      allocate(results[i]);
    }
    if (inputs.wanted(3)) results[3] = Tensor::empty(in[3].shape(), {.device = output.device()});
    kernels::run(output.device(),
                 kernels::AttentionGradient{op, as_heads(given), as_heads(results[0]), as_heads(results[1]),
                                            as_heads(results[2]), data_or_null<float>(results[3])});
    for (int i = 0; i < 4; ++i) {
      if (inputs.wanted(i)) inputs.add(i, std::move(results[i]));
    }
  }

  /// The same function in operations, which keep all the weights.
  Tensor spelled_out(const Tensors& in, const kernels::Attention& op) const {
    const TensorOptions floats{.device = in[0].device()};
    const auto of_each_head = [&](const Tensor& heads) {
      return shared_heads(heads.to(DType::float32), op.heads);
    };
    Tensor scores = matmul(in[0].to(DType::float32) * scale, of_each_head(in[1]).transpose(2, 3));
    if (in[3].defined()) scores = scores + (is_floating(in[3].dtype()) ? in[3] : where(in[3], 0, -INFINITY));
    if (is_causal) scores = scores + Tensor::full({op.queries, op.keys}, -INFINITY, floats).triu(1);
    const Tensor blind = scores.eq(-INFINITY).all(-1, true);
    Tensor weights = softmax(scores.masked_fill(blind, 0), -1).masked_fill(blind, 0);
    if (op.dropout.on()) {
      const Tensor factors = Tensor::ones({op.batch, op.heads, op.queries, op.padded_keys()}, floats);
      kernels::run(floats.device, kernels::Epilogue{.dtype = DType::float32,
                                                    .count = factors.numel(),
                                                    .channels = 1,
                                                    .input = address_of(factors),
                                                    .activation = Activation::none,
                                                    .dropout = op.dropout,
                                                    .output = address_of(factors)});
      weights = weights * factors.slice(3, 0, op.keys);
    }
    return matmul(weights, of_each_head(in[2]));
  }
};

/// Views tensors of any dimensions with four: the first one, all those up to the heads, and the last two.
void fold_dimensions(Tensors& tensors, const Shape& result, bool has_groups) {
  const auto dims = static_cast<int>(result.size());
  for (Tensor& tensor : tensors) {
    while (tensor.dim() < dims) tensor = tensor.unsqueeze(0);
    // Of three dimensions, the first is the batch unless it is known to be the heads.
    while (tensor.dim() < 4) tensor = tensor.unsqueeze(has_groups ? 0 : -3);
  }
  if (dims <= 4) return;
  for (size_t i = 0; i < tensors.size(); ++i) {
    Shape shape = tensors[i].shape();
    const bool keeps_heads = has_groups && (i == 1 || i == 2);
    std::copy(result.begin() + 1, result.end() - (keeps_heads ? 3 : 2), shape.begin() + 1);
    tensors[i] = tensors[i].expand(shape).flatten(1, -3);
  }
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  check(std::min({query.dim(), key.dim(), value.dim()}) >= (options.enable_gqa ? 3 : 2) &&
            query.size(-1) == key.size(-1) && key.size(-2) == value.size(-2),
        "attention: the queries {}, keys {} and values {} must be [..., L, E], [..., S, E] and [..., S, V]",
        query.shape(), key.shape(), value.shape());
  check_probability(options.dropout_p);
  const DType dtype = product_dtype("attention", query, key);
  product_dtype("attention", query, value);
  Tensors inputs{query.to(dtype), key.to(dtype), value.to(dtype)};

  if (options.enable_gqa) {
    const int64_t heads = query.size(-3);
    for (const Tensor& shared : {key, value}) {
      check(shared.size(-3) > 0 && heads % shared.size(-3) == 0,
            "attention: {} heads of queries can't share those of {}", heads, shared.shape());
    }
    for (int i = 1; i < 3 && key.size(-3) != value.size(-3); ++i) inputs[i] = shared_heads(inputs[i], heads);
  }
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    check_same_device("attention", query, mask);
    const auto fits = [&](int dim, int64_t size) {
      return mask.dim() < -dim || mask.size(dim) == 1 || mask.size(dim) == size;
    };
    check(fits(-2, query.size(-2)) && fits(-1, key.size(-2)),
          "attention: the mask {} can't be broadcast to the scores of {} queries and {} keys", mask.shape(),
          query.size(-2), key.size(-2));
    check(mask.dtype() != DType::int64, "attention: the mask must be boolean or floating, but is int64");
    inputs.push_back(mask);
  }

  // The result's shape, which also checks the leading dimensions as they were given.
  Shape shape;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape leading = inputs[i].shape();
    leading.resize(std::max(inputs[i].dim() - 2, 0));
    if (options.enable_gqa && (i == 1 || i == 2)) leading.back() = 1;
    shape = broadcast_shape("attention's batches", shape, leading);
  }
  shape.insert(shape.end(), {query.size(-2), value.size(-1)});

  fold_dimensions(inputs, shape, options.enable_gqa);
  inputs.resize(4);
  const double scale =
      options.scale.value_or(1 / std::sqrt(std::max(static_cast<double>(query.size(-1)), 1.0)));
  const Tensor output =
      issue(Attend{scale, options.dropout_p, options.is_causal, options.enable_gqa}, std::move(inputs))
          .front();
  return shape.size() == 4 ? output : output.reshape(shape);
}

}  // namespace wick::nn
