#include <cmath>

#include <wick/apps/trainer/views.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/resize.h>

namespace wick::trainer {

Tensor logits_over_views(nn::Module& model, const Tensor& images, const TestTimeAugmentation& views) {
  check(views.share >= 0 && views.share <= 1, "the views' share must be from 0 to 1, but is {}", views.share);
  if (!views.flip && !views.shift) return model(images);
  check(images.dim() == 4, "test-time views are for images, but the batch is {}", images.shape());
  Tensor plain = model(images).to(DType::float32);
  const int64_t count = std::llround(views.share * static_cast<double>(images.size(0)));
  if (count == 0) return plain;

  const auto with_mirror = [&](const Tensor& view, const Tensor& logits) {
    return views.flip ? (logits.to(DType::float32) + model(view.flip(3))) / 2 : logits;
  };
  const auto averaged = [&](const Tensor& chosen, const Tensor& logits) {
    if (!views.shift) return with_mirror(chosen, logits);
    const Tensor padded = nn::pad(chosen, {1, 1, 1, 1}, {.mode = nn::PadMode::reflect});
    Tensor mean = with_mirror(chosen, logits) / 2;
    for (const int64_t corner : {0, 2}) {
      const Tensor view =
          padded.slice(2, corner, corner + chosen.size(2)).slice(3, corner, corner + chosen.size(3));
      mean = mean + with_mirror(view, model(view)) / 4;
    }
    return mean;
  };
  if (count == images.size(0)) return averaged(images, plain);
  const Tensor doubtful = nn::softmax(plain).amax(1).topk(count, 0, false).indices;
  const Tensor before = plain.index_select(0, doubtful);
  const Tensor change = averaged(images.index_select(0, doubtful), before) - before;
  return plain.scatter_add(0, doubtful.unsqueeze(1).expand(change.shape()), change);
}

}  // namespace wick::trainer
