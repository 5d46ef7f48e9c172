#include <wick/kernels/choice/choice.h>
#include <wick/kernels/runtime/parallel.h>

namespace wick::kernels {

void Choose::cpu() const {
  for_each_share(rows * samples, share_count(rows * samples, 32), [this](Share share) {
    for (int64_t index = share.begin; index < share.end; ++index) choose(index / samples, index);
  });
}

}  // namespace wick::kernels
