// The operations that change an image's size: average pools, interpolation and sampling.
#include <algorithm>
#include <cmath>
#include <numeric>

#include <wick/core/ops/taps.h>
#include <wick/data/onnx/save/step.h>

namespace wick::onnx::saving {
namespace {

using detail::input_element;

/// An attribute for the height and the width, in which one number stands for both.
Shape pair_of(const Step& step, const char* attribute) {
  const Shape sizes = step.has(attribute) ? step.integers(attribute) : Shape{0};
  return {sizes.front(), sizes.back()};
}

Terms write_average_pool(Step& step) {
  const Shape padding = pair_of(step, "padding");
  return {step.nodes.add("AveragePool", {step.input(0)},
                         {{"kernel_shape", pair_of(step, "window")},
                          {"strides", pair_of(step, "stride")},
                          {"pads", Shape{padding[0], padding[1], padding[0], padding[1]}},
                          {"count_include_pad", int64_t{1}}})};
}

/// The matrix [outputs, extent] whose rows average an adaptive pool's windows.
Term averaging_matrix(NodeBuilder& nodes, const Term& extent, int64_t outputs) {
  const Element i = input_element(0), j = input_element(1), n = input_element(2), m = input_element(3);
  const Term count = nodes.whole(outputs);
  const Term is_inside = write_expressions(
      nodes, {(j * m < (i + 1) * n) * (i * n < (j + 1) * m)},
      {nodes.unsqueeze(nodes.range(count), {1}), nodes.range(extent), extent, count}, DType::int64)[0];
  const Term ones = nodes.cast(is_inside, DType::float32);
  return nodes.add("Div", {ones, nodes.reduce("ReduceSum", ones, {1}, true)});
}

Terms write_adaptive_pool(Step& step) {
  NodeBuilder& nodes = step.nodes;
  const Shape output = pair_of(step, "output");
  if (output == Shape{1, 1}) return {nodes.add("GlobalAveragePool", {step.input(0)})};
  const GraphValue& images = step.value(0);
  const auto divides = [&](int axis) {
    return images.size_names[axis + 2].empty() && images.shape[axis + 2] % output[axis] == 0;
  };
  if (divides(0) && divides(1)) {
    const Shape window{images.shape[2] / output[0], images.shape[3] / output[1]};
    return {nodes.add("AveragePool", {step.input(0)}, {{"kernel_shape", window}, {"strides", window}})};
  }
  const Term rows = nodes.add("MatMul", {averaging_matrix(nodes, step.size(0, 2), output[0]), step.input(0)});
  return {nodes.add("MatMul",
                    {rows, nodes.transpose(averaging_matrix(nodes, step.size(0, 3), output[1]), {1, 0})})};
}

/// A call of interpolate(). ONNX's Resize takes the common ones. For the others it would read other pixels,
/// or runtimes lack it, so those gather their taps along each dimension.
class InterpolationWriter {
 public:
  explicit InterpolationWriter(Step& step)
      : step_(step),
        nodes_(step.nodes),
        mode_(step.text("mode")),
        factor_(step.has("scale_factor") ? step.traced("scale_factor")[0] : 0),
        aligns_(mode_ != "nearest" && step.has("align_corners")),
        scales_by_factor_(factor_ != 0 && !step.has("recompute_scale_factor") && !aligns_) {}

  Term write() {
    Term x = step_.input(0);
    if (suits_resize()) return resized(x);
    for (int dim = step_.rank(0) - 1; dim >= 2; --dim) x = resampled(x, dim);
    return x;
  }

 private:
  bool is_free(int dim) const { return !step_.value(0).size_names[dim].empty(); }

  /// The ratio of the sizes along a dimension if it is always the same, or else 0.
  double steady_ratio(int dim) const {
    if (is_free(dim)) return factor_ == std::floor(factor_) ? factor_ : 0;
    if (!step_.result().size_names[dim].empty()) return 0;
    return static_cast<double>(step_.result().shape[dim]) / static_cast<double>(step_.value(0).shape[dim]);
  }

  bool suits_resize() const {
    const int rank = step_.rank(0);
    if (!is_floating(step_.value(0).dtype) || (mode_ == "bicubic" && rank != 4) || rank > 5) return false;
    for (int dim = 2; dim < rank; ++dim) {
      int exponent = 0;
      // The nearest pixel depends on how a runtime rounds a ratio, unless that is a power of two.
      if (mode_ == "nearest" && std::frexp(steady_ratio(dim), &exponent) != 0.5) return false;
      if (scales_by_factor_ && steady_ratio(dim) != factor_) return false;
    }
    return true;
  }

  Term output_size(int dim) {
    if (factor_ == 0) {
      const Terms sizes = step_.numbers("size");
      return sizes[(dim - 2) % sizes.size()];
    }
    if (!is_free(dim)) return nodes_.whole(step_.result().shape[dim]);
    // Another factor's product is rounded in float64, which not all runtimes have.
    constexpr int64_t denominator = 1024;
    const double numerator = factor_ * denominator;
    if (numerator != std::floor(numerator))
      throw Unwritable("of a free size by a factor that is no multiple of 1/1024");
    const Term scaled =
        nodes_.add("Mul", {step_.size(0, dim), nodes_.whole(static_cast<int64_t>(numerator))});
    return nodes_.add("Div", {scaled, nodes_.whole(denominator)});
  }

