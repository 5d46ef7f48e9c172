// A layer multiplies all its inputs at once. Each step then takes one product with the state, and one
// formula.
#include <algorithm>

#include <wick/core/autocast.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/device_check.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/lstm_steps.h>
#include <wick/core/ops/recurrent.h>
#include <wick/kernels/runtime/check.h>

namespace wick::nn {
namespace {

/// One direction of one layer.
struct CellWeights {
  Tensor input, hidden, input_bias, hidden_bias;
};

// A cell gets its step's share of the inputs' product, and returns the next states. Where `active` is defined
// and false, a sequence keeps those that it has.

Tensors lstm_cell(const Tensor& projected, const CellWeights& weights, const Tensors& states,
                  const Tensor& active) {
  const auto cell = [](Input i, Input f, Input g, Input o, Input c, Input h, Input is_active) {
    const Element next = sigmoid(f) * c + sigmoid(i) * tanh(g);
    return std::vector{where(is_active, sigmoid(o) * tanh(next), h), where(is_active, next, c)};
  };
  const Tensors gates = (projected + linear(states[0], weights.hidden)).chunk(4, 1);
  return formula("lstm_cell", cell)
      .results({gates[0], gates[1], gates[2], gates[3], states[1], active.defined() ? Operand(states[0]) : 0,
                active.defined() ? Operand(active) : 1});
}

Tensors gru_cell(const Tensor& projected, const CellWeights& weights, const Tensors& states,
                 const Tensor& active) {
  const auto cell = [](Input xr, Input xz, Input xn, Input hr, Input hz, Input hn, Input h, Input is_active) {
    const Element candidate = tanh(xn + sigmoid(xr + hr) * hn);
    return where(is_active, candidate + sigmoid(xz + hz) * (h - candidate), h);
  };
  const Tensors x = projected.chunk(3, 1);
  const Tensors h = linear(states[0], weights.hidden, weights.hidden_bias).chunk(3, 1);
  return {formula("gru_cell", cell)(x[0], x[1], x[2], h[0], h[1], h[2], states[0],
                                    active.defined() ? Operand(active) : 1)};
}

/// Goes through the inputs' products, [L, N, gates × hidden], and leaves the final states in place of the
/// initial ones.
Tensor run_cells(const Tensor& projected, const CellWeights& weights, Tensors& states, const Tensor& within,
                 bool reverse) {
  Tensors steps = projected.flatten(0, 1).split(Shape(projected.size(0), projected.size(1)));
  const Tensors active = within.defined() ? within.unbind() : Tensors(steps.size());
  for (size_t count = 0; count < steps.size(); ++count) {
    const size_t step = reverse ? steps.size() - 1 - count : count;
    states = (states.size() == 2 ? lstm_cell : gru_cell)(steps[step], weights, states, active[step]);
    steps[step] = states[0];
  }
  return cat(steps).view({projected.size(0), projected.size(1), weights.hidden.size(1)});
}

Tensors lstm_of_cells(const Tensors& inputs, bool reverse) {
  Tensors states{inputs[2], inputs[3]};
  const Tensor outputs = run_cells(inputs[0], {.hidden = inputs[1]}, states, inputs[4], reverse);
  return {outputs, states[1]};
}

/// The same for sequences [L, N, features].
Tensor run_direction(const Tensor& x, const CellWeights& weights, Tensors& states, const Tensor& within,
                     bool reverse) {
  const bool is_lstm = states.size() == 2;
  Tensor bias = weights.input_bias;
  if (is_lstm && bias.defined()) bias = bias + weights.hidden_bias;
  const Tensor projected = linear(x, weights.input, bias);
  const auto is_plain = [&](const Tensor& each) {
    return each.dtype() == DType::float32 && each.device() == x.device();
  };
  if (!is_lstm || !std::ranges::all_of(Tensors{projected, weights.hidden, states[0], states[1]}, is_plain) ||
      weights.hidden.shape() != Shape{projected.size(2), states[0].size(1)})
    return run_cells(projected, weights, states, within, reverse);
  const Tensors results =
      issue(LstmSteps{reverse, lstm_of_cells}, {projected, weights.hidden, states[0], states[1], within});
  states = {results[0][reverse ? 0 : -1], results[1]};
  return results[0];
}

/// That function in float32 as one step of a graph, whose sequences may then have any length. The inputs are
/// the sequences, the mask, the four weights and the states. The results are the outputs and the states.
struct RecurrentDirection {
  static constexpr int kStates = 6;
  const char* name;
  bool reverse;

