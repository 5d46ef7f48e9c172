// Products on padded copies.

#include <array>
#include <functional>
#include <random>
#include <vector>

#include <wick/core/autocast.h>
#include <wick/kernels/elementwise/compiled.h>
#include <wick/kernels/matmul/padded.h>
#include <wick/kernels/runtime/run.h>
#include <wick/layers/functional.h>
#include <wick/layers/models/models.h>
#include <wick/tests/cudasim/cudasim.h>
#include <wick/tests/kernels/products.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/strict.h>

namespace wick::kernels {
namespace {

TEST_CASE("a padded product gives the sums of random products, in slices too", "[sweep]") {
  NEEDS_CUDA();
  const test::Strict strict;
  for (int round = 0; round < test::sweep_rounds(300); ++round) {
    test::Dice dice(round);
    std::mt19937 random(round);
    const auto side = [&] { return int64_t{dice.one_in(3) ? 8 * dice.between(1, 4) : dice.between(1, 37)}; };
    const auto offset = [&] { return dice.among({0, 0, 0, 1, 4, 8}); };
    const DType dtype = dice.one_in(2) && gpu_info().capability >= 80 ? DType::bfloat16 : DType::float16;
    Matmul op{dtype, dice.one_in(2) ? dtype : DType::float32, side(), side(), side()};
    op.batch = dice.among({1, 1, 2, 5});
    op.accumulate = dice.one_in(3);
    const auto factor = [&](int64_t elements) {
      return Factor{nullptr, dice.one_in(2), dice.among({int64_t{0}, elements, elements, elements + 3})};
    };
    op.left = factor(op.rows * op.depth);
    op.right = factor(op.depth * op.columns);
    const test::Array left(Device::cuda, dtype, (op.batch - 1) * op.left.batch_stride + op.rows * op.depth,
                           offset(), random);
    const test::Array right(Device::cuda, dtype,
                            (op.batch - 1) * op.right.batch_stride + op.depth * op.columns, offset(), random);
    const test::Array bias(Device::cuda, op.result_dtype, op.columns, offset(), random);
    test::Array result(Device::cuda, op.result_dtype, op.batch * op.rows * op.columns, offset(), random);
    op.left.data = left.data();
    op.right.data = right.data();
    op.result = result.data();
    if (op.batch == 1 && !op.accumulate && dice.one_in(2)) op.bias = bias.data();
    result.start(op.accumulate);

    INFO("round " << round << ": " << op.batch << " of " << op.rows << 'x' << op.columns << 'x' << op.depth);
#if WICK_CUDASIM
    const auto before = cudasim::counters();
#endif
    multiply_padded(op, dice.among({1, 700, 2000, 5000, 1 << 20}), context().stream());
#if WICK_CUDASIM
    REQUIRE((cudasim::counters() - before).misaligned_products == 0);
#endif
    std::vector<double> sums;
    for (int64_t i = 0; i < op.batch; ++i) {
      for (const double sum : test::true_sums(op, left.values() + i * op.left.batch_stride,
                                              right.values() + i * op.right.batch_stride))
        sums.push_back(sum + (op.bias != nullptr ? bias.values()[sums.size() % op.columns] : 0));
    }
    REQUIRE(result.holds(sums, op.depth, 2e-6));
  }
}

#if WICK_CUDASIM

/// What a forward and a backward pass in bfloat16 ask of the GPU, with nothing run.
cudasim::Counters plan_passes(const std::function<Tensor()>& forward) {
  const MapCompilationScope interpreted(MapCompilation::never);
  const auto before = cudasim::counters();
  const Tensor output = [&] {
    const Autocast autocast(DType::bfloat16);
    return forward();
  }();
  output.backward(Tensor::empty(output.shape(), {output.dtype(), Device::cuda}));
  synchronize(Device::cuda);
  return cudasim::counters() - before;
}

Tensor gpu_leaf(const Shape& shape) {
  return Tensor::empty(shape, {.device = Device::cuda}).requires_grad_();
}

TEST_CASE("no product of GPT-2's head is misaligned") {
  const test::Strict strict;
  const cudasim::PlanOnly plan_only;
  const Tensor x = gpu_leaf({8, 1024, 768});
  const Tensor weight = gpu_leaf({50'257, 768});
  const Tensor bias = gpu_leaf({50'257});
  const Tensor transposed = gpu_leaf({768, 50'257});
  for (const auto& used : {plan_passes([&] { return nn::linear(x, weight); }),
                           plan_passes([&] { return nn::linear(x, weight, bias); }),
                           plan_passes([&] { return matmul(x, transposed); })}) {
    CHECK(used.library_calls > 3);  // The logits take more than a 64th of the GPU, so there are slices.
    CHECK(used.misaligned_products == 0);
  }
  // One token's product is bound by reading the weight, and a copy would triple that.
  CHECK(plan_passes([&] { return nn::linear(gpu_leaf({1, 768}), weight); }).misaligned_products == 3);
}

TEST_CASE("no product of a ViT's block is misaligned, with fused attention or with its own") {
  const test::Strict strict;
  nn::Sequential vit =
      models::vision_transformer({.layers = 1, .heads = 4, .features = 256, .mlp_features = 256}, 8);
  const cudasim::PlanOnly plan_only;
  vit.to(Device::cuda);
  const auto fused =
      plan_passes([&] { return vit(Tensor::empty({63, 3, 224, 224}, {.device = Device::cuda})); });
  CHECK(fused.library_calls >= 15);
  CHECK(fused.misaligned_products == 0);

  const Tensor heads = gpu_leaf({63, 12, 197, 64});
  const auto own =
      plan_passes([&] { return matmul(nn::softmax(matmul(heads, heads.transpose(-1, -2)), -1), heads); });
  CHECK(own.library_calls >= 6);
  CHECK(own.misaligned_products == 0);
}

TEST_CASE("a padded product's copies stay within their limit") {
  const test::Strict strict;
  const cudasim::PlanOnly plan_only;
  const Buffer memory(size_t{1} << 32, Device::cuda);
  constexpr int64_t most = 64 << 20;
  for (const auto& [rows, columns, depth] :
       {std::array<int64_t, 3>{8192, 50'257, 768}, {8192, 768, 50'257}, {50'257, 768, 8192}}) {
    for (int variant = 0; variant < 4; ++variant) {
      set_memory_limit(Device::cuda,
                       memory_allocated(Device::cuda) + 3 * most + (33 << 20));  // And cuBLAS's workspace.
      CHECK_NOTHROW(multiply_padded({DType::float16,
                                     DType::float32,
                                     rows,
                                     columns,
                                     depth,
                                     {memory.data(), (variant & 1) != 0},
                                     {memory.data(), (variant & 2) != 0},
                                     memory.data()},
                                    most, context().stream()));
    }
  }
  set_memory_limit(Device::cuda);
}

#endif

}  // namespace
}  // namespace wick::kernels
