#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include <wick/tests/support/reference.h>
#include <wick/tests/support/seeded.h>

namespace wick::test {
namespace {

struct Node {
  std::array<int32_t, 2> parents{-1, -1};
  std::array<double, 2> slopes{};
};

std::vector<Node>& nodes() {
  thread_local std::vector<Node> tape;
  return tape;
}

int32_t add_node(const Node& node) {
  nodes().push_back(node);
  return static_cast<int32_t>(nodes().size() - 1);
}

/// Infinities and NaN must match exactly, so they widen no bound.
double finite_size(double term) { return std::isfinite(term) ? std::abs(term) : 0; }

double combined(double first, double second) {
  return std::sqrt(finite_size(first * first) + finite_size(second * second));
}

}  // namespace

Real::Real(double value) : estimate_{value, finite_size(value)} {}

Real Real::variable(double value) {
  Real result(value);
  result.node_ = add_node({});
  return result;
}

Real Real::chain(double value, double slope, const Real& other, double other_slope) const {
  Real result(value);
  const double inherited = combined(slope * estimate_.scale, other_slope * other.estimate_.scale);
  result.estimate_.scale = std::max(result.estimate_.scale, inherited);
  if (node_ >= 0 || other.node_ >= 0) result.node_ = add_node({{node_, other.node_}, {slope, other_slope}});
  return result;
}

Real& Real::operator+=(const Real& other) { return *this = *this + other; }

Real operator+(const Real& left, const Real& right) {
  return left.chain(left.value() + right.value(), 1, right, 1);
}

Real operator-(const Real& left, const Real& right) {
  return left.chain(left.value() - right.value(), 1, right, -1);
}

Real operator*(const Real& left, const Real& right) {
  return left.chain(left.value() * right.value(), right.value(), right, left.value());
}

Real operator/(const Real& left, const Real& right) {
  const double quotient = left.value() / right.value();
  return left.chain(quotient, 1 / right.value(), right, -quotient / right.value());
}

Real exp(const Real& x) { return x.chain(std::exp(x.value()), std::exp(x.value())); }
Real log(const Real& x) { return x.chain(std::log(x.value()), 1 / x.value()); }
Real sqrt(const Real& x) { return x.chain(std::sqrt(x.value()), 0.5 / std::sqrt(x.value())); }
Real erf(const Real& x) {
  return x.chain(std::erf(x.value()), 2 * std::numbers::inv_sqrtpi * std::exp(-x.value() * x.value()));
}

Tape::Tape() { nodes().clear(); }

void Tape::backward(const std::vector<Real>& outputs, const std::vector<double>& gradient) {
  const std::vector<Node>& tape = nodes();
  derivatives_.assign(tape.size(), {});
  // A number that no output uses must pass on nothing, not zero times a slope that may be NaN.
  std::vector<bool> reached(tape.size());
  const auto add = [&](int32_t node, double value, double scale) {
    if (node < 0) return;
    reached[node] = true;
    derivatives_[node] = {derivatives_[node].value + value, combined(derivatives_[node].scale, scale)};
  };
  for (size_t i = 0; i < outputs.size(); ++i) add(outputs[i].node_, gradient[i], gradient[i]);
  for (size_t node = tape.size(); node-- > 0;) {
    if (!reached[node]) continue;
    const auto [value, scale] = derivatives_[node];
    for (const int side : {0, 1}) {
      const double slope = tape[node].slopes[side];
      add(tape[node].parents[side], slope * value, slope * std::max(scale, finite_size(value)));
    }
  }
}

Estimate Tape::derivative(const Real& variable) const { return derivatives_.at(variable.node_); }

Array::Array(Shape sizes) : present(true), shape(std::move(sizes)), values(element_count(shape)) {}

Array::Array(Shape sizes, const std::function<Real(const Shape&)>& element) : Array(std::move(sizes)) {
  auto next = values.begin();
  for_each_index(shape, [&](const Shape& index) { *next++ = element(index); });
}

Real& Array::operator[](const Shape& index) {
  const size_t skipped = index.size() - shape.size();
  int64_t position = 0;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    position = position * shape[dim] + (shape[dim] == 1 ? 0 : index.at(skipped + dim));
  }
  return values.at(position);
}

Real& Array::operator()(int64_t n, int64_t c, int64_t h, int64_t w) {
  return values.at(((n * shape[1] + c) * shape[2] + h) * shape[3] + w);
}

Array Array::reshaped(Shape sizes) const {
  Array result = *this;
  result.shape = std::move(sizes);
  return result;
}

void for_each_index(const Shape& shape, const std::function<void(const Shape&)>& visit) {
  Shape index(shape.size());
  for (int64_t left = element_count(shape); left > 0; --left) {
    visit(index);
    for (size_t dim = shape.size(); dim-- > 0; index[dim] = 0) {
      if (++index[dim] < shape[dim]) break;
    }
  }
}

Shape broadcast(Shape left, Shape right) {
  if (left.size() < right.size()) std::swap(left, right);
  right.insert(right.begin(), left.size() - right.size(), 1);
  for (size_t dim = 0; dim < left.size(); ++dim) {
    if (left[dim] == 1) left[dim] = right[dim];
  }
  return left;
}

Shape with(Shape index, size_t axis, int64_t value) {
  index.at(axis) = value;
  return index;
}

Real total(const std::vector<Real>& terms) { return std::accumulate(terms.begin(), terms.end(), Real()); }

size_t first_maximum(const std::vector<Real>& terms) {
  size_t best = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (std::isnan(terms[i].value())) return i;
    if (terms[i].value() > terms[best].value()) best = i;
  }
  return best;
}

}  // namespace wick::test
