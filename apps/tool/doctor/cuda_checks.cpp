#include <cstring>
#include <string>
#include <vector>

#include <wick/apps/tool/doctor/checks.h>
#include <wick/core/captured_step.h>
#include <wick/core/formula.h>
#include <wick/kernels/compiler/nvrtc.h>
#include <wick/kernels/elementwise/compiled.h>
#include <wick/kernels/matmul/padded.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>

namespace wick::tool {
namespace {

/// Every function that CUDA's math library supplies, and what a compiler might fuse or approximate.
std::vector<Element> sensitive_steps(const Element& x, const Element& y) {
  const Element size = abs(x) + 0.01;
  return {x * y + 0.3, x / y,       exp(x),   log(size), sqrt(size), tanh(x),      sigmoid(x),
          erf(x),      log1p(size), expm1(x), sin(x),    cos(x),     pow(size, y), x - y};
}

/// The kernel is loaded during a capture, which is the most that is ever asked of the driver.
void check_formulas(kernels::MapCompilation compilation) {
  const Formula formula("steps", sensitive_steps);
  const Tensor x = Tensor::empty({25, 41}).uniform_(-6, 6);
  const Tensor y = Tensor::empty({41}).uniform_(0.5, 2).to(DType::float16);
  const std::vector<Tensor> expected = formula.results({x, y});
  const std::vector<Operand> operands{x.to(Device::cuda), y.to(Device::cuda)};
  const auto make_targets = [&] {
    std::vector<Tensor> targets(expected.size());
    for (Tensor& each : targets) {
      const bool is_narrow = &each == &targets.back() && gpu_info().capability >= 80;
      each = Tensor::zeros(x.shape(), {is_narrow ? DType::bfloat16 : DType::float32, Device::cuda});
    }
    return targets;
  };
  const std::vector<Tensor> interpreted = make_targets();
  const std::vector<Tensor> replayed = make_targets();
  formula.assign_(interpreted, operands);
  CapturedStep step([&] {
    const kernels::MapCompilationScope scope(compilation);
    formula.assign_(replayed, operands);
  });
  step.replay();

  for (size_t i = 0; i < expected.size(); ++i) {
    const Tensor result = replayed[i].to(Device::cpu);
    check_close(fmt::format("result {}", i), result, expected[i],
                result.dtype() == DType::float32 ? 1e-5 : 1e-2);
    check(std::memcmp(result.data(), interpreted[i].to(Device::cpu).data(), result.nbytes()) == 0,
          "result {} has other bits than the interpreter's, so runs may not repeat; set WICK_NO_NVRTC=1", i);
  }
}

void check_padded_product() {
  const auto narrow = [](const Shape& shape) {
    return Tensor::empty(shape).uniform_(-1, 1).to(DType::float16);
  };
  const Tensor left = narrow({19, 13});
  const Tensor right = narrow({13, 21});
  const Tensor a = left.to(Device::cuda);
  const Tensor b = right.to(Device::cuda);
  for (const DType dtype : {DType::float16, DType::float32}) {
    const Tensor bias = narrow({21}).to(dtype).to(Device::cuda);
    const Tensor result = Tensor::zeros({19, 21}, {dtype, Device::cuda});
    const kernels::Matmul product{DType::float16, dtype,         19,    21, 13,         {a.data()},
                                  {b.data()},     result.data(), false, 1,  bias.data()};
    kernels::multiply_padded(product, 1 << 20, context().stream());
    check_close(fmt::format("the product in {}", to_string(dtype)), result,
                matmul(left.to(DType::float32), right.to(DType::float32)) + bias.to(Device::cpu), 4e-3);
  }
}

}  // namespace

std::vector<Check> cuda_checks() {
  const std::string reason = compiler_unavailable_reason(gpu_info().capability);
  const auto compilation = reason.empty() ? kernels::MapCompilation::always : kernels::MapCompilation::never;
  return {{reason.empty() ? "compiled formulas" : "formulas, which stay interpreted: " + reason,
           [=] { check_formulas(compilation); }},
          {"padded products", check_padded_product}};
}

}  // namespace wick::tool
