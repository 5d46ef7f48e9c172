// The operations that work along a dimension, and those that rearrange elements.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include <wick/tests/core/cases.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/patterns.h>

namespace wick::test {
namespace {

using enum Memory;

/// The stable order, with NaN as the largest.
std::vector<size_t> order_of(const Reals& line, bool descending) {
  std::vector<size_t> order(line.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return (std::isnan(line[i].value()) ? 1e300 : line[i].value()) * (descending ? -1 : 1);
  });
  return order;
}

Real shared_extreme(const Reals& line, bool largest) {
  const double best = line[order_of(line, largest)[0]].value();
  Reals ties;
  std::ranges::copy_if(line, std::back_inserter(ties),
                       [&](const Real& each) { return each.value() == best; });
  return ties[0].chain(best, 0, mean_of(ties), 1);
}

/// Each operation along one dimension of an input. `{}` in PyTorch's expression stands for that dimension.
std::vector<Case> along(const Input& values, int dim) {
  const int64_t size = values.shape[dim];
  std::vector<Case> cases;
  const auto add = [&](const char* pytorch, Tensor (*run)(const Tensor&, int), int64_t length,
                       const std::function<Reals(const Reals&)>& line,
                       DTypeRule dtype = same_dtype) -> Case& {
    return cases.emplace_back(Case{fmt::format(fmt::runtime(pytorch), dim),
                                   {is_floating(dtype(DType::float32)) ? values : values.constant()},
                                   [=](Tensors& x) { return run(x[0], dim); },
                                   [=](Arrays& x) { return map_lines(x[0], dim, length, line); },
                                   dtype});
  };
  const auto sorted = [](bool descending, bool places) {
    return [=](const Reals& line) {
      Reals result;
      for (const size_t i : order_of(line, descending))
        result.push_back(places ? static_cast<double>(i) : line[i]);
      return result;
    };
  };
  const auto count_nonzero = [](const Reals& line) { return std::ranges::count_if(line, &Real::value); };
  constexpr DTypeRule as_index = always<DType::int64>;
  add(
      "x[0].amax({}, True)", [](const Tensor& x, int d) { return x.amax(d, true); }, 1,
      [](auto& line) { return Reals{shared_extreme(line, true)}; })
      .integers = true;
  add(
      "x[0].amin({}, True)", [](const Tensor& x, int d) { return x.amin(d, true); }, 1,
      [](auto& line) { return Reals{shared_extreme(line, false)}; })
      .integers = true;
  add(
      "x[0].max({}, True).values", [](const Tensor& x, int d) { return x.max(d, true).values; }, 1,
      sorted(true, false));
  add(
      "x[0].min({}, True).indices", [](const Tensor& x, int d) { return x.min(d, true).indices; }, 1,
      sorted(false, true), as_index)
      .integers = true;
  add(
      "x[0].sort(dim={}, stable=True).values", [](const Tensor& x, int d) { return x.sort(d).values; }, size,
      sorted(false, false))
      .integers = true;
  add(
      "x[0].sort(dim={}, descending=True, stable=True).indices",
      [](const Tensor& x, int d) { return x.sort(d, true).indices; }, size, sorted(true, true), as_index);
  add(
      "x[0].sort(dim={0}, descending=True, stable=True).values.narrow({0}, 0, 2)",
      [](const Tensor& x, int d) { return x.topk(2, d).values; }, 2, sorted(true, false));
  add(
      "x[0].any({}, True)", [](const Tensor& x, int d) { return x.any(d, true); }, 1,
      [=](auto& line) { return Reals{count_nonzero(line) > 0 ? 1.0 : 0.0}; }, always<DType::boolean>);
  add(
      "x[0].all({}, True)", [](const Tensor& x, int d) { return x.all(d, true); }, 1,
      [=](auto& line) { return Reals{count_nonzero(line) == size ? 1.0 : 0.0}; }, always<DType::boolean>);
  add(
      "x[0].logsumexp({}, True)", [](const Tensor& x, int d) { return x.logsumexp(d, true); }, 1,
      [](auto& line) { return Reals{log_sum_exp(line)}; });
  add(
      "x[0].var({}, keepdim=True)", [](const Tensor& x, int d) { return x.var(d, {.keepdim = true}); }, 1,
      [](auto& line) { return Reals{variance_of(line, 1)}; });
  add(
      "x[0].std({}, correction=0, keepdim=True)", [](const Tensor& x, int d) { return x.std(d, {0, true}); },
      1, [](auto& line) { return Reals{sqrt(variance_of(line))}; });
  add(
      "x[0].norm(2, {}, True)", [](const Tensor& x, int d) { return x.norm(d, true); }, 1,
      [](const Reals& line) {
        return Reals{sqrt(std::inner_product(line.begin(), line.end(), line.begin(), Real()))};
      });
  add(
      "x[0].cumsum({})", [](const Tensor& x, int d) { return x.cumsum(d); }, size,
      [](Reals line) {
        std::partial_sum(line.begin(), line.end(), line.begin());
        return line;
      })
      .roundings = 16;
  add(
      "x[0].flip({})", [](const Tensor& x, int d) { return x.flip(d); }, size,
      [](const Reals& line) { return Reals(line.rbegin(), line.rend()); });
  add(
      "x[0].roll(-1, {})", [](const Tensor& x, int d) { return x.roll(-1, d); }, size,
      [](Reals line) {
        std::ranges::rotate(line, line.begin() + 1);
        return line;
      });
  return cases;
}

/// gather, scatter_add and index_select, with an index of `count` along the dimension.
std::vector<Case> indexed(const Input& values, int dim, int64_t count) {
  const Shape shape = with(values.shape, dim, count);
  const Input index = indices(shape, values.shape[dim], values.memory);
  const auto scatter = [=](Arrays& x) {
    Array sums = x[0];
    for_each_index(shape, [&](const Shape& at) { sums[with(at, dim, whole(x[1][at]))] += x[2][at]; });
    return sums;
  };
  return composed({
      {fmt::format("x[0].gather({}, x[1])", dim),
       {values, index},
       [=](Tensors& x) { return x[0].gather(dim, x[1]); },
       [=](Arrays& x) {
         return Array(shape, [&](auto& at) { return x[0][with(at, dim, whole(x[1][at]))]; });
       },
       same_dtype,
       true},
      {fmt::format("x[0].index_select({}, x[1])", dim),
       {values, indices({count}, values.shape[dim], strided)},
       [=](Tensors& x) { return x[0].index_select(dim, x[1]); },
       [=](Arrays& x) {
         return Array(shape, [&](auto& at) { return x[0][with(at, dim, whole(x[1].values[at[dim]]))]; });
       }},
      {fmt::format("x[0].scatter_add({}, x[1], x[2])", dim),
       {values, index, input(shape)},
       [=](Tensors& x) { return x[0].scatter_add(dim, x[1], x[2]); },
       scatter,
       same_dtype,
       true},
  });
}

std::vector<Case> joined(const std::vector<std::vector<Case>>& lists) {
  std::vector<Case> all;
  for (const std::vector<Case>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

std::vector<Case> random_lines() {
  std::vector<std::vector<Case>> lists;
  for (int round = 0; round < sweep_rounds(4); ++round) {
    Dice dice(round);
    Shape shape(dice.between(1, 4));
    for (int64_t& size : shape) size = dice.between(1, 3);
    const int dim = dice.between(0, static_cast<int>(shape.size()) - 1);
    shape[dim] = dice.between(4, 150);
    const Input values = input(shape, dice.among({contiguous, unaligned, strided, transposed}));
    lists.push_back(along(values, dim));
    lists.push_back(indexed(values, dim, dice.between(0, 150)));
  }
  std::vector<Case> cases = joined(lists);
  for (Case& each : cases) each.in_pytorch = false;
  return cases;
}

std::vector<Case> rearrangements() {
  const Input box = input({3, 4, 5}, transposed);
  return composed({
      {"x[0].tril(1)",
       {box},
       [](Tensors& x) { return x[0].tril(1); },
       [](Arrays& x) {
         return Array({3, 4, 5}, [&](auto& at) { return at[2] - at[1] <= 1 ? x[0][at] : 0; });
       },
       same_dtype,
       true},
      {"x[0].triu(-1)",
       {box},
       [](Tensors& x) { return x[0].triu(-1); },
       [](Arrays& x) {
         return Array({3, 4, 5}, [&](auto& at) { return at[2] - at[1] >= -1 ? x[0][at] : 0; });
       }},
      {"x[0].repeat(2, 1, 3, 2)",
       {box},
       [](Tensors& x) { return x[0].repeat({2, 1, 3, 2}); },
       [](Arrays& x) {
         return Array({2, 3, 12, 10}, [&](auto& at) { return x[0][{at[1], at[2] % 4, at[3] % 5}]; });
       }},
      {"x[0].unfold(1, 2, 1)",
       {box},
       [](Tensors& x) { return x[0].unfold(1, 2, 1); },
       [](Arrays& x) {
         return Array({3, 3, 5, 2}, [&](auto& at) { return x[0][{at[0], at[1] + at[3], at[2]}]; });
       }},
      {"torch.stack(x, 1)",
       {box, box},
       [](Tensors& x) { return stack(x, 1); },
       [](Arrays& x) {
         return Array({3, 2, 4, 5}, [&](auto& at) { return x[at[1]][{at[0], at[2], at[3]}]; });
       }},
      {"x[0].chunk(2, 2)[1]",
       {box},
       [](Tensors& x) { return x[0].chunk(2, 2)[1]; },
       [](Arrays& x) { return Array({3, 4, 2}, [&](auto& at) { return x[0][with(at, 2, at[2] + 3)]; }); }},
      {"torch.stack(x[0].unbind(2))",
       {box},
       [](Tensors& x) { return stack(x[0].unbind(2)); },
       [](Arrays& x) { return Array({5, 3, 4}, [&](auto& at) { return x[0][{at[1], at[2], at[0]}]; }); }},
      {.pytorch = "x[0].masked_select(x[1].bool())",
       .inputs = {box, mask({5}).starting_with({0, 1, 0, 0, 1})},
       .run = [](Tensors& x) { return x[0].masked_select(x[1]); },
       .reference =
           [](Arrays& x) {
             return Array({3, 4, 2}, [&](auto& at) { return x[0][with(at, 2, 1 + 3 * at[2])]; })
                 .reshaped({24});
           },
       .traceable = false},
  });
}

}  // namespace

std::vector<Operation> line_operations() {
  const Input images = input({2, 8, 3, 5}, channels_last);
  return {
      {"lines", joined({along(images, 1), along(images, 3), along(input({2, 600}), 1)})},
      {"indices", joined({indexed(images, 2, 7), indexed(images, 1, 3), indexed(input({5, 300}), 0, 9),
                          indexed(input({4, 0}), 0, 2)})},
      {"random lines", random_lines()},
      {"rearrangements", rearrangements()},
  };
}

}  // namespace wick::test
