// With channels last, a 1×1 convolution is one matrix product in each direction. If the weight fits in a
// core's cache, each thread takes blocks of pixels from the source to the sink. Otherwise the images are
// small beside the arithmetic, and the threads share whole products.

#include <wick/kernels/conv/methods.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/loops/share_arrays.h>
#include <wick/kernels/matmul/gemm.h>
#include <wick/kernels/matmul/multiply.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels {
namespace {

bool is_heavy(const ConvShape& s) { return weight_size(s) > 65536; }

// The three products, for some pixels.

Gemm output_product(const ConvShape& s, int64_t pixels, const float* x, const void* weight, float* y) {
  return {pixels,
          s.out_channels,
          s.in_channels,
          {x, s.in_channels},
          {weight, 1, s.in_channels, s.dtype},
          y,
          s.out_channels,
          false,
          s.dtype};
}

Gemm input_product(const ConvShape& s, int64_t pixels, const float* dy, const void* weight, float* dx) {
  return {pixels,
          s.in_channels,
          s.out_channels,
          {dy, s.out_channels},
          {weight, s.in_channels, 1, s.dtype},
          dx,
          s.in_channels,
          false,
          s.dtype};
}

Gemm weight_product(const ConvShape& s, int64_t pixels, const float* dy, const float* x, float* dw,
                    bool accumulate) {
  return {s.out_channels, s.in_channels, pixels, {dy, 1, s.out_channels}, {x, s.in_channels}, dw,
          s.in_channels,  accumulate,    s.dtype};
}

/// All of a source as floats in memory.
class Gathered {
 public:
  Gathered(const PixelSource& source, int64_t pixels) : data_(source.floats()) {
    if (data_ != nullptr) return;
    buffer_ = Buffer(pixels * source.channels * sizeof(float), Device::cpu);
    data_ = buffer_.data<float>();
    store_all(source, pixels, {DType::float32, buffer_.data()});
  }

  const float* data() const { return data_; }

 private:
  const float* data_;
  Buffer buffer_;
};

/// Computes a product whose result is a sink's.
void multiply_into(Gemm product, PixelSink& sink) {
  const Buffer result(sink.floats() != nullptr ? 0 : product.rows * product.columns * sizeof(float),
                      Device::cpu);
  product.result = sink.place({0, product.rows}, result.data<float>());
  gemm(product);
  write_all(product.result, product.rows, sink);
}

/// The threads' blocks of pixels.
struct PixelBlocks {
  /// Calls `body(share's index, block, next block)`.
  template <class Body>
  void for_each(const Body& body) const {
    for_each_share(output_pixels(s), shares, [&](Share share) {
      const auto from = [&](int64_t begin) { return Pixels{begin, std::min(begin + size, share.end)}; };
      for (Pixels block = from(share.begin); block.count() > 0; block = from(block.end))
        body(share.index, block, from(block.end));
    });
  }

  const ConvShape& s;
  bool stages_inputs = true, stages_outputs = true;
  int64_t size = std::clamp<int64_t>(round_up(24576 / (s.in_channels + s.out_channels), kTileRows), 72, 192);
  int shares = share_count(output_pixels(s), s.out_channels + weight_size(s) / kMostLanes);
  ShareArrays inputs{shares, stages_inputs ? size* s.in_channels : 0};
  ShareArrays outputs{shares, stages_outputs ? size* s.out_channels : 0};
  ShareArrays scratch{shares, kGemmScratch};
};

void pointwise_forward(const Convolution& op) {
  const ConvShape& s = op.shape;
  if (op.output.pools()) return kUnfoldedConv.forward(op);
  if (is_heavy(s)) {
    const Gathered x(op.input, output_pixels(s));
    return multiply_into(output_product(s, output_pixels(s), x.data(), op.weight, nullptr), op.output);
  }
  const PixelBlocks blocks{s, op.input.floats() == nullptr, op.output.floats() == nullptr};
  const PackedFactor weight(s.in_channels, s.out_channels, {op.weight, 1, s.in_channels, s.dtype}, s.dtype);
  blocks.for_each([&](int share, Pixels block, Pixels next) {
    Prefetcher prefetcher;
    op.output.will_write(op.output.floats() != nullptr ? next : block, prefetcher);
    op.input.will_read(next, prefetcher);
    prefetcher.spread_over(block.count() * weight_size(s));
    Gemm product = output_product(s, block.count(), op.input.view(block, blocks.inputs[share]), op.weight,
                                  op.output.place(block, blocks.outputs[share]));
    product.packed = weight[0];
    gemm(product, blocks.scratch[share], prefetcher);
    op.output.write(share, block, product.result);
  });
}

void heavy_backward(const ConvGradients& op, PixelSink& bias_sums) {
  const ConvShape& s = op.shape;
  const int64_t pixels = output_pixels(s);
  const Gathered dy(op.output_gradient, pixels);
  if (op.bias_gradient.data != nullptr) write_all(dy.data(), pixels, bias_sums);
  if (op.weight_gradient != nullptr)
    gemm(weight_product(s, pixels, dy.data(), Gathered(*op.input, pixels).data(), op.weight_gradient,
                        op.accumulate));
  if (op.input_gradient != nullptr)
    multiply_into(input_product(s, pixels, dy.data(), op.weight, nullptr), *op.input_gradient);
}

void pointwise_backward(const ConvGradients& op, PixelSink& bias_sums) {
  const ConvShape& s = op.shape;
  if (is_heavy(s)) return heavy_backward(op, bias_sums);
  const bool wants_input = op.input_gradient != nullptr;
  const bool wants_weight = op.weight_gradient != nullptr;
  const PixelBlocks blocks{s};
  const PackedFactor weight(s.out_channels, s.in_channels, {op.weight, s.in_channels, 1, s.dtype}, s.dtype,
                            wants_input);
  const ShareSums sums(blocks.shares, wants_weight ? weight_size(s) : 0);
  blocks.for_each([&](int share, Pixels block, Pixels next) {
    Prefetcher prefetcher;
    if (wants_input) op.input_gradient->will_write(block, prefetcher);
    op.output_gradient.will_read(next, prefetcher);
    if (wants_weight) op.input->will_read(next, prefetcher);
    prefetcher.spread_over(block.count() * weight_size(s) * (wants_input + wants_weight));

    const float* dy = op.output_gradient.view(block, blocks.outputs[share]);
    bias_sums.write(share, block, dy);
    if (wants_weight) {
      gemm(weight_product(s, block.count(), dy, op.input->view(block, blocks.inputs[share]), sums[share],
                          true),
           blocks.scratch[share], prefetcher);
    }
    if (!wants_input) return;
    Gemm product =
        input_product(s, block.count(), dy, op.weight, op.input_gradient->place(block, blocks.inputs[share]));
    product.packed = weight[0];
    gemm(product, blocks.scratch[share], prefetcher);
    op.input_gradient->write(share, block, product.result);
  });
  if (wants_weight) sums.sum_into(op.weight_gradient, op.accumulate);
}

bool pointwise_takes(const ConvShape& s) {
  const auto is_point = [](const Window& w) { return w.size == 1 && w.stride == 1 && w.padding == 0; };
  return s.groups == 1 && is_point(s.rows) && is_point(s.columns) && s.in_channels >= 8;
}

}  // namespace

const ConvMethod kPointwiseConv = {"pointwise", pointwise_takes, pointwise_forward, pointwise_backward};

}  // namespace wick::kernels
