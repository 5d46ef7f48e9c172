// Recurrent networks. Each direction runs forward, on sequences that may have been reversed.
#include <algorithm>

#include <wick/core/ops/functional.h>
#include <wick/core/ops/recurrent.h>
#include <wick/data/onnx/limits.h>
#include <wick/data/onnx/operators/table.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

/// Reverses the first `lengths` steps of each sequence in [steps, batch, ...], or all without lengths.
Tensor reversed_sequences(const Tensor& x, const Tensor& lengths) {
  if (!lengths.defined()) return x.flip(0);
  const Tensor steps = places_along(x.size(0), 0, 2, x.device());
  return x.index(
      {where(steps.lt(lengths), lengths - 1 - steps, steps), places_along(x.size(1), 1, 2, x.device())});
}

Tensor reverse_sequences(Call& c) {
  const int time = wrap_axis(c.get_int("time_axis", 0), 2);
  check(c.get_int("batch_axis", 1) == 1 - time, "its batch_axis and time_axis must be 0 and 1");
  return reversed_sequences(c[0].transpose(0, time), c[1].flatten()).transpose(0, time);
}

/// One direction's tensors, with its gates in ONNX's order.
struct Direction {
  Tensor x, lengths;
  Tensor input_weight, hidden_weight, input_bias, hidden_bias, peepholes;
  Tensors states;  ///< h, and an LSTM's c. Running leaves the final ones here.
};

/// The weights for nn::lstm() or nn::gru(), whose gates are these of ONNX's.
Tensors in_wicks_order(const Direction& d, std::initializer_list<int> gates) {
  Tensors weights;
  for (const Tensor& weight : {d.input_weight, d.hidden_weight, d.input_bias, d.hidden_bias}) {
    const Tensors parts = weight.chunk(std::ssize(gates));
    Tensors ordered;
    for (const int gate : gates) ordered.push_back(parts[gate]);
    weights.push_back(cat(ordered));
  }
  return weights;
}

/// Runs a cell that wick has no layer for. It gets a step's product with the input, and gives the next
/// states.
Tensor run_steps(Direction& d, const std::function<Tensors(const Tensor&)>& cell) {
  Tensors outputs;
  for (const Tensor& projected : nn::linear(d.x, d.input_weight, d.input_bias).unbind()) {
    const Tensors next = cell(projected);
    const Tensor is_active = d.lengths.defined() ? d.lengths.gt(outputs.size()).unsqueeze(1) : Tensor();
    for (size_t i = 0; i < next.size(); ++i)
      d.states[i] = is_active.defined() ? where(is_active, next[i], d.states[i]) : next[i];
    outputs.push_back(is_active.defined() ? where(is_active, next[0], 0) : next[0]);
  }
  return stack(outputs);
}

Tensor run_plain(const Call& /*c*/, Direction& d) {
  return run_steps(d, [&](const Tensor& x) {
    return Tensors{(x + nn::linear(d.states[0], d.hidden_weight, d.hidden_bias)).tanh()};
  });
}

Tensor run_gru(const Call& c, Direction& d) {
  if (c.get_flag("linear_before_reset")) {
    const auto [y, h] =
        nn::gru(d.x, in_wicks_order(d, {1, 0, 2}), {}, {.h = d.states[0].unsqueeze(0), .lengths = d.lengths});
    d.states = {h[0]};
    return y;
  }
  const Tensors weights = d.hidden_weight.chunk(3);
  const Tensors biases = d.hidden_bias.chunk(3);
  return run_steps(d, [&](const Tensor& projected) {
    const Tensors x = projected.chunk(3, 1);
    const Tensor& h = d.states[0];
    const auto gate = [&](int number, const Tensor& state) {
      return x[number] + nn::linear(state, weights[number], biases[number]);
    };
    return Tensors{gate(2, gate(1, h).sigmoid() * h).tanh().lerp(h, gate(0, h).sigmoid())};
  });
}

