// Attention, as one operator and as exporters spell it out, and rotary embeddings.
#include <algorithm>
#include <cmath>

#include <wick/core/ops/attention.h>
#include <wick/core/ops/functional.h>
#include <wick/core/ops/resize.h>
#include <wick/data/onnx/operators/attention.h>
#include <wick/data/onnx/operators/table.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

/// Adds two terms of the scores, of which the first may be absent.
Tensor joined_masks(const Tensor& first, const Tensor& second) {
  return first.defined() ? first + second : second;
}

Tensor spelled_out_attention(Call& c) {
  const Tensor& query = c.at(kQuery).tensor;
  const Tensor& key = c.at(kTransposedKey).tensor;
  int dims = 0;
  for (const Argument& input : c.inputs)
    dims = std::max(dims, input.tensor.defined() ? input.tensor.dim() : 0);
  const int64_t axis = c.get_int("axis", c.opset < 13 ? 1 : -1);
  const auto type = static_cast<int64_t>(c.type(kQuery));
  bool is_attention = std::min({query.dim(), key.dim(), c.at(kValue).tensor.dim()}) >= 3 &&
                      is_floating(query.dtype()) && key.size(-1) == c.at(kValue).tensor.size(-2) &&
                      c.get_int("to", type) == type &&
                      (axis == -1 || (axis == dims - 1 && query.dim() == dims));
  const auto number = [&](size_t input, double absent) {
    if (!c.has(input)) return absent;
    is_attention = is_attention && c.at(input).is_one_number() && c.at(input).tensor.dim() <= 2;
    return is_attention ? c.at(input).read_float() : absent;
  };
  const double scale =
      number(kQueryFactor, 1) * number(kKeyFactor, 1) * number(kFactor, 1) / number(kDivisor, 1);
  // A number that is low enough swallows any score that it is added to.
  const double hidden = number(kHiddenScore, -INFINITY);
  const bool has_own_numbers = number(kInPlaceOfNan, 0) != 0 || !(hidden <= -1e30);
  for (const size_t input : {kIsSeen, kIsHidden, kMask, kSecondMask}) {
    for (int dim = -1; is_attention && c.has(input) && dim >= -std::min(2, c.at(input).tensor.dim()); --dim) {
      const int64_t size = c.at(input).tensor.size(dim);
      is_attention = size == 1 || size == (dim == -1 ? key : query).size(dim);
    }
  }
  if (!is_attention || has_own_numbers) return c.run_parts();

  Tensor mask;
  if (c.has(kIsSeen)) mask = where(c[kIsSeen], 0.0, hidden);
  if (c.has(kIsHidden)) mask = where(c[kIsHidden], hidden, 0.0);
  for (const size_t input : {kMask, kSecondMask}) {
    if (c.has(input)) mask = joined_masks(mask, c[input]);
  }
  return nn::scaled_dot_product_attention(c[kQuery], c[kTransposedKey].transpose(-1, -2), c[kValue],
                                          {.attn_mask = mask, .scale = scale});
}

/// [batch, heads, tokens, features], from that or from [batch, tokens, heads × features].
Tensor as_heads(const Call& c, size_t input, const char* attribute) {
  Tensor x = c[input];
  check(x.dim() == 3 || x.dim() == 4, "the input {} must have three or four dimensions", x.shape());
  if (x.dim() == 4) return x;
  const int64_t heads = checked_size(attribute, c.get_int(attribute), 1);
  return x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads}).transpose(1, 2);
}

Tensor like_first_input(const Call& c, const Tensor& heads) {
  return c.at(0).tensor.dim() == 3 ? heads.transpose(1, 2).flatten(2) : heads;
}

