// A call of one of PyTorch's functions, as scripts/pytorch/calls.py describes it.
#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <set>

#include <wick/kernels/runtime/check.h>
#include <wick/wick.h>

namespace wick::test {

using Tensors = std::vector<Tensor>;

/// One argument. It converts to whichever type a parameter wants. In JSON, a tensor is {"tensor": key}.
class Argument {
 public:
  Argument(const nlohmann::json& value, const std::map<std::string, Tensor>& tensors)
      : value_(value), tensors_(&tensors) {}

  bool given() const { return !value_.is_null(); }
  bool is_list() const { return value_.is_array(); }
  bool is_tensor() const { return value_.is_object() && value_.contains("tensor"); }
  bool is(const char* text) const {
    return value_.is_string() && value_.get_ref<const std::string&>() == text;
  }
  std::string text() const { return value_; }
  Tensor tensor() const {
    return given() ? tensors_->at(value_.front().get_ref<const std::string&>()) : Tensor();
  }

  template <class T = double>
  T number() const {
    if (is_tensor()) return static_cast<T>(tensor().item());
    if (value_.is_object()) return static_cast<T>(std::stod(value_.at("float").get<std::string>()));
    if (!value_.is_boolean() && !value_.is_number())
      fail("wick takes a number in place of {}", value_.dump());
    return value_.is_boolean() ? static_cast<T>(value_.get<bool>()) : static_cast<T>(value_.get<double>());
  }

  /// A lone value is a list of one.
  std::vector<Argument> items() const {
    if (value_.is_object()) return {*this};
    std::vector<Argument> all;
    for (const auto& item : value_) all.emplace_back(item, *tensors_);
    return all;
  }

  template <class T>
  std::vector<T> list() const {
    std::vector<T> numbers;
    for (const Argument& item : items()) numbers.push_back(item.number<T>());
    return numbers;
  }

  Operand operand() const {
    if (is_tensor()) return tensor();
    if (value_.is_boolean()) return number<bool>();
    return value_.is_number_integer() ? Operand(value_.get<int64_t>()) : Operand(number());
  }
  Tensors tensors() const {
    Tensors all;
    for (const Argument& item : items()) all.push_back(item.tensor());
    return all;
  }
  /// A padding may also be "valid" or "same".
  nn::Size3 size3() const {
    if (value_.is_string()) return is("same") ? nn::kSame : 0;
    const std::vector<int> sizes = list<int>();
    return {sizes.front(), sizes[sizes.size() / 3], sizes.back()};
  }
  nn::Size2 size2() const {
    const nn::Size3 sizes = size3();
    return {sizes.depth, sizes.width};
  }

 private:
  const nlohmann::json& value_;
  const std::map<std::string, Tensor>* tensors_;
};

class Call {
 public:
  Call(nlohmann::json arguments, const std::map<std::string, Tensor>& tensors, Device on)
      : device(on), arguments_(std::move(arguments)), tensors_(tensors) {}

  /// The argument at a place or under a name, or else the default.
  Argument operator()(int place, const char* name = "", const nlohmann::json& usual = nullptr) {
    // A call that is timed asks again and again, and shouldn't pay for the search.
    const auto [known, is_new] = found_.try_emplace({place, name}, usual);
    for (const std::string& key :
         is_new ? std::vector<std::string>{name, std::to_string(place)} : std::vector<std::string>()) {
      if (!arguments_.contains(key)) continue;
      read_.insert(key);
      if (!arguments_[key].is_null()) known->second = arguments_[key];
    }
    return {known->second, tensors_};
  }
  Tensor tensor(int place, const char* name = "") { return (*this)(place, name).tensor(); }
  double real(int place, const char* name, double usual = 0) { return (*this)(place, name, usual).number(); }
  int whole(int place, const char* name, int usual = 0) { return (*this)(place, name, usual).number<int>(); }
  bool flag(int place, const char* name, bool usual = false) {
    return (*this)(place, name, usual).number<bool>();
  }

  /// Throws if an argument has no counterpart in wick.
  void check_all_read() const {
    for (const auto& [key, value] : arguments_.items())
      check(read_.contains(key) || value.is_null(), "wick has no argument {}", key);
  }

  Device device;

 private:
  nlohmann::json arguments_;
  std::map<std::pair<int, const char*>, nlohmann::json> found_;  ///< By the place and the name's address.
  std::set<std::string> read_;
  const std::map<std::string, Tensor>& tensors_;
};

/// What a function returns.
struct Returned : Tensors {
  Returned(Tensor one) : Tensors{std::move(one)} {}   // NOLINT(google-explicit-constructor)
  Returned(Tensors all) : Tensors(std::move(all)) {}  // NOLINT(google-explicit-constructor)
  Returned(const ValuesAndIndices& both)              // NOLINT(google-explicit-constructor)
      : Tensors{both.values, both.indices} {}
};

using Functions = std::map<std::string, std::function<Returned(Call&)>>;

/// These add functions under their names in PyTorch's op_db.
void add_tensor_functions(Functions& all);
void add_layer_functions(Functions& all);
/// This adds the recurrent networks, which operations.py asks for.
void add_recurrent_functions(Functions& all);
/// This adds what programs.py asks for: a whole program of the other functions, and of a few more.
void add_program_functions(Functions& all);
/// This adds what networks.py asks of the catalog's models.
void add_network_functions(Functions& all);

}  // namespace wick::test
