#include <wick/kernels/channels/cpu.h>
#include <wick/kernels/pool/average_pool.h>
#include <wick/kernels/pool/cpu.h>

namespace wick::kernels {
namespace {

[[gnu::noinline]] void average(const AveragePool& op, const Span* down, const Span* across, Run run,
                               float* results) {
  with_floating_type(op.dtype, [&]<class T>() {
    const BlockSource<T> source{
        static_cast<const T*>(op.source), op.channels,
        op.backward ? op.columns.outputs : int64_t{op.rows.window.stride} * op.columns.window.input};
    const auto each = [=]<int N>(Pixel pixel, int64_t channel, int offset) {
      float sums[N] = {};
      op.for_each_term(pixel, down[pixel.y], across[pixel.x], [&](int64_t row, float weight) {
        const T* terms = source.template at<N>(row, channel);
        for (int i = 0; i < N; ++i) sums[i] += weight * convert<float>(terms[i]);
      });
      read_ahead(results + offset, N * sizeof(float));  // A store fetches its line too.
      for (int i = 0; i < N; ++i) results[offset + i] = sums[i];
    };
    for_each_block(run, op.target_height(), op.target_width(), op.channels, each);
  });
}

}  // namespace

void AveragePool::cpu() const {
  const Buffer down = span_table(target_height(), [&](int y) { return terms(rows, y); });
  const Buffer across = span_table(target_width(), [&](int x) { return terms(columns, x); });
  const int64_t count = batch * target_height() * target_width() * channels;
  Sweep(count, channels).in_parallel([&](Sweep::Part part) {
    Writer write(dtype, target);
    part.for_each_run([&](Run run) {
      average(*this, down.data<Span>(), across.data<Span>(), run, write.begin(run));
      write.end(run);
    });
  });
}

}  // namespace wick::kernels
