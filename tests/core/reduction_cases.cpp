#include <fmt/core.h>

#include <algorithm>

#include <wick/tests/core/cases.h>

namespace wick::test {
namespace {

using enum Memory;

struct Reduced {
  Input values;
  std::vector<int> dims;  ///< Empty for all of them.
  bool keepdim = false;

  std::string python(const char* name) const {
    if (dims.empty()) return fmt::format("x[0].{}()", name);
    const std::string listed = dims.size() == 1 ? std::to_string(dims[0]) : python_list(dims);
    return fmt::format("x[0].{}({}, keepdim={})", name, listed, keepdim ? "True" : "False");
  }

  /// Folds the values of each output element, which come in logical order.
  Array reference(Array& x, Real (*fold)(const std::vector<Real>&)) const {
    std::vector<bool> reduced(x.shape.size(), dims.empty());
    for (const int dim : dims) reduced[x.axis(dim)] = true;
    Shape kept = x.shape;
    Shape group = x.shape;
    Shape shape;
    for (size_t dim = 0; dim < reduced.size(); ++dim) {
      (reduced[dim] ? kept : group)[dim] = 1;
      if (!reduced[dim] || keepdim) shape.push_back(kept[dim]);
    }
    const Array result(kept, [&](const Shape& at) {
      const Array terms(group, [&](Shape within) {
        std::ranges::transform(within, at, within.begin(), std::plus());
        return x[within];
      });
      return fold(terms.values);
    });
    return result.reshaped(shape);
  }
};

std::vector<Reduced> table() {
  return {
      {input({}), {}},
      {input({1}), {0}},
      {input({3, 7}), {}},
      {input({3, 7}), {0}},
      {input({3, 7}), {-1}, true},
      {input({3, 1, 7}), {1}},
      {input({16, 32}), {0}},
      {input({16, 32}), {1}},
      {input({16, 32}, unaligned), {0}},
      {input({16, 32}, unaligned), {1}},
      {input({3, 4, 5}, strided), {1}},
      {input({3, 4, 5}, transposed), {}},
      {input({3, 4, 5}, transposed), {2}, true},
      {input({2, 8, 3, 5}, channels_last), {}},
      {input({2, 8, 3, 5}, channels_last), {1}},
      {input({2, 8, 3, 5}, channels_last), {0, 2, 3}},
      {input({2, 3, 5, 7}), {3, 1}, true},
      {input({0, 3}), {1}},
      {input({0, 3}), {0}},
      {input({0}), {}},
      {input({40'003}), {}},
      {input({2, 17'001}), {1}},
      {input({11'001, 3}), {0}},
      {input({1'100, 31}), {1}},
      {input({3, 1'100}), {0}},
      {input({4, 3}).starting_with(
           {1, kNaN, kNaN, 1, kInfinity, kInfinity, -kInfinity, -kInfinity, -kInfinity}),
       {1}},
      {input({2, 2}).starting_with({kInfinity, 1, -kInfinity, kNaN}), {0}},
  };
}

Real average(const std::vector<Real>& terms) { return total(terms) / static_cast<double>(terms.size()); }
Real place_of_maximum(const std::vector<Real>& terms) { return static_cast<double>(first_maximum(terms)); }

Case sum(const Reduced& row) {
  return {
      .pytorch = row.python("sum"),
      .inputs = {row.values},
      .run = [=](Tensors& x) { return row.dims.empty() ? x[0].sum() : x[0].sum(row.dims, row.keepdim); },
      .reference = [=](Arrays& x) { return row.reference(x[0], total); },
      .dtype = [](DType running) { return is_floating(running) ? running : DType::int64; },
      .integers = true,
      .roundings = 16,
  };
}

Case mean(const Reduced& row) {
  return {
      .pytorch = row.python("mean"),
      .inputs = {row.values},
      .run = [=](Tensors& x) { return row.dims.empty() ? x[0].mean() : x[0].mean(row.dims, row.keepdim); },
      .reference = [=](Arrays& x) { return row.reference(x[0], average); },
      .roundings = 16,
  };
}

Case argmax(const Reduced& row) {
  return {
      .pytorch = row.python("argmax"),
      .inputs = {row.values.constant()},
      .run =
          [=](Tensors& x) {
            return row.dims.empty() ? x[0].argmax() : x[0].argmax(row.dims[0], row.keepdim);
          },
      .reference = [=](Arrays& x) { return row.reference(x[0], place_of_maximum); },
      .dtype = always<DType::int64>,
      .integers = true,
  };
}

}  // namespace

std::vector<Operation> reduction_operations() {
  std::vector<Case> sums;
  std::vector<Case> means;
  std::vector<Case> maxima;
  for (const Reduced& row : table()) {
    sums.push_back(sum(row));
    means.push_back(mean(row));
    const bool of_nothing = row.values.shape == Shape{0} ||
                            (row.dims.size() == 1 && row.dims[0] == 0 && row.values.shape[0] == 0);
    if (row.dims.size() <= 1 && !of_nothing) maxima.push_back(argmax(row));
  }
  return {{"sum", sums}, {"mean", means}, {"argmax", maxima}};
}

}  // namespace wick::test
