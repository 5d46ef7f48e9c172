#include <array>
#include <map>

#include <wick/kernels/matmul/methods.h>
#include <wick/kernels/matmul/onednn_tools.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {
namespace onednn {
namespace {

struct Runtime {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
};

}  // namespace

const dnnl::engine& engine() { return context().state<Runtime>().engine; }

dnnl::primitive_attr attributes(bool accumulate) {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (accumulate) {
    dnnl::post_ops sum;
    sum.append_sum();
    result.set_post_ops(sum);
  }
  return result;
}

Call::Call(dnnl::primitive primitive, const dnnl::primitive_desc_base& description,
           std::initializer_list<int> roles)
    : primitive_(std::move(primitive)), scratchpad_bytes_(description.scratchpad_desc().get_size()) {
  const auto add = [&](int role) {
    memories_.emplace_back(description.query_md(dnnl::query::exec_arg_md, role), engine(), nullptr);
    arguments_.push_back({role, memories_.back().get()});
  };
  for (const int role : roles) add(role);
  if (scratchpad_bytes_ > 0) add(DNNL_ARG_SCRATCHPAD);
}

Call Call::reorder(const Layout& from, const Layout& to, bool accumulate) {
  return {dnnl::reorder::primitive_desc(engine(), from, engine(), to, attributes(accumulate)),
          {DNNL_ARG_FROM, DNNL_ARG_TO}};
}

void Call::operator()(std::initializer_list<const void*> addresses) const {
  const Buffer scratchpad(scratchpad_bytes_, Device::cpu);
  auto memory = memories_.begin();
  for (const void* address : addresses) (memory++)->set_data_handle(const_cast<void*>(address));
  if (scratchpad_bytes_ > 0) memory->set_data_handle(scratchpad.data());
  dnnl::stream& stream = context().state<Runtime>().stream;
  dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), stream.get(),
                                                 static_cast<int>(arguments_.size()), arguments_.data()),
                          "oneDNN could not run a primitive");
  stream.wait();
}

}  // namespace onednn

namespace {

using MatmulCalls = std::map<std::array<int64_t, 9>, onednn::Call>;

onednn::Call plan(const Matmul& p) {
  const auto layout = [](int64_t rows, int64_t columns, DType dtype, bool transposed) {
    using Tag = dnnl::memory::format_tag;
    return onednn::Layout({rows, columns}, onednn::type_of(dtype), transposed ? Tag::ba : Tag::ab);
  };
  return {onednn::describer<dnnl::matmul>(onednn::attributes(p.accumulate))(
              layout(p.rows, p.depth, p.dtype, p.left.transposed),
              layout(p.depth, p.columns, p.dtype, p.right.transposed),
              layout(p.rows, p.columns, p.result_dtype, false)),
          {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}};
}

}  // namespace

bool onednn_computes(DType dtype) {
  const auto wanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  const bool has_bfloat16 = (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
  return dtype == DType::float32 || (dtype == DType::bfloat16 && has_bfloat16);
}

void onednn_matmul(const Matmul& p) {
  // A primitive is made for a number of threads.
  const MatmulCalls::key_type key = {p.rows,
                                     p.columns,
                                     p.depth,
                                     static_cast<int>(p.dtype),
                                     static_cast<int>(p.result_dtype),
                                     p.left.transposed,
                                     p.right.transposed,
                                     p.accumulate,
                                     num_threads()};
  auto& calls = context().state<MatmulCalls>();
  auto found = calls.find(key);
  if (found == calls.end()) found = calls.emplace(key, plan(p)).first;
  found->second({p.left.data, p.right.data, p.result});
}

}  // namespace wick::kernels