Tensor run_lstm(const Call& c, Direction& d) {
  check(!c.get_flag("input_forget"), "wick doesn't support input_forget=1");
  if (!d.peepholes.defined()) {
    const auto [y, h, cell] = nn::lstm(d.x, in_wicks_order(d, {0, 2, 3, 1}), {},
                                       {d.states[0].unsqueeze(0), d.states[1].unsqueeze(0), d.lengths});
    d.states = {h[0], cell[0]};
    return y;
  }
  const Tensors peep = d.peepholes.reshape({3, d.hidden_weight.size(1)}).unbind();
  return run_steps(d, [&](const Tensor& x) {
    const Tensors gates = (x + nn::linear(d.states[0], d.hidden_weight, d.hidden_bias)).chunk(4, 1);
    const Tensor& old = d.states[1];
    const Tensor cell =
        (gates[2] + peep[2] * old).sigmoid() * old + (gates[0] + peep[0] * old).sigmoid() * gates[3].tanh();
    return Tensors{(gates[1] + peep[1] * cell).sigmoid() * cell.tanh(), cell};
  });
}

void check_usual_activations(const Call& c, const std::vector<std::string>& usual) {
  const Attribute* given = c.find("activations");
  if (given == nullptr) return;
  const auto* names = std::get_if<std::vector<std::string>>(&given->value);
  check(names != nullptr, "its activations must be a list of texts");
  for (size_t i = 0; i < names->size(); ++i)
    check((*names)[i] == usual[i % usual.size()], "wick doesn't support the activation {} there",
          (*names)[i]);
}

Tensors run_directions(const Call& c, int64_t gates, const std::vector<std::string>& activations,
                       Tensor (*run)(const Call&, Direction&)) {
  check_usual_activations(c, activations);
  const std::string_view way = c.get_choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const int batch_first = c.get_flag("layout") ? 1 : 0;
  const Tensor x = c[0].transpose(0, batch_first);
  const int64_t hidden = c[2].size(-1);
  const auto checked = [&](size_t input, const Shape& shape, int swapped = 0) {
    const Tensor given =
        c.has(input) ? c[input].transpose(0, swapped) : Tensor::zeros(shape, {x.dtype(), c.device});
    check(given.shape() == shape, "its input {} must be {}, but is {}", input, shape, given.shape());
    return given;
  };
  check(x.dim() == 3 && hidden > 0 && c.has(1), "it needs sequences of three dimensions, and weights");
  check(x.size(0) <= kMostTrips, "its {} steps are past the limit of {}", x.size(0), kMostTrips);
  const Tensor lengths = c.has(4) ? checked(4, {x.size(1)}) : Tensor();
  std::vector<Tensors> results(gates == 4 ? 3 : 2);
  for (int64_t number = 0; number < directions; ++number) {
    const bool reverses = number == 1 || way == "reverse";
    const Tensors biases = checked(3, {directions, 2 * gates * hidden})[number].chunk(2);
    Direction d{reverses ? reversed_sequences(x, lengths) : x,
                lengths,
                checked(1, {directions, gates * hidden, x.size(2)})[number],
                checked(2, {directions, gates * hidden, hidden})[number],
                biases[0],
                biases[1],
                c.has(7) ? c[7][number] : Tensor()};
    for (size_t state = 1; state < results.size(); ++state)
      d.states.push_back(checked(4 + state, {directions, x.size(1), hidden}, batch_first)[number]);
    const Tensor y = run(c, d);
    results[0].push_back(reverses ? reversed_sequences(y, lengths) : y);
    for (size_t state = 1; state < results.size(); ++state) results[state].push_back(d.states[state - 1]);
  }
  Tensors outputs{stack(results[0], 1)};
  if (batch_first == 1) outputs[0] = outputs[0].permute({2, 0, 1, 3});
  for (size_t state = 1; state < results.size(); ++state)
    outputs.push_back(stack(results[state], batch_first));
  return outputs;
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"ReverseSequence", "tt", "batch_axis time_axis", reverse_sequences},
      {"RNN", "twwwtt", "activations direction hidden_size layout",
       [](Call& c) { return run_directions(c, 1, {"Tanh"}, run_plain); }},
      {"GRU", "twwwtt", "activations direction hidden_size layout linear_before_reset",
       [](Call& c) { return run_directions(c, 3, {"Sigmoid", "Tanh"}, run_gru); }},
      {"LSTM", "twwwtttw", "activations direction hidden_size input_forget layout",
       [](Call& c) { return run_directions(c, 4, {"Sigmoid", "Tanh", "Tanh"}, run_lstm); }},
  };
}

}  // namespace wick::onnx
