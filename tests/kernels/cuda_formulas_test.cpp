// Compiled formulas against the interpreter.

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <thread>
#include <vector>

#include <wick/core/captured_step.h>
#include <wick/core/ops/elementwise.h>
#include <wick/kernels/compiler/disk_cache.h>
#include <wick/kernels/compiler/generated_kernel.h>
#include <wick/kernels/compiler/nvrtc.h>
#include <wick/kernels/elementwise/compiled.h>
#include <wick/kernels/runtime/run.h>
#include <wick/tests/cudasim/cudasim.h>
#include <wick/tests/kernels/own_cache.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/strict.h>

#define NEEDS_NVRTC()                                                     \
  NEEDS_CUDA();                                                           \
  SKIP_UNLESS(compiler_unavailable_reason(gpu_info().capability).empty(), \
              "it needs the toolkit's NVRTC, and sm_80")

namespace wick::kernels {
namespace {

using detail::Expression;

Tensor on_gpu(std::vector<float> values, DType dtype) {
  const Tensor host = Tensor::empty({std::ssize(values)});
  std::memcpy(host.data(), values.data(), host.nbytes());
  return host.to(dtype).to(Device::cuda);
}

/// Mostly ordinary numbers, and for a floating dtype also special ones and any bits at all.
Tensor random_elements(int64_t count, DType dtype, test::Dice& dice) {
  std::vector<float> values(count);
  for (float& value : values) {
    value = static_cast<float>(dice.between(-40'000, 40'000)) / 9973;
    if (!is_floating(dtype)) {
      value = static_cast<float>(dice.between(0, dtype == DType::boolean ? 1 : 9));
    } else if (dice.one_in(8)) {
      value =
          dice.among({0.0F, -0.0F, 1.0F, -1.0F, 0.5F, 2.0F, 1e-40F, 88.7F, -90.0F, INFINITY, -INFINITY, NAN});
    } else if (dice.one_in(8)) {
      value = std::bit_cast<float>(dice.between(0, 0xffff) * 0x10000U + dice.between(0, 0xffff));
    }
  }
  return on_gpu(std::move(values), dtype);
}

/// Every element's bits as a float. All NaNs count as one.
std::vector<uint32_t> bits_of(const Tensor& tensor) {
  const Tensor host = tensor.to(Device::cpu).to(DType::float32).contiguous();
  auto* const first = static_cast<uint32_t*>(host.data());
  auto* const end = first + host.numel();
  for (uint32_t* bits = first; bits != end; ++bits) *bits = (*bits & 0x7fffffffU) > 0x7f800000U ? ~0U : *bits;
  return {first, end};
}

/// A tensor in a larger buffer, which shows a stray write.
struct Placed {
  Tensor buffer, view;
};

enum class Placement : uint8_t { dense, shifted, wide_rows, transposed };

Placed place(Shape shape, DType dtype, Placement placement, test::Dice& dice) {
  const int64_t length = shape.back();
  if (placement == Placement::wide_rows) shape.back() += 8;
  if (placement == Placement::transposed) std::swap(shape.front(), shape.back());
  const int64_t count = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  const int64_t first = placement == Placement::shifted ? 1 : 0;
  const Tensor buffer = random_elements(count + 9, dtype, dice);
  const Tensor view = buffer.slice(0, first, first + count).view(shape);
  return {buffer, placement == Placement::transposed ? view.transpose(0, -1) : view.slice(-1, 0, length)};
}

/// Makes the same operands twice, and requires that both kinds of kernel leave the same bits in their
/// buffers. The operands start with an output for each result. An undefined input is a number.
void compare_kernels(const std::vector<Element>& results,
                     const std::function<std::vector<Placed>()>& make_operands) {
  const detail::CompiledFormula formula = detail::compile("test", results);
  std::vector<std::vector<uint32_t>> expected;
  for (const MapCompilation compilation : {MapCompilation::never, MapCompilation::always}) {
    const std::vector<Placed> operands = make_operands();
    Tensors outputs;
    Tensors inputs;
    for (const Placed& each : operands)
      (outputs.size() < results.size() ? outputs : inputs).push_back(each.view);
    Map map = map_for("test", formula, outputs, inputs, Operands(inputs.size(), 0.3));
    map.integer = false;
    REQUIRE(can_be_compiled(map));
    INFO(MapSource(map).text);
    {
      const MapCompilationScope scope(compilation);
      REQUIRE(find_compiled(map).has_value() == (compilation == MapCompilation::always));
      run(Device::cuda, map);
    }
    for (size_t output = 0; output < results.size(); ++output) {
      const std::vector<uint32_t> bits = bits_of(operands[output].buffer);
      if (compilation == MapCompilation::never) expected.push_back(bits);
      INFO("output " << output);
      REQUIRE(std::ranges::mismatch(bits, expected[output]).in1 - bits.begin() == std::ssize(bits));
    }
  }
}

Element step_of(int code, const std::function<Element()>& argument) {
  const auto op = static_cast<Op>(code);
  Expression expression{op, {argument()}};
  if (op >= Op::add && op <= Op::where) expression.arguments.push_back(argument());
  if (op == Op::where) expression.arguments.push_back(argument());
  return std::move(expression).into_element();
}

constexpr int kFirstStep = static_cast<int>(Op::copy), kLastStep = static_cast<int>(Op::to_bfloat16);

TEST_CASE("each step, once compiled, gives the interpreter's bits") {
  NEEDS_NVRTC();
  const test::OwnCache cache;
  const test::Strict strict;
  const std::vector<Element> x{detail::input_element(0), detail::input_element(1), detail::input_element(2)};
  for (int first = kFirstStep; first <= kLastStep; first += 15) {
    // A fused multiply-add would change the first result.
    std::vector<Element> results{x[0] * x[1] + x[2] * 0.7};
    for (int code = first; code < first + 15 && code <= kLastStep; ++code)
      results.push_back(step_of(code, [&, next = 0]() mutable { return x[next++]; }));
    compare_kernels(results, [&] {
      test::Dice dice(first);
      std::vector<Placed> operands(results.size() + x.size());
      for (Placed& each : operands)
        each = place({WICK_CUDASIM ? 1003 : 100'003}, DType::float32, Placement::dense, dice);
      return operands;
    });
  }
}

TEST_CASE("a compiled formula reads and writes operands of every dtype and layout") {
  NEEDS_NVRTC();
  const test::OwnCache cache;
  const test::Strict strict;
  // Rows of whole packs; rows that packs cross, and a last one that is short; a first output without packs.
  const auto [length, first_output] =
      GENERATE(std::pair(24, Placement::wide_rows), std::pair(13, Placement::dense),
               std::pair(24, Placement::shifted));
  const Shape shape{5, 21, length};
  Element sum = 0;
  for (int input = 0; input < 10; ++input) sum = sum * 0.75 + minimum(abs(detail::input_element(input)), 9);
  const Element last = detail::input_element(10);
  compare_kernels({sum, sum - last, sum * 2, sum < 9, sum + 1, last * 3}, [&, first = first_output] {
    test::Dice dice(1);
    const Placed in_place = place(shape, DType::float32, Placement::dense, dice);
    const auto without_nan = [&](const Shape& own, DType dtype, Placement placement) {
      const Placed placed = place(own, dtype, placement, dice);
      if (is_floating(dtype)) placed.buffer.copy_(where(placed.buffer.eq(placed.buffer), placed.buffer, 1));
      return placed;  // A NaN would hide the other inputs in the sum.
    };
    return std::vector<Placed>{place(shape, DType::bfloat16, first, dice),
                               place(shape, DType::float16, Placement::dense, dice),
                               place(shape, DType::float32, Placement::transposed, dice),
                               place(shape, DType::boolean, Placement::dense, dice),
                               place(shape, DType::int64, Placement::dense, dice),
                               in_place,
                               without_nan(shape, DType::bfloat16, Placement::dense),
                               without_nan(shape, DType::float16, Placement::wide_rows),
                               without_nan(shape, DType::float32, Placement::shifted),
                               without_nan(shape, DType::bfloat16, Placement::transposed),
                               without_nan(shape, DType::int64, Placement::dense),
                               without_nan({5, 1, shape[2]}, DType::uint8, Placement::dense),
                               without_nan({shape[2]}, DType::float32, Placement::dense),
                               without_nan({21, 1}, DType::float16, Placement::dense),
                               without_nan({1}, DType::float32, Placement::dense),
                               {},
                               in_place};
  });
}

TEST_CASE("random formulas, once compiled, give the interpreter's bits", "[sweep]") {
  NEEDS_NVRTC();
  const test::OwnCache cache;
  const test::Strict strict;
  for (int round = 0; round < test::sweep_rounds(WICK_CUDASIM ? 1 : 10); ++round) {
    INFO("round " << round);
    test::Dice dice(round);
    const int inputs = dice.between(1, 4);
    std::vector<Element> values{dice.between(-20, 20) / 7.0};
    for (int input = 0; input < inputs; ++input) values.push_back(detail::input_element(input));
    const auto recent = [&] { return values.end()[-dice.between(1, std::min<int>(5, values.size()))]; };
    for (int steps = dice.between(1, 12); steps > 0; --steps)
      values.push_back(step_of(
          dice.between(kFirstStep, dice.one_in(2) ? static_cast<int>(Op::divide) : kLastStep), recent));
    std::vector<Element> results{values.back() + values[1]};
    if (dice.one_in(2)) results.push_back(values.end()[-2] * values[inputs]);

    Shape shape(dice.between(1, 4));
    for (int64_t& size : shape) size = dice.between(1, 6);
    shape.back() = dice.among({1, 3, 4, 8, 16, 37, 200});
    compare_kernels(results, [&] {
      test::Dice same = dice;
      std::vector<Placed> operands;
      for (size_t i = 0; i < results.size() + inputs; ++i) {
        const bool is_input = i >= results.size();
        Shape own = shape;
        for (int64_t& size : own) size = is_input && same.one_in(4) ? 1 : size;
        const DType dtype = is_input && same.one_in(5)
                                ? same.among({DType::int64, DType::uint8, DType::boolean})
                                : same.among({DType::float32, DType::bfloat16, DType::float16});
        const auto placement = static_cast<Placement>(same.one_in(2) ? 0 : same.between(1, 3));
        operands.push_back(is_input && same.one_in(8) ? Placed() : place(own, dtype, placement, same));
      }
      return operands;
    });
  }
}

/// A formula that is just worth compiling. Each length is another kernel.
struct LargeFormula {
  explicit LargeFormula(int length) : LargeFormula(length, (1 << 20) / (length + 2) + 1) {}
  LargeFormula(int length, int64_t count, double factor = 0.9) {
    Element value = detail::input_element(0);
    for (int step = 0; step < length; ++step) value = value * factor + detail::input_element(1);
    input = Tensor::empty({count}).uniform_(-1, 1).to(Device::cuda);
    output = Tensor::empty({count}, {.device = Device::cuda});
    map = map_for("test", detail::compile("test", {value}), {output}, {input, {}}, Operands(2, factor));
  }

  std::vector<uint32_t> compute() const {
    output.zero_();
    run(Device::cuda, map);
    return bits_of(output);
  }

  Tensor input, output;
  Map map;
};

TEST_CASE("a formula's source has no size, number or constant in it") {
  NEEDS_CUDA();
  CHECK(MapSource(LargeFormula(3, 64, 0.5).map).text == MapSource(LargeFormula(3, 1001, 0.7).map).text);
  CHECK(MapSource(LargeFormula(3, 64).map).text != MapSource(LargeFormula(4, 64).map).text);
}

TEST_CASE("integers and offsets beyond 31 bits stay with the interpreter") {
  NEEDS_CUDA();
  const LargeFormula formula(1, 64);
  const auto allows = [&](const std::function<void(Map&)>& change) {
    Map map = formula.map;
    change(map);
    return can_be_compiled(map);
  };
  CHECK(allows([](Map& map) { map.indexer.count = map.indexer.sizes[0] = INT32_MAX; }));
  CHECK_FALSE(allows([](Map& map) { map.indexer.count = map.indexer.sizes[0] = INT32_MAX + int64_t{1}; }));
  CHECK_FALSE(allows([](Map& map) { map.indexer.strides[1][0] = 1 << 26; }));
  CHECK_FALSE(allows([](Map& map) { map.integer = true; }));
}

TEST_CASE("the compiled kernel takes over from the interpreter, and no result changes") {
  NEEDS_NVRTC();
  const test::OwnCache cache;
  const LargeFormula formula(2);
  const std::vector<uint32_t> expected = formula.compute();
  CHECK(formula.compute() == expected);  // This starts the compiler.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!find_compiled(formula.map) && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  REQUIRE(find_compiled(formula.map));
  CHECK(cache.files().size() == 1);
#if WICK_CUDASIM
  const auto before = cudasim::counters();
#endif
  CHECK(formula.compute() == expected);
#if WICK_CUDASIM
  CHECK((cudasim::counters() - before).loaded_kernel_launches == 1);
#endif
  CHECK_FALSE(find_compiled(LargeFormula(2, 1000).map));
}

TEST_CASE("a captured step gets the compiled kernel, even of a formula that has never run") {
  NEEDS_NVRTC();
  const test::OwnCache cache;
  const LargeFormula formula(3);
  CapturedStep step([&] { run(Device::cuda, formula.map); });
#if WICK_CUDASIM
  const auto before = cudasim::counters();
#endif
  step.replay();
  const std::vector<uint32_t> replayed = bits_of(formula.output);
  const MapCompilationScope interpreted(MapCompilation::never);
  CHECK(formula.compute() == replayed);
#if WICK_CUDASIM
  CHECK((cudasim::counters() - before).loaded_kernel_launches == 1);
#endif
}

TEST_CASE("before a capture begins, the formulas that have run twice are compiled") {
  NEEDS_NVRTC();
  GeneratedKernel::wait_for_wanted();  // Earlier tests may have left some.
  const test::OwnCache cache;
  const LargeFormula once(7);
  const LargeFormula twice(1);
  const LargeFormula twice_while_busy(4);
  for (const LargeFormula* each : {&once, &twice, &twice, &twice_while_busy, &twice_while_busy})
    CHECK_FALSE(find_compiled(each->map));
  const CapturedStep step([&] { CHECK(cache.files().size() == 2); });
}

#if WICK_CUDASIM
TEST_CASE("another release of NVRTC leaves formulas to the interpreter, unless the cache has their kernels") {
  const test::OwnCache cache;
  const LargeFormula unknown(6);
  const LargeFormula cached(5);
  const std::string source = MapSource(cached.map).text;
  const int capability = gpu_info().capability;
  CubinCache().store(compilation_key(source, capability), compile_to_cubin(source, capability));

  cudasim::set_other_nvrtc(true);
  CHECK_THAT(compiler_unavailable_reason(capability), ContainsSubstring("but wick was built with"));
  const std::vector<uint32_t> expected = unknown.compute();
  unknown.output.zero_();
  CapturedStep([&] { run(Device::cuda, unknown.map); }).replay();
  CHECK(bits_of(unknown.output) == expected);
  {
    const MapCompilationScope demanded(MapCompilation::always);
    CHECK_ERROR(find_compiled(unknown.map), "can't be compiled", "but wick was built with");
    CHECK(find_compiled(cached.map));
  }
  cudasim::set_other_nvrtc(false);
}
#endif

}  // namespace
}  // namespace wick::kernels
