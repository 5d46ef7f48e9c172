#include <wick/tests/pytorch/call.h>

namespace wick::test {
namespace {

nn::RecurrentOptions recurrent_options(Call& c) {
  return {.num_layers = c.whole(-1, "num_layers", 1),
          .bias = c.flag(-1, "bias", true),
          .batch_first = c.flag(-1, "batch_first"),
          .bidirectional = c.flag(-1, "bidirectional")};
}

/// Takes the input, the weights and the initial states.
template <auto Function>
Tensors run_recurrent(Call& c) {
  const nn::RecurrentInputs more{c.tensor(2), c.tensor(3), c.tensor(-1, "lengths")};
  return std::apply([](const auto&... results) { return Tensors{results...}; },
                    Function(c.tensor(0), c(1).tensors(), recurrent_options(c), more));
}

/// Saves a module's state dict, given a file, a seed and the two sizes.
template <class Layer>
Tensors save_fresh(Call& c) {
  manual_seed(c.whole(1, "seed"));
  data::save_weights(
      c(0).text(),
      Layer(c.whole(2, "input_size"), c.whole(3, "hidden_size"), recurrent_options(c)).state_dict());
  return {};
}

}  // namespace

void add_recurrent_functions(Functions& all) {
  all["LSTM"] = run_recurrent<nn::lstm>;
  all["GRU"] = run_recurrent<nn::gru>;
  all["LSTM.fresh"] = save_fresh<nn::LSTM>;
  all["GRU.fresh"] = save_fresh<nn::GRU>;
}

}  // namespace wick::test
