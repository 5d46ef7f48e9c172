#include <memory>
#include <unordered_map>

#include <wick/apps/bench/peers.h>
#include <wick/kernels/matmul/methods.h>
#include <wick/kernels/matmul/onednn_tools.h>

namespace wick::bench {
namespace {

namespace tools = kernels::onednn;
using dnnl::algorithm;
constexpr auto kTraining = dnnl::prop_kind::forward_training;

/// A layer's two primitives, and a tensor for each argument that either asks for.
class Primitives {
 public:
  Primitives(const dnnl::primitive_desc& forward, const dnnl::primitive_desc& backward) {
    for (const dnnl::primitive_desc* description : {&forward, &backward}) {
      auto& arguments = arguments_[description == &backward];
      primitives_[description == &backward] = dnnl::primitive(description->get());
      for (const int role : {DNNL_ARG_SRC, DNNL_ARG_DST, DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_MEAN,
                             DNNL_ARG_VARIANCE, DNNL_ARG_WORKSPACE, DNNL_ARG_SCRATCHPAD}) {
        const tools::Layout layout = description->query_md(dnnl::query::exec_arg_md, role);
        if (layout.get_size() == 0) continue;
        const bool shared = role != DNNL_ARG_SCRATCHPAD && arguments_[0].contains(role);
        arguments[role] = shared ? arguments_[0][role] : allocate(layout);
      }
    }
    run(0);  // Backward reads what it leaves.
  }

  void run(int pass) {
    primitives_[pass].execute(stream_, arguments_[pass]);
    stream_.wait();
  }

 private:
  /// Random bfloat16, any two of which also make an ordinary float32.
  dnnl::memory allocate(const tools::Layout& layout) {
    tensors_.push_back(
        Tensor::empty({static_cast<int64_t>(layout.get_size() / 2 + 1)}, {DType::bfloat16}).uniform_(-1, 1));
    return {layout, tools::engine(), tensors_.back().data()};
  }

  dnnl::stream stream_{tools::engine()};
  std::vector<Tensor> tensors_;
  dnnl::primitive primitives_[2];
  std::unordered_map<int, dnnl::memory> arguments_[2];
};

// oneDNN 3 names every tensor's layout, where 2 took one for several.
#if DNNL_VERSION_MAJOR < 3
#define WICK_SINCE_3(...)
#else
#define WICK_SINCE_3(...) __VA_ARGS__,
#endif

Primitives describe(const PeerProblem& problem) {
  const auto layout = [&](int64_t shrink) {
    const Shape& shape = problem.shape;
    return tools::Layout({shape[0], shape[1], shape[2] / shrink, shape[3] / shrink},
                         tools::type_of(problem.dtype), dnnl::memory::format_tag::nhwc);
  };
  const tools::Layout x = layout(1);
  const dnnl::primitive_attr plain = tools::attributes();
  if (problem.layer == Layer::relu) {
    const auto forward = tools::describer<dnnl::eltwise_forward>(plain)(kTraining, algorithm::eltwise_relu, x,
                                                                        WICK_SINCE_3(x) 0.0F, 0.0F);
    return {forward, tools::describer<dnnl::eltwise_backward>(plain, forward)(algorithm::eltwise_relu, x, x,
                                                                              WICK_SINCE_3(x) 0.0F, 0.0F)};
  }
  if (problem.layer == Layer::batch_norm) {
    constexpr auto flags = dnnl::normalization_flags::none;
    const auto forward = tools::describer<dnnl::batch_normalization_forward>(plain)(
        kTraining, x, WICK_SINCE_3(x) 1e-5F, flags);
    return {forward, tools::describer<dnnl::batch_normalization_backward>(plain, forward)(
                         dnnl::prop_kind::backward_data, x, x, WICK_SINCE_3(x) 1e-5F, flags)};
  }
  if (problem.layer == Layer::softmax) {
    const auto forward = tools::describer<dnnl::softmax_forward>(plain)(
        kTraining, WICK_SINCE_3(algorithm::softmax_accurate, x) x, 1);
    return {forward, tools::describer<dnnl::softmax_backward>(plain, forward)(
                         WICK_SINCE_3(algorithm::softmax_accurate, x) x, x, 1)};
  }
  const auto kind =
      problem.layer == Layer::max_pool ? algorithm::pooling_max : algorithm::pooling_avg_include_padding;
  const tools::Layout y = layout(problem.window);
  const dnnl::memory::dims window{problem.window, problem.window};
  const dnnl::memory::dims zero{0, 0};
  const auto forward = tools::describer<dnnl::pooling_forward>(plain)(kTraining, kind, x, y, window, window,
                                                                      WICK_SINCE_3(zero) zero, zero);
  return {forward, tools::describer<dnnl::pooling_backward>(plain, forward)(kind, x, y, window, window,
                                                                            WICK_SINCE_3(zero) zero, zero)};
}

}  // namespace

Peer onednn_peer(const PeerProblem& problem) {
  if (problem.layer == Layer::dropout || !kernels::onednn_computes(problem.dtype)) return {};
  const auto primitives = std::make_shared<Primitives>(describe(problem));
  return {[primitives] { primitives->run(0); }, [primitives] { primitives->run(1); }};
}

}  // namespace wick::bench
