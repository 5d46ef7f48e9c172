#include <wick/kernels/conv/conv.h>
#include <wick/kernels/runtime/error.h>
#include <wick/kernels/runtime/graph.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/run.h>
#include <wick/kernels/runtime/stream.h>
#include <wick/tests/cudasim/cudasim.h>
#include <wick/tests/support/catch.h>
#include <wick/wick.h>

namespace cudasim::test {
namespace {

using namespace wick;

/// The weight's gradient in 16 bits is one call to cuDNN and one kernel.
struct Gradient {
  int batch;
  Buffer images{size_t{2} * 64 * 56 * 56 * batch, Device::cuda};
  Buffer result{size_t{4} * 64 * 64, Device::cuda};

  void run() const {
    const kernels::ConvShape shape{DType::float16, batch, 64, 64, 1, {56}, {56}};
    kernels::run(Device::cuda,
                 kernels::ConvWeightGradient{shape, images.data(), images.data(), result.data<float>()});
  }
};

TEST_CASE("the end of a residual block neither reads the residual in backward nor adds its gradient apart") {
  nn::Sequential block{nn::Conv2d(32, 32, 1, {.bias = false}), nn::BatchNorm2d(32)};
  block.to(Device::cuda);
  const TensorOptions options{.device = Device::cuda, .layout = Layout::channels_last};
  const Tensor leaf = Tensor::zeros({4, 32, 8, 8}, options).requires_grad_();
  const Tensor x = leaf * 1;
  const Tensor gradient = Tensor::ones_like(x);
  synchronize(Device::cuda);
  const auto before = cudasim::counters();
  autograd::grad(nn::relu(block(x) + x), {x}, {.gradient = gradient});
  synchronize(Device::cuda);
  // Each direction is one launch at this size. Forward moves three tensors, and backward four, of which it
  // reads one back. Reading the residual again would be one more, and adding its gradient apart three.
  const auto moved = cudasim::counters() - before;
  const auto passes = static_cast<double>(moved.kernel_bytes_read + moved.kernel_bytes_written) /
                      static_cast<double>(x.nbytes());
  CHECK(passes > 7);
  CHECK(passes < 8.5);
}

}  // namespace

TEST_CASE("the counters tell launches from replays") {
  const Gradient gradient{1};
  Counters before = counters();
  const PinnedBuffer host(100);
  copy_bytes_async(gradient.images.data(), host.data(), 100, context().stream());
  CHECK((counters() - before).allocations == 1);
  gradient.run();
  const GpuGraph graph([&] {
    gradient.run();
    copy_bytes_async(host.data(), gradient.result.data(), 8, context().stream());
  });
  const Counters eager = counters() - before;
  CHECK(eager.kernel_launches == 1);
  CHECK(eager.library_calls == 1);
  CHECK(eager.bytes_to_device == 100);
  CHECK(eager.bytes_to_host == 0);

  before = counters();
  for (int replay = 0; replay < 3; ++replay) graph.launch();
  synchronize(Device::cuda);
  const Counters replayed = counters() - before;
  CHECK(replayed.graph_launches == 3);
  CHECK(replayed.synchronizations == 1);
  CHECK(replayed.bytes_to_host == 24);
  CHECK(replayed.kernel_launches + replayed.library_calls + replayed.allocations + replayed.bytes_to_device ==
        0);
}

TEST_CASE("planning alone runs nothing and needs no memory") {
  const size_t more_than_the_device_has = size_t{100} << 30;
  CHECK_THROWS_AS(Buffer(more_than_the_device_has, Device::cuda), OutOfMemory);
  const PinnedBuffer host(sizeof(int));
  *host.data<int>() = 7;
  {
    const PlanOnly plan_only;
    const Buffer huge(more_than_the_device_has, Device::cuda);
    const Counters before = counters();
    Gradient{4096}.run();
    CHECK((counters() - before).library_calls == 1);
    copy_bytes_async(host.data(), huge.data(), sizeof(int), context().stream());
  }
  synchronize(Device::cuda);
  empty_cache();
  CHECK(*host.data<int>() == 7);
}

}  // namespace cudasim::test
