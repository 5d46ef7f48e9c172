#include <wick/core/ops/arguments.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/default_weights.h>
#include <wick/layers/recurrent.h>

namespace wick::nn {

template <class Self>
RecurrentLayer<Self>::RecurrentLayer(const char* name, int gates, int input_size, int hidden_size,
                                     const RecurrentOptions& options)
    : options_(options),
      description_(fmt::format("{}({}, {}{}{}{}{}{})", name, input_size, hidden_size,
                               describe_option("num_layers", options.num_layers, 1),
                               options.bias ? "" : ", bias=false",
                               options.batch_first ? ", batch_first=true" : "",
                               options.dropout == 0 ? "" : fmt::format(", dropout={}", options.dropout),
                               options.bidirectional ? ", bidirectional=true" : "")) {
  check(input_size > 0 && hidden_size > 0 && options.num_layers > 0,
        "{}: the sizes and the layers must be positive", description_);
  check_probability(options.dropout);
  const int directions = options.bidirectional ? 2 : 1;
  const int64_t rows = int64_t{gates} * hidden_size;
  for (int cell = 0; cell < options.num_layers * directions; ++cell) {
    const auto add = [&](const char* kind, const Shape& shape) {
      keys_.push_back(
          fmt::format("{}_l{}{}", kind, cell / directions, cell % directions == 0 ? "" : "_reverse"));
      this->parameter_slot(keys_.back()) = default_weights(shape, hidden_size);
    };
    add("weight_ih", {rows, cell < directions ? input_size : int64_t{directions} * hidden_size});
    add("weight_hh", {rows, hidden_size});
    if (!options.bias) continue;
    add("bias_ih", {rows});
    add("bias_hh", {rows});
  }
}

template <class Self>
std::vector<Tensor> RecurrentLayer<Self>::weights() {
  std::vector<Tensor> all;
  all.reserve(keys_.size());
  for (const std::string& key : keys_) all.push_back(this->parameter_slot(key));
  return all;
}

template <class Self>
RecurrentOptions RecurrentLayer<Self>::current_options() const {
  RecurrentOptions options = options_;
  if (!this->training()) options.dropout = 0;
  return options;
}

LSTM::LSTM(int input_size, int hidden_size, const RecurrentOptions& options)
    : RecurrentLayer("LSTM", 4, input_size, hidden_size, options) {}

GRU::GRU(int input_size, int hidden_size, const RecurrentOptions& options)
    : RecurrentLayer("GRU", 3, input_size, hidden_size, options) {}

std::tuple<Tensor, Tensor, Tensor> LSTM::forward(const Tensor& input, const Tensor& h, const Tensor& c,
                                                 const Tensor& lengths) {
  return lstm(input, weights(), current_options(), {h, c, lengths});
}

std::tuple<Tensor, Tensor> GRU::forward(const Tensor& input, const Tensor& h, const Tensor& c,
                                        const Tensor& lengths) {
  return gru(input, weights(), current_options(), {h, c, lengths});
}

}  // namespace wick::nn
