// Random shapes and chains of views, against a model that holds every element's place in the first tensor.

#include <algorithm>
#include <numeric>

#include <wick/tests/support/errors.h>
#include <wick/tests/support/reference.h>
#include <wick/tests/support/seeded.h>

using namespace wick;
using test::Array;

namespace {

class Dice {
 public:
  explicit Dice(uint32_t seed) : seed_(seed) {}

  int below(int64_t limit) { return static_cast<int>(test::seeded_bits(seed_, throws_++) % limit); }

  /// Up to five dimensions. A size is often 1, and now and then 0.
  Shape shape() {
    Shape sizes(below(6));
    for (int64_t& size : sizes) size = below(25) == 0 ? 0 : 1 + below(4);
    return sizes;
  }

  /// Another shape of as many elements.
  Shape factors(int64_t count) {
    Shape sizes;
    for (int tries = below(5); tries > 0; --tries) {
      const int64_t size = 1 + below(4);
      if (count % size != 0) continue;
      sizes.push_back(size);
      count /= size;
    }
    sizes.insert(sizes.begin() + below(std::ssize(sizes) + 1), count);
    return sizes;
  }

 private:
  uint32_t seed_, throws_ = 0;
};

std::vector<double> values_of(const Array& array) {
  std::vector<double> values;
  values.reserve(array.values.size());
  for (const test::Real& real : array.values) values.push_back(real.value());
  return values;
}

/// A tensor and its model, of which each element starts as its own place.
struct Twins {
  Twins(const Shape& shape, Device device) : model(shape) {
    std::iota(model.values.begin(), model.values.end(), 0.);
    tensor = leaf = Tensor::from(values_of(model), shape, {.device = device, .requires_grad = true});
  }

  /// Takes a view whose element at each index is the old one at `source(index)`.
  void become(const Tensor& view, const Shape& shape, const std::function<Shape(const Shape&)>& source) {
    tensor = view;
    model = Array(shape, [&](const Shape& at) { return model[source(at)]; });
  }

  void change(Dice& dice) {
    const Shape shape = model.shape;
    const int kind = shape.empty() ? 0 : dice.below(4);
    if (kind == 0) {
      model.shape = dice.factors(test::element_count(shape));
      tensor = tensor.reshape(model.shape);
      return;
    }
    const int dim = dice.below(std::ssize(shape));
    if (kind == 1) {
      const int other = dice.below(std::ssize(shape));
      const auto swapped = [&](Shape at) {
        std::swap(at[dim], at[other]);
        return at;
      };
      become(tensor.transpose(dim, other - tensor.dim()), swapped(shape), swapped);
    } else if (shape[dim] == 1) {
      become(tensor.expand(test::with(shape, dim, 3)), test::with(shape, dim, 3), std::identity());
    } else {
      const int begin = std::min(dice.below(2), static_cast<int>(shape[dim]));
      const int step = kind - 1;
      become(tensor.slice(dim, begin, INT64_MAX, step),
             test::with(shape, dim, (shape[dim] - begin + step - 1) / step),
             [&](const Shape& at) { return test::with(at, dim, begin + at[dim] * step); });
    }
  }

  Tensor leaf, tensor;
  Array model;
};

/// Whether any strides give these places, which is when a view must be possible.
bool has_strides(Array& places) {
  bool affine = true;
  test::for_each_index(places.shape, [&](const Shape& at) {
    const Shape origin(at.size());
    double place = places[origin].value();
    for (size_t dim = 0; dim < at.size(); ++dim) {
      const double stride = places[test::with(origin, dim, 1)].value() - places[origin].value();
      place += stride * static_cast<double>(at[dim]);
    }
    affine = affine && place == places[at].value();
  });
  return affine;
}

bool compatible(const Shape& left, const Shape& right) {
  const auto fit = [](int64_t first, int64_t second) { return first == second || first == 1 || second == 1; };
  const auto [in_left, in_right] =
      std::mismatch(left.rbegin(), left.rend(), right.rbegin(), right.rend(), fit);
  return in_left == left.rend() || in_right == right.rend();
}

}  // namespace

TEST_CASE("a chain of views reads the right elements, and sends each one's gradient back to its place") {
  const Device device = EACH_DEVICE();
  for (uint32_t seed = 0; seed < 300; ++seed) {
    CAPTURE(device, seed);
    Dice dice(seed);
    Twins twins(dice.shape(), device);
    for (int step = 0; step < 5; ++step) twins.change(dice);
    REQUIRE(twins.tensor.shape() == twins.model.shape);
    const std::vector<double> places = values_of(twins.model);
    CHECK(test::equal(twins.tensor, places));

    const std::vector<double> gradient = test::seeded_values(std::ssize(places), seed);
    std::vector<double> expected(twins.leaf.numel());
    for (size_t i = 0; i < places.size(); ++i) expected[static_cast<size_t>(places[i])] += gradient[i];
    twins.tensor.backward(Tensor::from(gradient, twins.model.shape, {.device = device}));
    CHECK(test::close(twins.leaf.grad(), expected));
  }
}

TEST_CASE("view works exactly when strides exist") {
  int refused = 0;
  for (uint32_t seed = 0; seed < 1'000; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    Twins twins(dice.shape(), Device::cpu);
    for (int step = 0; step < 3; ++step) twins.change(dice);
    const Tensor& tensor = twins.tensor;
    Array offsets(tensor.shape(), [&](const Shape& at) {
      return std::inner_product(at.begin(), at.end(), tensor.strides().begin(), 0.);
    });
    offsets.shape = dice.factors(tensor.numel());
    if (has_strides(offsets)) {
      CHECK(test::equal(tensor.view(offsets.shape), values_of(twins.model)));
    } else {
      CHECK_ERROR(tensor.view(offsets.shape), "view");
      ++refused;
    }
  }
  CHECK(refused > 100);
}

TEST_CASE("any two views broadcast by PyTorch's rule, or are refused") {
  const Device device = EACH_DEVICE();
  for (uint32_t seed = 0; seed < 400; ++seed) {
    CAPTURE(device, seed);
    Dice dice(seed);
    Twins left(dice.shape(), device);
    Twins right(dice.shape(), device);
    left.change(dice);
    right.change(dice);
    const Shape shape = test::broadcast(left.model.shape, right.model.shape);
    if (!compatible(left.model.shape, right.model.shape)) {
      CHECK_ERROR(left.tensor * right.tensor, "broadcast");
      continue;
    }
    const Tensor product = left.tensor * right.tensor;
    REQUIRE(product.shape() == shape);
    const Array expected(shape, [&](const Shape& at) { return left.model[at] * right.model[at]; });
    CHECK(test::equal(product, values_of(expected)));

    std::vector<double> gradient(left.leaf.numel());
    test::for_each_index(shape, [&](const Shape& at) {
      gradient[static_cast<size_t>(left.model[at].value())] += right.model[at].value();
    });
    product.sum().backward();
    CHECK(test::equal(left.leaf.grad(), gradient));
  }
}
