#include <wick/core/counter.h>
#include <wick/core/tensor_impl.h>
#include <wick/data/batch_order.h>
#include <wick/data/batch_stream.h>
#include <wick/data/lazy_samples.h>
#include <wick/data/loader.h>
#include <wick/kernels/batch/batch.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/run.h>

namespace wick::data {
namespace {

using kernels::AssembleBatch;

Tensor gather(const Tensor& stored, const kernels::BatchOrder& order) {
  Shape shape = stored.shape();
  shape[0] = order.samples;
  Tensor batch = Tensor::empty(shape, stored.options());
  const auto sample_bytes = static_cast<int64_t>(stored.nbytes()) / stored.size(0);
  kernels::run(stored.device(),
               kernels::GatherSamples{order, sample_bytes, address_of(stored), address_of(batch)});
  return batch;
}

}  // namespace

const Tensor& Batch::operator[](std::string_view name) const {
  if (!tensors.empty()) return tensor_named(tensors, name);
  check(name == "images" || name == "labels", "there is no \"{}\", only images, labels", name);
  return name == "images" ? images : labels;
}

struct Loader::State {
  Sampler sampler;
  Tensor order;  // Rewritten in place, since captured steps hold its address.
  Counter epoch;
  Counter position;
  StepDivider steps;
  NamedTensors tensors;  // Those of a set that holds any.
  std::unique_ptr<BatchStream> stream;
  bool can_stage = false;
  std::vector<NamedTensors> staged;
  int64_t staged_begin = 0, staged_end = 0;  // The positions that those are of.
  bool of_images = false;                    // Otherwise the rest isn't used.

  Tensor images;  // Undefined if there is a stream.
  Tensor labels;
  AssembleBatch kernel;  // With the arguments that all batches share.

