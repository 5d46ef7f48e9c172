#include <wick/kernels/runtime/cuda_tools.h>
#include <wick/kernels/runtime/graph.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/tests/cudasim/cudasim.h>
#include <wick/tests/cudasim/tests/bugs.h>
#include <wick/tests/support/catch.h>

namespace cudasim::test {
namespace {

using namespace wick::kernels;

struct Bytes {
  int64_t read, written, loaded, in_busiest_blocks;
};

/// What the kernels that `work` gives to its stream read and write.
Bytes bytes_of(const std::function<void(const wick::Stream&)>& work) {
  const wick::Stream stream;
  const Counters before = counters();
  work(stream);
  stream.synchronize();
  const Counters spent = counters() - before;
  return {spent.kernel_bytes_read, spent.kernel_bytes_written, spent.kernel_bytes_loaded,
          spent.kernel_bytes_in_busiest_blocks};
}

__global__ void scaled_windows(int count, const float* values, const float* scale, wick::BFloat16* sums) {
  __shared__ float staged[kBlock];
  grid_stride(count, [&](int64_t index) {
    staged[threadIdx.x] = values[index] + values[index + 1] + values[index + 2];
    sums[index] = wick::BFloat16(staged[threadIdx.x] * *scale);
  });
}

__global__ void double_every_third_pack(float* values) {
  auto pack = load<4>(values + 12 * threadIdx.x);
  for (int i = 0; i < 4; ++i) pack[i] *= 2;
  store(values + 12 * threadIdx.x, pack);
}

struct Record {
  char letters[101];
};

__global__ void copy_record(Record* to, const Record* from) { *to = *from; }

TEST_CASE("a launch counts each byte once, however many threads use it") {
  constexpr int count = 100'001;
  const float* values = on_device(count + 2);
  const float* scale = on_device(1);
  auto* sums = on_device<wick::BFloat16>(count);
  const Bytes twice = bytes_of([&](const wick::Stream& stream) {
    for (int i = 0; i < 2; ++i) launch(scaled_windows, 3, kBlock, 0, stream, count, values, scale, sums);
  });
  CHECK(twice.read == 2 * 4 * (count + 3));
  CHECK(twice.written == 2 * 2 * count);
  // Only these two count the repeats. The first block has 131 turns, and the last of them is short.
  CHECK(twice.loaded == 2 * 16 * count);
  CHECK(twice.in_busiest_blocks == 2 * 16 * (130 * kBlock + count % (3 * kBlock)));
}

TEST_CASE("each replay counts its kernels' bytes, without the gaps between them or those of a memset") {
  float* values = on_device(120);
  const Bytes replayed = bytes_of([&](const wick::Stream& stream) {
    const wick::GraphExecutable graph(capture(stream, [&] {
      ok(cudaMemsetAsync(values, 0, 120 * sizeof(float), stream.handle()));
      launch(double_every_third_pack, 1, 10, 0, stream, values);
    }));
    for (int replay = 0; replay < 3; ++replay) ok(cudaGraphLaunch(graph.get(), stream.handle()));
  });
  CHECK(replayed.read == 3 * 10 * 16);
  CHECK(replayed.written == 3 * 10 * 16);
}

TEST_CASE("a struct counts whole, but not in pinned memory") {
  const wick::PinnedBuffer host(sizeof(Record));
  const Record* records = on_device<Record>(2);
  const Bytes copied = bytes_of([&](const wick::Stream& stream) {
    launch(copy_record, 1, 1, 0, stream, host.data<Record>(), records + 1);
  });
  CHECK(copied.read == 101);
  CHECK(copied.written == 0);
}

}  // namespace
}  // namespace cudasim::test
