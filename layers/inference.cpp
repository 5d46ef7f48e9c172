#include <algorithm>
#include <list>
#include <mutex>
#include <optional>

#include <wick/core/autocast.h>
#include <wick/core/graph/digest.h>
#include <wick/core/graph/graph_body.h>
#include <wick/core/graph/modes.h>
#include <wick/core/graph/replay.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/deferred.h>
#include <wick/layers/deep_copy.h>
#include <wick/layers/inference.h>

namespace wick::nn {

/// All that a graph is traced for.
struct InputKind {
  explicit InputKind(const Tensor& input)
      : shape(input.shape()), dtype(input.dtype()), precision(autocast_dtype()), device(input.device()) {}
  bool operator==(const InputKind&) const = default;

  Shape shape;
  DType dtype, precision;
  Device device;
};

namespace {

/// What one thread knows of one model on one kind of input.
struct Replay {
  std::weak_ptr<void> model;
  InputKind kind;
  Tensor input, output;
  bool has_run = false;
  /// A frozen model never changes, so its graph needs no checks. Empty if the model can't be captured.
  std::optional<Replayer> replayer{ReplayOptions{.warm_up_steps = 1, .check_every = 0}};
};

/// A capture holds the memory of a whole pass, so a thread keeps only those that it has used last.
constexpr size_t kMostReplays = 8;
constexpr size_t kMostGraphs = 64;

/// Moves the entry that matches to the front of a list, making it if there is none.
template <class Entry, class Matches, class Make>
Entry& most_recent(std::list<Entry>& entries, size_t most, Matches matches, Make make) {
  const auto found = std::ranges::find_if(entries, matches);
  found == entries.end() ? entries.push_front(make()) : entries.splice(entries.begin(), entries, found);
  if (entries.size() > most) entries.pop_back();
  return entries.front();
}

Tensors tensors_of(const Module& model) {
  Tensors tensors = model.parameters();
  for (const NamedTensor& buffer : model.named_buffers()) tensors.push_back(buffer.tensor);
  return tensors;
}

/// For a scope, a model is in evaluation mode, and each pair of tensors has changed memory.
class Loan {
 public:
  Loan(Module& model, std::vector<std::pair<Tensor, Tensor>> pairs) : pairs_(std::move(pairs)) {
    model.apply([&](Module& module) { modes_.emplace_back(&module, module.training()); });
    if (is_training()) model.eval();
    swap();
  }
  ~Loan() {
    finish_deferred_work_quietly();
    swap();
    for (size_t i = is_training() ? modes_.size() : 0; i-- > 0;)
      modes_[i].first->train(modes_[i].second);  // Parents come first.
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

 private:
  bool is_training() const { return std::ranges::count(modes_, true, &std::pair<Module*, bool>::second) > 0; }

  void swap() {
    for (const auto& [own, frozen] : pairs_) {
      const Tensor before = alias_of(own);
      take_memory(own, frozen);
      take_memory(frozen, before);
    }
  }

  static inline std::recursive_mutex lending;  ///< Several frozen models may borrow one.
  std::scoped_lock<std::recursive_mutex> lock_{lending};
  std::vector<std::pair<Module*, bool>> modes_;
  std::vector<std::pair<Tensor, Tensor>> pairs_;
};

}  // namespace

struct InferenceModel::State {
  /// What is known of one kind of input.
  struct Plan {
    InputKind kind;
    std::optional<Graph> graph;
    int eager_calls = 0;
    bool is_traceable = false;  ///< Whether the last of those did nothing that a graph would leave out.
  };

  Plan& plan_for(const Tensor& input) {
    const InputKind kind(input);
    return most_recent(
        plans, kMostGraphs, [&](const Plan& known) { return known.kind == kind; },
        [&] { return Plan{kind}; });
  }

