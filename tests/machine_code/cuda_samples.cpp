// Usage: wick-compile-formulas FOLDER
// Compiles some real formulas for sm_90 as a run would, so that scripts/check-kernels can read their machine
// code.

#include <exception>
#include <iostream>
#include <string>

#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/epilogue.h>
#include <wick/data/file.h>
#include <wick/kernels/compiler/nvrtc.h>
#include <wick/kernels/elementwise/compiled.h>

namespace {

using namespace wick;

void compile_samples(const std::string& folder, DType dtype) {
  const auto tensor = [&](const Shape& shape) { return Tensor::empty(shape, {dtype}); };
  const auto write = [&](const std::string& name, const detail::CompiledFormula& formula,
                         const Tensors& inputs) {
    const kernels::Map map = map_for("sample", formula, {inputs[0]}, inputs, Operands(inputs.size(), 1));
    data::write_file(folder + "/" + name + "<" + to_string(dtype) + ">.cubin",
                     compile_to_cubin(kernels::MapSource(map).text, 90));
  };
  const Tensor x = tensor({3, 5, 64});

  const auto& gelu = detail::FormulaState::of(activation_formula(Activation::gelu));
  write("gelu", gelu->forward, {x, {}});
  write("gelu_gradient", gelu->gradient_for({true, false}, {true}).formula, {x, {}, x, x});

  // Each sample's scale and shift for each feature, each token's gate, a number, and a residual. As between
  // fused operations, a value is rounded on the way.
  const Formula chain("chain",
                      [&](Input in, Input scale, Input shift, Input gate, Input number, Input residual) {
                        return detail::rounded_to(dtype, in * scale + shift) * gate * number + residual;
                      });
  write("chain", detail::FormulaState::of(chain)->forward,
        {x, tensor({3, 1, 64}), tensor({64}), tensor({3, 5, 1}), {}, x});

  const Formula scaled("scaled", [](Input in, Input bias, Input other) { return in * other + bias; });
  write("odd_rows", detail::FormulaState::of(scaled)->forward,
        {tensor({5, 197}), tensor({197}), tensor({5, 197})});
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  try {
    for (const DType dtype : {DType::float32, DType::bfloat16}) compile_samples(argv[1], dtype);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
