#include <wick/kernels/choice/choice.h>
#include <wick/kernels/runtime/parallel.h>

namespace wick::kernels {

void Choose::cpu() const {
  for_each_share(rows * samples, share_count(rows * samples, 32), [this](Share share) {
    const Choose op = *this;  // No store can change a copy.
    for (int64_t index = share.begin, row = index / samples; index < share.end; ++index) {
      if (index == (row + 1) * op.samples) ++row;
      op.choose(row, index);
    }
  });
}

}  // namespace wick::kernels
