// Convolution by oneDNN. Images stay channels-last; weights are small, so each call reorders them to or
// from the layout that the primitive prefers.

#include <map>
#include <tuple>

#include <wick/kernels/conv/methods.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/matmul/methods.h>
#include <wick/kernels/matmul/onednn_tools.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {
namespace {

using onednn::Call;
using onednn::Layout;
using Tag = dnnl::memory::format_tag;

constexpr auto kDirect = dnnl::algorithm::convolution_direct;

/// A shape in oneDNN's terms.
struct Problem {
  ConvShape s;

  Layout images(int channels, int height, int width) const {
    return {{s.batch, channels, height, width}, onednn::type_of(s.dtype), Tag::nhwc};
  }
  Layout input() const { return images(s.in_channels, s.rows.input, s.columns.input); }
  Layout output() const { return images(s.out_channels, s.rows.output(), s.columns.output()); }

  Layout weight(DType dtype, bool any_layout) const {
    dnnl::memory::dims sizes = {s.out_channels / s.groups, s.in_channels / s.groups, s.rows.size,
                                s.columns.size};
    if (s.groups > 1) sizes.insert(sizes.begin(), s.groups);
    const Tag ours = s.groups > 1 ? Tag::gohwi : Tag::ohwi;
    return {sizes, onednn::type_of(dtype), any_layout ? Tag::any : ours};
  }

  /// Appends the window to a description's arguments. oneDNN counts a dilation's gaps.
  template <class Describe, class... Arguments>
  auto describe(const Describe& describer, const Arguments&... arguments) const {
    using Pair = dnnl::memory::dims;
    const Pair padding = {s.rows.padding, s.columns.padding};
    return describer(arguments..., Pair{s.rows.stride, s.columns.stride},
                     Pair{s.rows.dilation - 1, s.columns.dilation - 1}, padding, padding);
  }

  auto forward() const {
    return describe(onednn::describer<dnnl::convolution_forward>(onednn::attributes()),
                    dnnl::prop_kind::forward_training, kDirect, input(), weight(s.dtype, true), output());
  }

  template <class Primitive>
  auto backward(DType weight_dtype) const {
    return describe(onednn::describer<Primitive>(onednn::attributes(), forward()), kDirect, input(),
                    weight(weight_dtype, true), output());
  }
};

struct Plan {
  Call convolve, reorder;
  size_t weight_bytes;
};

enum class Job : uint8_t { forward, input_gradient, weight_gradient, add_weight_gradient };

Plan make_plan(const Problem& problem, Job job) {
  const auto reading_weights = [&](const auto& description, int from, int to) {
    const Layout preferred = description.weights_desc();
    return Plan{Call(description, {from, DNNL_ARG_WEIGHTS, to}),
                Call::reorder(problem.weight(problem.s.dtype, false), preferred), preferred.get_size()};
  };
  if (job == Job::forward) return reading_weights(problem.forward(), DNNL_ARG_SRC, DNNL_ARG_DST);
  if (job == Job::input_gradient) {
    return reading_weights(problem.backward<dnnl::convolution_backward_data>(problem.s.dtype),
                           DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_SRC);
  }
  const auto description = problem.backward<dnnl::convolution_backward_weights>(DType::float32);
  const Layout preferred = description.diff_weights_desc();
  return {Call(description, {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS}),
          Call::reorder(preferred, problem.weight(DType::float32, false), job == Job::add_weight_gradient),
          preferred.get_size()};
}

const Plan& plan_for(const ConvShape& shape, Job job) {
  auto& plans = context().state<std::map<std::tuple<ConvKey, Job, int>, Plan>>();
  const std::tuple key(key_of(shape), job, num_threads());  // A primitive is made for a number of threads.
  const auto found = plans.find(key);
  return found != plans.end() ? found->second : plans.emplace(key, make_plan({shape}, job)).first->second;
}

void convolve(const Plan& plan, const void* from, const void* weight, void* to) {
  const Buffer reordered(plan.weight_bytes, Device::cpu);
  plan.reorder({weight, reordered.data()});
  plan.convolve({from, reordered.data(), to});
}

void forward(const ConvForward& op) {
  convolve(plan_for(op.shape, Job::forward), op.input, op.weight, op.output);
}

void input_gradient(const ConvInputGradient& op) {
  convolve(plan_for(op.shape, Job::input_gradient), op.output_gradient, op.weight, op.input_gradient);
}

void weight_gradient(const ConvWeightGradient& op) {
  const Plan& plan = plan_for(op.shape, op.accumulate ? Job::add_weight_gradient : Job::weight_gradient);
  const Buffer gradient(plan.weight_bytes, Device::cpu);
  plan.convolve({op.input, op.output_gradient, gradient.data()});
  plan.reorder({gradient.data(), op.weight_gradient});
}

bool takes(const ConvShape& shape) { return onednn_computes(shape.dtype); }

}  // namespace

const ConvMethod kOneDnnConv = {"oneDNN", takes, forward, input_gradient, weight_gradient};

}  // namespace wick::kernels
