#include <wick/kernels/batch_norm/cpu.h>
#include <wick/kernels/batch_norm/cpu_loop.h>

namespace wick::kernels {
namespace {

/// Takes each channel's GradientSums.
class Summation {
 public:
  Summation(const BatchNormTerms& terms, const void* output_gradient, GradientSums* sums)
      : loop_(terms),
        output_gradient_(output_gradient),
        sums_(sums),
        plain_(loop_.lanes),
        weighted_(loop_.lanes) {}

  void add(int share, Pixels pixels) {
    loop_.for_each(pixels, output_gradient_,
                   [plain = plain_.open(share, pixels), weighted = weighted_.open(share, pixels)](
                       int64_t lane, int64_t, const auto& formula, float x, float residual, float dy) {
                     const float gradient = formula.affine_gradient(dy, x, residual);
                     weighted[lane] += gradient * formula.centred(x);
                     plain[lane] += gradient;
                   });
  }

  void finish() {
    const std::vector<double> plain = plain_.totals();
    const std::vector<double> weighted = weighted_.totals();
    for (size_t channel = 0; channel < plain.size(); ++channel)
      sums_[channel] = {static_cast<float>(plain[channel]), static_cast<float>(weighted[channel])};
  }

 private:
  BatchNormLoop loop_;
  const void* output_gradient_;
  GradientSums* sums_;
  LaneSums plain_, weighted_;
};

/// A gradient that is computed from the output's.
class GradientSource : public PixelSource {
 public:
  GradientSource(const BatchNormTerms& terms, const void* output_gradient)
      : PixelSource(terms.channels), loop_(terms), output_gradient_(output_gradient) {}

  void will_read(Pixels pixels, Prefetcher& prefetcher) const override {
    loop_.will_read(pixels, prefetcher);
    will_touch(output_gradient_, loop_.terms.dtype, channels, pixels, prefetcher);
  }

 protected:
  BatchNormLoop loop_;
  const void* output_gradient_;
};

struct ResidualGradientSource final : GradientSource {
  using GradientSource::GradientSource;

  void read(Pixels pixels, float* to) const override {
    loop_.for_each(pixels, output_gradient_,
                   [to](int64_t, int64_t offset, const auto& formula, float x, float residual, float dy) {
                     to[offset] = formula.affine_gradient(dy, x, residual);
                   });
  }
};

template <bool Training>
class InputGradientSource final : public GradientSource {
 public:
  explicit InputGradientSource(const BatchNormGradient& op)
      : GradientSource(op.terms, op.output_gradient),
        plain_(loop_.lanes.repeat([&](int64_t channel) { return mean_gradients(op, channel).plain; })),
        weighted_(loop_.lanes.repeat([&](int64_t channel) { return mean_gradients(op, channel).weighted; })) {
  }

  void read(Pixels pixels, float* to) const override {
    loop_.for_each(pixels, output_gradient_,
                   [to, plain = plain_.data(), weighted = weighted_.data()](
                       int64_t lane, int64_t offset, const auto& formula, float x, float residual, float dy) {
                     to[offset] = formula.input_gradient(formula.affine_gradient(dy, x, residual), x,
                                                         {plain[lane], weighted[lane]}, Training);
                   });
  }

 private:
  LaneValues plain_, weighted_;
};

/// The residual's gradient is also the gradient at the affine step. So the reduction writes it first, and all
/// else can start from there, unless storing it would round it.
bool starts_from_residual_gradient(const BatchNormGradient& op) {
  return op.residual_gradient != nullptr && (op.terms.dtype == DType::float32 || is_clamp(op.terms.after));
}

/// The terms of a layer that ends at that step.
BatchNormTerms up_to_affine_step(BatchNormTerms terms) {
  terms.residual = nullptr;
  terms.after = Activation::none;
  return terms;
}

/// Takes the output's gradient in float32, and turns it into the affine step's before summing it.
class AffineGradientSink final : public StoredSink {
 public:
  AffineGradientSink(const BatchNormTerms& terms, void* gradient, GradientSums* sums)
      : StoredSink(DType::float32, gradient, terms.channels),
        source_(terms, gradient),
        summation_(up_to_affine_step(terms), gradient, sums) {}

  void write(int share, Pixels pixels, const float* values) override {
    StoredSink::write(share, pixels, values);
    source_.read(pixels, floats() + pixels.begin * channels);
    summation_.add(share, pixels);
  }
  void finish() override { summation_.finish(); }

 private:
  ResidualGradientSource source_;
  Summation summation_;
};

/// The same operation, as if the layer ended at the affine step where it can.
BatchNormGradient from_affine_step(BatchNormGradient op) {
  if (!starts_from_residual_gradient(op)) return op;
  op.output_gradient = op.residual_gradient;
  op.terms = up_to_affine_step(op.terms);
  return op;
}

void reduce(const BatchNormGradient& op) {
  if (op.residual_gradient != nullptr) {
    const ResidualGradientSource source(op.terms, op.output_gradient);
    if (starts_from_residual_gradient(op))
      return transfer(source, op.terms.rows,
                      *summing_sink(up_to_affine_step(op.terms), op.residual_gradient, op.sums));
    store_all(source, op.terms.rows, {op.terms.dtype, op.residual_gradient});
  }
  reduce_stored(op.terms, Summation(op.terms, op.output_gradient, op.sums));
}

}  // namespace

bool keeps_affine_gradient(const BatchNormTerms& terms) {
  return terms.dtype == DType::float32 && !is_clamp(terms.after);
}

std::unique_ptr<PixelSink> summing_sink(const BatchNormTerms& terms, void* output_gradient,
                                        GradientSums* sums) {
  if (keeps_affine_gradient(terms)) return std::make_unique<AffineGradientSink>(terms, output_gradient, sums);
  return std::make_unique<ReducingSink<Summation>>(terms, output_gradient, terms, output_gradient, sums);
}

void finish_reduction(const BatchNormGradient& op) {
  for (int64_t channel = 0; channel < op.terms.channels; ++channel) finish(op, channel, op.sums[channel]);
}

std::unique_ptr<PixelSource> input_gradient_source(const BatchNormGradient& op) {
  if (op.training) return std::make_unique<InputGradientSource<true>>(from_affine_step(op));
  return std::make_unique<InputGradientSource<false>>(from_affine_step(op));
}

void BatchNormGradient::cpu() const {
  if (terms.channels == 0) return;
  if (passes.reduce) {
    reduce(*this);
    finish_reduction(*this);
  }
  if (!passes.map) return;
  store_all(*input_gradient_source(*this), terms.rows,
            {terms.dtype, input_gradient, input_gradient == output_gradient, summed_bias_gradient(*this)});
}

}  // namespace wick::kernels