  /// The model's first call is a real one, in which it may set things up. A later one is traced.
  Tensor run(const Tensor& input) {
    std::unique_lock lock(mutex);
    Plan& plan = plan_for(input);
    if (std::exchange(plan.is_traceable, false)) plan.graph = try_to_trace(input);
    const std::optional<Graph> graph = plan.graph;
    const bool is_watched = !graph && ++plan.eager_calls <= 2 && thread_modes.listener == nullptr;
    lock.unlock();
    if (graph) return (*graph)(input);
    if (!is_watched) return call_model(input);
    Tensor output;
    const Digest digest = digest_of([&] {
      const Tensor result = call_model(input);
      output = alias_of(result);
    });
    lock.lock();
    plan_for(input).is_traceable = digest.host_work == nullptr && !digest.keeps_results;
    return output;
  }

  std::optional<Graph> try_to_trace(const Tensor& input) const {
    std::optional<Loan> loan;
    if (!is_own) loan.emplace(*model, std::vector<std::pair<Tensor, Tensor>>());
    const auto predict = [&](const Tensor& x) {
      const NoGrad no_grad;
      return (*model)(x);
    };
    try {
      return freeze_with(trace(predict, {input}, {.free_batch = false}), weights, constants);
    } catch (const Error&) {  // It reads a value, or has a kernel of its own.
      return std::nullopt;
    }
  }

  Tensor call_model(const Tensor& input) const {
    const ConstantsScope scope(constants.get());
    if (is_own) return (*model)(input);
    std::vector<std::pair<Tensor, Tensor>> pairs;
    for (const Tensor& original : originals)
      pairs.emplace_back(original, alias_of(weights.at(TensorImpl::shared(original).get())));
    const Loan loan(*model, std::move(pairs));
    return (*model)(input);
  }

  std::shared_ptr<Module> model;
  bool replays;
  bool is_own = false;  ///< Whether the model is a copy. Otherwise it is borrowed whenever its code must run.
  Tensors originals;    ///< Its tensors, and their frozen values:
  std::unordered_map<const TensorImpl*, Tensor> weights;
  std::shared_ptr<Constants> constants = std::make_shared<Constants>();
  std::mutex mutex;
  std::list<Plan> plans;
};

InferenceModel optimize_for_inference(std::shared_ptr<Module> model, const InferenceOptions& options) {
  check(model != nullptr, "optimize_for_inference: the model is null");
  const NoGrad no_grad;
  auto state = std::make_shared<InferenceModel::State>();
  state->model = std::move(model);
  state->replays = options.graphs;
  bool is_copied = options.copy_weights;
  // A copy would keep a hook that the program has removed.
  state->model->apply([&](const Module& layer) { is_copied = is_copied && !layer.has_hooks(); });
  try {
    if (is_copied) (state->model = deep_copy(state->model))->eval();
    state->is_own = is_copied;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a model that can't be copied is borrowed.
  }
  state->originals = tensors_of(*state->model);
  for (const Tensor& tensor : state->originals) {
    const Tensor frozen = options.copy_weights && !state->is_own ? tensor.clone() : tensor.detach();
    add_constant(*state->constants, state->weights[TensorImpl::shared(tensor).get()] = frozen);
  }
  if (!state->originals.empty())
    synchronize(state->originals[0].device());  // Other threads' streams will read them.
  return InferenceModel(std::move(state));
}

Tensor InferenceModel::operator()(const Tensor& input) const {
  const NoGrad no_grad;
  if (!state_->replays || input.device() != Device::cuda || input.numel() == 0 || context().capturing() ||
      thread_modes.listener != nullptr)
    return state_->run(input);

  auto& replays = context().state<std::list<Replay>>();
  std::erase_if(replays, [](const Replay& replay) { return replay.model.expired(); });
  const InputKind kind(input);
  Replay& replay = most_recent(
      replays, kMostReplays,
      [&](const Replay& known) { return known.model.lock() == state_ && known.kind == kind; },
      [&] { return Replay{state_, kind, Tensor::empty(input.shape(), input.options())}; });
  if (!std::exchange(replay.has_run, true)) return state_->run(input);
  if (replay.replayer) {
    replay.input.copy_(input);
    try {
      replay.replayer->run([&] { replay.output = state_->run(replay.input); });
      return replay.output.clone();
    } catch (const Error&) {
      if (!replay.replayer->has_graph())
        replay.replayer.reset();  // If it is a fault, the eager call reports it.
    }
  }
  return state_->run(input);
}

}  // namespace wick::nn
