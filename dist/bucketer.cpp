#include <algorithm>
#include <utility>

#include <wick/core/autograd.h>
#include <wick/core/engine/background.h>
#include <wick/core/engine/hooks.h>
#include <wick/core/engine/node.h>
#include <wick/dist/bucketer.h>
#include <wick/dist/host.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/host_device.h>
#include <wick/kernels/runtime/second_stream.h>
#include <wick/kernels/runtime/stream_switch.h>

namespace wick::dist {
namespace {

constexpr auto kElementBytes = static_cast<int64_t>(sizeof(float));

// Below this, an all-reduce costs its latency rather than its bytes.
constexpr int64_t kSmallBytes = 256 << 10;

/// A quarter of the model, so that three quarters can travel during backward, but no more than saturates a
/// link.
int64_t default_bucket_bytes(int64_t model_bytes) {
  return std::clamp<int64_t>(model_bytes / 4, kSmallBytes, 16 << 20);
}

}  // namespace

Bucketer::Bucketer(const NamedTensors& parameters, Communicator& communicator,
                   const DataParallelOptions& options)
    : communicator_(communicator), options_(options) {
  for (const auto& [name, tensor] : parameters) {
    const bool repeated = std::any_of(parameters_.begin(), parameters_.end(),
                                      [&t = tensor](auto& p) { return p.tensor.is(t); });
    if (!repeated) parameters_.push_back({name, tensor, Arena::place_of(tensor)});
  }
  // Backward fills the arena of the last parameters first.
  std::map<const Arena*, int64_t> turns;
  for (int64_t i = 0; i < std::ssize(parameters_); ++i) turns[parameters_[i].place.arena.get()] = -i;
  const auto order = [&](const Parameter& own) {
    return std::pair(turns[own.place.arena.get()], own.place.offset);
  };
  std::stable_sort(parameters_.begin(), parameters_.end(),
                   [&](auto& a, auto& b) { return order(a) < order(b); });
  replicas_ = std::make_shared<autograd::Replicas>(
      autograd::Replicas{.sum =
                             [this](const Tensor& counts) {
                               communicator_.all_reduce(counts, Reduction::sum, "a loss's counts");
                             },
                         .are_paused = [this] { return pauses_ > 0; }});
  for (Parameter& parameter : parameters_) {
    autograd::leaf_of("DistributedDataParallel", parameter.tensor).replicas = replicas_;
    if (options_.find_unused_parameters) replicas_->filled_by_others.push_back(parameter.tensor);
    parameter.hook =
        autograd::on_gradient_ready(parameter.tensor, [this, &parameter] { on_ready(parameter); });
  }
  plan();
}

int64_t Bucketer::bucket_bytes(bool counts_frozen) const {
  int64_t model_bytes = 0;
  for (const Parameter& parameter : parameters_) {
    if (counts_frozen || parameter.tensor.requires_grad())
      model_bytes += parameter.tensor.numel() * kElementBytes;
  }
  return options_.bucket_bytes > 0 ? options_.bucket_bytes : default_bucket_bytes(model_bytes);
}

std::shared_ptr<Shards> Bucketer::divide(const std::vector<Tensor>& parameters,
                                         const std::shared_ptr<Communicator>& communicator) {
  check_places();
  if (!shards_) {
    std::vector<Tensor> all(parameters_.size());
    std::ranges::transform(parameters_, all.begin(), &Parameter::tensor);
    replicas_->shards = shards_ = std::make_shared<BucketShards>(
        all, communicator, bucket_bytes(true) / kElementBytes, kSmallBytes / kElementBytes);
    replicas_->before_backward = [this] { spread_earlier_gradients(); };
    plan();
  }
  shards_->give_to_optimizer(parameters);
  return shards_;
}

void Bucketer::plan_shards() {
  for (const BucketShards::Bucket& bucket : shards_->buckets())
    add_bucket(*bucket.arena, bucket.elements.begin, bucket.elements.end, 0);
  // Buckets start in order, so a parameter that lies in several need only hold up the first.
  for (Parameter& parameter : parameters_) {
    const bool travels = parameter.tensor.requires_grad() && !buckets_.empty();
    parameter.bucket = travels ? shards_->buckets_of(parameter.tensor).first : -1;
    if (travels) ++buckets_[parameter.bucket].parameters;
  }
}

void Bucketer::plan() {
  buckets_.clear();
  if (shards_) return plan_shards();
  const int64_t limit = bucket_bytes(false);
  const Arena* arena = nullptr;
  int members = 0;
  int64_t begin = 0;
  int64_t end = 0;   // Of the open bucket's last member.
  int64_t next = 0;  // Where the next slice starts, unless the arena also holds another model's.
  const auto close = [&] {
    if (members > 0) add_bucket(*arena, begin, end, std::exchange(members, 0));
  };
  for (Parameter& parameter : parameters_) {
    const int64_t offset = parameter.place.offset;
    // Sending a few frozen parameters' slices along costs less than another all-reduce.
    if (parameter.place.arena.get() != arena || offset != next ||
        (offset - end) * kElementBytes > kSmallBytes)
      close();
    arena = parameter.place.arena.get();
    next = offset + round_up(parameter.tensor.numel(), Arena::kAlignment);
    parameter.bucket = parameter.tensor.requires_grad() ? buckets() : -1;
    if (parameter.bucket < 0) continue;
    if (members++ == 0) begin = offset;
    end = next;
    if ((end - begin) * kElementBytes >= limit) close();
  }
  close();
}

void Bucketer::add_bucket(const Arena& arena, int64_t begin, int64_t end, int parameters) {
  const Tensor& all = arena.gradients();
  const Tensor gradients = all.slice(0, begin, end);
  Tensor& rounded = rounded_[&arena];
  if (options_.bf16_gradients && !rounded.defined())
    rounded = Tensor::empty(all.shape(), {.dtype = DType::bfloat16, .device = all.device()});
  buckets_.push_back(
      {gradients, options_.bf16_gradients ? rounded.slice(0, begin, end) : gradients, parameters});
  if (all.device() != Device::cuda) return;
  buckets_.back().packed.emplace();
  if (!starter_) starter_.emplace();
}

void Bucketer::spread_earlier_gradients() {
  if (!std::exchange(is_scattered_, false)) return;
  check_places();
  for (const Parameter& parameter : parameters_) {
    if (!parameter.tensor.grad().defined() || !shards_->divides(parameter.tensor)) continue;
    shards_->spread_gradient(parameter.tensor);
    if (pauses_ == 0 && !in_backward_) begin_backward();  // It must be averaged again, even if none is added.
  }
}

void Bucketer::choose_travel() {
  for (Bucket& bucket : buckets_) bucket.travel = Travel::none;
  for (const Parameter& parameter : parameters_) {
    if (parameter.bucket < 0 && !parameter.tensor.grad().defined()) continue;
    const auto [first, last] = shards_->buckets_of(parameter.tensor);
    for (int index = first; index < last; ++index) {
      const bool scatters = shards_->divides(parameter.tensor) && !shards_->buckets()[index].is_tail;
      buckets_[index].travel =
          std::max(buckets_[index].travel, scatters ? Travel::scattered : Travel::to_all);
    }
  }
}

void Bucketer::check_places() const {
  for (const Parameter& parameter : parameters_) {
    check(Arena::place_of(parameter.tensor) == parameter.place,
          "DistributedDataParallel: {} has been moved to another device; make a new DistributedDataParallel",
          parameter.name);
  }
}

void Bucketer::begin_backward() {
  check(!options_.find_unused_parameters || !context().capturing(),
        "DistributedDataParallel: a step can't be captured with find_unused_parameters");
  check_places();
  const bool freezing_changed = std::any_of(parameters_.begin(), parameters_.end(), [](auto& parameter) {
    return parameter.tensor.requires_grad() != (parameter.bucket >= 0);
  });
  if (freezing_changed) plan();
  if (shards_) choose_travel();

  for (Parameter& parameter : parameters_) parameter.ready = false;
  for (Bucket& bucket : buckets_) bucket.missing = bucket.parameters;
  packed_ = started_ = 0;
  ++backwards_;
  autograd::after_backward([this](bool succeeded) { end_backward(succeeded); });
  in_backward_ = true;
}

void Bucketer::on_ready(Parameter& parameter) {
  if (pauses_ > 0) return;
  if (!in_backward_) begin_backward();
  if (parameter.bucket < 0) return;  // Frozen since the forward pass.
  check(!std::exchange(parameter.ready, true),
        "DistributedDataParallel: {} got a second gradient from a backward inside another", parameter.name);
  --buckets_[parameter.bucket].missing;
  if (options_.find_unused_parameters) return;
  while (packed_ < buckets() && buckets_[packed_].missing == 0) {
    const Device device = buckets_[packed_].gradients.device();
    autograd::after_gradients(device, [this] { pack_next_bucket(); });
    // A GPU computes the gradients at a low priority, and a SyncBatchNorm behind their bucket would wait for
    // them. So the bucket stays back for as many layers as the compute stream may get ahead of those anyway.
    autograd::after_urgent_collectives(device == Device::cuda ? SecondStream::kMostJobs : 0,
                                       [this, end = packed_] {
                                         while (started_ < end) start_next_bucket();
                                       });
  }
}

void Bucketer::pack_next_bucket() {
  const Bucket& bucket = buckets_[packed_++];
  if (bucket.travel == Travel::none) return;
  if (options_.bf16_gradients) bucket.wire.copy_(bucket.gradients);
  if (bucket.packed) bucket.packed->record(context().stream());
}

void Bucketer::start_next_bucket() {
  const Bucket& bucket = buckets_[started_++];
  if (bucket.travel == Travel::none) return;
  std::optional<StreamSwitch> from_starter;
  if (bucket.packed) {
    starter_->wait(*bucket.packed);
    from_starter.emplace(*starter_);
  }
  // The backward's number keeps a rank that gave one up from averaging with the others' earlier one.
  const std::string label = fmt::format("bucket {} of backward {}", started_, backwards_);
  if (bucket.travel == Travel::scattered) {
    communicator_.start_reduce_scatter(bucket.wire, Reduction::average, label);
  } else {
    communicator_.start_all_reduce(bucket.wire, Reduction::average, label);
  }
}

void Bucketer::end_backward(bool succeeded) {
  in_backward_ = false;
  if (!succeeded) {
    try {
      communicator_.finish();          // The next backward must not meet these all-reduces in its gradients.
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): backward's own error is the cause.
    }
    return;
  }

