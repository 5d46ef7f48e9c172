// Chooses among cuDNN's plans, once for each kind of convolution.

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <tuple>

#include <wick/kernels/conv/cuda_plans.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/error.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/stream.h>

namespace wick::kernels::cudnn {
namespace {

constexpr size_t kCandidates = 10;

int alignment_of(const Operands& operands) {
  uintptr_t bits = 16;
  for (const void* address : {operands.x, operands.w, operands.y})
    bits |= reinterpret_cast<uintptr_t>(address);
  return 1 << std::countr_zero(bits);
}

/// A plan's time once it is warm; infinite if it can't run, as when its workspace doesn't fit.
double seconds_of(const Plan& plan, const Operands& operands, const Stream& stream) {
  const Event start(true);
  const Event end(true);
  try {
    plan.execute(operands, stream);
    start.record(stream);
    for (int repeat = 0; repeat < 3; ++repeat) plan.execute(operands, stream);
    end.record(stream);
  } catch (const Error&) {
    return std::numeric_limits<double>::infinity();
  }
  return end.seconds_since(start);
}

/// Times the candidates on a scratch result, since the real one may hold a sum so far.
Plan fastest_plan(const Problem& problem, Operands operands, const Stream& stream) {
  const ConvShape& s = problem.shape;
  const std::pair<const void**, int64_t> results[] = {
      {&operands.y, output_size(s)}, {&operands.x, input_size(s)}, {&operands.w, weight_size(s)}};
  const auto [result, size] = results[static_cast<int>(problem.direction)];
  const Buffer scratch(size * size_of(s.dtype), Device::cuda);
  zero_bytes(scratch.data(), Device::cuda, size * size_of(s.dtype));
  *result = scratch.data();

  const std::vector<Plan> plans = find_plans(problem, kCandidates);
  std::vector<double> seconds(plans.size());
  std::ranges::transform(plans, seconds.begin(),
                         [&](const Plan& plan) { return seconds_of(plan, operands, stream); });
  return plans[std::ranges::min_element(seconds) - seconds.begin()];
}

}  // namespace

void convolve(const ConvShape& shape, Direction direction, const Operands& operands, const Stream& stream,
              bool accumulate) {
  const MathSettings settings = math_settings();
  const Problem problem{shape, direction, accumulate, alignment_of(operands), settings.deterministic};
  // Times differ from run to run, and so would the engine and its rounding.
  const bool timed = settings.benchmark && !settings.deterministic;
  const std::tuple key(key_of(shape), direction, accumulate, problem.alignment, problem.deterministic, timed);

  auto& plans = context().state<std::map<std::remove_const_t<decltype(key)>, Plan>>();
  auto found = plans.find(key);
  if (found == plans.end()) {
    // Nothing runs during a capture, so nothing can be timed.
    const bool can_time = timed && !context().capturing();
    found = plans.emplace(key, can_time ? fastest_plan(problem, operands, stream) : find_plans(problem, 1)[0])
                .first;
  }
  found->second.execute(operands, stream);
}

}  // namespace wick::kernels::cudnn
