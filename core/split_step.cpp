#include <algorithm>
#include <atomic>
#include <map>
#include <string_view>
#include <unordered_set>
#include <utility>

#include <wick/core/engine/arena.h>
#include <wick/core/engine/backward.h>
#include <wick/core/engine/mean_log.h>
#include <wick/core/engine/node.h>
#include <wick/core/graph/record.h>
#include <wick/core/ops/device_check.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/split_step.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick::autograd {

/// What a node that passes its gradient on stands for: a counted mean, or a multiplication by a share.
struct SplitMark {
  MeanCount count;
  Tensor factor;  ///< For the mean's gradient in the coming backward, if that is of a share.
  std::shared_ptr<BatchPart> part;
};

namespace {

/// The marks of shares that exist. While there are none, a plain backward needn't look for any.
std::atomic<int64_t> live_share_marks;

/// Marks a result's node, and returns its backward. That owns the mark, so both are freed together.
Backward pass_through(const Record& record, const std::shared_ptr<SplitMark>& mark) {
  TensorImpl::of(record.outputs[0]).node->split_mark = mark;
  return [mark](Tensor gradient, Gradients& inputs) {
    const Tensor factor = std::exchange(mark->factor, {});
    inputs.add(0, factor.defined() ? gradient * factor.to(gradient.device()) : std::move(gradient));
  };
}

/// The inputs are the mean and what it has counted.
struct CountedMean {
  const char* name;
  std::optional<int64_t> ignored;

  MeanCount count_of(const Tensor& counted) const {
    if (!ignored)
      return {.get = [saved = Saved(counted)] { return *saved; }, .is_learned = counted.requires_grad()};
    return {[saved = Saved(counted), label = *ignored] { return saved->ne(label).sum(); },
            static_cast<double>(counted.numel())};
  }

  void list(Attributes& attributes) const { attributes("marks_count", true); }
  static Tensor describe(const Tensors& inputs) { return alias_of(inputs[0]); }
  Backward derivative(const Record& record) const {
    return pass_through(record, std::make_shared<SplitMark>(SplitMark{count_of(record.inputs[1])}));
  }
};

struct WeightedByShare {
  static constexpr const char* name = "a batch's share";
  std::shared_ptr<BatchPart> part;

  static Tensor describe(const Tensors& inputs) { return alias_of(inputs[0]); }
  Backward derivative(const Record& record) const {
    ++live_share_marks;
    const auto release = [](const SplitMark* mark) {
      --live_share_marks;
      delete mark;
    };
    return pass_through(record, {new SplitMark{.part = part}, release});
  }
};

/// What lies behind a loss.
struct LossSurvey {
  LossSurvey(const Tensor& output, const PassOptions& options) {
    for (const Tensor& input : options.inputs) chosen_.insert(TensorImpl::of(input).node.get());
    waiting_.emplace_back(TensorImpl::of(output).node, note_share(options.share.part()));
    std::unordered_map<const Node*, unsigned> seen;  // A bit for each kind of path that has led to the node.
    while (!waiting_.empty()) {
      const auto [node, path] = std::move(waiting_.back());
      waiting_.pop_back();
      unsigned& paths = seen[node.get()];
      const unsigned before = std::exchange(paths, paths | 1U << path);
      if (before != paths) node->leaf ? visit_leaf(node, path, before == 0) : visit_operation(*node, path);
    }
  }

  std::shared_ptr<BatchPart> part;
  std::map<uint64_t, std::shared_ptr<SplitMark>> means;  ///< In the order in which they were computed.
  std::vector<std::shared_ptr<Node>> leaves;             ///< Those that get a gradient.
  std::vector<std::shared_ptr<Replicas>> replicas;       ///< Of those leaves.
  bool has_plain_part = false;                           ///< Whether one is reached through no counted mean.
  bool has_learned_factor = false;  ///< Whether a mean is multiplied by something that has a gradient.
  bool mixes_batches = false;       ///< Whether the loss holds several batches' shares.

 private:
  // What a path from the loss has passed through.
  static constexpr unsigned kShare = 1, kLearnedFactor = 2, kMean = 4;

  unsigned note_share(const std::shared_ptr<BatchPart>& met) {
    if (!met) return 0;
    mixes_batches = mixes_batches || (part && part != met);
    part = met;
    return kShare;
  }

