#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <wick/layers/sequential.h>

namespace wick::models {

/// A U-Net (Ronneberger et al., 2015) from [N, 3, H, W] images of any size to [N, classes, H, W] logits. Its
/// encoder is the body of a classifier, under that classifier's own keys.
///
/// At each scale the decoder doubles the size, joins the encoder's features, and applies two 3×3 convolutions
/// with BatchNorm. It has 16 channels at full size, and twice as many at each coarser scale.
class UNet final : public nn::Network<UNet> {
 public:
  /// Shares the layers before the classifier's global pool. Throws unless each of them keeps the size of its
  /// input or divides it, as in the ResNets, MobileNetV3, EfficientNet and ConvNeXt.
  UNet(const nn::Sequential& classifier, int classes);

  Tensor forward(Tensor images) override;

  nn::Sequential encoder;
  /// A block for each scale, the coarsest first, and then a 1×1 convolution called "head".
  nn::Sequential decoder;
  std::string classifier_top;  ///< The key of the classifier's last part, which the encoder lacks.

 private:
  /// The encoder's layers that shrink their input, which is what the decoder gets at that scale.
  std::vector<size_t> shrinking_layers_;
};

/// Stretches one picture's logits [classes, h, w] bilinearly to the picture's size. That may be too large to
/// hold, so `use` gets one band of rows [classes, rows, width] after the other.
void for_each_band(const Tensor& logits, int64_t height, int64_t width,
                   const std::function<void(int64_t first_row, const Tensor& band)>& use);

/// The likeliest of at most 256 classes at each pixel of those bands, as uint8 [height, width] on the CPU.
Tensor predicted_mask(const Tensor& logits, int64_t height, int64_t width);

}  // namespace wick::models
