// Transposed convolutions, the norms of one sample, resizing and attention.
#include <fmt/core.h>

#include <algorithm>

#include <wick/layers/attention.h>
#include <wick/layers/resize.h>
#include <wick/tests/layers/cases.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/patterns.h>

namespace wick::test {
namespace {

using enum Memory;

Case transposed_conv(const Input& images, int64_t outputs, nn::Size2 kernel,
                     const nn::ConvTransposeOptions& o) {
  const int64_t per_group = outputs / o.groups;
  const auto extent = [&](int dim, int nn::Size2::* axis) {
    return (images.shape[dim] - 1) * o.stride.*axis - 2L * o.padding.*axis +
           (kernel.*axis - 1L) * o.dilation.*axis + o.output_padding.*axis + 1;
  };
  const Shape shape{images.shape[0], outputs, extent(2, &nn::Size2::height), extent(3, &nn::Size2::width)};
  const auto reference = [=](Arrays& x) {
    Array y(shape, [&](auto& at) { return x[2].values[at[1]]; });
    for_each_index(x[0].shape, [&](const Shape& at) {
      for_each_index({per_group, kernel.height, kernel.width}, [&](const Shape& tap) {
        const int64_t row = at[2] * o.stride.height - o.padding.height + tap[1] * o.dilation.height;
        const int64_t column = at[3] * o.stride.width - o.padding.width + tap[2] * o.dilation.width;
        if (row < 0 || row >= shape[2] || column < 0 || column >= shape[3]) return;
        y(at[0], at[1] / (x[0].shape[1] / o.groups) * per_group + tap[0], row, column) +=
            x[0][at] * x[1](at[1], tap[0], tap[1], tap[2]);
      });
    });
    return y;
  };
  return {
      .pytorch = fmt::format("F.conv_transpose2d(*x, {}, {}, {}, {}, {})", python(o.stride),
                             python(o.padding), python(o.output_padding), o.groups, python(o.dilation)),
      .inputs = {images, input({images.shape[1], per_group, kernel.height, kernel.width}), input({outputs})},
      .run = [=](Tensors& x) { return nn::conv_transpose2d(x[0], x[1], x[2], o); },
      .reference = reference,
      .autocast = true,
      .channels_last = true,
      .roundings = 64,
      .narrowings = 2};
}

/// Normalizes each of the `sets` equal stretches of the input's values. `channel(i)` picks value i's weight
/// and bias.
Array normalized_sets(Arrays& x, int64_t sets, const std::function<int64_t(int64_t)>& channel) {
  Array flat = x[0].reshaped({sets, std::ssize(x[0].values) / std::max<int64_t>(sets, 1)});
  Array y = map_lines(flat, 1, flat.shape[1], [](Reals line) {
    const Real mean = mean_of(line);
    const Real deviation = sqrt(variance_of(line) + 0.25);
    for (Real& value : line) value = (value - mean) / deviation;
    return line;
  });
  for (int64_t i = 0; x[1].present && i < std::ssize(y.values); ++i)
    y.values[i] = y.values[i] * x[1].values[channel(i)] + x[2].values[channel(i)];
  return y.reshaped(x[0].shape);
}

Case group_norm(const Input& values, int groups, bool affine = true) {
  const int64_t channels = values.shape[1];
  const int64_t pixels = element_count({values.shape.begin() + 2, values.shape.end()});
  const Input each = affine ? input({channels}).as(DType::float32) : Input{};
  return {.pytorch = fmt::format("F.group_norm(x[0], {}, x[1], x[2], 0.25)", groups),
          .inputs = {values, each, each},
          .run = [=](Tensors& x) { return nn::group_norm(x[0], groups, x[1], x[2], 0.25); },
          .reference =
              [=](Arrays& x) {
                return normalized_sets(x, values.shape[0] * groups,
                                       [=](int64_t i) { return i / pixels % channels; });
              },
          .channels_last = true,
          .roundings = 16};
}

Case layer_norm(const Input& values, int dims) {
  const Shape sizes(values.shape.end() - dims, values.shape.end());
  const int64_t count = element_count(sizes);
  const Input each = input(sizes).as(DType::float32);
  return {.pytorch = fmt::format("F.layer_norm(x[0], {}, x[1], x[2], 0.25)", python_list(sizes)),
          .inputs = {values, each, each},
          .run = [=](Tensors& x) { return nn::layer_norm(x[0], sizes, x[1], x[2], 0.25); },
          .reference =
              [=](Arrays& x) {
                return normalized_sets(x, element_count(values.shape) / count,
                                       [=](int64_t i) { return i % count; });
              },
          .roundings = 16};
}

std::vector<Case> random_samples() {
  std::vector<Case> cases;
  for (int round = 0; round < sweep_rounds(10); ++round) {
    Dice dice(round);
    const int groups = dice.between(1, 3);
    const Input images = input(
        {dice.between(1, 2), int64_t{groups} * dice.among({1, 3, 8}), dice.between(2, 9), dice.between(2, 9)},
        dice.among({contiguous, channels_last, unaligned}));
    const auto both = [&](int low, int high) {
      return nn::Size2{dice.between(low, high), dice.between(low, high)};
    };
    nn::ConvTransposeOptions options{both(1, 3), both(0, 1), 0, both(1, 2), groups};
    options.output_padding.width =
        dice.between(0, std::max(options.stride.width, options.dilation.width) - 1);
    const int64_t outputs = int64_t{groups} * dice.among({1, 2, 4});
    cases.push_back(transposed_conv(images, outputs, both(2, 4), options));
    cases.push_back(group_norm(images, groups));
    cases.push_back(layer_norm(images, dice.between(1, 3)));
  }
  for (Case& each : cases) each.in_pytorch = false;
  return cases;
}

/// Maps each image's rows, and then its columns.
Array map_both_axes(Array& x, nn::Size2 size,
                    const std::function<Real(const Reals& line, int64_t place, int64_t length)>& element) {
  const auto along = [&](Array& from, int dim, int64_t length) {
    return map_lines(from, dim, length, [&](const Reals& line) {
      return Array({length}, [&](auto& at) { return element(line, at[0], length); }).values;
    });
  };
  Array rows = along(x, 3, size.width);
  return along(rows, 2, size.height);
}

Real linear_at(const Reals& line, int64_t place, int64_t length) {
  const auto size = static_cast<double>(line.size());
  const double source = std::clamp(
      (static_cast<double>(place) + 0.5) * size / static_cast<double>(length) - 0.5, 0.0, size - 1);
  const double share = source - std::floor(source);
  return line[static_cast<size_t>(source)] * (1 - share) +
         line[static_cast<size_t>(std::ceil(source))] * share;
}

/// The part of a line under a window of 3 with a stride of 2 and a padding of 1.
Reals under_window(const Reals& line, int64_t place) {
  return {line.begin() + std::max<int64_t>(2 * place - 1, 0),
          line.begin() + std::min(2 * place + 2, std::ssize(line))};
}

std::vector<Case> resizings() {
  using nn::PadMode;
  const Input images = input({2, 8, 4, 6}, channels_last);
  return composed({
      {"F.pad(x[0], [2, -1, 2, -1], value=3)",
       {images},
       [](Tensors& x) { return nn::pad(x[0], {2, -1, 2, -1}, {.value = 3}); },
       [](Arrays& x) {
         return map_both_axes(x[0], {5, 7}, [](auto& line, auto i, auto) { return i < 2 ? 3 : line[i - 2]; });
       }},
      {"F.pad(x[0], [2, 1, 2, 1], 'reflect')",
       {images},
       [](Tensors& x) { return nn::pad(x[0], {2, 1, 2, 1}, {PadMode::reflect}); },
       [](Arrays& x) {
         return map_both_axes(x[0], {7, 9}, [](auto& line, auto i, auto n) {
           return line[i == n - 1 ? n - 5 : std::abs(i - 2)];
         });
       }},
      {"F.pad(x[0], [2, 1, 2, 1], 'replicate')",
       {images},
       [](Tensors& x) { return nn::pad(x[0], {2, 1, 2, 1}, {PadMode::replicate}); },
       [](Arrays& x) {
         return map_both_axes(x[0], {7, 9},
                              [](auto& line, auto i, auto n) { return line[std::clamp(i - 2, 0L, n - 4)]; });
       }},
      {"F.interpolate(x[0], [7, 5])",
       {images},
       [](Tensors& x) { return nn::interpolate(x[0], {{7, 5}}); },
       [](Arrays& x) {
         return map_both_axes(x[0], {7, 5},
                              [](auto& line, auto i, auto n) { return line[i * std::ssize(line) / n]; });
       }},
      {"F.interpolate(x[0], scale_factor=2, mode='bilinear')",
       {images},
       [](Tensors& x) {
         return nn::interpolate(x[0], {.scale_factor = 2, .mode = nn::Interpolation::bilinear});
       },
       [](Arrays& x) { return map_both_axes(x[0], {8, 12}, linear_at); }},
      {"F.pixel_shuffle(x[0], 2)",
       {images},
       [](Tensors& x) { return nn::pixel_shuffle(x[0], 2); },
       [](Arrays& x) {
         return Array({2, 2, 8, 12}, [&](auto& at) {
           return x[0](at[0], 4 * at[1] + at[2] % 2 * 2 + at[3] % 2, at[2] / 2, at[3] / 2);
         });
       }},
      {"F.max_pool2d(x[0], 3, 2, 1, ceil_mode=True)",
       {images},
       [](Tensors& x) { return nn::max_pool2d(x[0], 3, {2, 1, true}); },
       [](Arrays& x) {
         return map_both_axes(x[0], {3, 4}, [](auto& line, auto i, auto) {
           return under_window(line, i)[first_maximum(under_window(line, i))];
         });
       }},
      {"F.max_pool2d(x[0], 2, 1, dilation=2)",
       {images},
       [](Tensors& x) { return nn::max_pool2d(x[0], 2, {.stride = 1, .dilation = 2}); },
       [](Arrays& x) {
         return map_both_axes(x[0], {2, 4}, [](auto& line, auto i, auto) {
           return line[i + 2 * first_maximum({line[i], line[i + 2]})];
         });
       }},
      {"F.avg_pool2d(x[0], 3, 2, 1, True, False)",
       {images},
       [](Tensors& x) { return nn::avg_pool2d(x[0], 3, {2, 1, true, 1, false}); },
       [](Arrays& x) {
         return map_both_axes(x[0], {3, 4},
                              [](auto& line, auto i, auto) { return mean_of(under_window(line, i)); });
       }},
  });
}

/// Queries [2, 3, 4], keys [2, 5, 4] and values [2, 5, 6].
Array attention(Arrays& x, const std::function<bool(int64_t query, int64_t key)>& sees) {
  return {{2, 3, 6}, [&](const Shape& at) {
            Real sum;
            Real weights;
            for (int64_t key = 0; key < 5; ++key) {
              if (!sees(at[1], key)) continue;
              Real score;
              for (int64_t i = 0; i < 4; ++i) score += x[0][{at[0], at[1], i}] * x[1][{at[0], key, i}] / 2;
              sum += exp(score) * x[2][{at[0], key, at[2]}];
              weights += exp(score);
            }
            return weights.value() == 0 ? 0 : sum / weights;
          }};
}

std::vector<Case> sequences() {
  const Input queries = input({2, 3, 4}, transposed).between(-1, 1);
  const Input keys = input({2, 5, 4}).between(-1, 1);
  const Input values = input({2, 5, 6}, strided);
  return composed({
      {"F.scaled_dot_product_attention(*x, is_causal=True)",
       {queries, keys, values},
       [](Tensors& x) { return nn::scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = true}); },
       [](Arrays& x) { return attention(x, std::greater_equal()); },
       same_dtype,
       false,
       true},
      {"F.scaled_dot_product_attention(*x[:3], x[3].bool())",
       {queries, keys, values, mask({3, 5}).starting_with({0, 0, 0, 0, 0})},
       [](Tensors& x) { return nn::scaled_dot_product_attention(x[0], x[1], x[2], {x[3]}); },
       [](Arrays& x) {
         return attention(x, [&](auto query, auto key) { return whole(x[3][{query, key}]) != 0; });
       }},
      {.pytorch = "F.embedding(x[1], x[0], 1)",
       .inputs = {input({4, 8}), indices({3, 5}, 4)},
       .run = [](Tensors& x) { return nn::embedding(x[1], x[0], 1); },
       .reference =
           [](Arrays& x) {
             return Array({3, 5, 8}, [&](auto& at) {
               const int64_t row = whole(x[1][{at[0], at[1]}]);
               return row == 1 ? x[0][{row, at[2]}].value() : x[0][{row, at[2]}];
             });
           },
       .smooth = false},
      {"F.one_hot(x[0], 4)",
       {indices({5, 1}, 4)},
       [](Tensors& x) { return nn::one_hot(x[0], 4); },
       [](Arrays& x) {
         return Array({5, 1, 4}, [&](auto& at) { return whole(x[0].values[at[0]]) == at[2] ? 1 : 0; });
       },
       always<DType::int64>},
      {"F.normalize(x[0], 1)",
       {keys},
       [](Tensors& x) { return nn::normalize(x[0], {.p = 1}); },
       [](Arrays& x) {
         return map_lines(x[0], 1, 5, [](Reals line) {
           Real sum;
           for (const Real& value : line) sum += magnitude(value);
           for (Real& value : line) value = value / sum;
           return line;
         });
       }},
      {"F.conv1d(x[0], x[1], stride=2)",
       {values, input({3, 5, 2})},
       [](Tensors& x) { return nn::conv1d(x[0], x[1], {}, {.stride = 2}); },
       [](Arrays& x) {
         return Array({2, 3, 3}, [&](auto& at) {
           return total(Array({5, 2}, [&](auto& tap) {
                          return x[0][{at[0], tap[0], 2 * at[2] + tap[1]}] * x[1][{at[1], tap[0], tap[1]}];
                        }).values);
         });
       },
       same_dtype,
       false,
       true},
  });
}

}  // namespace

std::vector<Operation> sample_operations() {
  const Input images = input({2, 16, 3, 5}, channels_last);
  return {
      {"conv_transpose2d",
       {transposed_conv(images, 8, 4, {.stride = 2, .padding = 1}),
        transposed_conv(input({0, 2, 3, 3}), 3, 2, {}),
        transposed_conv(input({1, 4, 3, 2}), 6, {2, 3}, {{1, 2}, {0, 1}, {2, 1}, {3, 1}, 2})}},
      {"group_norm",
       {group_norm(images, 2), group_norm(images, 16, false), group_norm(input({3, 6, 5}), 3),
        group_norm(input({1, 8, 40, 31}), 1), group_norm(input({0, 4, 2, 2}), 2)}},
      {"layer_norm",
       {layer_norm(images, 2), layer_norm(input({9, 3, 64}), 1), layer_norm(input({2, 2'500}, strided), 1),
        layer_norm(input({0, 3}), 1)}},
      {"random samples", random_samples()},
      {"resizings", resizings()},
      {"sequences", sequences()},
  };
}

}  // namespace wick::test
