#include <algorithm>
#include <cmath>
#include <random>

#include <wick/apps/bench/verify.h>
#include <wick/kernels/runtime/check.h>

namespace wick::bench {
namespace {

/// Relative to the values' typical size. float32 on a GPU may be TF32, which has float16's precision.
double tolerance(const Tensor& result) {
  if (result.dtype() == DType::bfloat16) return 4e-2;
  return result.dtype() == DType::float16 || result.device() == Device::cuda ? 5e-3 : 5e-4;
}

Tensor on_host(const Tensor& tensor) { return tensor.detach().to(Device::cpu).to(DType::float32); }
double norm(const Tensor& tensor) { return std::sqrt((tensor * tensor).sum().item()); }

}  // namespace

double Values::operator()(const Shape& index) const {
  int64_t offset = 0;
  for (size_t dim = 0; dim < index.size(); ++dim) offset += index[dim] * host_.strides()[dim];
  return host_.data<float>()[offset];
}

void check_samples(const Tensor& result, const std::function<double(const Shape&)>& expected,
                   double dropped) {
  constexpr int samples = 400;
  const Values values(result);
  const double typical = norm(on_host(result)) / std::sqrt(static_cast<double>(result.numel()));
  std::mt19937_64 random(1);
  int nonzero = 0;
  int zeroed = 0;
  for (int sample = 0; sample < samples; ++sample) {
    Shape index = result.shape();
    for (int64_t& place : index) place = static_cast<int64_t>(random() % place);
    const double wanted = expected(index) / (1 - dropped);
    nonzero += wanted != 0 ? 1 : 0;
    if (dropped > 0 && wanted != 0 && values(index) == 0) {
      ++zeroed;
    } else if (!(std::fabs(values(index) - wanted) <=
                 tolerance(result) * std::max(typical, std::fabs(wanted)))) {
      fail("wrong result: the element {} is {}, not {}", index, values(index), wanted);
    }
  }
  check(std::fabs(zeroed - dropped * nonzero) <= 0.2 * nonzero,
        "wrong result: {} of {} elements were dropped", zeroed, nonzero);
}

Differentiated::Differentiated(std::vector<Tensor> inputs, Function function)
    : inputs_(std::move(inputs)), function_(std::move(function)) {
  for (const Tensor& input : inputs_) input.requires_grad_();
  const Tensor output = function_(inputs_);
  output_ = output.detach();
  gradient_ = Tensor::empty(output.shape(), output.options()).uniform_(-1, 1);
  output.backward(gradient_);
}

void Differentiated::operator()() const {
  for (const Tensor& input : inputs_) input.zero_grad();
  function_(inputs_).backward(gradient_);
}

void Differentiated::check_homogeneous(const std::vector<int>& chosen) const {
  const Tensor terms = on_host(output_) * on_host(gradient_);
  double difference = terms.sum().item();
  double size = norm(terms);
  for (const int input : chosen) {
    const Tensor weighted = on_host(inputs_[input]) * on_host(inputs_[input].grad());
    difference -= weighted.sum().item();
    size = std::max(size, norm(weighted));
  }
  check(std::fabs(difference) <= tolerance(output_) * size,
        "wrong gradient: off by {} in a sum of terms of norm {}", difference, size);
}

void Differentiated::check_against(const Function& plain) const {
  std::vector<Tensor> inputs;
  inputs.reserve(inputs_.size());
  for (const Tensor& input : inputs_) inputs.push_back(on_host(input).requires_grad_());
  const Tensor output = plain(inputs);
  output.backward(on_host(gradient_));
  const auto compare = [&](const char* what, const Tensor& result, const Tensor& wanted) {
    const double error = norm(on_host(result) - wanted.detach()) / norm(wanted.detach());
    // A value that rounds to the other side of a ReLU's corner moves a whole gradient.
    check(error <= std::max(tolerance(inputs_[0]), 2e-3), "wrong {}: its relative error is {}", what, error);
  };
  compare("result", output_, output);
  for (size_t i = 0; i < inputs.size(); ++i) compare("gradient", inputs_[i].grad(), inputs[i].grad());
}

}  // namespace wick::bench
