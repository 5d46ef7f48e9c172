#include <cxxabi.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <unordered_set>

#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>
#include <wick/layers/module_state.h>
#include <wick/layers/weight_keys.h>

namespace wick::nn {
namespace {

NamedTensors without_repeats(NamedTensors tensors) {
  std::unordered_set<const TensorImpl*> seen;
  NamedTensors distinct;
  for (NamedTensor& entry : tensors) {
    if (seen.insert(TensorImpl::shared(entry.tensor).get()).second) distinct.push_back(std::move(entry));
  }
  return distinct;
}

/// What a wrapper has put before every key of a state dict; empty if nothing.
std::string wrapper_of(const NamedTensors& own, const NamedTensors& state) {
  const auto is_before_all = [](const std::string& prefix, const NamedTensors& tensors) {
    return std::ranges::all_of(tensors,
                               [&](const NamedTensor& entry) { return entry.name.starts_with(prefix); });
  };
  for (const std::string& prefix : wrapper_prefixes(own, state)) {
    if (is_before_all(prefix, state)) return prefix;
  }
  // DistributedDataParallel's is known even before a part of the keys.
  return is_before_all("module.", state) && !is_before_all("module.", own) ? "module." : "";
}

void summarize(const Module& module, size_t depth, std::string& text) {
  text += module.describe();
  for (const auto& [name, child] : module.children()) {
    text += fmt::format("\n{:{}}{}: ", "", 2 * (depth + 1), name);
    summarize(*child, depth + 1, text);
  }
}

/// Without its namespaces and template arguments.
std::string class_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  std::string name = demangled ? demangled.get() : "Module";
  name = name.substr(0, name.find('<'));
  return name.substr(name.find_last_of(':') + 1);
}

}  // namespace

std::string Module::describe() const { return class_name(typeid(*this)); }

void Module::refuse_type(const std::type_info& wanted) const {
  fail("the module {} was taken for a {}, but isn't one", describe(), class_name(wanted));
}

std::string Module::summary() const {
  std::string text;
  summarize(*this, 0, text);
  return text;
}

NamedTensors Module::collect(Kind kind) const {
  NamedTensors tensors;
  const auto add = [&](const detail::ModuleState::Registered& entry, bool is_parameter) {
    const Tensor& tensor = entry.member == nullptr ? entry.tensor : this->*entry.member;
    if (entry.is_parameter != is_parameter || !tensor.defined()) return;
    check(!is_parameter || tensor.is_leaf(),
          "the result of an operation was assigned to a module's {}, and can't be a parameter; detach() it "
          "first",
          entry.name);
    // An assigned tensor that was never frozen is to be trained, as an nn.Parameter is.
    if (is_parameter && !TensorImpl::of(tensor).node) tensor.requires_grad_();
    tensors.push_back({entry.name, tensor});
  };
  for (size_t i = 0; kind != Kind::buffers && i < state_->tensors.size(); ++i) add(state_->tensors[i], true);
  for (size_t i = 0; kind != Kind::parameters && i < state_->tensors.size(); ++i)
    add(state_->tensors[i], false);
  for (const Child& child : children()) {
    for (auto& [name, tensor] : child.module->collect(kind))
      tensors.push_back({child.name + '.' + name, std::move(tensor)});
  }
  return tensors;
}

NamedTensors Module::named_parameters() const { return without_repeats(collect(Kind::parameters)); }
NamedTensors Module::named_buffers() const { return without_repeats(collect(Kind::buffers)); }

std::vector<Tensor> Module::parameters() const {
  std::vector<Tensor> tensors;
  for (NamedTensor& entry : named_parameters()) tensors.push_back(std::move(entry.tensor));
  return tensors;
}

NamedTensors Module::state_dict() const {
  NamedTensors state = collect(Kind::both);
  for (NamedTensor& entry : state) entry.tensor = entry.tensor.detach();
  return state;
}

