#include <wick/apps/trainer/pretrained.h>
#include <wick/apps/trainer/store/weights.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/functional.h>

namespace wick::trainer {

Tensor Pretrained::scores(const Tensor& logits) const {
  switch (scoring) {
    case Scoring::softmax: return nn::softmax(logits, segments ? 1 : -1);
    case Scoring::sigmoid: return logits.sigmoid();
    case Scoring::none: {
      const auto row = [&](const std::vector<double>& values) {
        return Tensor::from(values, {std::ssize(values)}, {.device = logits.device()});
      };
      return output_mean.empty() ? logits : logits * row(output_std) + row(output_mean);
    }
  }
  __builtin_unreachable();
}

Pretrained load_pretrained(const std::string& source, const HubOptions& options) {
  const Weights weights(source, options);
  ModelCard card = weights.card();
  check(!card.model.empty() && card.framing.size > 0 && !card.mean.empty() && !card.std.empty(),
        "{} doesn't say which model it is for, and what its input is", weights.path);
  nn::Sequential model = weights.make_classifier(card);
  return {std::move(model),
          card.model,
          card.classes,
          card.framing,
          {.mean = card.mean, .std = card.std},
          card.scoring,
          card.output_mean,
          card.output_std,
          card.segments()};
}

}  // namespace wick::trainer
