#include <wick/kernels/channels/cpu.h>
#include <wick/kernels/pool/average_pool.h>

namespace wick::kernels {

void AveragePool::cpu() const {
  Sweep(batch * target_height() * target_width() * channels, channels).in_parallel([this](Sweep::Part part) {
    Reader read(dtype, source);
    Writer write(dtype, target);
    part.for_each_run([&](Run run) {
      float* sums = write.begin(run);
      std::fill_n(sums, run.length, 0.0F);
      for_each_pixel(run, target_height(), target_width(), channels,
                     [&](Pixel pixel, int64_t channel, int offset, int length) {
                       for_each_term(pixel.image, pixel.y, pixel.x, [&](int64_t row, float weight) {
                         const float* term = read(row * channels + channel, length);
                         WICK_INDEPENDENT
                         for (int i = 0; i < length; ++i) sums[offset + i] += weight * term[i];
                       });
                     });
      write.end(run);
    });
  });
}

}  // namespace wick::kernels
