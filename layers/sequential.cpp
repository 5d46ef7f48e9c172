#include <wick/layers/sequential.h>

namespace wick::nn {

Sequential::Sequential(std::initializer_list<Entry> entries) {
  // Some compilers send a copy in braces here and others don't, and a model's keys mustn't depend on that.
  if (entries.size() == 1 && entries.begin()->name.empty()) {
    if (const auto* other = dynamic_cast<const Sequential*>(entries.begin()->module.get())) {
      *this = *other;
      return;
    }
  }
  for (const Entry& entry : entries) append(entry);
}

Sequential& Sequential::append(Entry entry) {
  register_module(entry.name.empty() ? std::to_string(children().size()) : std::move(entry.name),
                  std::move(entry.module));
  return *this;
}

Sequential& Sequential::replace(Entry entry) {
  replace_module(entry.name, std::move(entry.module));
  return *this;
}

Tensor Sequential::forward(Tensor input) {
  for (const Child& layer : children()) input = (*layer.module)(std::move(input));
  return input;
}

}  // namespace wick::nn
