// Chooses among cuDNN's plans, once for each kind of convolution.

#include <algorithm>
#include <bit>
#include <cmath>
#include <exception>
#include <tuple>

#include <wick/kernels/conv/cuda_plans.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/cudnn/cuda_plan_cache.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/error.h>
#include <wick/kernels/runtime/graph.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/second_stream.h>
#include <wick/kernels/runtime/waiting.h>

namespace wick::kernels::cudnn {
namespace {

constexpr size_t kCandidates = 10;

int alignment_of(const Operands& operands) {
  uintptr_t bits = 16;
  for (const void* address : {operands.x, operands.w, operands.y})
    bits |= reinterpret_cast<uintptr_t>(address);
  return 1 << std::countr_zero(bits);
}

/// A later candidate must take less than this share of the best time so far, so that noise doesn't choose.
constexpr double kClearWin = 0.97;

/// Offers plans to `attempt` until it returns true, passing over those for which it throws, as when a
/// workspace doesn't fit. If it throws for all of them, so does this, with the first one's error.
void try_plans(const Problem& problem, const std::function<bool(const Plan&)>& attempt) {
  std::exception_ptr first_error;
  bool ran = false;
  offer_plans(problem, [&](const Plan& plan) {
    try {
      const bool enough = attempt(plan);
      ran = true;
      return enough;
    } catch (const Error&) {
      if (!first_error) first_error = std::current_exception();
      return false;
    }
  });
  if (!ran) std::rethrow_exception(first_error);
}

/// For a scope, gives the thread a new stream while its others are idle. Nothing then runs beside the
/// candidates, memory that one frees is free for the next, and the stream can be captured whatever the
/// program's own is.
class QuietStream {
 public:
  QuietStream() {
    wait_for_all_streams();  // This has the communicator's deadline, which reading an event's time hasn't.
    context().set_stream(stream_);
  }
  ~QuietStream() {
    try {
      stream_.synchronize();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the GPU is lost, as the next call will report.
    }
    context().set_stream(previous_);
  }
  QuietStream(const QuietStream&) = delete;
  QuietStream& operator=(const QuietStream&) = delete;

 private:
  CUstream_st* previous_ = context().stream();
  Stream stream_;
  DeferredFrees none_{nullptr};
};

/// A plan's time in a graph, where a training step will run it. Calling cuDNN takes the host longer than a
/// small convolution takes the GPU, so the time of eager calls would rank plans by the wrong thing.
double seconds_of(const Plan& plan, const Operands& operands) {
  const Buffer workspace(plan.workspace_bytes, Device::cuda);
  plan.execute(operands.addresses(), workspace.data());  // The first run loads its code.
  const Stream& stream = context().stream();
  const GraphExecutable graph = capture(stream, [&] {
    for (int repeat = 0; repeat < 3; ++repeat) plan.execute(operands.addresses(), workspace.data());
  });
  const Event start(true);
  const Event end(true);
  driver().launch(graph.get(),
                  stream);  // This uploads the graph, and keeps the GPU busy while the rest is queued.
  start.record(stream);
  driver().launch(graph.get(), stream);
  end.record(stream);
  return end.seconds_since(start);
}

/// Times the candidates on a scratch result, since the real one may hold a sum so far.
Plan fastest_plan(const Problem& problem, Operands operands) {
  const QuietStream quiet;
  const ConvShape& s = problem.shape;
  const std::pair<const void**, int64_t> results[] = {
      {&operands.y, output_size(s)}, {&operands.x, input_size(s)}, {&operands.w, weight_size(s)}};
  const auto [result, size] = results[static_cast<int>(problem.direction)];
  const Buffer scratch(size * size_of(s.dtype), Device::cuda);
  zero_bytes(scratch.data(), Device::cuda, size * size_of(s.dtype));
  *result = scratch.data();

  Plan best{};
  double best_seconds = INFINITY;
  size_t timed = 0;
  try_plans(problem, [&](const Plan& plan) {
    if (const double seconds = seconds_of(plan, operands); seconds < kClearWin * best_seconds) {
      best = plan;
      best_seconds = seconds;
    }
    return ++timed == kCandidates;
  });
  return best;
}

/// The shape, the direction, whether to accumulate, the alignment, the two settings and the stream.
using PlanKey = std::tuple<ConvKey, Direction, bool, int, bool, bool, int>;

}  // namespace

void convolve(const ConvShape& shape, Direction direction, const Operands& operands, bool accumulate) {
  const MathSettings settings = math_settings();
  const Problem problem{shape, direction, accumulate, alignment_of(operands), settings.deterministic};
  // Times differ from run to run, and so would the engine and its rounding.
  const bool timed = settings.benchmark && !settings.deterministic;
  const PlanKey key(key_of(shape), direction, accumulate, problem.alignment, problem.deterministic, timed,
                    second_stream().lane());  // No plan runs on both streams at once.

  // A plan is kept only once it has run.
  auto& plans = context().state<PlanCache<PlanKey>>();
  const auto run = [&](const Plan& plan) {
    plan.execute(operands.addresses(), Buffer(plan.workspace_bytes, Device::cuda).data());
    plans.keep(key, plan);
    return true;
  };
  if (const Plan* found = plans.find(key)) {
    run(*found);
  } else if (timed && !context().capturing()) {  // Nothing runs during a capture, so nothing can be timed.
    run(fastest_plan(problem, operands));
  } else {
    try_plans(problem, run);
  }
}

}  // namespace wick::kernels::cudnn
