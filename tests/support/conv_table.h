#pragma once

// The convolutions that the tests compute, and that cuDNN must be able to plan for each GPU.

#include <array>

#include <wick/core/ops/options.h>
#include <wick/kernels/conv/conv.h>

namespace wick::test {

struct ConvCase {
  int batch, in_channels, out_channels;
  nn::Size2 image, kernel;
  nn::ConvOptions options{};

  kernels::ConvShape shape(DType dtype) const {
    const auto window = [this](int nn::Size2::* axis) -> kernels::Window {
      return {image.*axis, kernel.*axis, options.stride.*axis, options.padding.*axis, options.dilation.*axis};
    };
    return {dtype,
            batch,
            in_channels,
            out_channels,
            options.groups,
            window(&nn::Size2::height),
            window(&nn::Size2::width)};
  }
};

inline constexpr auto kConvCases = std::to_array<ConvCase>({
    // The smallest, and an empty batch.
    {1, 1, 1, 1, 1},
    {1, 2, 3, 3, 3},
    {0, 3, 4, 5, 3},
    // First layers.
    {2, 1, 32, 9, 3},
    {2, 3, 32, 8, 3, {.padding = 1}},
    {2, 3, 16, 6, 1, {.padding = 1}},
    {3, 1, 16, 29, 3, {.bias = false}},
    // Odd sizes, and every option different along the two axes.
    {3, 5, 7, {9, 6}, {3, 2}},
    {2, 3, 5, {11, 8}, {2, 3}, {.stride = {3, 2}, .padding = {1, 2}, .dilation = {2, 1}}},
    {2, 4, 6, 9, 3, {.padding = 2, .dilation = 2, .bias = false}},
    {2, 3, 4, 8, 5, {.stride = 2, .padding = 2}},
    {2, 8, 8, 8, 1, {.stride = 3}},
    // Channels that fill vectors and tensor cores.
    {2, 16, 16, 7, 3},
    {1, 32, 32, {5, 7}, 3, {.padding = 1, .bias = false}},
    {1, 64, 64, {4, 7}, 3},
    {2, 8, 24, 7, 3, {.stride = 2, .padding = 1}},
    {2, 136, 40, 3, 1},
    // Groups.
    {2, 6, 9, 6, 3, {.padding = 1, .groups = 3}},
    {2, 16, 32, 5, 3, {.stride = 2, .groups = 2, .bias = false}},
    {2, 4, 8, 6, 3, {.padding = 1, .groups = 4}},
    // Depthwise.
    {2, 16, 16, {7, 9}, 3, {.padding = 1, .groups = 16}},
    {2, 24, 24, {9, 8}, 3, {.stride = 2, .padding = 1, .groups = 24}},
    {3, 5, 5, 6, 3, {.padding = 1, .groups = 5, .bias = false}},
    {2, 8, 8, 9, {5, 3}, {.stride = {1, 2}, .padding = 2, .dilation = {1, 2}, .groups = 8}},
    {2, 264, 264, 8, 3, {.padding = 1, .groups = 264}},
    {0, 8, 8, 5, 3, {.padding = 1, .groups = 8}},
});

}  // namespace wick::test
