// cuDNN knows attention as a pattern of products, pointwise operations and reductions, and compiles one
// kernel for it. It recognizes only the patterns that its own front end writes, so each operation here, and
// each temporary's type, is as it is there.

#include <algorithm>
#include <climits>
#include <cmath>
#include <map>
#include <vector>

#include <wick/kernels/attention/cuda.h>
#include <wick/kernels/cudnn/cuda_graph_builder.h>
#include <wick/kernels/cudnn/cuda_plan_cache.h>
#include <wick/kernels/loops/packs.h>
#include <wick/kernels/runtime/error.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels::attention {
namespace {

using cudnn::Sizes4;
using cudnn::Value;
using Numbers = std::vector<int64_t>;

/// The ids of the graphs' tensors.
enum Id : uint8_t {
  kQuery,
  kKey,
  kValue,
  kOutput,
  kOutputGradient,
  kQueryGradient,
  kKeyGradient,
  kValueGradient,
  kStatistics,
  kMaskTerms,
  kMeans,
  kQuerySums,
  kScale,
  kHidden,
  kOne,
  kIdCount
};

/// A tensor of heads, as cuDNN is told of it.
struct Operand {
  Operand(const Heads& heads, const Sizes4& given)
      : data(heads.data), sizes(given), strides{heads.batch_stride, heads.head_stride, heads.row_stride, 1} {
    for (int dim = 2; dim >= 0; --dim) {  // A dimension of one element may have come with any stride.
      if (sizes[dim] == 1) strides[dim] = dim == 0 ? extent() : sizes[dim + 1] * strides[dim + 1];
    }
  }

  /// The elements from its first to its last.
  int64_t extent() const {
    int64_t last = 0;
    for (size_t dim = 0; dim < sizes.size(); ++dim) last += (sizes[dim] - 1) * strides[dim];
    return last + 1;
  }

  /// The kernels move 16 bytes at a time.
  bool suits_cudnn() const {
    const auto is_whole = [](int64_t elements) { return elements > 0 && elements % 8 == 0; };
    return aligned(data) && is_whole(sizes[3]) && sizes[3] <= 128 && extent() <= INT_MAX &&
           std::all_of(strides.begin(), strides.end() - 1, is_whole);
  }

  const void* data;
  Sizes4 sizes, strides;
};

/// One pass, and the tensors that it needs.
class FusedPass {
 public:
  FusedPass(const Attention& op, const AttentionGradient* gradient) : op_(op), mask_(op.mask) {
    const Sizes4 queries{op.batch, op.heads, op.queries, op.features};
    const Sizes4 keys{op.batch, op.key_heads, op.keys, op.features};
    const Sizes4 values{op.batch, op.key_heads, op.keys, op.value_features};
    const Sizes4 outputs{op.batch, op.heads, op.queries, op.value_features};
    operands_ = {{op.query, queries}, {op.key, keys}, {op.value, values}, {op.output, outputs}};
    if (gradient != nullptr) {
      operands_.insert(operands_.end(), {{gradient->output_gradient, outputs},
                                         {gradient->query_gradient, queries},
                                         {gradient->key_gradient, keys},
                                         {gradient->value_gradient, values}});
    }
    for (int dim = 0; dim < 3; ++dim) mask_.sizes[dim] = mask_.strides[dim] == 0 ? 1 : mask_.sizes[dim];
    mask_.sizes[3] = op.keys;
  }

  /// Returns false if cuDNN can't do it, or would get it wrong.
  bool run(const Stream& stream) const {
    if (!is_supported()) return false;
    auto& plans = context().state<cudnn::PlanCache<Numbers>>();
    const Numbers key = plan_key();
    const cudnn::Plan* known = plans.find(key);
    if (known != nullptr && known->descriptor == nullptr) return false;

    const auto floats = [&](int64_t count) {
      return Buffer(is_backward() ? count * sizeof(float) : 0, Device::cuda);
    };
    const Buffer means = floats(op_.count_rows());
    const Buffer query_sums = floats(op_.count_rows() * op_.features);
    const Buffer terms(is_masked() ? mask_.count() * size_of(op_.dtype) : 0, Device::cuda);
    if (is_masked()) write_mask_terms(mask_, op_.dtype, terms.data(), stream);
    const float hidden = -INFINITY;
    const float one = 1;
    cudnn::Addresses addresses(kIdCount);
    std::ranges::transform(operands_, addresses.begin(), &Operand::data);
    addresses[kStatistics] = op_.statistics;
    addresses[kMaskTerms] = terms.data();
    addresses[kMeans] = means.data();
    addresses[kQuerySums] = query_sums.data();
    addresses[kScale] = &op_.scale;
    addresses[kHidden] = op_.is_causal ? &hidden : nullptr;
    addresses[kOne] = is_backward() ? &one : nullptr;
    const auto execute = [&](const cudnn::Plan& plan) {
      plan.execute(addresses, Buffer(plan.workspace_bytes, Device::cuda).data());
    };

    if (known != nullptr) execute(*known);
    const cudnn::Plan plan = known != nullptr ? *known : first_that_runs(execute);
    plans.keep(key, plan);
    return plan.descriptor != nullptr;
  }

