// What masks need beside the two methods' own kernels.

#include <algorithm>
#include <cmath>

#include <wick/kernels/attention/cuda.h>
#include <wick/kernels/attention/cuda_places.h>
#include <wick/kernels/runtime/cuda_tools.h>

namespace wick::kernels::attention {
namespace {

/// A thread sums, in order, the block's scores that one element of the mask was added to.
__global__ void __launch_bounds__(kBlock)
    attention_mask_gradient_kernel(Attention op, ScoreBlock block, Places places, float* gradient) {
  const AttentionMask& mask = op.mask;
  const int64_t rows = mask.sizes[2] > 1 ? block.count : 1;
  grid_stride(places.count(), [&](int64_t index) {
    const Place at = places[index];
    float sum = 0;
    // Along a dimension that the mask has, each of these loops takes one step.
#pragma unroll 1
    for (int64_t sample = at.sample; sample < op.batch; sample += mask.sizes[0]) {
#pragma unroll 1
      for (int64_t head = at.head; head < op.heads; head += mask.sizes[1]) {
#pragma unroll 1
        for (int64_t row = at.row; row < block.count; row += rows)
          sum += block.slopes[((sample * op.heads + head) * block.count + row) * block.columns + at.column];
      }
    }
    gradient[mask.dense_offset(at.sample, at.head, block.first + at.row, at.column)] += sum;
  });
}

/// A warp takes a row of the mask. Both 16-bit types have zero bits for 0, so only -∞ tells them apart.
__global__ void __launch_bounds__(kBlock)
    attention_mask_terms_kernel(AttentionMask mask, Places places, uint16_t hidden, uint16_t* terms) {
  grid_stride(places.count(), [&](int64_t index) {
    const Place at = places[index];
    const uint8_t* sees = static_cast<const uint8_t*>(mask.data) + mask.offset(at.sample, at.head, at.row, 0);
    for (int64_t key = at.column; key < mask.sizes[3]; key += kWarp)
      terms[index / kWarp * mask.sizes[3] + key] = sees[key * mask.strides[3]] != 0 ? 0 : hidden;
  });
}

/// A warp takes a query, and stops at the first keys that it sees.
__global__ void __launch_bounds__(kBlock) attention_blind_queries_kernel(Attention op, Places places) {
  grid_stride(places.count(), [&](int64_t index) {
    const Place at = places[index];
    const uint8_t* sees =
        static_cast<const uint8_t*>(op.mask.data) + op.mask.offset(at.sample, at.head, at.row, 0);
    const int64_t keys = op.keys_seen(at.row + 1);
    for (int64_t first = 0; first < keys; first += kWarp) {
      const int64_t key = first + at.column;
      if (warp_reduce(key < keys && sees[key * op.mask.strides[3]] != 0 ? 1 : 0) > 0) return;
    }
    uint16_t* output = static_cast<uint16_t*>(op.output.data) + op.output.offset(at.sample, at.head, at.row);
    for (int64_t i = at.column; i < op.value_features; i += kWarp) output[i] = 0;
    if (at.column == 0) op.statistics[index / kWarp] = 0;
  });
}

}  // namespace

void add_mask_gradient(const AttentionGradient& op, const ScoreBlock& block, const Stream& stream) {
  const AttentionMask& mask = op.forward.mask;
  const Places places(mask.sizes[0], mask.sizes[1], std::min(mask.sizes[2], block.count), mask.sizes[3]);
  launch(attention_mask_gradient_kernel, grid_for(places.count()), kBlock, 0, stream, op.forward, block,
         places, op.mask_gradient);
}

void write_mask_terms(const AttentionMask& mask, DType dtype, void* terms, const Stream& stream) {
  const uint16_t hidden = dtype == DType::float16 ? Float16(-INFINITY).bits : BFloat16(-INFINITY).bits;
  const Places places(mask.sizes[0], mask.sizes[1], mask.sizes[2], kWarp);
  launch(attention_mask_terms_kernel, grid_for(places.count()), kBlock, 0, stream, mask, places, hidden,
         static_cast<uint16_t*>(terms));
}

void clear_blind_queries(const Attention& op, const Stream& stream) {
  const Places places(op.batch, op.heads, op.queries, kWarp);
  launch(attention_blind_queries_kernel, grid_for(places.count()), kBlock, 0, stream, op, places);
}

}  // namespace wick::kernels::attention
