#pragma once

// Nothing needs a parameter's gradient until its bucket or the update, while the next layer waits for the
// input's. So on a GPU, backward computes parameters' gradients on the second stream, beside the rest. The
// compute stream waits for them when backward ends, or before anything that could see or disturb them.

#include <functional>
#include <vector>

#include <wick/core/autograd.h>

namespace wick::kernels {
struct WidenGradients;
}

namespace wick::autograd {

/// From a backward function: calls `write(target)` with the memory of a wanted input's gradient, in the
/// background if that is a parameter's own. `reads` are the tensors that it reads; it must write no other.
void write_gradient(Gradients& inputs, int input, Layout layout, std::vector<Tensor> reads,
                    const std::function<void(const Gradients::Target&)>& write);

/// Where `write` may leave a 16-bit gradient to be widened with the others, or null if it isn't in the
/// background.
kernels::WidenGradients* deferred_widening();

/// Queues `work` after all gradients so far are complete, without holding up the compute stream.
void after_gradients(Device device, const std::function<void()>& work);

/// Makes the compute stream wait for all work in the background. The host doesn't wait.
void join_background();

/// The same, if any of that work writes this gradient.
void join_background_writing(const Tensor& gradient);

}  // namespace wick::autograd
