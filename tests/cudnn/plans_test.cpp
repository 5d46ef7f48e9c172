#include <future>

#include <wick/core/autocast.h>
#include <wick/kernels/conv/cuda_plans.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/layers/models/models.h>
#include <wick/tests/cudasim/cudasim.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/conv_table.h>

namespace wick {
namespace {

using kernels::cudnn::Direction;
using kernels::cudnn::find_plans;

/// Runs `work` in a thread whose GPU has the architecture, and which computes nothing.
template <class Work>
auto planning_for(int capability, const Work& work) {
  cudasim::set_architecture(capability);
  const cudasim::PlanOnly plan_only;
  return std::async(std::launch::async, work).get();
}

/// Runs `work(dtype)` for each supported GPU and dtype. Plans are deterministic, which leaves the fewest
/// engines to choose from.
template <class Work>
void for_each_setting(const Work& work) {
  for (const int capability : {75, 80, 86, 89, 90, 120}) {
    for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
      if (dtype == DType::bfloat16 && capability < 80) continue;
      INFO("sm_" << capability << ", " << to_string(dtype));
      CHECK_NOTHROW(planning_for(capability, [&] {
        math_settings().deterministic = true;
        work(dtype);
      }));
    }
  }
}

TEST_CASE("cuDNN plans the table's convolutions for every GPU") {
  for_each_setting([](DType dtype) {
    for (const test::ConvCase& row : test::kConvCases) {
      const kernels::ConvShape shape = row.shape(dtype);
      if (kernels::is_empty(shape)) continue;
      for (const Direction direction :
           {Direction::forward, Direction::input_gradient, Direction::weight_gradient}) {
        for (const int alignment : {16, static_cast<int>(size_of(dtype))}) {
          find_plans({shape, direction, false, alignment, math_settings().deterministic}, 1);
        }
      }
    }
  });
}

TEST_CASE("a convolution without a plan is an error that says what to do") {
  const kernels::ConvShape shape = {DType::bfloat16, 2, 8, 16, 1, {9, 3}, {7, 3}};
  CHECK_THROWS_WITH(
      planning_for(75, [&] { find_plans({shape, Direction::forward}, 1); }),
      "conv2d: cuDNN has no plan for the output on sm_75, with a bfloat16 input [2, 8, 9, 7] and a "
      "weight [16, 8, 3, 3]; bfloat16 needs sm_80 or later, so use float16");
}

}  // namespace
}  // namespace wick