  void visit_leaf(const std::shared_ptr<Node>& node, unsigned path, bool is_new) {
    if (node->leaf->frozen || (!chosen_.empty() && !chosen_.contains(node.get()))) return;
    has_plain_part = has_plain_part || path != kMean;
    if (!is_new) return;
    leaves.push_back(node);
    const std::shared_ptr<Replicas> own = node->leaf->replicas.lock();
    if (own && std::ranges::count(replicas, own) == 0) replicas.push_back(own);
  }

  void visit_operation(const Node& node, unsigned path) {
    if (path != kMean) path = path_behind(node, path);
    for (const auto& input : node.inputs) {
      if (input) waiting_.emplace_back(input, path);
    }
  }

  unsigned path_behind(const Node& node, unsigned path) {
    const std::shared_ptr<SplitMark> mark = node.split_mark.lock();
    if (!mark) {
      const std::string_view name = node.name;
      const bool is_product = name == "multiply" || name == "divide";
      return is_product && std::ranges::count(node.inputs, nullptr) == 0 ? path | kLearnedFactor : path;
    }
    if (mark->part) return path | note_share(mark->part);
    if ((path & kShare) == 0) return path;
    means.emplace(node.number, mark);
    has_learned_factor = has_learned_factor || (path & kLearnedFactor) != 0;
    return kMean;
  }

  std::unordered_set<const Node*> chosen_;
  std::vector<std::pair<std::shared_ptr<Node>, unsigned>> waiting_;
};

/// A mean divides by 1 if it has counted nothing.
Element density_of(Input count, Input samples) { return where(count == 0, 1, count) / maximum(samples, 1); }

/// Fails unless each of the values that matter is the expected one, to within the rounding of sums.
void check_all_equal(const Tensor& values, const Operand& expected, const Operand& matter, Fault fault) {
  const auto differs = [](Input value, Input wanted, Input counts) {
    return (counts != 0) * (1 - (abs(value - wanted) <= 1e-5 * abs(wanted)));
  };
  check_on_device(formula("comparing counts", differs)(values, expected, matter), fault);
}

uint64_t gradient_version(const Leaf& leaf) { return TensorImpl::of(leaf.gradient).storage->version; }

/// Adds a batch's counts, and notes the leaves that its backward will fill.
void accumulate_counts(Accumulation& accumulation, const Tensor& counts, const LossSurvey& loss) {
  if (accumulation.totals.defined() && accumulation.totals.numel() == counts.numel()) {
    accumulation.totals.add_(counts);
  } else {
    accumulation = {.totals = counts.clone()};
  }
  bool& is_plain = accumulation.has_plain_part;
  is_plain = is_plain || loss.has_plain_part;
  for (const auto& [node, version] : accumulation.versions)
    is_plain = is_plain || (node->leaf->filled && gradient_version(*node->leaf) != version);
  const auto follow = [&](const std::shared_ptr<Node>& node) {
    if (accumulation.versions.emplace(node, 0).second && node->leaf->filled) is_plain = true;
  };
  std::ranges::for_each(loss.leaves, follow);
  for (const auto& replicas : loss.replicas) {
    for (const Tensor& leaf : replicas->filled_by_others) follow(TensorImpl::of(leaf).node);
  }
}

/// Neighbours in an arena take one launch together.
void scale_gradients(const Accumulation& accumulation, const Tensor& factor) {
  std::vector<Tensor> gradients;
  std::map<const Arena*, std::map<int64_t, int64_t>> slices;  // Their ends, by their beginnings.
  for (const auto& [node, version] : accumulation.versions) {
    const Leaf& leaf = *node->leaf;
    if (!leaf.filled || leaf.gradient.numel() == 0) continue;
    if (leaf.arena) {
      slices[leaf.arena.get()][leaf.arena_offset] =
          leaf.arena_offset + round_up(leaf.gradient.numel(), Arena::kAlignment);
    } else {
      gradients.push_back(leaf.gradient);
    }
  }
  for (const auto& [arena, ends] : slices) {
    for (auto slice = ends.begin(); slice != ends.end();) {
      auto [begin, end] = std::pair<int64_t, int64_t>(*slice);
      for (++slice; slice != ends.end() && slice->first == end; ++slice) end = slice->second;
      gradients.push_back(arena->gradients().slice(0, begin, end));
    }
  }
  for (const Tensor& gradient : gradients) gradient.mul_(factor.to(gradient.device()));
}

/// Makes the earlier batches' gradients what they would have been with these densities.
void convert_earlier_gradients(Accumulation& accumulation, const Tensor& densities, const Tensor& totals) {
  if (!accumulation.densities.defined()) {
    accumulation.densities = densities;
    return;
  }
  const Tensor ratios = accumulation.densities / densities;
  if (accumulation.has_plain_part) {
    check_all_equal(ratios, 1, totals, Fault::mixed_counts);
  } else if (ratios.numel() == 1) {
    scale_gradients(accumulation, ratios[0]);
  } else {
    const Tensor largest = where(totals.eq(0), 0, ratios).max();  // A mean of nothing has given no gradient.
    const Tensor ratio = where(largest.eq(0), ratios[0], largest);
    check_all_equal(ratios, ratio, totals, Fault::mixed_counts);
    scale_gradients(accumulation, ratio);
  }
  accumulation.densities.copy_(densities);  // In place, for batches that are captured one by one.
}

}  // namespace

