// The pools of sequences and of volumes. Those of images are in layers.h.
#pragma once

#include <wick/layers/layers.h>

namespace wick::nn {

struct MaxPool1d final : detail::Handle<MaxPool1d, Lambda> {
  explicit MaxPool1d(int window, const Pool1dOptions& options = {})
      : Handle("MaxPool1d", [=](const Tensor& x) { return max_pool1d(x, window, options); }) {}
};

struct AvgPool1d final : detail::Handle<AvgPool1d, Lambda> {
  explicit AvgPool1d(int window, const Pool1dOptions& options = {})
      : Handle("AvgPool1d", [=](const Tensor& x) { return avg_pool1d(x, window, options); }) {}
};

struct AdaptiveAvgPool1d final : detail::Handle<AdaptiveAvgPool1d, Lambda> {
  explicit AdaptiveAvgPool1d(int output)
      : Handle("AdaptiveAvgPool1d", [=](const Tensor& x) { return adaptive_avg_pool1d(x, output); }) {}
};

struct MaxPool3d final : detail::Handle<MaxPool3d, Lambda> {
  explicit MaxPool3d(Size3 window, const Pool3dOptions& options = {})
      : Handle("MaxPool3d", [=](const Tensor& x) { return max_pool3d(x, window, options); }) {}
};

struct AvgPool3d final : detail::Handle<AvgPool3d, Lambda> {
  explicit AvgPool3d(Size3 window, const Pool3dOptions& options = {})
      : Handle("AvgPool3d", [=](const Tensor& x) { return avg_pool3d(x, window, options); }) {}
};

struct AdaptiveAvgPool3d final : detail::Handle<AdaptiveAvgPool3d, Lambda> {
  explicit AdaptiveAvgPool3d(Size3 output)
      : Handle("AdaptiveAvgPool3d", [=](const Tensor& x) { return adaptive_avg_pool3d(x, output); }) {}
};

}  // namespace wick::nn