  Term resized(const Term& x) {
    const bool is_nearest = mode_ == "nearest";
    std::vector<Attribute> attributes{
        {"mode", is_nearest ? mode_ : mode_.substr(2)},
        {"coordinate_transformation_mode",
         std::string(is_nearest ? "asymmetric" : (aligns_ ? "align_corners" : "half_pixel"))}};
    if (is_nearest) attributes.push_back({"nearest_mode", std::string("floor")});
    Terms sizes{step_.size(0, 0), step_.size(0, 1)};
    std::vector<double> ratios{1, 1};
    for (int dim = 2; dim < step_.rank(0); ++dim) {
      sizes.push_back(output_size(dim));
      ratios.push_back(steady_ratio(dim));
    }
    // Whole ratios are exact, and need no arithmetic on a free batch.
    if (std::ranges::all_of(ratios, [](double ratio) { return ratio >= 1 && ratio == std::floor(ratio); }))
      return nodes_.add("Resize", {x, {}, nodes_.constant(Tensor::from(ratios, {std::ssize(ratios)}))},
                        attributes);
    return nodes_.add("Resize", {x, {}, {}, nodes_.list_of(sizes)}, attributes);
  }

  /// The input's elements for each of the output's, by interpolate()'s rules.
  Element scale_for(Input extent, Input size) const {
    if (aligns_) return where(size > 1, (extent - 1) / (size - 1), 0);
    Element scale = scales_by_factor_ ? Element(1 / factor_) : extent / size;
    if (mode_ != "bicubic") scale = where(size == extent, 1, scale);
    return mode_ == "nearest" ? where(size == 2 * extent, 0.5, scale) : scale;
  }

  Term resampled(const Term& x, int dim) {
    const Term size = output_size(dim);
    const Terms operands{nodes_.range(size), step_.size(0, dim), size};
    const Element i = input_element(0), last = input_element(1) - 1;
    const Element scale = scale_for(input_element(1), input_element(2));
    const auto read = [&](const Term& places) {
      return nodes_.gather(x, nodes_.cast(places, DType::int64), dim);
    };
    if (mode_ == "nearest")
      return read(write_expressions(nodes_, {nn::nearest_resampling(i, scale, last)}, operands)[0]);
    Shape later_axes(step_.rank(0) - dim - 1);
    std::iota(later_axes.begin(), later_axes.end(), 1);
    const bool is_cubic = mode_ == "bicubic";
    Term sum;
    for (int tap = 0; tap < (is_cubic ? 4 : 2); ++tap) {
      const auto find = is_cubic ? nn::cubic_resampling : nn::linear_resampling;
      const Terms found = write_expressions(nodes_, find(i, tap, scale, aligns_ ? 0 : 0.5, last), operands);
      const Term part = nodes_.add("Mul", {read(found[0]), nodes_.unsqueeze(found[1], later_axes)});
      sum = sum.defined() ? nodes_.add("Add", {sum, part}) : part;
    }
    return sum;
  }

  Step& step_;
  NodeBuilder& nodes_;
  std::string mode_;
  double factor_;  ///< It is 0 if sizes are given.
  bool aligns_, scales_by_factor_;
};

Terms write_interpolate(Step& step) { return {InterpolationWriter(step).write()}; }

/// The inputs are the source [outer, sources, inner], and the weights and the places [outer, taps, outputs].
Terms write_blend(Step& step) {
  NodeBuilder& nodes = step.nodes;
  const Term places = nodes.unsqueeze(step.input(3), {3});
  const Term picked = nodes.add("GatherND", {step.input(0), nodes.add("Max", {places, nodes.whole(0)})},
                                {{"batch_dims", int64_t{1}}});
  const Term weighted = nodes.add("Mul", {picked, nodes.unsqueeze(step.input(1), {3})});
  const Term parts = nodes.where(nodes.compare("Less", places, nodes.whole(0)), nodes.scalar(0), weighted);
  return {nodes.reduce("ReduceSum", parts, {1}, false)};
}

Terms write_grid_sample(Step& step) {
  if (!step.has("mode")) return write_blend(step);  // The sampling of volumes is traced as its parts.
  return {step.nodes.add("GridSample", {step.input(0), step.input(1)},
                         {{"mode", step.text("mode")},
                          {"padding_mode", step.text("padding_mode")},
                          {"align_corners", int64_t{step.has("align_corners") ? 1 : 0}}})};
}

constexpr NamedTranslation kResizingTranslations[] = {{"avg_pool2d", write_average_pool},
                                                      {"adaptive_avg_pool2d", write_adaptive_pool},
                                                      {"interpolate", write_interpolate},
                                                      {"grid_sample", write_grid_sample}};

}  // namespace

std::span<const NamedTranslation> resizing_translations() { return kResizingTranslations; }

}  // namespace wick::onnx::saving
