#include <future>

#include <wick/kernels/conv/cuda_plans.h>
#include <wick/kernels/cudnn/cuda_plan_cache.h>
#include <wick/kernels/runtime/graph.h>
#include <wick/layers/functional.h>
#include <wick/tests/cudasim/cudasim.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/seeded.h>

namespace wick {
namespace {

namespace cudnn = kernels::cudnn;

/// Runs `work` in a new thread, which has no plans yet, on an H100.
template <class Work>
auto without_plans(const Work& work) {
  cudasim::set_architecture(90);
  return std::async(std::launch::async, work).get();
}

/// TF32 holds its operands exactly, so every plan gives the same products.
Tensor convolution(Device device) {
  const auto operand = [&](const Shape& shape, uint32_t seed) {
    return test::seeded(shape, seed).to(DType::float16).to(DType::float32).to(device);
  };
  return nn::conv2d(operand({2, 8, 5, 5}, 1), operand({8, 8, 3, 3}, 2)).to(Device::cpu);
}

TEST_CASE("a plan that fails to run is passed over, and never kept") {
  const bool timed = GENERATE(false, true);
  const auto [first, second, calls] = without_plans([&] {
    math_settings().benchmark = timed;
    cudasim::break_plans(2);
    const Tensor result = convolution(Device::cuda);
    const cudasim::Counters before = cudasim::counters();
    const Tensor again = convolution(Device::cuda);
    return std::tuple(result, again, (cudasim::counters() - before).library_calls);
  });
  CHECK(test::close(first, convolution(Device::cpu)));
  CHECK(test::equal(second, first));
  CHECK(calls == 1);
}

TEST_CASE("if no plan runs, the error is the first one's") {
  const bool timed = GENERATE(false, true);
  cudasim::break_plans(1'000);
  const auto convolve = [&] {
    math_settings().benchmark = timed;
    convolution(Device::cuda);
  };
  CHECK_THROWS_WITH(without_plans(convolve), ContainsSubstring("broken on purpose"));
  cudasim::break_plans(0);
}

TEST_CASE("a thread forgets the plans that it used least recently, but none that a graph holds") {
  const auto [oldest, captured, recent] = without_plans([] {
    const Tensor weight = Tensor::ones({1, 1, 1, 1}, {.device = Device::cuda});
    const Tensor pixels = Tensor::ones({cudnn::kMostPlans + 3}, {.device = Device::cuda});
    const auto convolve = [&](int64_t width) {
      nn::conv2d(pixels.slice(0, 0, width).view({1, 1, 1, width}), weight).data();
    };
    convolve(1);
    const GpuGraph graph([&] { convolve(2); });
    for (int64_t width = 3; width <= pixels.numel(); ++width) convolve(width);
    // Only a plan's first run can be broken.
    const auto is_kept = [&](int64_t width) {
      cudasim::break_plans(1'000);
      bool ran = true;
      try {
        convolve(width);
      } catch (const Error&) {
        ran = false;
      }
      cudasim::break_plans(0);
      return ran;
    };
    return std::tuple(is_kept(1), is_kept(2), is_kept(pixels.numel() - 100));
  });
  CHECK_FALSE(oldest);
  CHECK(captured);
  CHECK(recent);
}

TEST_CASE("no plan for ResNet's stem in float16 sums in 16 bits") {
  const auto direction = GENERATE(cudnn::Direction::forward, cudnn::Direction::input_gradient,
                                  cudnn::Direction::weight_gradient);
  const kernels::Window axis{.input = 224, .size = 7, .stride = 2, .padding = 3};
  const std::vector<cudnnBackendNumericalNote_t> notes = without_plans([&] {
    std::vector<cudnnBackendNumericalNote_t> all;
    cudnn::offer_plans({{DType::float16, 32, 3, 64, 1, axis, axis}, direction}, [&](const cudnn::Plan& plan) {
      const auto configuration =
          plan.descriptor->get(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
      const auto engine =
          configuration.at(0).get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
      const auto own = engine.at(0).get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                     CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
      all.insert(all.end(), own.begin(), own.end());
      return false;
    });
    return all;
  });
  CHECK(std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0);
  CHECK(std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) == 0);
}

}  // namespace
}  // namespace wick
