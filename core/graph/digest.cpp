#include <algorithm>
#include <unordered_map>

#include <wick/core/graph/digest.h>
#include <wick/core/graph/modes.h>
#include <wick/core/graph/record.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/deferred.h>

namespace wick {
namespace {

class Digester final : public RecordListener {
 public:
  void add(const Record& record) override {
    const Attributes attributes = record.operation->attributes();
    mix(std::hash<std::string>{}(record.operation->name() + attributes.structure()));
    for (size_t i = 0; i < attributes.count_numbers(); ++i)
      mix(std::hash<long double>{}(attributes.number(i)));
    mix(record.with_gradients ? 1 : 0);
    for (size_t i = 0; i < record.inputs.size(); ++i) {
      const Tensor& input = record.inputs[i];
      input.defined() ? mix_in(input) : mix(0);
      if (!input.defined() || !record.operation->changes(i) || is_new(input)) continue;
      digest_.changes_in_place = digest_.changes_in_place || record.outputs.empty();
      if (input.device() == Device::cpu) add_host_work("changes a tensor on the CPU");
    }
    for (const Tensor& output : record.outputs) {
      mix_in(output);
      results_.emplace_back(TensorImpl::shared(output));
    }
  }

  void add_host_work(const char* what) override {
    check(!thread_modes.traces, "the code {}", what);
    digest_.host_work = what;
  }

  void add_own_function() override { digest_.has_own_function = true; }

  Digest finish() {
    digest_.keeps_results = !std::ranges::all_of(results_, &std::weak_ptr<TensorImpl>::expired);
    return digest_;
  }

 private:
  void mix(uint64_t value) {
    digest_.hash = (digest_.hash ^ value ^ (digest_.hash >> 29)) * 0x9e3779b97f4a7c15;
  }

  bool is_new(const Tensor& tensor) const { return storage_of(tensor).number >= first_new_; }

  /// A tensor from before is known by its memory. One that the code has made is known by its turn.
  void mix_in(const Tensor& tensor) {
    const Storage& storage = storage_of(tensor);
    mix(is_new(tensor) ? turns_.try_emplace(storage.number, turns_.size()).first->second : ~storage.number);
    if (!is_new(tensor)) mix(reinterpret_cast<uintptr_t>(storage.data));
    mix(TensorImpl::shared(tensor)->offset);
    mix(static_cast<uint64_t>(tensor.dtype()) * 2 + (tensor.requires_grad() ? 1 : 0));
    for (const int64_t size : tensor.shape()) mix(size);
    for (const int64_t stride : tensor.strides()) mix(stride);
  }

  Digest digest_{.hash = unrecorded_changes};
  uint64_t first_new_ = Storage::next_number;
  std::unordered_map<uint64_t, uint64_t> turns_;
  std::vector<std::weak_ptr<TensorImpl>> results_;
};

}  // namespace

Digest digest_of(const std::function<void()>& code, bool only_traces) {
  Digester digester;
  {
    const ModeScope modes;
    thread_modes.listener = &digester;
    thread_modes.traces = only_traces;
    code();
  }
  finish_deferred_work();
  return digester.finish();
}

}  // namespace wick
