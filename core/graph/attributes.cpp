#include <fmt/format.h>

#include <cmath>

#include <wick/core/graph/attributes.h>
#include <wick/kernels/runtime/check.h>

namespace wick {

Attributes& Attributes::operator()(const char* name, int64_t& number) {
  numbers_.emplace_back(&number);
  return text(name, "");
}

Attributes& Attributes::operator()(const char* name, double& number) {
  numbers_.emplace_back(&number);
  return text(name, "");
}

Attributes& Attributes::operator()(const char* name, Shape& numbers) {
  for (int64_t& number : numbers) numbers_.emplace_back(&number);
  entries_.push_back({name, "", static_cast<int>(numbers.size())});
  return *this;
}

Attributes& Attributes::operator()(const char* name, Device& device) {
  devices_.push_back(&device);
  return text(name, to_string(device));
}

Attributes& Attributes::operator()(const char* name, const std::vector<int>& numbers) {
  return text(name, to_string(Shape(numbers.begin(), numbers.end())));
}

Attributes& Attributes::text(const char* name, std::string words) {
  entries_.push_back({name, std::move(words), -1});
  return *this;
}

Attributes& Attributes::identity(uint64_t hash) {
  identity_ = identity_ * 31 + hash;
  return *this;
}

std::optional<Attributes::Found> Attributes::find(std::string_view name) const {
  for (size_t next = 0; const Entry& entry : entries_) {
    Found found{entry.words};
    for (int i = 0; entry.words.empty() && i < std::abs(entry.numbers_in_list); ++i)
      found.numbers.push_back(next++);
    if (entry.name == name) return found;
  }
  return std::nullopt;
}

long double Attributes::number(size_t index) const {
  return std::visit([](auto* number) { return static_cast<long double>(*number); }, numbers_[index]);
}

void Attributes::set_number(size_t index, long double value) const {
  if (auto* const* whole = std::get_if<int64_t*>(&numbers_[index])) {
    check(std::fabs(value - std::round(value)) < 1e-6L,
          "the graph wasn't traced for these sizes: a number that must be whole would be {}",
          static_cast<double>(value));
    **whole = std::llround(value);
  } else {
    *std::get<double*>(numbers_[index]) = static_cast<double>(value);
  }
}

void Attributes::replace_device(Device from, Device to) const {
  for (Device* device : devices_) *device = *device == from ? to : *device;
}

std::string Attributes::structure() const {
  return print(std::vector<std::string>(numbers_.size(), "#")) + std::to_string(identity_);
}

std::string Attributes::print(const std::vector<std::string>& words) const {
  size_t next = 0;
  const auto next_number = [&] {
    const size_t index = next++;
    if (index < words.size() && !words[index].empty()) return words[index];
    return std::visit([](auto* number) { return fmt::format("{}", *number); }, numbers_[index]);
  };
  std::string printed;
  for (const Entry& entry : entries_) {
    printed += fmt::format("{}{}=", printed.empty() ? "" : ", ", entry.name);
    if (entry.numbers_in_list < 0) {
      printed += entry.words.empty() ? next_number() : entry.words;
      continue;
    }
    printed += '[';
    for (int i = 0; i < entry.numbers_in_list; ++i) printed += (i == 0 ? "" : ", ") + next_number();
    printed += ']';
  }
  return printed;
}

}  // namespace wick
