#include <future>

#include <wick/core/autograd.h>
#include <wick/core/ops/attention.h>
#include <wick/tests/cudasim/cudasim.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/seeded.h>

namespace wick {
namespace {

struct AttentionCall {
  int capability = 90;
  DType dtype = DType::float16;
  int64_t length = 197, features = 64, key_heads = 4;
  bool is_causal = false, is_padded = false, deterministic = false;
};

/// Whether cuDNN takes each pass, in a thread that has no plans yet. The other method has several products.
std::pair<bool, bool> fused_passes(const AttentionCall& call) {
  cudasim::set_architecture(call.capability);
  const cudasim::PlanOnly plan_only;
  const auto work = [&] {
    math_settings().deterministic = call.deterministic;
    const auto heads = [&](int64_t count) {
      const Tensor tokens =
          Tensor::empty({2, call.length, 3, count, call.features}, {call.dtype, Device::cuda});
      return tokens.select(2, 1).transpose(1, 2).requires_grad_();
    };
    const Tensor mask =
        call.is_padded ? Tensor::empty({2, 1, 1, call.length}, {DType::boolean, Device::cuda}) : Tensor();
    const int64_t before = cudasim::counters().library_calls;
    const Tensor output = nn::scaled_dot_product_attention(
        heads(4), heads(call.key_heads), heads(call.key_heads),
        {.attn_mask = mask, .is_causal = call.is_causal, .enable_gqa = true});
    const int64_t between = cudasim::counters().library_calls;
    output.backward(output.detach());
    return std::pair(between - before == 1, cudasim::counters().library_calls - between == 1);
  };
  return std::async(std::launch::async, work).get();
}

constexpr std::pair kBoth(true, true);
constexpr std::pair kOnlyForward(true, false);
constexpr std::pair kNeither(false, false);

TEST_CASE("cuDNN has an engine for each form of attention, on every GPU from sm_80 on") {
  for (const int capability : {80, 86, 89, 90, 120}) {
    for (int form = 0; form < 16; ++form) {
      INFO("sm_" << capability << ", form " << form);
      CHECK(fused_passes({.capability = capability,
                          .dtype = (form & 1) != 0 ? DType::bfloat16 : DType::float16,
                          .key_heads = (form & 2) != 0 ? 2 : 4,
                          .is_causal = (form & 4) != 0,
                          .is_padded = (form & 8) != 0}) == kBoth);
    }
  }
}

TEST_CASE("cuDNN compiles attention's kernels for an H100") {
  cudasim::set_compiling(true);
  CHECK(fused_passes({.key_heads = 2, .is_causal = true, .is_padded = true}) == kBoth);
  cudasim::set_compiling(false);
}

TEST_CASE("what cuDNN can't do, or not rightly, goes through blocks") {
  CHECK(fused_passes({.capability = 75}) == kNeither);
  CHECK(fused_passes({.dtype = DType::float32}) == kNeither);
  CHECK(fused_passes({.features = 20}) == kNeither);
  CHECK(fused_passes({.deterministic = true}) == kOnlyForward);
  CHECK(fused_passes({.length = 192, .is_padded = true}) == kOnlyForward);
}

TEST_CASE("attention is right when cuDNN's plans fail to run") {
  const bool breaks_forward = GENERATE(false, true);
  const auto gradient = [&](Device device) {
    const Tensor x = test::seeded({2, 2, 9, 8}, 1, {DType::float16, device}).requires_grad_();
    cudasim::break_plans(breaks_forward ? 1'000 : 0);
    const Tensor y = nn::scaled_dot_product_attention(x, x, x, {.is_causal = true});
    cudasim::break_plans(breaks_forward ? 0 : 1'000);
    const Tensor result = autograd::grad(y.square().sum(), {x})[0].to(Device::cpu);
    cudasim::break_plans(0);
    return result;
  };
  cudasim::set_architecture(90);
  CHECK(test::close(std::async(std::launch::async, gradient, Device::cuda).get(), gradient(Device::cpu)));
}

}  // namespace
}  // namespace wick