  void list(Attributes& attributes) const { attributes("reverse", reverse); }
  static Tensors describe(const Tensors& inputs) {
    const Tensor& x = inputs[0];
    Tensors results{planned({x.size(0), x.size(1), inputs[kStates].size(1)}, {.device = x.device()})};
    for (size_t i = kStates; i < inputs.size(); ++i)
      results.push_back(planned(inputs[i].shape(), {.device = x.device()}));
    return results;
  }
  Tensors spell_out(const Tensors& inputs) const {
    Tensors states(inputs.begin() + kStates, inputs.end());
    const Tensor outputs =
        run_direction(inputs[0], {inputs[2], inputs[3], inputs[4], inputs[5]}, states, inputs[1], reverse);
    states.insert(states.begin(), outputs);
    return states;
  }
};

Tensor issue_direction(const Tensor& x, const CellWeights& weights, Tensors& states, const Tensor& within,
                       bool reverse) {
  const int64_t hidden = states[0].size(1);
  const int64_t rows = (2 + std::ssize(states)) * hidden;
  const auto is_plain = [&](const Tensor& each, const Shape& shape) {
    return !each.defined() ||
           (each.dtype() == DType::float32 && each.device() == x.device() && each.shape() == shape);
  };
  if (autocast_dtype() != DType::float32 || x.dtype() != DType::float32 ||
      !is_plain(weights.input, {rows, x.size(2)}) || !is_plain(weights.hidden, {rows, hidden}) ||
      !is_plain(weights.input_bias, {rows}) || !is_plain(weights.hidden_bias, {rows}) ||
      !std::ranges::all_of(states, [&](const Tensor& state) { return is_plain(state, state.shape()); }))
    return run_direction(x, weights, states, within, reverse);
  Tensors inputs{x, within, weights.input, weights.hidden, weights.input_bias, weights.hidden_bias};
  inputs.insert(inputs.end(), states.begin(), states.end());
  const Tensors results =
      issue(RecurrentDirection{states.size() == 2 ? "lstm_layer" : "gru_layer", reverse}, std::move(inputs));
  states.assign(results.begin() + 1, results.end());
  return results[0];
}

/// Whether each step of each sequence counts, as [L, N, 1].
Tensor steps_within(const char* name, const Tensor& lengths, const Tensor& x) {
  check(lengths.dtype() == DType::int64 && lengths.shape() == Shape{x.size(1)},
        "{}: the lengths must be int64 [{}], one for each sequence, but are {} {}", name, x.size(1),
        lengths.dtype(), lengths.shape());
  const Tensor given = lengths.to(x.device());
  const Tensor checked =
      call(CheckedOnDevice{"lengths", Fault::bad_length}, given, given.ne(given.clamp(0, x.size(0))));
  return Tensor::arange(x.size(0), given.options()).view({-1, 1, 1}).lt(checked.unsqueeze(1));
}

/// Returns the final states, of which an LSTM has two and a GRU one, and then the outputs.
Tensors run_layers(const char* name, const Tensor& input, const Tensors& weights,
                   const RecurrentOptions& options, Tensors initial, const Tensor& lengths) {
  const int directions = options.bidirectional ? 2 : 1;
  const int64_t cells = int64_t{options.num_layers} * directions;
  const int per_cell = options.bias ? 4 : 2;
  check(cells > 0 && std::ssize(weights) == cells * per_cell,
        "{}: these options need {} weights, but there are {}", name, cells * per_cell, weights.size());
  check_probability(options.dropout);
  product_dtype(name, input, weights[0]);
  const int64_t hidden = weights[1].size(-1);
  check(weights[1].size(0) == (2 + std::ssize(initial)) * hidden, "{}: the weight {} isn't one for {} gates",
        name, weights[1].shape(), 2 + initial.size());
  const bool has_batch = input.dim() == 3;
  const bool transposes = has_batch && options.batch_first;
  check((has_batch || input.dim() == 2) && input.size(-1) == weights[0].size(-1) &&
            input.size(transposes ? 1 : 0) > 0,
        "{}: the input must be [{}, {}] with at least one step, but is {}", name,
        options.batch_first ? "batch, steps" : "steps, batch", weights[0].size(-1), input.shape());
  Tensor x = has_batch ? input.transpose(0, transposes ? 1 : 0) : input.unsqueeze(1);

  const Shape state_shape = has_batch ? Shape{cells, x.size(1), hidden} : Shape{cells, hidden};
  std::vector<Tensors> by_cell;
  for (Tensor& state : initial) {
    if (!state.defined()) state = Tensor::zeros(state_shape, {x.dtype(), x.device()});
    check(state.shape() == state_shape, "{}: the input {} needs initial states {}, but one is {}", name,
          input.shape(), state_shape, state.shape());
    by_cell.push_back(autocast_to_float(has_batch ? state : state.unsqueeze(1)).unbind());
  }
  const Tensor within = lengths.defined() ? steps_within(name, lengths, x) : Tensor();

  if (within.defined()) x = where(within, x, 0);  // A NaN in the padding would reach the gradients.

  for (int64_t cell = 0; cell < cells;) {
    // Dropout counts its draws by the first dimension, which must be the batch.
    if (cell > 0 && options.dropout > 0) x = dropout(x.transpose(0, 1), options.dropout).transpose(0, 1);
    x = x.contiguous();
    Tensors outputs;
    for (int direction = 0; direction < directions; ++direction, ++cell) {
      const Tensor* own = &weights[cell * per_cell];
      Tensors states;
      for (const Tensors& each : by_cell) states.push_back(each[cell]);
      outputs.push_back(issue_direction(
          x, {own[0], own[1], options.bias ? own[2] : Tensor(), options.bias ? own[3] : Tensor()}, states,
          within, direction == 1));
      for (size_t i = 0; i < states.size(); ++i) by_cell[i][cell] = states[i];
    }
    x = directions == 1 ? outputs[0] : cat(outputs, 2);
  }
  if (within.defined()) x = where(within, x, 0);

  Tensors results;
  for (const Tensors& each : by_cell) results.push_back(cat(each).view(state_shape));
  results.push_back(has_batch ? x.transpose(0, transposes ? 1 : 0) : x.squeeze(1));
  return results;
}

}  // namespace

std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor& input, const std::vector<Tensor>& weights,
                                        const RecurrentOptions& options, const RecurrentInputs& more) {
  const Tensors results = run_layers("lstm", input, weights, options, {more.h, more.c}, more.lengths);
  return {results[2], results[0], results[1]};
}

std::tuple<Tensor, Tensor> gru(const Tensor& input, const std::vector<Tensor>& weights,
                               const RecurrentOptions& options, const RecurrentInputs& more) {
  check(!more.c.defined(), "gru: there is no state c, which only an LSTM has");
  const Tensors results = run_layers("gru", input, weights, options, {more.h}, more.lengths);
  return {results[1], results[0]};
}

}  // namespace wick::nn
