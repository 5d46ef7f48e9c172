#include <algorithm>
#include <climits>

#include <wick/core/ops/arguments.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>

namespace wick::nn {

void check_probability(double probability) {
  check(probability >= 0 && probability <= 1, "dropout: the probability must lie from 0 to 1, but is {}",
        probability);
}

void check_images(const char* operation, const Tensor& input) {
  check_floating(operation, input);
  check(input.dim() == 4, "{}: the input must be [batch, channels, height, width], but is {}", operation,
        input.shape());
  check(input.size(2) > 0 && input.size(3) > 0, "{}: the images {} have no pixels", operation, input.shape());
  check(std::max({input.size(0), input.size(1), input.size(2) * input.size(3)}) <= INT_MAX / 4,
        "{}: the input {} is too large", operation, input.shape());
}

Tensor channels_last(Tensor tensor) {
  if (!tensor.is_contiguous(Layout::channels_last)) tensor = tensor.contiguous(Layout::channels_last);
  return tensor;
}

Tensor empty_like(const Tensor& tensor, const Shape& shape) {
  return Tensor::empty(shape, {tensor.dtype(), tensor.device(), Layout::channels_last});
}

Tensor dense_floats(const Tensor& values) {
  return values.defined() ? values.to(DType::float32).contiguous() : values;
}

void check_per_channel(const char* operation, const char* name, const Tensor& values, const Tensor& input,
                       int64_t channels) {
  if (!values.defined()) return;
  check_same_device(operation, input, values);
  check(values.dim() == 1 && values.size(0) == channels, "{}: the input {} has {} channels, but the {} is {}",
        operation, input.shape(), channels, name, values.shape());
}

kernels::ChannelTarget channel_target(autograd::Gradients& inputs, int input) {
  if (!inputs.wanted(input)) return {};
  const auto [gradient, accumulate] = inputs.target(input);
  return {gradient.data<float>(), accumulate};
}

std::pair<kernels::Window, kernels::Window> slide(const char* operation, const Tensor& images, Size2 size,
                                                  Size2 stride, Size2 padding, Size2 dilation) {
  check_images(operation, images);
  const auto check_range = [&](const char* name, Size2 value, int least) {
    constexpr int most = 1 << 14;
    if (std::min(value.height, value.width) >= least && std::max(value.height, value.width) <= most) return;
    fail("{}: the {} must lie from {} to {}, but is {}", operation, name, least, most, describe_size(value));
  };
  check_range("window's size", size, 1);
  check_range("stride", stride, 1);
  check_range("padding", padding, 0);
  check_range("dilation", dilation, 1);

  const kernels::Window rows{static_cast<int>(images.size(2)), size.height, stride.height, padding.height,
                             dilation.height};
  const kernels::Window columns{static_cast<int>(images.size(3)), size.width, stride.width, padding.width,
                                dilation.width};
  if (rows.span() > rows.input + 2 * rows.padding || columns.span() > columns.input + 2 * columns.padding) {
    fail("{}: a window that spans {}×{} doesn't fit in the input {} with a padding of {}", operation,
         rows.span(), columns.span(), images.shape(), describe_size(padding));
  }
  return {rows, columns};
}

std::pair<kernels::Window, kernels::Window> slide(const char* operation, const Tensor& images, Size2 size,
                                                  const PoolOptions& options) {
  const auto windows = slide(operation, images, size, options.stride.value_or(size), options.padding);
  if (options.padding.height > size.height / 2 || options.padding.width > size.width / 2) {
    fail("{}: the padding, {}, must be at most half the window, {}", operation,
         describe_size(options.padding), describe_size(size));
  }
  return windows;
}

ConvPadding::ConvPadding(const char* operation, int padding, int64_t kernel, int stride, int dilation)
    : both(padding) {
  if (padding != kSame) return;
  check(stride == 1, "{}: the padding \"same\" needs a stride of 1, but that is {}", operation, stride);
  const int64_t total = std::clamp<int64_t>((kernel - 1) * dilation, 0, INT_MAX);
  both = static_cast<int>(total / 2);
  extra = static_cast<int>(total % 2);
}

Tensor reduce_losses(const Tensor& losses, Reduction reduction) {
  switch (reduction) {
    case Reduction::mean: return losses.numel() == 0 ? losses.sum() : losses.mean();
    case Reduction::sum: return losses.sum();
    case Reduction::none: return losses;
    case Reduction::batchmean:
      return losses.sum() / static_cast<double>(losses.dim() == 0 ? 1 : std::max<int64_t>(losses.size(0), 1));
  }
  __builtin_unreachable();
}

kernels::Pooling pooling_for(const Tensor& input, const std::optional<Epilogue::MaxPool>& pool) {
  if (!pool) return {};
  const auto [rows, columns] = slide("max_pool2d", input, pool->window, pool->options);
  check(std::max(rows.size, columns.size) <= kernels::Pooling::kBlocked,
        "max_pool2d: a window's sides are at most {}, but these are {}×{}", kernels::Pooling::kBlocked,
        rows.size, columns.size);
  return {.rows = rows, .columns = columns, .on = true};
}

void list_pool(Attributes& attributes, Size2 window, const PoolOptions& options) {
  attributes.text("window", describe_size(window))
      .text("stride", describe_size(options.stride.value_or(window)));
  if (options.padding != 0) attributes.text("padding", describe_size(options.padding));
}

std::string describe_sizes(const Shape& sizes) {
  const auto word = [](int64_t size) { return size == kSame ? "same" : std::to_string(size); };
  std::string words = word(sizes[0]);
  if (std::ranges::count(sizes, sizes[0]) == std::ssize(sizes)) return words;
  for (size_t axis = 1; axis < sizes.size(); ++axis) words += ", " + word(sizes[axis]);
  return fmt::format("({})", words);
}

std::string describe_option(const char* name, Size2 value, Size2 usual) {
  return value == usual ? "" : fmt::format(", {}={}", name, describe_size(value));
}

}  // namespace wick::nn