  if (options_.find_unused_parameters) {
    fill_in_unused();
    while (started_ < buckets()) {
      pack_next_bucket();
      start_next_bucket();
    }
  }
  communicator_.finish();
  if (started_ < buckets()) fail_unused();
  if (options_.bf16_gradients) {
    for (const Bucket& bucket : buckets_) {
      if (bucket.travel != Travel::none) bucket.gradients.copy_(bucket.wire);
    }
  }
  is_scattered_ = shards_ != nullptr;
  if (after_averaging) after_averaging();
}

void Bucketer::fill_in_unused() {
  const Tensor flags = Tensor::empty({std::ssize(parameters_)}, {.dtype = DType::uint8});
  auto* used = flags.data<uint8_t>();
  for (size_t i = 0; i < parameters_.size(); ++i) {
    used[i] = parameters_[i].bucket >= 0 && parameters_[i].tensor.grad().defined() ? 1 : 0;
  }
  communicator_.all_reduce(flags, Reduction::max, fmt::format("parameters used in backward {}", backwards_));
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (used[i] != 0) Arena::ensure_gradient(parameters_[i].tensor);
  }
}

void Bucketer::fail_unused() const {
  constexpr int most_named = 8;
  std::string names;
  int count = 0;
  for (const Parameter& parameter : parameters_) {
    if (parameter.bucket < 0 || parameter.ready || ++count > most_named) continue;
    names += (count == 1 ? "" : ", ") + parameter.name;
  }
  if (count > most_named) names += fmt::format(" and {} more", count - most_named);
  fail("{}: backward didn't reach {}; freeze what isn't trained, or set find_unused_parameters",
       own_name(communicator_.rank()), names);
}

}  // namespace wick::dist
