// The sizes of a step, and how fast it is.
#pragma once

#include <cstdint>
#include <string>

#include <wick/apps/trainer/job.h>
#include <wick/layers/models/gpt2.h>

namespace wick::gpt2_app {

struct StepPlan {
  int64_t batch = 0;   ///< Windows on each rank at a time.
  int64_t tokens = 0;  ///< Of a whole step, on all ranks together.
  int64_t accumulate = 1;
};

/// Fills in what is 0. As in llm.c, a step has 2¹⁹ tokens and a GPU's batch 64 windows. But a
/// step is at most a hundredth of the training set, a GPU's batch fits its memory, and the CPU's has 4
/// windows.
StepPlan plan_step(StepPlan given, const trainer::Job& job, const models::Gpt2Options& model, int64_t length,
                   int64_t windows);

/// The peak of the job's kind of GPU in dense 16-bit TFLOPS. It is 0 for an unknown GPU, the CPU or float32.
double known_peak(const trainer::Job& job);

/// Such as "468000 tokens/s, 38% of the peak". `peak` is that of all ranks together, or 0 to leave it out.
std::string describe_speed(double windows_a_second, const models::Gpt2Options& model, int64_t length,
                           double peak);

}  // namespace wick::gpt2_app