Module::Mismatch Module::load_state_dict(const NamedTensors& state, bool strict) {
  const NamedTensors own = state_dict();
  const std::string wrapper = wrapper_of(own, state);
  std::map<std::string, Tensor> given;
  for (const auto& [name, tensor] : state) given[name.substr(wrapper.size())] = tensor;

  Mismatch mismatch;
  std::vector<std::string> problems;
  std::vector<std::pair<Tensor, Tensor>> copies;
  for (const auto& [name, tensor] : own) {
    const auto found = given.extract(name);
    if (found.empty()) {
      if (!is_optional_key(name)) mismatch.missing.push_back(name);
    } else if (found.mapped().shape() != tensor.shape()) {
      problems.push_back(fmt::format("{} is {}, but the model's is {}", name,
                                     to_string(found.mapped().shape()), to_string(tensor.shape())));
    } else {
      copies.emplace_back(tensor, found.mapped().detach());
    }
  }
  for (const auto& entry : given) mismatch.unexpected.push_back(entry.first);
  if (!problems.empty()) problems = {a_few_of(problems, "; ")};
  if (strict && !mismatch.missing.empty()) problems.push_back("missing keys: " + a_few_of(mismatch.missing));
  if (strict && !given.empty()) problems.push_back("unexpected keys: " + a_few_of(mismatch.unexpected));
  if (!problems.empty())
    throw Error(fmt::format("the weights don't fit the model: {}", fmt::join(problems, "; ")));

  for (const auto& [target, source] : copies) target.copy_(source);
  apply([](Module& module) { module.state_->loaded = true; });
  return mismatch;
}

Module& Module::to(Device device) {
  for (const NamedTensor& entry : collect(Kind::both)) entry.tensor.move_(device);
  return *this;
}

bool Module::training() const { return state_->training; }

Module& Module::train(bool on) {
  apply([on](Module& module) { module.state_->training = on; });
  return *this;
}

void Module::zero_grad() const {
  for (const Tensor& parameter : parameters()) parameter.zero_grad();
}

const std::vector<Module::Child>& Module::children() const { return state_->children; }

void Module::apply(const std::function<void(Module&)>& visit) {
  for (const Child& child : children()) child.module->apply(visit);
  visit(*this);
}

void Module::check_name(const std::string& name) const {
  check(!name.empty() && name.find('.') == std::string::npos,
        "a module can't register \"{}\": a name has no dots and isn't empty", name);
  const auto has = [&](const auto& entries) {
    return std::ranges::any_of(entries, [&](const auto& entry) { return entry.name == name; });
  };
  check(!has(state_->tensors) && !has(children()), "a module has registered \"{}\" twice", name);
}

void Module::check_child(const std::string& name, const std::shared_ptr<Module>& child) const {
  check(child != nullptr, "the module \"{}\" is null", name);
  child->apply([&](const Module& below) {
    check(below.state_ != state_,
          "a module can't hold itself, as \"{}\"; its copies are the same module, and deep_copy() makes "
          "another",
          name);
  });
}

Tensor& Module::tensor_slot(std::string_view name, bool is_parameter) {
  for (auto& entry : state_->tensors) {
    if (entry.name == name) return entry.tensor;
  }
  state_->tensors.push_back({std::string(name), is_parameter});
  return state_->tensors.back().tensor;
}

Tensor Module::register_parameter(std::string name, Tensor tensor) {
  check_name(name);
  return parameter_slot(name) = tensor.requires_grad_();
}

Tensor Module::register_buffer(std::string name, Tensor tensor) {
  check_name(name);
  check(tensor.defined(), "the buffer \"{}\" is undefined", name);
  return buffer_slot(name) = std::move(tensor);
}

void Module::register_member(std::string name, bool is_parameter, Member member, Tensor tensor) {
  check_name(name);
  if (is_parameter && tensor.defined()) tensor.requires_grad_();
  this->*member = std::move(tensor);
  state_->tensors.push_back({std::move(name), is_parameter, {}, member});
}

Module& Module::get_submodule(const std::string& key) const {
  const size_t dot = key.find('.');
  const auto child = std::ranges::find(children(), key.substr(0, dot), &Child::name);
  check(child != children().end(), "{} has no module \"{}\"", describe(), key.substr(0, dot));
  return dot == std::string::npos ? *child->module : child->module->get_submodule(key.substr(dot + 1));
}

void Module::replace_module(const std::string& name, std::shared_ptr<Module> child) {
  const auto place = std::ranges::find(state_->children, name, &Child::name);
  check(place != state_->children.end(), "{} has no module \"{}\"", describe(), name);
  check_child(name, child);
  place->module = std::move(child);
}

void Module::register_module(std::string name, std::shared_ptr<Module> child) {
  check_name(name);
  check_child(name, child);
  state_->children.push_back({std::move(name), std::move(child)});
}

}  // namespace wick::nn