 private:
  bool is_backward() const { return operands_.size() > kOutputGradient; }
  bool is_masked() const { return mask_.data != nullptr; }

  bool is_supported() const {
    // cuDNN's dropout has masks of its own. And it keeps one float for a query's largest score and its sum,
    // which loses the sum where an additive mask gives a whole row some -1e9.
    if (op_.dtype == DType::float32 || op_.dropout.on() || (is_masked() && is_floating(mask_.dtype)))
      return false;
    constexpr int64_t most_in_grid = 65535;
    if (op_.count_rows() == 0 || op_.keys < 2 || std::max(op_.batch, op_.heads) > most_in_grid) return false;
    // Backward sums the queries' gradients with atomics. Its repeatable form stores all the scores.
    if (is_backward() && (math_settings().deterministic || op_.queries < 2)) return false;
    // With a mask, backward takes the unused half of a last tile of 128 keys for scores of 0, and may
    // overflow.
    if (is_backward() && is_masked() && op_.keys % 128 == 64) return false;
    // Before 9.16, it did the like for any length that isn't whole tiles.
    return gpu_info().capability >= 80 && std::ranges::all_of(operands_, &Operand::suits_cudnn) &&
           cudnn::cudnnGetVersion() >= 91600;
  }

  /// All that decides which kernel cuDNN compiles. No plan runs on both streams at once.
  Numbers kernel_key() const {
    Numbers key{static_cast<int64_t>(op_.dtype), op_.features, op_.value_features, second_stream().lane()};
    for (const bool flag : {is_backward(), math_settings().deterministic, op_.is_causal, is_masked(),
                            op_.heads == op_.key_heads, op_.queries == 1, mask_.sizes[0] == 1,
                            mask_.sizes[1] == 1, mask_.sizes[2] == 1})
      key.push_back(static_cast<int64_t>(flag));
    return key;
  }

  Numbers plan_key() const {
    Numbers key = kernel_key();
    for (const Operand& operand : operands_) {
      key.insert(key.end(), operand.sizes.begin(), operand.sizes.end());
      key.insert(key.end(), operand.strides.begin(), operand.strides.end());
    }
    return key;
  }

  /// A plan without a descriptor if cuDNN refuses the graph, or all of its plans fail.
  template <class Execute>
  cudnn::Plan first_that_runs(const Execute& execute) const {
    cudnn::Plan found{};
    const auto unless_refused = [](const auto& attempt) {
      try {
        attempt();
        return true;
      } catch (const OutOfMemory&) {
        throw;  // That says nothing about the next call.
      } catch (const Error&) {
        return false;
      }
    };
    unless_refused([&] {
      // Compiling takes half a second, and generating text meets a new length at each token. Only forward's
      // kernels can serve other sizes.
      const cudnn::Descriptor graph =
          is_backward() ? backward_graph().finish(false) : forward_graph().finish(true);
      const cudnn::EngineChoice choice{op_.dtype, math_settings().deterministic,
                                       is_backward() ? nullptr : &kernel_cache(graph)};
      cudnn::offer_engines(graph, choice, [&](const cudnn::Plan& plan) {
        if (unless_refused([&] { execute(plan); })) found = plan;
        return found.descriptor != nullptr;
      });
    });
    return found;
  }

  const cudnn::Descriptor& kernel_cache(const cudnn::Descriptor& graph) const {
    auto& caches = context().state<std::map<Numbers, cudnn::Descriptor>>();
    if (const auto found = caches.find(kernel_key()); found != caches.end()) return found->second;
    cudnn::Descriptor cache(CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR);
    cache.set(CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH, graph);
    return caches.emplace(kernel_key(), cache.finalize()).first->second;
  }

  cudnnDataType_t type() const { return cudnn::type_of(op_.dtype); }

  Value stored(Id id) const { return Value::stored(id, type(), operands_[id].sizes, operands_[id].strides); }

  Value transposed(Id id) const {
    Operand turned = operands_[id];
    std::swap(turned.sizes[2], turned.sizes[3]);
    std::swap(turned.strides[2], turned.strides[3]);
    return Value::stored(id, type(), turned.sizes, turned.strides);
  }

