#include <array>

#include <wick/kernels/runtime/graph.h>
#include <wick/kernels/runtime/run.h>
#include <wick/tests/cudasim/cudasim.h>
#include <wick/tests/kernels/products.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/guards.h>
#include <wick/tests/support/strict.h>

namespace wick::kernels {
namespace {

using test::Array;
using Sizes = std::array<int64_t, 3>;  // Rows, columns, depth.

using Offsets = std::array<int, 4>;  // Of the factors, the result and the bias in their buffers.

constexpr int kAccumulates = 4, kHasBias = 8, kVariants = 12;

/// Checks a product against sums in fp64. The two lowest bits of `variant` transpose the factors.
void check_product(Device device, DType dtype, DType result_dtype, Sizes sizes, int variant,
                   Offsets offsets) {
  const auto [rows, columns, depth] = sizes;
  INFO(to_string(device) << ' ' << to_string(dtype) << " to " << to_string(result_dtype) << ' ' << rows << 'x'
                         << columns << 'x' << depth << ", variant " << variant << ", threads "
                         << num_threads());
  std::mt19937 random(1);
  const Array left(device, dtype, rows * depth, offsets[0], random);
  const Array right(device, dtype, depth * columns, offsets[1], random);
  Array result(device, result_dtype, rows * columns, offsets[2], random);
  const Array bias(device, result_dtype, columns, offsets[3], random);
  const Matmul product{dtype,
                       result_dtype,
                       rows,
                       columns,
                       depth,
                       {left.data(), (variant & 1) != 0},
                       {right.data(), (variant & 2) != 0},
                       result.data(),
                       (variant & kAccumulates) != 0,
                       1,
                       (variant & kHasBias) != 0 ? bias.data() : nullptr};
  result.start(product.accumulate);
  run(device, product);
  std::vector<double> sums = test::true_sums(product, left.values(), right.values());
  for (int64_t i = 0; i < rows * columns && product.bias != nullptr; ++i)
    sums[i] += bias.values()[i % columns];
  REQUIRE(result.holds(sums, depth, 2e-6));
}

void check_product(Device device, DType dtype, DType result_dtype, Sizes sizes, int variant) {
  const int offset = variant % 3;
  check_product(device, dtype, result_dtype, sizes, variant, {offset, offset, offset, offset});
}

void check_on_cpu(Sizes sizes, int variant) {
  check_product(Device::cpu, DType::float32, DType::float32, sizes, variant);
}

TEST_CASE("matmul takes any dtype, transposition, alignment and size") {
  const Device device = EACH_DEVICE();
  const DType dtype = GENERATE(DType::float32, DType::float16, DType::bfloat16);
  const bool has_dtype = device == Device::cpu || dtype != DType::bfloat16 || gpu_info().capability >= 80;
  SKIP_UNLESS(has_dtype, "bfloat16 needs sm_80");
  for (const Sizes sizes :
       {Sizes{1, 1, 1}, {7, 5, 3}, {1, 9, 33}, {13, 1, 8}, {16, 24, 32}, {0, 3, 2}, {3, 0, 2}, {3, 2, 0}}) {
    for (int variant = 0; variant < kVariants; ++variant) {
      check_product(device, dtype, dtype, sizes, variant);
      if (dtype != DType::float32) check_product(device, dtype, DType::float32, sizes, variant);
    }
  }
}

TEST_CASE("the CPU multiplies a few rows by a large factor of any dtype", "[sweep]") {
  for (int round = 0; round < test::sweep_rounds(72); ++round) {
    test::Dice dice(round);
    set_num_threads(dice.between(1, 3));
    const DType dtype = dice.among({DType::float32, DType::float16, DType::bfloat16});
    check_product(Device::cpu, dtype, dice.among({dtype, DType::float32}),
                  {dice.between(1, 3), dice.between(128, 270), dice.between(128, 270)}, round % kVariants);
  }
}

TEST_CASE("a product's bias is added before it is rounded, wherever each operand lies", "[sweep]") {
  const Device device = EACH_DEVICE();
  const bool has_bfloat16 = device == Device::cpu || gpu_info().capability >= 80;
  // The sizes repeat, so a GPU meets each with several alignments, and more plans than a thread keeps.
  for (int round = 0; round < test::sweep_rounds(600); ++round) {
    test::Dice dice(round);
    const DType dtype =
        dice.among({DType::float32, DType::float16, has_bfloat16 ? DType::bfloat16 : DType::float16});
    const Sizes sizes{dice.among({1, 7}), dice.among({1, 8, 8, 19}),
                      dice.among({0, 1, 24, 24, 24, 24, 24, 24})};
    const auto offset = [&] { return dice.among({0, 0, 0, 0, 0, 1, 2, 8, 16}); };
    const int variant = kHasBias + dice.between(0, 3);
    check_product(device, dtype, dice.one_in(3) ? DType::float32 : dtype, sizes, variant,
                  {offset(), offset(), offset(), offset()});
  }
}

TEST_CASE("a product with a bias can be captured the first time that its sizes occur") {
  NEEDS_CUDA();
  const int bias_offset = GENERATE(0, 1);
  check_product(Device::cuda, DType::float32, DType::float32, {2, 2, 2}, 0);  // This makes the lane's handle.
  std::mt19937 random(1);
  const Array factor(Device::cuda, DType::float32, 144, 0, random);
  const Array bias(Device::cuda, DType::float32, 12, bias_offset, random);
  const Array result(Device::cuda, DType::float32, 144, 0, random);
  const Matmul product{DType::float32,  DType::float32, 12,    12, 12,         {factor.data()},
                       {factor.data()}, result.data(),  false, 1,  bias.data()};
  const GpuGraph graph([&] { run(Device::cuda, product); });
  graph.launch();
  std::vector<double> sums = test::true_sums(product, factor.values(), factor.values());
  for (int i = 0; i < 144; ++i) sums[i] += bias.values()[i % 12];
  CHECK(result.holds(sums, 12, 2e-6));
}

#if WICK_CUDASIM
TEST_CASE("an aligned product with a bias is one library call") {
  const auto before = cudasim::counters();
  check_product(Device::cuda, DType::float16, DType::float16, {16, 24, 32}, kHasBias + 2, {});
  const auto used = cudasim::counters() - before;
  CHECK(used.library_calls == 1);
  CHECK(used.kernel_launches == 0);
}

TEST_CASE("a misaligned bias is moved, and isn't copied into every row") {
  const auto before = cudasim::counters();
  check_product(Device::cuda, DType::float16, DType::float16, {16, 24, 32}, kHasBias + 2, {0, 0, 0, 1});
  const auto used = cudasim::counters() - before;
  CHECK(used.library_calls == 1);
  CHECK(used.kernel_bytes_written == 24 * 2);
}
#endif

TEST_CASE("the CPU's products have right edges on every tile", "[simd]") {
  for (int64_t rows = 1; rows <= 15; ++rows) {
    for (const int64_t columns : {1, 4, 15, 16, 17, 32, 47, 48, 64, 65, 80}) {
      check_on_cpu({rows, columns, 18}, static_cast<int>(rows + columns) % kVariants);
    }
  }
}

TEST_CASE("the CPU's products are right across blocks, and when threads share any of the three sides",
          "[simd]") {
  const test::Strict strict(GENERATE(1, 3));
  for (const Sizes sizes : {Sizes{301, 33, 90}, {11, 290, 270}, {19, 32, 1400}}) {
    for (const int variant : {0, 3, 5, 6, 8, 9, 10}) check_on_cpu(sizes, variant);
  }
}

TEST_CASE("the CPU gives the sums of random products, and writes nowhere else", "[simd][sweep]") {
  for (int round = 0; round < test::sweep_rounds(60); ++round) {
    test::Dice dice(round);
    const test::Strict strict(dice.between(1, 3));
    const auto side = [&] { return int64_t{dice.between(1, dice.among({8, 70, 300, 1'200}))}; };
    Sizes sizes{side(), side(), side()};
    while (sizes[0] * sizes[1] * (sizes[2] + 20) > 30'000'000) sizes = {side(), side(), side()};
    const DType dtype = dice.among({DType::float32, DType::bfloat16, DType::bfloat16, DType::float16});
    check_product(Device::cpu, dtype, dice.one_in(2) ? dtype : DType::float32, sizes,
                  dice.between(0, kVariants - 1));
    REQUIRE(test::take_stray_writes() == 0);
  }
}

}  // namespace
}  // namespace wick::kernels
