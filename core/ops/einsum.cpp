// Einstein's sums, as one batched matrix product for each operand after the first.
#include <algorithm>
#include <cctype>
#include <map>
#include <string>
#include <string_view>

#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>

namespace wick {
namespace {

/// A tensor with a letter for each dimension. Those of an ellipsis are digits, which end with '7'.
struct Labelled {
  Tensor tensor;
  std::string labels;
};

constexpr std::string_view kEllipsisLabels = "01234567";

/// Those of the labels that are among the others, or those that aren't.
std::string labels_in(std::string labels, const std::string& others, bool among = true) {
  std::erase_if(labels, [&](char label) { return (others.find(label) != std::string::npos) != among; });
  return labels;
}

/// A term's labels, with `dims` of them in place of its ellipsis.
std::string spelled_out(const std::string& equation, std::string term, int64_t dims) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  check(std::ranges::all_of(term,
                            [](unsigned char letter) { return letter < 128 && std::isalpha(letter) != 0; }),
        "einsum: each term of \"{}\" may have only letters and one \"...\"", equation);
  if (dots != std::string::npos)
    term.insert(dots, kEllipsisLabels.substr(kEllipsisLabels.size() - std::max<int64_t>(dims, 0)));
  return term;
}

Tensor in_order(const Labelled& x, const std::string& labels) {
  std::vector<int> dims;
  for (const char label : labels) dims.push_back(static_cast<int>(x.labels.find(label)));
  return labels == x.labels ? x.tensor : x.tensor.permute(dims);
}

/// Takes the diagonal wherever a label is repeated.
Labelled without_repeats(Labelled x) {
  for (int last = x.tensor.dim() - 1; last > 0; --last) {
    const auto first = static_cast<int>(x.labels.find(x.labels[last]));
    if (first == last) continue;
    const int64_t size = x.tensor.size(first);
    check(size == x.tensor.size(last), "einsum: the dimensions {} and {} of {} share a label, but not a size",
          first, last, x.tensor.shape());
    for (int dim = last; dim > first + 1; --dim) x.tensor = x.tensor.transpose(dim, dim - 1);
    x.tensor = x.tensor.flatten(first, first + 1).slice(first, 0, INT64_MAX, size + 1);
    x.labels.erase(last, 1);
  }
  return x;
}

Labelled summed_except(const Labelled& x, const std::string& kept) {
  std::vector<int> dims;
  for (const char label : labels_in(x.labels, kept, false))
    dims.push_back(static_cast<int>(x.labels.find(label)));
  return {dims.empty() ? x.tensor : x.tensor.sum(dims), labels_in(x.labels, kept)};
}

/// The product of two, summed over their common labels that aren't kept.
Labelled contracted(const Labelled& left, const Labelled& right, const std::string& kept,
                    const std::map<char, int64_t>& sizes) {
  const auto shape_of = [&](const std::string& labels) {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes.at(label));
    return shape;
  };
  const auto count = [&](const std::string& labels) { return count_elements(shape_of(labels)); };
  const std::string batch = labels_in(labels_in(left.labels, right.labels), kept);
  const std::string depth = labels_in(labels_in(left.labels, right.labels), kept, false);
  const std::string rows = labels_in(left.labels, right.labels, false);
  const std::string columns = labels_in(right.labels, left.labels, false);
  const Tensor a = in_order(left, batch + rows + depth).reshape({count(batch), count(rows), count(depth)});
  const Tensor b =
      in_order(right, batch + depth + columns).reshape({count(batch), count(depth), count(columns)});
  Tensor product;
  if (depth.empty()) {
    product = a * b;
  } else if (rows.empty() && columns.empty()) {
    product = (a * b.transpose(1, 2)).sum(2);
  } else {
    product = matmul(a, batch.empty() ? b.squeeze(0) : b);
  }
  return {product.reshape(shape_of(batch + rows + columns)), batch + rows + columns};
}

}  // namespace

Tensor einsum(const std::string& equation, const std::vector<Tensor>& operands) {
  std::string text = equation;
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string rest = text.substr(0, arrow) + ',';
  check(std::ranges::count(rest, ',') == std::ssize(operands),
        "einsum: \"{}\" is for {} operands, but there are {}", equation, std::ranges::count(rest, ','),
        operands.size());
  std::vector<Labelled> terms;
  std::map<char, int64_t> sizes;
  std::string all;
  for (const Tensor& operand : operands) {
    const std::string term = rest.substr(0, rest.find(','));
    rest.erase(0, term.size() + 1);
    const std::string labels = spelled_out(equation, term, operand.dim() + 3 - std::ssize(term));
    check(std::ssize(labels) == operand.dim(), "einsum: the term \"{}\" doesn't fit its operand, {}", term,
          operand.shape());
    terms.push_back(without_repeats({operand, labels}));
    all += labels;
    for (int dim = 0; dim < operand.dim(); ++dim) {
      int64_t& size = sizes.try_emplace(labels[dim], 1).first->second;
      if (size == 1) size = operand.size(dim);
      check(operand.size(dim) == size || operand.size(dim) == 1,
            "einsum: in \"{}\", dimension {} of {} has the size {} in an earlier operand", equation, dim,
            operand.shape(), size);
    }
  }

  std::string output = labels_in(std::string(kEllipsisLabels), all);
  if (arrow != std::string::npos) output = spelled_out(equation, text.substr(arrow + 2), std::ssize(output));
  for (const auto& [label, size] : sizes) {
    if (arrow == std::string::npos && label >= 'A' && std::ranges::count(all, label) == 1) output += label;
  }
  for (const char label : output)
    check(sizes.contains(label) && std::ranges::count(output, label) == 1,
          "einsum: the result's label {} in \"{}\" must come once there, and be in an operand", label,
          equation);

  // A dimension that is broadcast is left out, so that a label has one size wherever it is.
  for (auto& [tensor, labels] : terms) {
    for (int dim = tensor.dim() - 1; dim >= 0; --dim) {
      if (tensor.size(dim) == sizes[labels[dim]]) continue;
      tensor = tensor.squeeze(dim);
      labels.erase(dim, 1);
    }
  }
  Labelled result = terms[0];
  for (size_t next = 1; next < terms.size(); ++next) {
    std::string kept = output;
    for (size_t later = next + 1; later < terms.size(); ++later) kept += terms[later].labels;
    result = contracted(summed_except(result, kept + terms[next].labels),
                        summed_except(terms[next], kept + result.labels), kept, sizes);
  }
  return in_order(summed_except(result, output), output);
}

}  // namespace wick
