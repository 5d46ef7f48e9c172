#pragma once

#include <functional>
#include <string>
#include <vector>

#include <wick/apps/trainer/job.h>

namespace wick::tool {

/// It throws if it finds something wrong.
struct Check {
  std::string name;
  std::function<void()> run;
};

/// Small problems for every kernel, which take no other rank. Their results on the device, in each precision,
/// are compared with the CPU's in float32, and its gradients with the slopes of its results.
std::vector<Check> kernel_checks(Device device);

/// What only a GPU has: compiled formulas and padded products. It is defined only in a build with CUDA.
std::vector<Check> cuda_checks();

/// Each kind of collective, on the host and on the job's GPUs. All ranks run them together.
std::vector<Check> collective_checks(const trainer::Job& job);

/// Throws unless the result differs by at most this share of the expected tensor's norm.
void check_close(const std::string& what, const Tensor& result, const Tensor& expected, double tolerance);

}  // namespace wick::tool
