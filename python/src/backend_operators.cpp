// ATen's operators as wick's operations. One that is missing here, but that PyTorch writes with others, is
// traced as those. No value is ever changed in place, so the order of its elements in memory is wick's
// choice.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <type_traits>

#include <wick/core/ops/attention.h>
#include <wick/core/ops/functional.h>
#include <wick/core/ops/resize.h>
#include <wick/data/onnx/operators/table.h>
#include <wick/python/src/backend_call.h>

namespace wick::python::aten {
namespace {

template <class Size>
constexpr int kWindowDims = std::is_same_v<Size, nn::Size3> ? 3 : (std::is_same_v<Size, nn::Size2> ? 2 : 1);

/// A window's size along each dimension. PyTorch lets one number stand for all.
template <class Size>
Size size_from(const std::vector<int>& sizes) {
  check(sizes.size() == 1 || std::ssize(sizes) == kWindowDims<Size>, "a window has {} sizes", sizes.size());
  if constexpr (std::is_same_v<Size, nn::Size3>) {
    return {sizes.front(), sizes[sizes.size() / 2], sizes.back()};
  } else if constexpr (std::is_same_v<Size, nn::Size2>) {
    return {sizes.front(), sizes.back()};
  } else {
    return sizes.front();
  }
}

template <class Size>
Size size_named(Call& c, std::string_view name) {
  return size_from<Size>(c.ints(name));
}

template <class Size>
Size output_size(const Call& c) {
  return size_from<Size>({c.shape().end() - kWindowDims<Size>, c.shape().end()});
}

template <class Size>
nn::ConvOptionsFor<Size> conv_options(Call& c) {
  const Size padding = !c.holds<std::string>("padding")
                           ? size_named<Size>(c, "padding")
                           : Size(c.get<std::string>("padding") == "same" ? nn::kSame : 0);
  return {size_named<Size>(c, "stride"), padding, size_named<Size>(c, "dilation"), c.small("groups")};
}

Tensor convolve_transposed(Call& c) {
  const auto [stride, padding, dilation, groups, bias] = conv_options<nn::Size2>(c);
  return nn::conv_transpose2d(
      c["input"], c["weight"], c.optional("bias"),
      {stride, padding, size_named<nn::Size2>(c, "output_padding"), dilation, groups});
}

template <class Size, auto Pool>
Tensor pool(Call& c) {
  nn::PoolOptionsFor<Size> options{.padding = size_named<Size>(c, "padding"),
                                   .ceil_mode = c.flag("ceil_mode")};
  if (!c.ints("stride").empty()) options.stride = size_named<Size>(c, "stride");
  if (c.has("dilation")) options.dilation = size_named<Size>(c, "dilation");
  if (c.has("count_include_pad")) options.count_include_pad = c.flag("count_include_pad");
  if (c.has("divisor_override")) options.divisor_override = c.small("divisor_override");
  return Pool(c.self(), size_named<Size>(c, "kernel_size"), options);
}

template <class Size, auto Pool>
Tensor adaptive_pool(Call& c) {
  return Pool(c.self(), output_size<Size>(c));
}

Tensor normalize_batch(Call& c) {
  const nn::BatchNormArguments arguments{.running_mean = c.optional("running_mean"),
                                         .running_var = c.optional("running_var"),
                                         .weight = c.optional("weight"),
                                         .bias = c.optional("bias"),
                                         .training = c.flag("training"),
                                         .momentum = c.number("momentum"),
                                         .eps = c.number("eps")};
  if (c.shape().size() <= 4) return nn::batch_norm(c["input"], arguments);
  return nn::batch_norm(c["input"].flatten(3), arguments).reshape(c.shape());
}

Tensor normalize_groups(Call& c, int64_t groups) {
  return nn::group_norm(c["input"], static_cast<int>(groups), c.optional("weight"), c.optional("bias"),
                        c.number("eps"));
}

Tensor normalize_by_root_mean_square(Call& c) {
  std::vector<int> dims;
  for (int dim = -static_cast<int>(c.ints("normalized_shape").size()); dim < 0; ++dim) dims.push_back(dim);
  const double eps = c.has("eps") ? c.number("eps") : std::numeric_limits<float>::epsilon();
  const Tensor x = c["input"].to(DType::float32);
  Tensor scaled = x * (x.square().mean(dims, true) + eps).rsqrt();
  return (c.has("weight") ? std::move(scaled) * c["weight"] : std::move(scaled)).to(c.dtype());
}

/// The form that works in place has another name for it.
Tensor dropouts_input(Call& c) { return c[c.has("self") ? "self" : "input"]; }

Tensor attend(Call& c) {
  return nn::scaled_dot_product_attention(
      c["query"], c["key"], c["value"],
      {c.optional("attn_mask"), c.number("dropout_p"), c.flag("is_causal"),
       c.has("scale") ? std::optional(c.number("scale")) : std::nullopt, c.flag("enable_gqa")});
}

/// The operand times the argument `factor`.
Operand scaled(Call& c, Operand operand, std::string_view factor) {
  if (c.number(factor) == 1) return operand;
  if (operand.tensor.defined()) return std::move(operand.tensor) * c.operand(factor);
  check(is_floating(c.dtype()), "wick doesn't support its argument {} for integers", factor);
  return operand.number * c.number(factor);
}

Tensor add_product(Call& c, std::string_view left, std::string_view right) {
  Tensor product = scaled(c, matmul(c[left], c[right]), "alpha").tensor;
  // A factor of 0 must also hide a NaN.
  const Tensor term = c.number("beta") == 0 ? c.self().masked_fill(c.self().ne(0), 0) : c.self();
  return std::move(product) + scaled(c, term, "beta");
}

/// With tensors as its bounds, PyTorch shares out the gradient in a way of its own.
Tensor clamp_to_numbers(Call& c) {
  Tensor x = c.self();
  if (c.holds<double>("min") || c.holds<int64_t>("min")) x = std::move(x).clamp_min(c.operand("min"));
  if (c.holds<double>("max") || c.holds<int64_t>("max")) x = std::move(x).clamp_max(c.operand("max"));
  return x;
}

Tensor hard_tanh(Call& c) {
  check(c.number("min_val") == 0 && c.number("max_val") == 6, "wick supports only ReLU6's bounds");
  return nn::relu6(c.self());
}

/// The input of a function whose argument `dtype` asks for a conversion first.
Tensor converted_self(Call& c) { return c.has("dtype") ? c.self().to(c.dtype()) : c.self(); }

VarianceOptions variance_options(Call& c) {
  const bool is_biased = c.has("unbiased") && !c.flag("unbiased");
  return {c.has("correction") ? c.number("correction") : (is_biased ? 0 : 1), c.flag("keepdim")};
}

Tensor cross_entropy_of_labels(Call& c) {
  const Tensor labels = c["target"];
  check(labels.dtype() == DType::int64, "wick supports only labels as its target");
  const int64_t reduction = c.whole("reduction");  // It counts none, mean and sum from 0.
  const int64_t ignored = c.whole("ignore_index");
  Tensor loss = nn::cross_entropy(
      c.self(), labels,
      {reduction == 0 ? nn::Reduction::none : nn::Reduction::sum, c.number("label_smoothing"), ignored});
  // The mean of no labels is NaN in PyTorch, with gradients of 0, and is 0 in wick.
  if (reduction != 1) return loss;
  const Tensor count = labels.ne(ignored).sum();
  return where(count.eq(0), NAN, std::move(loss) / count.clamp_min(1));
}

Tensor pad_in_mode(Call& c) {
  const std::string mode = c.has("mode") ? c.get<std::string>("mode") : "constant";
  check(mode != "circular", "wick doesn't support circular padding");
  const nn::PadMode copying = mode == "reflect" ? nn::PadMode::reflect : nn::PadMode::replicate;
  return nn::pad(
      c.self(), c.get<Shape>("pad"),
      {mode == "constant" ? nn::PadMode::constant : copying, c.has("value") ? c.number("value") : 0});
}

template <nn::Interpolation Mode>
Tensor resize(Call& c) {
  nn::InterpolateOptions options{.mode = Mode, .align_corners = c.flag("align_corners")};
  if (c.has("output_size")) {
    options.size = c.get<Shape>("output_size");
  } else {
    const auto& factors = c.get<std::vector<double>>("scale_factors");
    check(std::ranges::count(factors, factors.at(0)) == std::ssize(factors), "wick needs equal factors");
    options.scale_factor = factors[0];
  }
  return nn::interpolate(c["input"], options);
}

Tensor index_by_integers(Call& c) {
  const Tensors indices = c.tensors("indices");
  for (const Tensor& index : indices)
    check(!index.defined() || index.dtype() == DType::int64, "wick supports only integers as its indices");
  return c.self().index(indices);
}

Tensor slice_of(Call& c) {
  return c.self().slice(c.small("dim"), c.has("start") ? c.whole("start") : 0,
                        c.has("end") ? c.whole("end") : INT64_MAX, c.whole("step"));
}

Tensor reshaped(Call& c) { return c.self().reshape(c.shape()); }

/// Images that are channels-last stay so, since the next convolution wants that.
Tensor made_dense(Call& c) {
  const Tensor x = c.self();
  return x.is_contiguous(Layout::channels_last) ? x : x.contiguous();
}

/// An operator of ONNX's on `self`. `floats` pairs its attributes with the arguments that give them.
Tensor as_in_onnx(Call& c, std::string_view name,
                  std::initializer_list<std::pair<const char*, const char*>> floats = {}) {
  std::vector<onnx::Attribute> attributes;
  for (const auto& [attribute, argument] : floats)
    attributes.push_back({attribute, static_cast<float>(c.number(argument))});
  const Tensor x = c.self();
  onnx::Call call{{{x, onnx::element_type_of(x.dtype())}}, attributes, 1, INT64_MAX, x.device()};
  return std::get<0>(onnx::find_operator(name)->function)(call);
}

// Each row is an operator's name, the expression that computes it, and the arguments that it may ignore.
#define WICK_ROW(name, expression, ...)                         \
  Operator {                                                    \
    #name, +[](Call& c) { return expression; }, { __VA_ARGS__ } \
  }
#define WICK_AS_IN_ONNX(name, ...) WICK_ROW(name, as_in_onnx(c, __VA_ARGS__))

// clang-format off
std::vector<Operator> layer_rows() {
  using nn::Size2, nn::Size3;
  using enum nn::Interpolation;
  return {
      WICK_ROW(conv1d, nn::conv1d(c["input"], c["weight"], c.optional("bias"), conv_options<int>(c))),
      WICK_ROW(conv2d, nn::conv2d(c["input"], c["weight"], c.optional("bias"), conv_options<Size2>(c))),
      WICK_ROW(conv3d, nn::conv3d(c["input"], c["weight"], c.optional("bias"), conv_options<Size3>(c))),
      {"conv_transpose2d", convolve_transposed},
      WICK_ROW(linear, nn::linear(c["input"], c["weight"], c.optional("bias"))),
      WICK_ROW(matmul, matmul(c.self(), c["other"])),
      WICK_ROW(mm, matmul(c.self(), c["mat2"])),
      WICK_ROW(bmm, matmul(c.self(), c["mat2"])),
      WICK_ROW(addmm, add_product(c, "mat1", "mat2")),
      WICK_ROW(baddbmm, add_product(c, "batch1", "batch2")),
      WICK_ROW(einsum, einsum(c.get<std::string>("equation"), c.tensors("tensors")), "path"),
      {"scaled_dot_product_attention", attend},
      WICK_ROW(embedding, nn::embedding(c["indices"], c["weight"],
                                        c.whole("padding_idx") < 0 ? std::nullopt
                                                                   : std::optional(c.whole("padding_idx")))),

      {"batch_norm", normalize_batch, {"cudnn_enabled"}},
      WICK_ROW(layer_norm, nn::layer_norm(c["input"], c.get<Shape>("normalized_shape"), c.optional("weight"),
                                          c.optional("bias"), c.number("eps")), "cudnn_enable"),
      WICK_ROW(group_norm, normalize_groups(c, c.whole("num_groups")), "cudnn_enabled"),
      // Without running statistics, it always uses the input's.
      WICK_ROW(instance_norm, normalize_groups(c, c.shape().at(1)), "use_input_stats", "momentum",
               "cudnn_enabled"),
      {"rms_norm", normalize_by_root_mean_square},
      WICK_ROW(softmax, nn::softmax(converted_self(c), c.small("dim")), "dtype"),
      WICK_ROW(log_softmax, nn::log_softmax(converted_self(c), c.small("dim")), "dtype"),
      {"cross_entropy_loss", cross_entropy_of_labels},
      WICK_ROW(dropout, nn::dropout(dropouts_input(c), c.number("p"), c.flag("train"))),
      WICK_ROW(feature_dropout, nn::dropout2d(dropouts_input(c), c.number("p"), c.flag("train"))),

      {"max_pool1d", pool<int, nn::max_pool1d>},
      {"max_pool2d", pool<Size2, nn::max_pool2d>},
      {"max_pool3d", pool<Size3, nn::max_pool3d>},
      {"avg_pool1d", pool<int, nn::avg_pool1d>},
      {"avg_pool2d", pool<Size2, nn::avg_pool2d>},
      {"avg_pool3d", pool<Size3, nn::avg_pool3d>},
      {"adaptive_avg_pool1d", adaptive_pool<int, nn::adaptive_avg_pool1d>, {"output_size"}},
      {"adaptive_avg_pool2d", adaptive_pool<Size2, nn::adaptive_avg_pool2d>, {"output_size"}},
      {"adaptive_avg_pool3d", adaptive_pool<Size3, nn::adaptive_avg_pool3d>, {"output_size"}},
      {"pad", pad_in_mode},
      {"constant_pad_nd", pad_in_mode},
      {"upsample_nearest1d", resize<nearest>},
      {"upsample_nearest2d", resize<nearest>},
      {"upsample_nearest3d", resize<nearest>},
      {"upsample_linear1d", resize<bilinear>},
      {"upsample_bilinear2d", resize<bilinear>},
      {"upsample_trilinear3d", resize<bilinear>},
      {"upsample_bicubic2d", resize<bicubic>},
      WICK_ROW(pixel_shuffle, nn::pixel_shuffle(c.self(), c.small("upscale_factor"))),
  };
}

std::vector<Operator> element_rows() {
  return {
      WICK_AS_IN_ONNX(neg, "Neg"), WICK_AS_IN_ONNX(abs, "Abs"), WICK_AS_IN_ONNX(reciprocal, "Reciprocal"),
      WICK_AS_IN_ONNX(floor, "Floor"), WICK_AS_IN_ONNX(ceil, "Ceil"), WICK_AS_IN_ONNX(round, "Round"),
      WICK_AS_IN_ONNX(exp, "Exp"), WICK_AS_IN_ONNX(expm1, "Expm1"), WICK_AS_IN_ONNX(sqrt, "Sqrt"),
      WICK_AS_IN_ONNX(log, "Log"), WICK_AS_IN_ONNX(log1p, "Log1p"), WICK_AS_IN_ONNX(erf, "Erf"),
      WICK_AS_IN_ONNX(sin, "Sin"), WICK_AS_IN_ONNX(cos, "Cos"), WICK_AS_IN_ONNX(tanh, "Tanh"),
      WICK_AS_IN_ONNX(isnan, "IsNaN"), WICK_AS_IN_ONNX(logical_not, "Not"),
      WICK_AS_IN_ONNX(sigmoid, "Sigmoid"), WICK_AS_IN_ONNX(silu, "Swish"), WICK_AS_IN_ONNX(mish, "Mish"),
      WICK_AS_IN_ONNX(hardswish, "HardSwish"), WICK_AS_IN_ONNX(selu, "Selu"),
      WICK_AS_IN_ONNX(elu, "Elu", {{"alpha", "alpha"}}), WICK_AS_IN_ONNX(celu, "Celu", {{"alpha", "alpha"}}),
      WICK_AS_IN_ONNX(leaky_relu, "LeakyRelu", {{"alpha", "negative_slope"}}),
      WICK_ROW(relu, nn::relu(c.self())),
      WICK_ROW(relu6, nn::relu6(c.self())),
      {"hardtanh", hard_tanh},
      WICK_ROW(hardsigmoid, nn::hardsigmoid(c.self())),
      WICK_ROW(gelu, c.get<std::string>("approximate") == "tanh" ? nn::gelu_tanh(c.self())
                                                                 : nn::gelu(c.self())),
      WICK_ROW(softplus, nn::softplus(c.self(), c.number("beta"), c.number("threshold"))),
      WICK_ROW(rsqrt, c.self().rsqrt()),
      WICK_ROW(square, c.self().square()),

      WICK_ROW(add, c.self() + scaled(c, c.operand("other"), "alpha")),
      WICK_ROW(sub, c.self() - scaled(c, c.operand("other"), "alpha")),
      WICK_ROW(rsub, c.operand("other") - scaled(c, c.self(), "alpha").tensor),
      WICK_ROW(mul, c.self() * c.operand("other")),
      WICK_ROW(div, c.self() / c.operand("other")),
      WICK_ROW(addcmul, c.self() + scaled(c, c["tensor1"] * c["tensor2"], "value")),
      WICK_ROW(pow, c.self().pow(c.operand("exponent"))),
      WICK_ROW(maximum, maximum(c.self(), c["other"])),
      WICK_ROW(minimum, minimum(c.self(), c["other"])),
      {"clamp", clamp_to_numbers}, {"clamp_min", clamp_to_numbers}, {"clamp_max", clamp_to_numbers},
      WICK_ROW(where, where(c["condition"], c.operand("self"), c.operand("other"))),
      WICK_ROW(masked_fill, c.self().masked_fill(c["mask"], c.operand("value"))),
      WICK_ROW(eq, c.self().eq(c.operand("other"))), WICK_ROW(ne, c.self().ne(c.operand("other"))),
      WICK_ROW(lt, c.self().lt(c.operand("other"))), WICK_ROW(le, c.self().le(c.operand("other"))),
      WICK_ROW(gt, c.self().gt(c.operand("other"))), WICK_ROW(ge, c.self().ge(c.operand("other"))),
      WICK_ROW(_to_copy, c.self().to(c.dtype()), "dtype", "layout", "device", "pin_memory", "non_blocking",
               "memory_format"),

      WICK_ROW(sum, converted_self(c).sum(c.ints("dim"), c.flag("keepdim")), "dtype"),
      WICK_ROW(mean, converted_self(c).mean(c.ints("dim"), c.flag("keepdim")), "dtype"),
      WICK_ROW(cumsum, converted_self(c).cumsum(c.small("dim")), "dtype"),
      WICK_ROW(amax, c.self().amax(c.ints("dim"), c.flag("keepdim"))),
      WICK_ROW(amin, c.self().amin(c.ints("dim"), c.flag("keepdim"))),
      WICK_ROW(var, c.self().var(c.ints("dim"), variance_options(c))),
      WICK_ROW(std, c.self().std(c.ints("dim"), variance_options(c))),
      WICK_ROW(linalg_vector_norm, converted_self(c).norm(c.ints("dim"), c.flag("keepdim"), c.number("ord")),
               "dtype"),
  };
}

std::vector<Operator> arrangement_rows() {
  return {
      {"view", reshaped, {"size"}}, {"reshape", reshaped, {"shape"}}, {"_unsafe_view", reshaped, {"size"}},
      {"squeeze", reshaped, {"dim"}}, {"unsqueeze", reshaped, {"dim"}},
      {"contiguous", made_dense, {"memory_format"}},
      WICK_ROW(clone, c.self(), "memory_format"),
      WICK_ROW(alias, c.self()),
      WICK_ROW(detach, c.self().detach()),
      WICK_ROW(expand, c.self().expand(c.shape()), "size", "implicit"),
      WICK_ROW(permute, c.self().permute(c.ints("dims"))),
      WICK_ROW(transpose, c.self().transpose(c.small("dim0"), c.small("dim1"))),
      WICK_ROW(t, c.self().transpose(0, -1)),
      {"slice", slice_of},
      WICK_ROW(select, c.self().select(c.small("dim"), c.whole("index"))),
      WICK_ROW(split, c.self().split(c.whole("split_size"), c.small("dim"))),
      WICK_ROW(split_with_sizes, c.self().split(c.get<Shape>("split_sizes"), c.small("dim"))),
      WICK_ROW(unbind, c.self().unbind(c.small("dim"))),
      WICK_ROW(unfold, c.self().unfold(c.small("dimension"), c.whole("size"), c.whole("step"))),
      WICK_ROW(cat, cat(c.tensors("tensors"), c.small("dim"))),
      WICK_ROW(stack, stack(c.tensors("tensors"), c.small("dim"))),
      WICK_ROW(repeat, c.self().repeat(c.get<Shape>("repeats"))),
      WICK_ROW(flip, c.self().flip(c.ints("dims"))),
      WICK_ROW(roll, c.self().roll(c.get<Shape>("shifts"), c.ints("dims"))),
      WICK_ROW(tril, c.self().tril(c.whole("diagonal"))),
      WICK_ROW(triu, c.self().triu(c.whole("diagonal"))),
      {"index", index_by_integers},
      WICK_ROW(index_select, c.self().index_select(c.small("dim"), c["index"])),
      WICK_ROW(gather, c.self().gather(c.small("dim"), c["index"])),
  };
}
// clang-format on

#undef WICK_AS_IN_ONNX
#undef WICK_ROW

}  // namespace

const Operator* find_operator(std::string_view name) {
  static const auto* const table = [] {
    auto* all = new std::map<std::string_view, Operator>;
    for (const auto rows : {layer_rows, element_rows, arrangement_rows}) {
      for (const Operator& row : rows()) all->emplace(row.name, row);
    }
    return all;
  }();
  const auto found = table->find(name);
  return found == table->end() ? nullptr : &found->second;
}

}  // namespace wick::python::aten
