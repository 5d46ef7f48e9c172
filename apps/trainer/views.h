#pragma once

#include <wick/layers/module.h>

namespace wick::trainer {

/// Further views of each test image, whose logits are averaged.
struct TestTimeAugmentation {
  bool flip = false;  ///< Each view is also seen in a mirror.
  /// Half of the weight goes to the two diagonal shifts by one pixel, which are reflected at the border.
  bool shift = false;
  /// Only this share of a batch gets further views: the images about which the model is least certain.
  double share = 1;
};

/// The model's logits for [N, C, H, W] images, averaged over the views.
Tensor logits_over_views(nn::Module& model, const Tensor& images, const TestTimeAugmentation& views);

}  // namespace wick::trainer
