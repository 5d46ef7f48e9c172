#include <wick/apps/trainer/pretrained.h>
#include <wick/apps/trainer/store/weights.h>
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
  ModelCard card = weights.own_complete_card();
  const TrainedNetwork trained = weights.make_classifier(card, Device::cpu);
  return pretrained_of(trained.network, card);
}

}  // namespace wick::trainer
