// Element-wise records become one formula, which is one pass over memory each way.
#include <map>

#include <wick/core/graph/fuser.h>
#include <wick/core/ops/copy.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/epilogue.h>
#include <wick/kernels/runtime/context.h>

namespace wick {
namespace {

using detail::FormulaState;

/// A record as a formula, whose operands are the record's inputs and, where one is undefined, a number.
struct Term {
  const FormulaState* formula = nullptr;  ///< Null if the record isn't element-wise.
  Operands numbers;
};

Term term_of(const Record& record) {
  if (const auto* map = record.as<ops::Elementwise>()) return {map->formula.get(), map->numbers};
  if (record.as<ops::Copy>() != nullptr) return {FormulaState::of(identity_formula()).get(), {0}};
  const auto* steps = record.as<ops::Epilogue>();
  if (steps == nullptr || steps->pool || steps->dropout != 0 || record.inputs[1].defined()) return {};
  return {FormulaState::of(activation_formula(steps->activation)).get(), {0, steps->negative_slope}};
}

/// The places of the records that make up the earliest result which must be stored, in order.
std::vector<size_t> first_group(const Records& records, size_t length) {
  std::vector<size_t> roots(length);  // For each record, the one whose pass will compute it.
  for (size_t place = length; place-- > 0;) {
    const Record& record = records[place];
    const Tensor& result = record.outputs[0];
    std::vector<size_t> wanted_by;
    for (size_t later = place + 1; later < length; ++later) {
      for (const Tensor& input : records[later].inputs) {
        if (input.is(result)) wanted_by.push_back(roots[later]);
      }
    }
    const size_t root = wanted_by.empty() ? place : wanted_by[0];
    const bool is_private = std::ssize(wanted_by) == count_readers(record) &&
                            std::ranges::count(wanted_by, root) == std::ssize(wanted_by);
    // A result that is broadcast later would be computed many times over.
    const bool fits = records[root].outputs[0].shape() == result.shape() &&
                      records[root].with_gradients == record.with_gradients;
    roots[place] = is_private && fits ? root : place;
  }
  const size_t first = std::ranges::min(roots);
  std::vector<size_t> group;
  for (size_t place = 0; place <= first; ++place) {
    if (roots[place] == first) group.push_back(place);
  }
  return group;
}

/// A group's operands, and how its records are wired: a source is an operand's number, or -1 - n for the
/// result of the group's nth record.
struct Wiring {
  Tensors inputs;
  Operands numbers;
  std::vector<std::vector<int>> sources;
};

Wiring wire(const Records& records, const std::vector<Term>& terms, const std::vector<size_t>& group) {
  Wiring wiring;
  for (const size_t place : group) {
    std::vector<int>& sources = wiring.sources.emplace_back();
    for (size_t i = 0; i < records[place].inputs.size(); ++i) {
      const Tensor& input = records[place].inputs[i];
      const auto maker =
          std::ranges::find_if(group, [&](size_t each) { return records[each].outputs[0].is(input); });
      const auto known = std::ranges::find_if(
          wiring.inputs, [&](const Tensor& each) { return input.defined() && each.is(input); });
      sources.push_back(
          static_cast<int>(maker != group.end() ? group.begin() - maker - 1 : known - wiring.inputs.begin()));
      if (sources.back() != std::ssize(wiring.inputs)) continue;
      wiring.inputs.push_back(input);
      wiring.numbers.push_back(terms[place].numbers[i]);
    }
  }
  return wiring;
}

/// Null if the formula, or the gradient of the wanted operands, is too large for one kernel.
std::shared_ptr<FormulaState> compose(const Records& records, const std::vector<Term>& terms,
                                      const std::vector<size_t>& group, const Wiring& wiring,
                                      const std::vector<bool>& wanted) {
  std::vector<Element> results;
  for (size_t member = 0; member < group.size(); ++member) {
    std::vector<Element> arguments;
    for (const int source : wiring.sources[member])
      arguments.push_back(source < 0 ? results[-1 - source] : detail::input_element(source));
    const Element result = detail::substitute(terms[group[member]].formula->outputs[0], arguments);
    // A result that is left out is still rounded as if it had been stored.
    // So is a last conversion's, or backward would read the slope before it from the rounded values.
    const bool is_last = member + 1 == group.size() && records[group[member]].as<ops::Copy>() == nullptr;
    results.push_back(is_last ? result
                              : detail::rounded_to(records[group[member]].outputs[0].dtype(), result));
  }
  try {
    auto formula =
        std::make_shared<FormulaState>("fused", static_cast<int>(wanted.size()), std::vector{results.back()});
    formula->forward.fractional = true;
    formula->gradient_for(wanted, {true});
    return formula;
  } catch (const Error&) {
    return nullptr;
  }
}

struct FusedFormulas {
  static constexpr size_t kMost = 1024;
  std::map<std::vector<uint64_t>, std::shared_ptr<FormulaState>> by_structure;
};

/// Puts one record at the front in the place of a group. Returns false if it would be too large.
bool replace_group(Records& records, const std::vector<Term>& terms, const std::vector<size_t>& group) {
  Wiring wiring = wire(records, terms, group);
  Record& root = records[group.back()];
  const bool is_differentiable = root.is_differentiable();
  // An operand that reaches the result only through a mask is no part of the graph.
  std::vector<bool> wanted(wiring.inputs.size());
  std::vector<bool> is_reached(group.size());
  is_reached.back() = true;
  for (size_t member = group.size(); member-- > 0;) {
    if (!is_reached[member] || !records[group[member]].is_differentiable()) continue;
    for (const int source : wiring.sources[member]) {
      if (source < 0) is_reached[-1 - source] = true;
      if (source >= 0)
        wanted[source] = wiring.inputs[source].defined() && wiring.inputs[source].requires_grad();
    }
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (Tensor& input = wiring.inputs[i]; !wanted[i] && input.defined() && input.requires_grad())
      input = alias_of(input);
  }
  std::vector<uint64_t> structure(wanted.begin(), wanted.end());
  for (size_t member = 0; member < group.size(); ++member) {
    structure.push_back(terms[group[member]].formula->hash);
    structure.push_back(static_cast<uint64_t>(records[group[member]].outputs[0].dtype()));
    structure.insert(structure.end(), wiring.sources[member].begin(), wiring.sources[member].end());
  }
  auto& known = context().state<FusedFormulas>().by_structure;
  if (known.size() >= FusedFormulas::kMost) known.clear();
  const auto [entry, is_new] = known.try_emplace(std::move(structure));
  if (is_new) entry->second = compose(records, terms, group, wiring, wanted);
  if (!entry->second) return false;

  const ops::Elementwise fused{"fused", entry->second, std::move(wiring.numbers), root.outputs[0].dtype(),
                               true};
  Record joined{std::make_unique<Defined<ops::Elementwise>>(fused), std::move(wiring.inputs),
                std::move(root.outputs), is_differentiable};
  for (size_t member = group.size(); member-- > 0;) {
    move_claims(records[group[member]], joined);
    records.erase(records.begin() + static_cast<ptrdiff_t>(group[member]));
  }
  records.push_front(std::move(joined));
  return true;
}

}  // namespace

bool fuse_elementwise(Records& records) {
  std::vector<Term> terms;
  for (const Record& record : records) {
    Term term = term_of(record);
    if (term.formula == nullptr) break;
    terms.push_back(std::move(term));
  }
  for (size_t length = terms.size(); length > 1;) {
    const std::vector<size_t> group = first_group(records, length);
    if (group.size() == 1) {  // It reads none of the records before it, so it may go first.
      const auto lone = records.begin() + static_cast<ptrdiff_t>(group[0]);
      std::rotate(records.begin(), lone, lone + 1);
      return group[0] != 0;
    }
    if (replace_group(records, terms, group)) return true;
    length = group[group.size() * 3 / 4 - 1] + 1;
  }
  return false;
}

}  // namespace wick
