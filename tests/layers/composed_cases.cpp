// The operations that are composed of others: volumes, products, indices, sampling and recurrent networks.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include <wick/core/ops/recurrent.h>
#include <wick/layers/resize.h>
#include <wick/tests/layers/cases.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/patterns.h>

namespace wick::test {
namespace {

using enum Memory;

/// Along each of the last axes: a window's size, stride, padding before the input and dilation, and the
/// output's size.
struct Sliding {
  Shape window, stride, padding, dilation, output;

  Shape result(const Shape& input_shape, int64_t channels) const {
    Shape shape{input_shape[0], channels};
    shape.insert(shape.end(), output.begin(), output.end());
    return shape;
  }

  /// Visits the taps of an output that lie in the input, each with its place there.
  void each_tap(const Shape& sizes, const Shape& at,
                const std::function<void(const Shape&, Shape)>& visit) const {
    for_each_index(window, [&](const Shape& tap) {
      Shape place = at;
      for (size_t i = 0; i < tap.size(); ++i) {
        place[i + 2] = at[i + 2] * stride[i] - padding[i] + tap[i] * dilation[i];
        if (place[i + 2] < 0 || place[i + 2] >= sizes[i + 2]) return;
      }
      visit(tap, place);
    });
  }
};

Case convolved(const std::string& pytorch, const Input& values, int64_t outputs, int64_t groups,
               const Sliding& sliding, const std::function<Tensor(Tensors&)>& run) {
  const int64_t per_group = values.shape[1] / groups;
  Shape filters{outputs, per_group};
  filters.insert(filters.end(), sliding.window.begin(), sliding.window.end());
  const auto reference = [=](Arrays& x) {
    return Array(sliding.result(x[0].shape, outputs), [&](const Shape& at) {
      Real sum = x[2].values[at[1]];
      sliding.each_tap(x[0].shape, at, [&](Shape tap, const Shape& place) {
        tap.insert(tap.begin(), {at[1], 0});
        for (int64_t c = 0; c < per_group; ++c)
          sum += x[0][with(place, 1, at[1] / (outputs / groups) * per_group + c)] * x[1][with(tap, 1, c)];
      });
      return sum;
    });
  };
  return {.pytorch = pytorch,
          .inputs = {values, input(filters), input({outputs})},
          .run = run,
          .reference = reference,
          .autocast = true,
          .roundings = 64,
          .narrowings = 4};
}

std::vector<Case> convolutions_of_any_rank() {
  constexpr int same = nn::kSame;
  std::vector<Case> cases{
      convolved(
          "F.conv3d(*x, (2, 1, 2), (1, 0, 1), (1, 2, 1), 2)", input({2, 4, 4, 3, 3}), 6, 2,
          {{3, 2, 2}, {2, 1, 2}, {1, 0, 1}, {1, 2, 1}, {2, 1, 2}},
          [](Tensors& x) { return nn::conv3d(x[0], x[1], x[2], {{2, 1, 2}, {1, 0, 1}, {1, 2, 1}, 2}); }),
      convolved("F.conv3d(*x)", input({0, 2, 2, 2, 2}), 3, 1,
                {{1, 1, 1}, {1, 1, 1}, {0, 0, 0}, {1, 1, 1}, {2, 2, 2}},
                [](Tensors& x) { return nn::conv3d(x[0], x[1], x[2]); }),
      convolved("F.conv3d(*x, padding='same')", input({1, 2, 3, 2, 3}, transposed), 3, 1,
                {{2, 3, 4}, {1, 1, 1}, {0, 1, 1}, {1, 1, 1}, {3, 2, 3}},
                [](Tensors& x) { return nn::conv3d(x[0], x[1], x[2], {.padding = same}); }),
      convolved(
          "F.conv2d(*x, padding='same', dilation=(3, 2))", input({2, 2, 4, 3}), 3, 1,
          {{2, 3}, {1, 1}, {1, 2}, {3, 2}, {4, 3}},
          [](Tensors& x) { return nn::conv2d(x[0], x[1], x[2], {.padding = same, .dilation = {3, 2}}); }),
      convolved("F.conv1d(*x, padding='same')", input({2, 2, 5}), 3, 1, {{4}, {1}, {1}, {1}, {5}},
                [](Tensors& x) { return nn::conv1d(x[0], x[1], x[2], {.padding = same}); })};
  for (int round = 0; round < sweep_rounds(2); ++round) {
    Dice dice(round);
    const int groups = dice.between(1, 2);
    Shape shape{dice.between(1, 2), int64_t{groups} * dice.between(1, 3)};
    Sliding s;
    for (int axis = 0; axis < 3; ++axis) {
      for (Shape* each : {&s.window, &s.stride, &s.dilation, &s.output}) each->push_back(dice.between(1, 2));
      s.padding.push_back(dice.between(0, 1) * (s.window[axis] - 1) * (s.dilation[axis] - 1));
      shape.push_back((s.output[axis] - 1) * s.stride[axis] + (s.window[axis] - 1) * s.dilation[axis] + 1 -
                      2 * s.padding[axis]);
    }
    const auto size = [](const Shape& n) {
      return nn::Size3(static_cast<int>(n[0]), static_cast<int>(n[1]), static_cast<int>(n[2]));
    };
    const nn::Conv3dOptions options{size(s.stride), size(s.padding), size(s.dilation), groups};
    cases.push_back(convolved(fmt::format("conv3d, round {}", round), input(shape), 2L * groups, groups, s,
                              [=](Tensors& x) { return nn::conv3d(x[0], x[1], x[2], options); }));
    cases.back().in_pytorch = false;
  }
  return cases;
}

/// Averages leave the padding out.
Case pooled(const std::string& pytorch, const Input& values, const Sliding& sliding,
            const std::function<Tensor(Tensors&)>& run) {
  return {pytorch, {values}, run, [=](Arrays& x) {
            return Array(sliding.result(x[0].shape, x[0].shape[1]), [&](const Shape& at) {
              Reals taps;
              sliding.each_tap(x[0].shape, at,
                               [&](const Shape&, const Shape& place) { taps.push_back(x[0][place]); });
              return pytorch.starts_with("F.max") ? taps[first_maximum(taps)] : mean_of(taps);
            });
          }};
}

std::vector<Case> pools_of_any_rank() {
  const Input sequences = input({2, 3, 6});
  const Input volumes = input({2, 3, 4, 3, 5});
  const Sliding line{{3}, {2}, {1}, {1}, {4}};
  const Sliding box{{3, 2, 2}, {2, 1, 2}, {1, 0, 1}, {1, 1, 1}, {2, 2, 3}};
  const nn::Pool1dOptions along{.stride = 2, .padding = 1, .ceil_mode = true, .count_include_pad = false};
  const nn::Pool3dOptions through{
      .stride = nn::Size3(2, 1, 2), .padding = {1, 0, 1}, .count_include_pad = false};
  return composed({
      pooled("F.max_pool1d(x[0], 3, 2, 1, ceil_mode=True)", sequences, line,
             [=](Tensors& x) { return nn::max_pool1d(x[0], 3, along); }),
      pooled("F.avg_pool1d(x[0], 3, 2, 1, True, False)", sequences, line,
             [=](Tensors& x) { return nn::avg_pool1d(x[0], 3, along); }),
      pooled("F.adaptive_avg_pool1d(x[0], 2)", sequences, {{3}, {3}, {0}, {1}, {2}},
             [](Tensors& x) { return nn::adaptive_avg_pool1d(x[0], 2); }),
      pooled("F.max_pool3d(x[0], (3, 2, 2), (2, 1, 2), (1, 0, 1))", volumes, box,
             [=](Tensors& x) { return nn::max_pool3d(x[0], {3, 2, 2}, through); }),
      pooled("F.avg_pool3d(x[0], (3, 2, 2), (2, 1, 2), (1, 0, 1), False, False)", volumes, box,
             [=](Tensors& x) { return nn::avg_pool3d(x[0], {3, 2, 2}, through); }),
      pooled("F.adaptive_avg_pool3d(x[0], (2, 2, 1))", volumes,
             {{2, 2, 5}, {2, 1, 1}, {0, 0, 0}, {1, 1, 1}, {2, 2, 1}},
             [](Tensors& x) { return nn::adaptive_avg_pool3d(x[0], {2, 2, 1}); }),
  });
}

std::vector<Case> products_of_elements() {
  const auto running = [](Reals line) {
    std::partial_sum(line.begin(), line.end(), line.begin(), std::multiplies());
    return line;
  };
  std::vector<Case> cases;
  // The second has lines with one zero, with two, and with none.
  for (const Input& values : {input({2, 19, 2}, transposed).between(0.75, 1.25),
                              input({3, 5}).starting_with({1, 0, 2, 3, -1, 2, 0, 1, 0, 3})}) {
    cases.push_back({"x[0].prod(1, True)",
                     {values},
                     [](Tensors& x) { return x[0].prod(1, true); },
                     [=](Arrays& x) {
                       return fold_lines(x[0], 1, [=](const Reals& line) { return running(line).back(); });
                     }});
    cases.push_back({"x[0].cumprod(1)",
                     {values},
                     [](Tensors& x) { return x[0].cumprod(1); },
                     [=](Arrays& x) { return map_lines(x[0], 1, x[0].shape[1], running); }});
  }
  cases.push_back({"torch.einsum('...qd,...kd->k...q', *x)",
                   {input({2, 3, 4}), input({2, 5, 4}, transposed)},
                   [](Tensors& x) { return einsum("...qd,...kd->k...q", x); },
                   [](Arrays& x) {
                     Array y({5, 2, 3});
                     for_each_index({5, 2, 3, 4}, [&](const Shape& i) {
                       y[{i[0], i[1], i[2]}] += x[0][{i[1], i[2], i[3]}] * x[1][{i[1], i[0], i[3]}];
                     });
                     return y;
                   }});
  cases.push_back({"torch.einsum('iji,jk,k', *x)",
                   {input({3, 2, 3}), input({2, 4}), input({1})},
                   [](Tensors& x) { return einsum("iji,jk,k", x); },
                   [](Arrays& x) {
                     Array y(Shape{});
                     for_each_index({3, 2, 4}, [&](const Shape& i) {
                       y.values[0] += x[0][{i[0], i[1], i[0]}] * x[1][{i[1], i[2]}] * x[2].values[0];
                     });
                     return y;
                   }});
  return composed(cases);
}

std::vector<Case> chosen_elements() {
  // The rows are negative, and both they and the columns repeat.
  const std::vector inputs{input({3, 2, 4}, transposed), indices({5, 1}, 3).between(-3, 0), indices({8}, 4),
                           input({5, 8, 2})};
  const auto place = [](Arrays& x, const Shape& at) {
    return Shape{whole(x[1].values[at[0]]) + 3, at[2], whole(x[2].values[at[1]])};
  };
  const auto put = [=](bool accumulate) {
    return [=](Arrays& x) {
      Array y = x[0];
      for_each_index(x[3].shape, [&](const Shape& at) {
        y[place(x, at)] = x[3][at] + (accumulate ? y[place(x, at)] : 0);
      });
      return y;
    };
  };
  const auto scattered = [](Arrays& x) {
    Array y = x[0];
    for_each_index(x[1].shape, [&](const Shape& at) { y[with(at, 1, whole(x[1][at]))] = x[2][at]; });
    return y;
  };
  const auto run_scatter = [](Tensors& x) { return x[0].scatter(1, x[1], x[2]); };
  // PyTorch also gives a gradient to values that are overwritten, so those that it sees are constants.
  return composed({
      {"x[0][x[1], :, x[2]]",
       {inputs[0], inputs[1], inputs[2]},
       [](Tensors& x) { return x[0].index({x[1], {}, x[2]}); },
       [=](Arrays& x) { return Array({5, 8, 2}, [&](const Shape& at) { return x[0][place(x, at)]; }); },
       same_dtype,
       true},
      {"torch.ops.aten.index_put(x[0], [x[1], None, x[2]], x[3], True)", inputs,
       [](Tensors& x) { return x[0].index_put({x[1], {}, x[2]}, x[3], true); }, put(true), same_dtype, true},
      {"torch.ops.aten.index_put(x[0], [x[1], None, x[2]], x[3])",
       {inputs[0], inputs[1], inputs[2], inputs[3].constant()},
       [](Tensors& x) { return x[0].index_put({x[1], {}, x[2]}, x[3]); },
       put(false),
       same_dtype,
       true},
      {"x[0].scatter(1, x[1], x[2])",
       {input({3, 30}), indices({2, 40}, 30), input({3, 41}).constant()},
       run_scatter,
       scattered,
       same_dtype,
       true},
      {.pytorch = "scatter, whose last values alone get gradients",
       .inputs = {input({2, 5}), indices({2, 6}, 5), input({2, 6})},
       .run = run_scatter,
       .reference = scattered,
       .in_pytorch = false},
      {"x[0].scatter(1, x[1], 3)",
       {input({3, 5}), indices({3, 2}, 5)},
       [](Tensors& x) { return x[0].scatter(1, x[1], 3); },
       [=](Arrays& x) {
         Arrays all{x[0], x[1], Array(Shape{}, [](const Shape&) { return 3; })};
         return scattered(all);
       }},
  });
}

/// What a pixel at a distance from a point adds to it.
double cubic_weight(double offset) {
  const double d = std::abs(offset);
  if (d <= 1) return (1.25 * d - 2.25) * d * d + 1;
  return d < 2 ? ((3.75 - 0.75 * d) * d - 6) * d + 3 : 0;
}

Case sampled(int64_t channels, const nn::GridSampleOptions& options) {
  constexpr std::array modes{"nearest", "bilinear", "bicubic"};
  constexpr std::array paddings{"zeros", "border", "reflection"};
  const auto [mode, padding, aligned] = options;
  const auto weight = [options](Real x, double pixel, double size) -> Real {
    const double edge = options.align_corners ? 0 : 0.5;
    while (options.padding_mode == nn::GridPadding::reflection && std::abs(x.value()) > 1)
      x = (x.value() > 0 ? 2 : -2) - x;
    x = (x + 1) / 2 * (size - 1 + 2 * edge) - edge;
    if (options.padding_mode != nn::GridPadding::zeros && (x.value() <= 0 || x.value() >= size - 1))
      x = x.value() <= 0 ? 0 : size - 1;
    if (options.mode == nn::Interpolation::nearest) return std::nearbyint(x.value()) == pixel ? 1 : 0;
    // At a whole number, the slope is that towards the next pixel.
    const double before = std::floor(x.value());
    return pixel == before ? 1 - (x - before) : (pixel == before + 1 ? x - before : 0);
  };
  return {fmt::format("F.grid_sample(*x, '{}', '{}', bool({:d}))", modes.at(static_cast<size_t>(mode)),
                      paddings.at(static_cast<size_t>(padding)), aligned),
          {input({2, channels, 3, 4}), input({2, 2, 3, 2}).between(-1.5, 1.5)},
          [=](Tensors& x) { return nn::grid_sample(x[0], x[1], options); },
          [=](Arrays& x) {
            return Array({2, channels, 2, 3}, [&](const Shape& at) {
              Real sum;
              for_each_index({3, 4}, [&](const Shape& pixel) {
                sum += x[0](at[0], at[1], pixel[0], pixel[1]) *
                       weight(x[1](at[0], at[2], at[3], 1), static_cast<double>(pixel[0]), 3) *
                       weight(x[1](at[0], at[2], at[3], 0), static_cast<double>(pixel[1]), 4);
              });
              return sum;
            });
          }};
}

std::vector<Case> samplings() {
  using enum nn::Interpolation;
  using enum nn::GridPadding;
  const auto enlarged = [](Arrays& x) {
    Array y = x[0];
    for (const int dim : {2, 3}) {
      y = map_lines(y, dim, 2 * y.shape[dim], [](const Reals& line) {
        Reals longer(2 * line.size());
        for_each_index({std::ssize(longer), std::ssize(line) + 4}, [&](const Shape& i) {
          longer[i[0]] += line[std::clamp<int64_t>(i[1] - 2, 0, std::ssize(line) - 1)] *
                          cubic_weight(static_cast<double>(i[0] - 2 * i[1]) / 2 + 1.75);
        });
        return longer;
      });
    }
    return y;
  };
  return composed({sampled(2, {bilinear, zeros, false}),
                   sampled(16, {bilinear, border, true}),
                   sampled(2, {bilinear, reflection, false}),
                   sampled(2, {nearest, zeros, true}),
                   {"F.interpolate(x[0], scale_factor=2, mode='bicubic')",
                    {input({1, 2, 3, 4})},
                    [](Tensors& x) { return nn::interpolate(x[0], {.scale_factor = 2, .mode = bicubic}); },
                    enlarged}});
}

/// One step of one sequence. `w` points to the direction's four weights.
void recur(bool is_lstm, Array* w, const Reals& x, Reals& h, Reals& c) {
  const auto hidden = std::ssize(h);
  const Reals before = h;
  for (int64_t unit = 0; unit < hidden; ++unit) {
    const auto part = [&](int side, int gate) {
      Real sum = w[2 + side].values[gate * hidden + unit];
      for (int64_t i = 0; const Real& value : side == 0 ? x : before)
        sum += w[side][{gate * hidden + unit, i++}] * value;
      return sum;
    };
    const auto gate = [&](int number) {
      return activate(Activation::sigmoid, part(0, number) + part(1, number));
    };
    if (is_lstm) {
      c[unit] = gate(1) * c[unit] + gate(0) * activate(Activation::tanh, part(0, 2) + part(1, 2));
      h[unit] = gate(3) * activate(Activation::tanh, c[unit]);
    } else {
      h[unit] = (1 - gate(1)) * activate(Activation::tanh, part(0, 2) + gate(0) * part(1, 2)) +
                gate(1) * before[unit];
    }
  }
}

/// A layer of two directions on sequences of uneven length. Its result is the outputs, and then the final
/// states. The inputs are the sequences, their lengths, h, the weights, and for an LSTM c.
Case recurrence(bool is_lstm) {
  const int64_t rows = is_lstm ? 8 : 6;
  std::vector inputs{input({4, 3, 3}), indices({3}, 4).between(1, 5), input({2, 3, 2})};
  for (int direction = 0; direction < 2; ++direction) {
    for (const Shape& shape : {Shape{rows, 3}, Shape{rows, 2}, Shape{rows}, Shape{rows}})
      inputs.push_back(input(shape).between(-0.5, 0.5));
  }
  if (is_lstm) inputs.push_back(inputs[2]);
  const auto run = [=](Tensors& x) {
    const Tensors weights(x.begin() + 3, x.begin() + 11);
    const auto joined = [](const auto&... results) { return cat({results.flatten()...}); };
    return is_lstm ? std::apply(joined, nn::lstm(x[0], weights, {.bidirectional = true}, {x[2], x[11], x[1]}))
                   : std::apply(joined, nn::gru(x[0], weights, {.bidirectional = true}, {x[2], {}, x[1]}));
  };
  const auto reference = [=](Arrays& x) {
    Array y(Shape{is_lstm ? 72 : 60});
    for_each_index({2, 3}, [&](const Shape& at) {
      const auto [reverse, n] = std::pair(at[0], at[1]);
      const int64_t state = (reverse * 3 + n) * 2;
      const auto stretch = [](Array& array, int64_t first, int64_t count) {
        return Reals(array.values.begin() + first, array.values.begin() + first + count);
      };
      Reals h = stretch(x[2], state, 2);
      Reals c = is_lstm ? stretch(x[11], state, 2) : Reals();
      for (int64_t count = 0, length = whole(x[1].values[n]); count < length; ++count) {
        const int64_t row = (reverse != 0 ? length - 1 - count : count) * 3 + n;
        recur(is_lstm, &x[3 + 4 * reverse], stretch(x[0], row * 3, 3), h, c);
        std::ranges::copy(h, y.values.begin() + row * 4 + reverse * 2);
      }
      std::ranges::copy(h, y.values.begin() + 48 + state);
      if (is_lstm) std::ranges::copy(c, y.values.begin() + 60 + state);
    });
    return y;
  };
  return {is_lstm ? "recurrence(torch.nn.LSTM, x, (x[2], x[11]))" : "recurrence(torch.nn.GRU, x, x[2])",
          inputs, run, reference};
}

}  // namespace

std::vector<Operation> composed_operations() {
  return {{"convolutions of any rank", convolutions_of_any_rank()},
          {"pools of any rank", pools_of_any_rank()},
          {"products of elements", products_of_elements()},
          {"chosen elements", chosen_elements()},
          {"samplings", samplings()},
          {"recurrences", composed({recurrence(true), recurrence(false)})}};
}

}  // namespace wick::test
