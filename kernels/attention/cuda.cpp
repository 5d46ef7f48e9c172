#include <wick/kernels/attention/cuda.h>

namespace wick::kernels {

void Attention::cuda(const Stream& stream) const {
  if (count_rows() > 0 && !attention::try_fused(*this, stream)) attention::run_in_blocks(*this, stream);
}

void AttentionGradient::cuda(const Stream& stream) const {
  if (!attention::try_fused(*this, stream)) attention::run_in_blocks(*this, stream);
}

}  // namespace wick::kernels