/// All that Attention adds to its scores, if anything.
Tensor attention_bias(const Call& c, int64_t queries, int64_t keys) {
  const auto term_of = [](const Tensor& is_seen) { return where(is_seen, 0.0, -INFINITY); };
  Tensor bias;
  if (c.has(3)) {
    bias = c.type(3) == ElementType::boolean ? term_of(c[3]) : c[3].to(DType::float32);
    if (bias.size(-1) < keys) bias = nn::pad(bias, {0, keys - bias.size(-1)}, {.value = -INFINITY});
  }
  const Tensor key_places = places_along(keys, 3, 4, c.device);
  const Tensor lengths = c.has(6) ? c[6].reshape({-1, 1, 1, 1}) : Tensor();
  if (c.has(6)) bias = joined_masks(bias, term_of(key_places.lt(lengths)));

  const Operand earlier =
      c.has(4) ? Operand(c.at(4).tensor.size(2)) : (c.has(6) ? Operand(lengths - queries) : Operand(0));
  const auto ahead = [&] { return key_places - (places_along(queries, 2, 4, c.device) + earlier); };
  const int64_t left = c.get_int("left_window_size", -1);
  const int64_t right = c.get_flag("is_causal") ? 0 : c.get_int("right_window_size", -1);
  if (left >= 0) bias = joined_masks(bias, term_of(ahead().ge(-left)));
  return right >= 0 ? joined_masks(bias, term_of(ahead().le(right))) : bias;
}

Tensors attend(Call& c) {
  const Tensor query = as_heads(c, 0, "q_num_heads");
  const auto with_past = [&](size_t input) {
    const Tensor present = as_heads(c, input, "kv_num_heads");
    return c.has(input + 3) ? cat({c[input + 3], present}, 2) : present;
  };
  const Tensor key = with_past(1);
  const Tensor value = with_past(2);
  const Tensor bias = attention_bias(c, query.size(2), key.size(2));
  const double scale = c.get_float("scale", 1 / std::sqrt(static_cast<double>(query.size(3))));
  const double cap = c.get_float("softcap", 0);
  if (cap == 0 && c.outputs < 4) {
    const nn::AttentionOptions options{.attn_mask = bias, .scale = scale, .enable_gqa = true};
    return {like_first_input(c, nn::scaled_dot_product_attention(query, key, value, options)), key, value};
  }
  const auto for_each_query_head = [&](const Tensor& heads) {
    const int64_t group = query.size(1) / checked_size("the heads", heads.size(1), 1);
    return heads.unsqueeze(2).expand({-1, -1, group, -1, -1}).flatten(1, 2);
  };
  Tensors stages{matmul(query * scale, for_each_query_head(key).transpose(2, 3))};
  stages.push_back(cap == 0 ? stages[0] : (stages[0] / cap).tanh() * cap);
  stages.push_back(bias.defined() ? stages[1] + bias.to(stages[1].dtype()) : stages[1]);
  const Tensor is_blind = stages[2].eq(-INFINITY).all(-1, true);
  stages.push_back(nn::softmax(stages[2].masked_fill(is_blind, 0), -1).masked_fill(is_blind, 0));
  const int64_t shown = c.get_int("qk_matmul_output_mode", 0);
  check(shown >= 0 && shown < 4, "wick doesn't support qk_matmul_output_mode={}", shown);
  return {like_first_input(c, matmul(stages[3], for_each_query_head(value))), key, value, stages[shown]};
}

Tensor rotate_by_position(Call& c) {
  const Tensor x = as_heads(c, 0, "num_heads");
  const int64_t given = c.get_int("rotary_embedding_dim", 0);
  const int64_t half = (given == 0 ? x.size(3) : checked_size("rotary_embedding_dim", given)) / 2;
  const auto table = [&](size_t input) {
    return (c.has(3) ? nn::embedding(c[3], c[input]) : c[input]).slice(-1, 0, half).unsqueeze(1);
  };
  const Tensor cosines = table(1);
  const Tensor sines = table(2);
  const bool interleaves = c.get_flag("interleaved");
  const Tensor first = interleaves ? x.slice(3, 0, 2 * half, 2) : x.slice(3, 0, half);
  const Tensor second = interleaves ? x.slice(3, 1, 2 * half, 2) : x.slice(3, half, 2 * half);
  const Tensors turned{first * cosines - second * sines, first * sines + second * cosines};
  return like_first_input(c, cat({stack(turned, interleaves ? 4 : 3).flatten(3), x.slice(3, 2 * half)}, 3));
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", "tttsttt",
       "is_causal left_window_size right_window_size kv_num_heads q_num_heads qk_matmul_output_mode scale "
       "softcap softmax_precision",
       attend},
      {"wick.Attention", "ttthhhhtthhtt", "", spelled_out_attention},
      {"RotaryEmbedding", "tsst", "interleaved num_heads rotary_embedding_dim", rotate_by_position},
  };
}

}  // namespace wick::onnx
