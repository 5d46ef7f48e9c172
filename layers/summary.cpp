// Models as text.
#include <algorithm>
#include <array>
#include <ostream>
#include <set>

#include <wick/core/autograd.h>
#include <wick/core/ops/arguments.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/layers.h>
#include <wick/layers/module_state.h>
#include <wick/layers/summary.h>

namespace wick::nn {
namespace {

/// A module's line in PyTorch's words.
std::string as_in_pytorch(const Module& module) {
  const auto pair = [](Size2 size) { return fmt::format("({}, {})", size.height, size.width); };
  const auto truth = [](bool value) { return value ? "True" : "False"; };
  const auto pool = [](const char* name, const auto& layer) {
    return fmt::format("{}(kernel_size={}, stride={}, padding={}", name, describe_size(layer.window),
                       describe_size(layer.options.stride.value_or(layer.window)),
                       describe_size(layer.options.padding));
  };
  const std::string kind = module.describe();
  if (const auto* conv = dynamic_cast<const Conv2d*>(&module)) {
    const ConvOptions& options = conv->options;
    const Shape& shape = conv->weight.shape();
    const std::string padding = options.padding == kSame ? "same" : pair(options.padding);
    return fmt::format(
        "Conv2d({}, {}, kernel_size=({}, {}), stride={}{}{}{}{})", shape[1] * options.groups, shape[0],
        shape[2], shape[3], pair(options.stride), options.padding == 0 ? "" : ", padding=" + padding,
        options.dilation == 1 ? "" : ", dilation=" + pair(options.dilation),
        describe_option("groups", options.groups, 1), conv->bias.defined() ? "" : ", bias=False");
  }
  if (const auto* dense = dynamic_cast<const Linear*>(&module)) {
    return fmt::format("Linear(in_features={}, out_features={}, bias={})", dense->weight.size(1),
                       dense->weight.size(0), truth(dense->bias.defined()));
  }
  if (const auto* norm = dynamic_cast<const BatchNorm*>(&module)) {
    return fmt::format("{}({}, eps={}, momentum={}, affine={}, bias={}, track_running_stats=True)",
                       kind.substr(0, kind.find('(')), norm->running_mean.size(0), norm->options.eps,
                       norm->options.momentum, truth(norm->weight.defined()), truth(norm->bias.defined()));
  }
  if (const auto* layer = dynamic_cast<const MaxPool2d*>(&module))
    return pool("MaxPool2d", *layer) + fmt::format(", dilation={}, ceil_mode={})",
                                                   describe_size(layer->options.dilation),
                                                   truth(layer->options.ceil_mode));
  if (const auto* layer = dynamic_cast<const AvgPool2d*>(&module)) return pool("AvgPool2d", *layer) + ")";
  if (const auto* layer = dynamic_cast<const AdaptiveAvgPool2d*>(&module))
    return fmt::format("AdaptiveAvgPool2d(output_size={})", describe_size(layer->output));
  if (const auto* layer = dynamic_cast<const Dropout*>(&module))
    return fmt::format("Dropout(p={}, inplace=False)", layer->p);
  if (dynamic_cast<const Flatten*>(&module) != nullptr) return "Flatten(start_dim=1, end_dim=-1)";
  if (dynamic_cast<const GELU*>(&module) != nullptr) return "GELU(approximate='none')";
  if (dynamic_cast<const GELUTanh*>(&module) != nullptr) return "GELU(approximate='tanh')";
  return kind.ends_with(')') ? kind : kind + "()";
}

void print(std::ostream& out, const Module& module, const std::string& indent) {
  const std::string line = as_in_pytorch(module);
  if (module.children().empty()) return void(out << line);
  out << line.substr(0, line.size() - 1) << '\n';
  for (const auto& [name, child] : module.children()) {
    out << indent << "  (" << name << "): ";
    print(out, *child, indent + "  ");
    out << '\n';
  }
  out << indent << ')';
}

/// Such as "1,199,882".
std::string with_commas(int64_t number) {
  return number < 1000 ? std::to_string(number)
                       : fmt::format("{},{:03}", with_commas(number / 1000), number % 1000);
}

int64_t count_parameters(const Module& module, bool only_trainable = false) {
  int64_t count = 0;
  for (const Tensor& parameter : module.parameters())
    count += only_trainable && !parameter.requires_grad() ? 0 : parameter.numel();
  return count;
}

std::string shapes_of(const std::vector<Tensor>& tensors) {
  std::string text;
  for (const Tensor& tensor : tensors) text += (text.empty() ? "" : ", ") + to_string(tensor.shape());
  return text;
}

using Row = std::array<std::string, 4>;

/// While one lives, the model is in evaluation mode, and each call of a module in it adds a row.
class Recorder {
 public:
  explicit Recorder(Module& model) {
    model.apply([&](Module& module) { modes_.emplace_back(&module, module.training()); });
    watch_children(model.eval(), "");
    handles_.push_back(model.register_call_hook([this](const auto& inputs, const auto& outputs) {
      whole = shapes_of(inputs) + " to " + shapes_of(outputs);
    }));
  }
  ~Recorder() {
    for (const HookHandle& handle : handles_) handle.remove();
    for (size_t i = modes_.size(); i-- > 0;) modes_[i].first->train(modes_[i].second);  // Parents first.
  }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  std::vector<Row> rows = {{"Key", "Layer", "Output", "Parameters"}};
  std::string whole;  ///< The shapes that the model took and gave.

 private:
  void watch_children(const Module& parent, const std::string& prefix) {
    for (const auto& [name, child] : parent.children()) {
      if (!watched_.insert(detail::ModuleState::of(*child).get()).second) continue;
      // A block's parameters are counted in the rows of its layers.
      int64_t own = count_parameters(*child);
      for (const auto& below : child->children()) own -= count_parameters(*below.module);
      const Row row{prefix + name, child->describe(), "", own > 0 ? with_commas(own) : ""};
      handles_.push_back(child->register_forward_pre_hook([this, row](Tensor& /*input*/) {
        open_.push_back(rows.size());
        rows.push_back(row);
      }));
      handles_.push_back(child->register_call_hook([this](const auto& /*inputs*/, const auto& outputs) {
        rows[open_.back()][2] = shapes_of(outputs);
        open_.pop_back();
      }));
      watch_children(*child, prefix + name + ".");
    }
  }

  std::vector<std::pair<Module*, bool>> modes_;
  std::set<const detail::ModuleState*> watched_;
  std::vector<HookHandle> handles_;
  std::vector<size_t> open_;  ///< The rows of the calls that have yet to return.
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const Module& module) {
  print(out, module, "");
  return out;
}

std::string detail::summary(Module& model, const std::function<void()>& call) {
  const NoGrad no_grad;
  Recorder recorder(model);
  call();
  std::array<size_t, 4> widths{};
  for (const Row& row : recorder.rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const Row& row : recorder.rows) {
    const std::string line = fmt::format("{:{}}  {:{}}  {:{}}  {:>{}}", row[0], widths[0], row[1], widths[1],
                                         row[2], widths[2], row[3], widths[3]);
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text + fmt::format("{}, with {} parameters, of which {} are trainable\n", recorder.whole,
                            with_commas(count_parameters(model)), with_commas(count_parameters(model, true)));
}

}  // namespace wick::nn
