#pragma once

// The GPU's two methods. Either one's backward may follow either one's forward: a query's statistic is the
// logarithm of the sum of its scores' exponentials, or 0 if it sees no key.

#include <wick/kernels/attention/attention.h>

namespace wick::kernels::attention {

/// Queue cuDNN's fused attention, if it takes the problem. They return whether it did.
bool try_fused(const Attention& op, const Stream& stream);
bool try_fused(const AttentionGradient& op, const Stream& stream);

/// Go through blocks of queries, storing one block's scores at a time. They take any problem.
void run_in_blocks(const Attention& op, const Stream& stream);
void run_in_blocks(const AttentionGradient& op, const Stream& stream);

/// About how many scores a block has. Tests lower it.
struct BlockSize {
  int64_t scores = int64_t{1} << 24;
  int64_t least_queries = 128;  ///< With fewer, the products would mostly move keys and their gradients.
};

/// Dense matrices [batch, heads, count, columns], for the queries from `first` on.
struct ScoreBlock {
  int64_t first, count;
  int64_t columns;  ///< A multiple of 8.
  float* products;  ///< Of queries and keys.
  void* weights;    ///< After dropout, in the operands' dtype.
  /// In backward, the weights' gradients. They become those of the scores, if the mask needs them.
  float* slopes;
  void* product_slopes;  ///< The products' gradients, in the operands' dtype.
};

/// Adds what the gradients of a block's scores give to the mask's.
void add_mask_gradient(const AttentionGradient& op, const ScoreBlock& block, const Stream& stream);
/// Writes what a boolean mask adds to the scores, as a dense tensor of its sizes and of a 16-bit dtype.
void write_mask_terms(const AttentionMask& mask, DType dtype, void* terms, const Stream& stream);
/// Zeroes the output and the statistic of each query to which a boolean mask leaves no key.
void clear_blind_queries(const Attention& op, const Stream& stream);

}  // namespace wick::kernels::attention
