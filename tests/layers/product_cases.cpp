#include <fmt/core.h>

#include <wick/tests/layers/cases.h>
#include <wick/tests/support/conv_table.h>

namespace wick::test {
namespace {

using enum Memory;

Array conv2d_reference(Arrays& x, const nn::ConvOptions& options) {
  const auto& [stride, padding, dilation, groups, has_bias] = options;
  const Shape& image = x[0].shape;
  const Shape& filter = x[1].shape;
  const Shape shape{
      image[0],
      filter[0],
      (image[2] + 2L * padding.height - dilation.height * (filter[2] - 1) - 1) / stride.height + 1,
      (image[3] + 2L * padding.width - dilation.width * (filter[3] - 1) - 1) / stride.width + 1,
  };
  const int64_t filters_per_group = filter[0] / groups;
  return {shape, [&](const Shape& at) {
            Real sum = x[2].present ? x[2].values[at[1]] : 0;
            const int64_t first_channel = at[1] / filters_per_group * filter[1];
            for (int64_t i = 0; i < filter[2]; ++i) {
              for (int64_t j = 0; j < filter[3]; ++j) {
                const int64_t h =
                    at[2] * options.stride.height - options.padding.height + i * options.dilation.height;
                const int64_t w =
                    at[3] * options.stride.width - options.padding.width + j * options.dilation.width;
                if (h < 0 || h >= image[2] || w < 0 || w >= image[3]) continue;
                for (int64_t c = 0; c < filter[1]; ++c)
                  sum += x[0](at[0], first_channel + c, h, w) * x[1](at[1], c, i, j);
              }
            }
            return sum;
          }};
}

Case conv2d(const ConvCase& row, Memory memory = channels_last) {
  const nn::ConvOptions& options = row.options;
  return {
      .pytorch = fmt::format("F.conv2d(*x, {}, {}, {}, {})", python(options.stride), python(options.padding),
                             python(options.dilation), options.groups),
      .inputs = {input({row.batch, row.in_channels, row.image.height, row.image.width}, memory),
                 input({row.out_channels, row.in_channels / options.groups, row.kernel.height,
                        row.kernel.width},
                       memory),
                 options.bias ? input({row.out_channels}, memory) : Input{}},
      .run = [=](Tensors& x) { return nn::conv2d(x[0], x[1], x[2], options); },
      .reference = [=](Arrays& x) { return conv2d_reference(x, options); },
      .autocast = true,
      .channels_last = true,
      .roundings = 128,  // Winograd's transforms cost a few bits.
  };
}

std::vector<Case> convolutions() {
  std::vector<Case> cases;
  for (const ConvCase& row : kConvCases) {
    cases.push_back(conv2d(row));
    if (row.in_channels != 8 && row.in_channels != 5) continue;
    for (const Memory memory : {contiguous, unaligned, strided}) cases.push_back(conv2d(row, memory));
  }
  // Images that need no gradient, as in a first layer; a frozen weight; a NaN.
  cases.emplace_back(conv2d(kConvCases[3])).inputs[0].role = Role::constant;
  cases.emplace_back(conv2d(kConvCases[3])).inputs[1].role = Role::constant;
  cases.emplace_back(conv2d(kConvCases[1])).inputs[0].first = {kNaN};
  return cases;
}

std::vector<Case> linears() {
  const std::vector<std::vector<Input>> table{
      {input({1, 1}), input({1, 1}), input({1})},
      {input({3, 7}), input({5, 7}), input({5})},
      {input({3, 7}), input({5, 7}), {}},
      {input({3, 7}).constant(), input({5, 7}), input({5})},
      {input({3, 7}), input({5, 7}).constant(), input({5}).constant()},
      {input({8, 32}), input({16, 32}), input({16})},
      {input({8, 32}, unaligned), input({16, 32}, unaligned), input({16}, unaligned)},
      {input({3, 7}, strided), input({5, 7}, strided), input({5}, strided)},
      {input({3, 7}, transposed), input({5, 7}, transposed), input({5})},
      {input({7}), input({5, 7}), input({5})},
      {input({2, 3, 7}), input({5, 7}), input({5})},
      {input({2, 5, 3, 7}, channels_last), input({5, 7}), input({5})},
      {input({0, 7}), input({5, 7}), input({5})},
      {input({3, 0}), input({5, 0}), input({5})},
      {input({4, 1'030}), input({10, 1'030}), input({10})},
      {input({130, 2}), input({264, 2}), input({264})},
      {input({2, 3}).starting_with({kNaN, 1, 1, kInfinity}), input({2, 3}), input({2})},
  };
  std::vector<Case> cases;
  cases.reserve(table.size());
  for (const std::vector<Input>& inputs : table) {
    cases.push_back({
        .pytorch = "F.linear(*x)",
        .inputs = inputs,
        .run = [](Tensors& x) { return nn::linear(x[0], x[1], x[2]); },
        .reference = linear_reference,
        .autocast = true,
        .roundings = 64,
    });
  }
  return cases;
}

}  // namespace

Array linear_reference(Arrays& x) {
  const int64_t features = x[1].shape[1];
  const size_t last = x[0].axis(-1);
  return {with(x[0].shape, last, x[1].shape[0]), [&](const Shape& at) {
            Real sum = x[2].present ? x[2][at] : 0;
            Shape source = at;
            for (source[last] = 0; source[last] < features; ++source[last]) {
              sum += x[0][source] * x[1].values[at[last] * features + source[last]];
            }
            return sum;
          }};
}

std::vector<Operation> product_operations() { return {{"conv2d", convolutions()}, {"linear", linears()}}; }

}  // namespace wick::test
