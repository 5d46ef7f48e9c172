#include <cstring>

#include <wick/kernels/copy/copy.h>
#include <wick/kernels/loops/elements.h>
#include <wick/kernels/matmul/matrix.h>

namespace wick::kernels {
namespace {

/// A copy that exchanges its two innermost dimensions, in bands of the output's rows.
void transpose(const Copy::Indexer& indexer, const float* from, float* to) {
  constexpr int64_t band = 64;
  const int64_t* sizes = indexer.sizes;
  const int64_t bands = ceil_div(sizes[1], band);
  const int64_t items = indexer.count / sizes[0] / sizes[1] * bands;
  for_each_share(items, share_count(items, indexer.count / items), [&](Share share) {
    for (int64_t item = share.begin; item < share.end; ++item) {
      const int64_t row = item % bands * band;
      const auto start = [&](int operand) {
        return indexer.offset(operand, item / bands * sizes[1] + row, 0, sizes);
      };
      copy_matrix(std::min(band, sizes[1] - row), sizes[0],
                  {from + start(Copy::kInput), 1, indexer.strides[Copy::kInput][0]},
                  to + start(Copy::kOutput), indexer.strides[Copy::kOutput][1]);
    }
  });
}

}  // namespace

void Copy::cpu() const {
  if (from == DType::float32 && transposes())
    return transpose(indexer, static_cast<const float*>(input), static_cast<float*>(output));
  // The C library copies long rows without reading their target first.
  if (from == to && indexer.strides[kOutput][0] == 1 && indexer.strides[kInput][0] == 1) {
    const size_t bytes = size_of(to);
    return for_each_share(indexer.count, share_count(indexer.count, 1), [&](Share share) {
      for_each_run(
          indexer.sizes[0], share,
          [&](int64_t row, int64_t place, int length) {
            std::memcpy(
                static_cast<char*>(output) + indexer.offset(kOutput, row, place, indexer.sizes) * bytes,
                static_cast<const char*>(input) + indexer.offset(kInput, row, place, indexer.sizes) * bytes,
                length * bytes);
          },
          1 << 18);
    });
  }
  for_each_run(indexer, [this](int64_t row, int64_t place, int length) {
    const int64_t target = indexer.offset(kOutput, row, place, indexer.sizes);
    const int64_t source = indexer.offset(kInput, row, place, indexer.sizes);
    with_type(to, [&]<class To>() {
      with_type(from, [&]<class From>() {
        copy_run(static_cast<To*>(output) + target, indexer.strides[kOutput][0],
                 static_cast<const From*>(input) + source, indexer.strides[kInput][0], length);
      });
    });
  });
}

}  // namespace wick::kernels
