#include <wick/kernels/generate/generate.h>
#include <wick/kernels/runtime/parallel.h>

namespace wick::kernels {

void Sequence::cpu() const {
  parallel_for(count, 1, [op = *this](Share share) {
    for (int64_t index = share.begin; index < share.end; ++index) op.write(index);
  });
}

void Noise::cpu() const {
  constexpr int run = 256;
  const int64_t size = counts.sample_size;
  const int64_t runs = ceil_div(size, run);
  parallel_for(samples * runs, 8 * std::min<int64_t>(size, run), [=, op = *this](Share share) {
    for (int64_t item = share.begin; item < share.end; ++item) {
      const int64_t sample = item / runs;
      const int64_t first = item % runs * run;
      const auto length = static_cast<int>(std::min<int64_t>(run, size - first));
      float values[run];
      const auto fill = [&]<bool Normal>() {
        for (int i = 0; i < (length + kGroup - 1) / kGroup; ++i)
          op.draw_group<Normal>(sample, static_cast<uint32_t>(first / kGroup) + i,
                                values + ptrdiff_t{i} * kGroup);
      };
      op.normal ? fill.template operator()<true>() : fill.template operator()<false>();
      std::copy_n(values, length, op.output + sample * size + first);
    }
  });
}

}  // namespace wick::kernels