  void prepare_images(const Dataset& dataset, const LoaderOptions& options);
  bool is_staged() const { return position.value() >= staged_begin && position.value() < staged_end; }
  NamedTensors next_tensors(kernels::BatchOrder batch) const;
};

void Loader::State::prepare_images(const Dataset& dataset, const LoaderOptions& options) {
  of_images = true;
  labels = dataset.labels().to(options.device);
  const Shape shape = dataset.shape();
  const Pipeline pipeline(options.transform, {static_cast<int>(shape[2]), static_cast<int>(shape[3])},
                          static_cast<int>(shape[1]));
  kernel = pipeline.kernel;
  kernel.stored_labels = labels.data<int64_t>();
  kernel.streamed = dataset.streams() || pipeline.has_host_steps();
  kernel.dtype = options.dtype;
  kernel.classes = static_cast<int>(dataset.classes().size());
  if (kernel.streamed) {
    stream = std::make_unique<BatchStream>(dataset, pipeline, sampler, options);
  } else {
    images = dataset.to(options.device).images();
  }
}

NamedTensors Loader::State::next_tensors(kernels::BatchOrder batch) const {
  NamedTensors drawn;
  if (is_staged()) {
    drawn = staged[(position.value() - staged_begin) / batch.global_samples];
    for (auto& [name, tensor] : drawn) tensor = tensor.clone();  // The program may keep its batch.
  } else if (stream) {
    drawn = stream->take_tensors(position.value());
  }
  batch.start = position.take(batch.global_samples);
  for (const auto& [name, stored] : tensors) drawn.push_back({name, gather(stored, batch)});
  return drawn;
}

Loader::Loader(const Dataset& dataset, const LoaderOptions& options) {
  check(is_floating(options.dtype), "loader: images can be float32, float16 or bfloat16, not {}",
        options.dtype);
  const Sampler sampler(dataset.size(), options.sampling);
  state_ = std::make_unique<State>(State{
      .sampler = sampler,
      .order = Tensor::empty({sampler.visits()}, {.dtype = DType::int64, .device = options.device}),
      .epoch = Counter(),
      .position = Counter(),
  });
  if (dataset.tensors().empty()) {
    state_->prepare_images(dataset, options);
  } else {
    const Transform& transform = options.transform;
    check((dataset.lazy() && !dataset.lazy()->options.image.empty()) ||
              (transform.augment.empty() && transform.mean == Transform().mean &&
               transform.std == Transform().std),
          "loader: a transform is for a set of images, or a lazy one whose options name an image, but this "
          "is a set of tensors");
    if (dataset.lazy()) {
      state_->stream = std::make_unique<BatchStream>(dataset, sampler, options);
      state_->can_stage = dataset.lazy()->options.same_shapes;
    } else {
      state_->tensors = dataset.to(options.device).tensors();
    }
  }
  begin_epoch(0);
}

Loader::~Loader() = default;
Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;

Loader::Epoch Loader::epoch(int64_t number) {
  begin_epoch(number);
  return Epoch(*this);
}

const Sampler& Loader::sampler() const { return state_->sampler; }

bool Loader::capturable() const { return !state_->stream || state_->is_staged(); }

bool Loader::can_stage() const { return state_->can_stage; }

void Loader::stage(int64_t ahead) {
  check(can_stage() && !context().capturing(),
        "loader: it stages only a lazy set with same_shapes, outside a capture");
  State& state = *state_;
  const int64_t full = sampler().global_samples(0);
  if (ahead == 0) state.staged_begin = state.staged_end = position();
  check(state.staged_end == position() + ahead * full && sampler().global_samples(state.staged_end) == full,
        "loader: batch {} isn't full, or isn't the next to be staged", ahead);
  const NamedTensors batch = state.stream->take_tensors(state.staged_end);
  if (ahead == std::ssize(state.staged)) state.staged.push_back(batch);
  for (const auto& [name, place] : state.staged[ahead]) {
    const Tensor& given = tensor_named(batch, name);
    check(given.shape() == place.shape(), "loader: the set promises same_shapes, but \"{}\" is {} after {}",
          name, given.shape(), place.shape());
    if (!given.is(place)) place.copy_(given);
  }
  state.staged_end += full;
}

int64_t Loader::position() const { return state_->position.value(); }

void Loader::begin_epoch(int64_t number, int64_t position) {
  check(number >= 0 && position >= 0, "loader: cannot begin epoch {} at position {}", number, position);
  state_->epoch.set(number);
  state_->position.set(position);
  state_->steps = {};
  state_->staged_end = 0;
  std::vector<int64_t> order = sampler().order(number);
  copy_bytes(state_->order.data(), state_->order.device(), order.data(), Device::cpu, state_->order.nbytes());
  if (state_->stream) state_->stream->begin_epoch(number, std::move(order));
}

Batch Loader::next(int64_t step_samples) {
  check(!done(), "loader: epoch {} has no more batches", state_->epoch.value());
  check(capturable() || !context().capturing(), "loader: it streams, so drawing a batch cannot be captured");
  const int64_t batch_samples = global_samples();
  if (step_samples == 0) step_samples = batch_samples;
  check(step_samples >= batch_samples, "loader: a step of {} samples cannot hold a global batch of {}",
        step_samples, batch_samples);

  const Device device = state_->order.device();
  const kernels::BatchOrder order =
      order_of_batch(sampler(), state_->order.data<int64_t>(), state_->order.numel(), position(),
                     state_->kernel.order.mixes);
  const StepDivider::Sizes sizes{sampler().sampling().ranks, order.samples, batch_samples, step_samples};
  Batch batch;
  if (!state_->of_images) {
    batch.tensors = state_->next_tensors(order);
    for (const auto& [name, tensor] : batch.tensors) {
      if (name == "labels") batch.labels = tensor;
    }
    batch.images = batch.tensors[0].tensor;
    batch.weight = state_->steps.next(sizes);
    return batch;
  }

  AssembleBatch kernel = state_->kernel;
  const auto [height, width] = kernel.warps.size();
  batch.images = Tensor::empty({order.samples, kernel.channels, height, width},
                               {.dtype = kernel.dtype, .device = device, .layout = Layout::channels_last});
  batch.labels = order.mixes ? Tensor::empty({order.samples, kernel.classes}, {.device = device})
                             : Tensor::empty({order.samples}, {.dtype = DType::int64, .device = device});
  kernel.stored_images =
      state_->stream ? state_->stream->take_images(position()) : state_->images.data<uint8_t>();
  kernel.images = address_of(batch.images);
  kernel.labels = address_of(batch.labels);
  kernel.epoch = state_->epoch.take(0);
  kernel.order = order;
  kernel.order.start = state_->position.take(batch_samples);
  kernels::run(device, kernel);
  batch.weight = state_->steps.next(sizes);
  return batch;
}

void Loader::skip() {
  state_->steps.skip(global_samples());
  state_->position.take(global_samples());
}

}  // namespace wick::data
