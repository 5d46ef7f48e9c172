// The recurrent layers of torch.nn.
#pragma once

#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <wick/core/ops/recurrent.h>
#include <wick/layers/network.h>

namespace wick::nn {

/// What LSTM and GRU have in common.
template <class Self>
class RecurrentLayer : public Network<Self> {
 public:
  /// As in `const auto [output, h, c] = lstm(x, {.lengths = lengths})`.
  auto operator()(Tensor input, const RecurrentInputs& more = {}) {
    return Network<Self>::operator()(std::move(input), more.h, more.c, more.lengths);
  }
  std::string describe() const final { return description_; }

 private:
  friend Self;
  RecurrentLayer(const char* name, int gates, int input_size, int hidden_size,
                 const RecurrentOptions& options);
  std::vector<Tensor> weights();
  /// The options without dropout, unless it is training.
  RecurrentOptions current_options() const;

  RecurrentOptions options_;
  std::string description_;
  std::vector<std::string> keys_;
};

struct LSTM final : RecurrentLayer<LSTM> {
  LSTM(int input_size, int hidden_size, const RecurrentOptions& options = {});
  /// The outputs, and the final `h` and `c`.
  std::tuple<Tensor, Tensor, Tensor> forward(const Tensor& input, const Tensor& h, const Tensor& c,
                                             const Tensor& lengths);
};

struct GRU final : RecurrentLayer<GRU> {
  GRU(int input_size, int hidden_size, const RecurrentOptions& options = {});
  /// The outputs and the final `h`.
  std::tuple<Tensor, Tensor> forward(const Tensor& input, const Tensor& h, const Tensor& c,
                                     const Tensor& lengths);
};

}  // namespace wick::nn