Tensor mark_counted_mean(const char* name, const Tensor& mean, const Tensor& counted,
                         std::optional<int64_t> ignored) {
  const CountedMean mark{name, ignored};
  return MeanLog::note(call(mark, mean, counted), mark.count_of(counted));
}

Tensor mark_share(Tensor weighted, const std::shared_ptr<BatchPart>& part) {
  return part ? call(WeightedByShare{part}, weighted) : std::move(weighted);
}

SplitBackward::SplitBackward(const Tensor& output, const PassOptions& options) {
  if (options.returns_gradients || (!options.share.part() && live_share_marks == 0)) return;
  const LossSurvey loss(output, options);
  if (loss.means.empty() || loss.leaves.empty()) return;
  part_ = loss.part;

  std::vector<Tensor> list;
  for (const auto& [number, mean] : loss.means) {
    check(
        !mean->count.is_learned,
        "backward: a mean is divided by weights that have a gradient, so it depends on how the step is split "
        "among ranks and batches; detach() the weights, or use Reduction::sum");
    list.push_back(mean->count.value().to(output.device()));
    if (loss.mixes_batches || (part_->ranks > 1 && loss.replicas.empty()))
      check_all_equal(list.back(), mean->count.full, 1, Fault::unknown_counts);
  }
  if (loss.mixes_batches) return;
  const int64_t means = std::ssize(list);
  const auto samples = static_cast<double>(part_->samples);
  list.push_back(Tensor::full({}, samples, {.device = output.device()}));
  const Tensor counts = stack(list);

  Tensor totals = counts;
  if (part_->step) {
    accumulation_ = &part_->step->backwards[part_->backwards++];
    accumulate_counts(*accumulation_, counts, loss);
    totals = accumulation_->totals;
  }
  // Under no_sync() a rank goes by its own counts, and the step's last batch converts to all ranks'.
  const bool stays_here = std::ranges::all_of(
      loss.replicas, [&](const auto& replicas) { return replicas->are_paused() && !part_->ends_step; });
  if (!stays_here) {
    totals = totals.clone();
    loss.replicas.front()->sum(totals);
  }

  const auto correct = [](Input own_count, Input own_samples, Input count, Input all_samples) {
    const Element density = density_of(count, all_samples);
    return std::vector{density, density_of(own_count, own_samples) / density};
  };
  const Tensor counted = totals.slice(0, 0, means);
  const std::vector<Tensor> results =
      formula("a mean's share", correct)
          .results({counts.slice(0, 0, means), samples, counted, totals[means]});
  const Tensor& factors = results[1];
  // The gradient of a mean's learned factor is the mean's value, which is too late to correct.
  if (loss.has_learned_factor && samples > 0) check_all_equal(factors, 1, counted, Fault::learned_factor);
  if (accumulation_ != nullptr) convert_earlier_gradients(*accumulation_, results[0], counted);
  int64_t index = 0;
  for (const auto& [number, mean] : loss.means) mean->factor = factors[index++];
}

SplitBackward::~SplitBackward() {
  if (accumulation_ == nullptr) return;
  for (auto& [node, version] : accumulation_->versions) {
    if (node->leaf->filled) version = gradient_version(*node->leaf);
  }
}

}  // namespace wick::autograd