  Value floats_per_query(Id id, int64_t count) const {
    return Value::dense(id, CUDNN_DATA_FLOAT, {op_.batch, op_.heads, op_.queries, count});
  }

  Value masked_scores(cudnn::GraphBuilder& graph, const Value& query, const Value& key,
                      const Value& scale) const {
    Value scores = graph.pointwise(CUDNN_POINTWISE_MUL, {graph.matmul(query, key), scale});
    if (!is_masked()) return scores;
    return graph.pointwise(CUDNN_POINTWISE_ADD,
                           {scores, Value::dense(kMaskTerms, type(), std::to_array(mask_.sizes))});
  }

  Value causal(cudnn::GraphBuilder& graph, const Value& scores) const {
    return op_.is_causal ? graph.lower_triangle(scores, Value::scalar(kHidden)) : scores;
  }

  cudnn::GraphBuilder forward_graph() const {
    cudnn::GraphBuilder graph;
    const Value scores =
        causal(graph, masked_scores(graph, stored(kQuery), transposed(kKey), Value::scalar(kScale)));
    const Value largest = graph.reduce(CUDNN_REDUCE_TENSOR_MAX, scores);
    const Value exponentials =
        graph.pointwise(CUDNN_POINTWISE_EXP, {graph.pointwise(CUDNN_POINTWISE_SUB, {scores, largest})});
    const Value sum = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, exponentials);
    graph.pointwise(CUDNN_POINTWISE_ADD, {largest, graph.pointwise(CUDNN_POINTWISE_LOG, {sum})},
                    floats_per_query(kStatistics, 1));
    const Value weights =
        graph.pointwise(CUDNN_POINTWISE_DIV, {exponentials, sum}, graph.temporary(scores.sizes, type()));
    graph.matmul(weights, stored(kValue), stored(kOutput));
    return graph;
  }

  cudnn::GraphBuilder backward_graph() const {
    cudnn::GraphBuilder graph;
    // The gradient of keys or of values is summed over the heads that share them.
    const auto sum_over_queries = [&](const Value& left, const Value& right, Id id) {
      const Value turned = graph.transpose(left, type());
      if (op_.heads == op_.key_heads) return graph.matmul(turned, right, stored(id));
      const Value of_each_head = graph.temporary({op_.batch, op_.heads, op_.keys, right.sizes[3]}, type());
      return graph.reduce(CUDNN_REDUCE_TENSOR_ADD, graph.matmul(turned, right, of_each_head), stored(id));
    };
    const Value query = stored(kQuery);
    const Value key = transposed(kKey);
    const Value given = stored(kOutputGradient);
    const Value scale = Value::scalar(kScale);

    const Value products = graph.pointwise(CUDNN_POINTWISE_MUL, {given, stored(kOutput)});
    const Value means = graph.pointwise(
        CUDNN_POINTWISE_MUL, {graph.reduce(CUDNN_REDUCE_TENSOR_ADD, products), Value::scalar(kOne)},
        floats_per_query(kMeans, 1));
    const Value logarithms = graph.pointwise(
        CUDNN_POINTWISE_SUB, {masked_scores(graph, query, key, scale), floats_per_query(kStatistics, 1)});
    const Value weights = graph.pointwise(CUDNN_POINTWISE_EXP, {causal(graph, logarithms)});
    sum_over_queries(weights, given, kValueGradient);

    Value slopes = graph.pointwise(CUDNN_POINTWISE_SUB, {graph.matmul(given, transposed(kValue)), means});
    slopes = graph.pointwise(CUDNN_POINTWISE_MUL, {slopes, weights});
    slopes = graph.pointwise(CUDNN_POINTWISE_MUL, {slopes, scale});
    sum_over_queries(slopes, query, kKeyGradient);
    const Value sums = graph.matmul(slopes, graph.transpose(key, CUDNN_DATA_FLOAT),
                                    floats_per_query(kQuerySums, op_.features));
    graph.pointwise(CUDNN_POINTWISE_IDENTITY, {sums}, stored(kQueryGradient));
    return graph;
  }

  const Attention& op_;
  AttentionMask mask_;             ///< With all the keys, and without its repeats along other dimensions.
  std::vector<Operand> operands_;  ///< By their ids.
};

}  // namespace

bool try_fused(const Attention& op, const Stream& stream) {
  if (!FusedPass(op, nullptr).run(stream)) return false;
  if (op.mask.data != nullptr) clear_blind_queries(op, stream);  // cuDNN doesn't say what it gives for them.
  return true;
}

bool try_fused(const AttentionGradient& op, const Stream& stream) {
  return FusedPass(op.forward, &op).run(stream);
}

}  // namespace wick::kernels::attention
