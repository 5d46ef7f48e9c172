#pragma once

// Swish's work on one element, written once for the CPU's loop and the GPU's kernel.

#include <cmath>
#include <cstdint>

#include <wick/kernels/runtime/host_device.h>

WICK_HOST_DEVICE float sigmoid(float x) { return 1 / (1 + expf(-x)); }

struct Forward {
  const float *input, *beta;
  float* output;

  WICK_HOST_DEVICE void operator()(int64_t i) const { output[i] = input[i] * sigmoid(*beta * input[i]); }
};

struct Backward {
  const float *input, *beta, *output_gradient;
  float *input_gradient, *beta_gradient;

  WICK_HOST_DEVICE void operator()(int64_t i) const {
    const float x = input[i];
    const float gate = sigmoid(*beta * x);
    const float slope = x * gate * (1 - gate);
    const float gradient = output_gradient[i];
    input_gradient[i] = gradient * (gate + *beta * slope);
    beta_gradient[i] = gradient * x * slope;
  }
};

/// Queues a pass over `count` elements, in order with wick's own work.
template <class Pass>
void run_on_gpu(const Pass& pass, int64_t count);
