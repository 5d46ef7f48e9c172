#include <algorithm>
#include <utility>

#include <wick/core/tensor_impl.h>
#include <wick/data/batch_order.h>
#include <wick/data/batch_stream.h>
#include <wick/kernels/runtime/context.h>

namespace wick::data {
namespace {

size_t total_bytes(const NamedTensors& tensors) {
  size_t bytes = 0;
  for (const NamedTensor& each : tensors) bytes += each.tensor.nbytes();
  return bytes;
}

/// Copies dense tensors into pinned memory, one after the other.
void stage(const NamedTensors& tensors, const PinnedBuffer& staging) {
  auto* next = staging.data<uint8_t>();
  for (const NamedTensor& each : tensors)
    next = std::copy_n(address_of<uint8_t>(each.tensor), each.tensor.nbytes(), next);
}

}  // namespace

// A lazy set's function needs a thread's seed and modes to itself, so it never runs on the caller's. Without
// workers it has one thread, which works only while the caller waits.
BatchStream::BatchStream(const Dataset& dataset, const Sampler& sampler, const LoaderOptions& options)
    : lazy_(dataset.lazy()),
      options_(options),
      sampler_(sampler),
      workers_(lazy_ && options.workers == 0 ? 1 : options.workers) {
  if (options.device == Device::cpu) return;
  context().use_gpu();
  copies_.emplace();
  for (Slot& slot : slots_) slot.event.emplace().record(context().stream());
}

BatchStream::BatchStream(const Dataset& dataset, const Pipeline& pipeline, const Sampler& sampler,
                         const LoaderOptions& options)
    : BatchStream(dataset, sampler, options) {
  if (pipeline.crop) {
    read_ = [pipeline, originals = originals_of(dataset)](const auto& draws) {
      return pipeline.on_host(pipeline.cut_from(*originals, draws), draws);
    };
  } else {
    read_ = [pipeline, read = framed_reader(dataset)](const auto& draws) {
      return pipeline.on_host(read(draws.index), draws);
    };
  }
  image_bytes_ = static_cast<size_t>(pipeline.kernel.warps.input.pixels()) * pipeline.kernel.channels;
  mixes_ = pipeline.kernel.order.mixes;
  for (Slot& slot : slots_) reserve(slot, batch_at(0).images() * image_bytes_);
}

BatchStream::~BatchStream() {
  try {
    if (copies_) copies_->synchronize();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a GPU that has failed reads nothing more.
  }
}

void BatchStream::begin_epoch(int64_t number, std::vector<int64_t> order) {
  drop_ahead();
  epoch_ = number;
  order_ = std::move(order);
}

const uint8_t* BatchStream::take_images(int64_t position) {
  Slot& slot = finish(position);
  if (copies_) send(slot, batch_at(position).images() * image_bytes_);
  return slot.bytes.data<uint8_t>();
}

NamedTensors BatchStream::take_tensors(int64_t position) {
  Slot& slot = finish(position);
  NamedTensors batch = std::exchange(slot.batch, {});
  if (!copies_) return batch;
  const size_t bytes = total_bytes(batch);
  if (bytes > slot.capacity) {  // Then the worker couldn't stage it.
    reserve(slot, bytes + bytes / 2);
    stage(batch, slot.staging);
  }
  send(slot, bytes);
  const uint8_t* next = slot.bytes.data<uint8_t>();
  for (auto& [name, tensor] : batch) {
    tensor = Tensor::empty(tensor.shape(), {tensor.dtype(), Device::cuda, tensor.options().layout});
    copy_bytes(address_of(tensor), Device::cuda, next, Device::cuda, tensor.nbytes());
    next += tensor.nbytes();
  }
  return batch;
}

kernels::BatchOrder BatchStream::batch_at(int64_t position) const {
  return order_of_batch(sampler_, order_.data(), std::ssize(order_), position, mixes_);
}

kernels::SampleDraws BatchStream::draws_at(const kernels::BatchOrder& batch, int64_t position) const {
  return {options_.transform.seed, epoch_, position, batch.index_at(position)};
}

void BatchStream::reserve(Slot& slot, size_t bytes) {
  slot.capacity = 0;  // It stays so if memory runs out.
  slot.bytes = Buffer(bytes, options_.device);
  if (copies_) {
    slot.staging = PinnedBuffer(bytes);
    slot.event->record(context().stream());  // The memory's earlier owner may still have work queued.
  }
  slot.capacity = bytes;
}

/// Gives the workers the batches from a position on, and waits for the first.
BatchStream::Slot& BatchStream::finish(int64_t position) {
  release_slot();
  if (position != next_taken_) drop_ahead();
  if (started_ == taken_) next_started_ = position;
  const int ahead = options_.workers > 0 ? kSlots : 1;
  while (started_ < taken_ + ahead && next_started_ < sampler_.length()) {
    Slot& slot = slots_[started_++ % kSlots];
    lazy_ ? start_samples(slot, batch_at(next_started_)) : start_images(slot, batch_at(next_started_));
    next_started_ += sampler_.global_samples(next_started_);
  }

  Slot& slot = slots_[taken_++ % kSlots];
  next_taken_ = position + sampler_.global_samples(position);
  lazy_ ? workers_.wait() : workers_.finish();
  return slot;
}

/// Copies a slot's pinned memory to the GPU, and makes the compute stream wait for that.
void BatchStream::send(Slot& slot, size_t bytes) {
  copies_->wait(*slot.event);
  copy_bytes_async(slot.bytes.data(), slot.staging.data(), bytes, *copies_);
  slot.event->record(*copies_);
  context().stream().wait(*slot.event);
  in_use_ = &slot;
}

/// Lets the workers have the last batch's pinned memory, and a later copy its memory on the GPU.
void BatchStream::release_slot() {
  if (in_use_ == nullptr) return;
  std::exchange(in_use_, nullptr)->event->record(context().stream());
  copies_->synchronize();
}

void BatchStream::start_images(Slot& slot, const kernels::BatchOrder& batch) {
  uint8_t* bytes = copies_ ? slot.staging.data<uint8_t>() : slot.bytes.data<uint8_t>();
  workers_.start(batch.images(), [this, bytes, batch](int64_t image) {
    std::ranges::copy(read_(draws_at(batch, batch.position(image))).pixels, bytes + image * image_bytes_);
  });
}

void BatchStream::start_samples(Slot& slot, const kernels::BatchOrder& batch) {
  // A rank without samples reads the global batch's first, to learn what a batch looks like.
  const bool is_empty = batch.samples == 0;
  const int64_t first = is_empty ? batch.start.get() : batch.position(0);
  slot.samples.assign(is_empty ? 1 : batch.samples, {});
  slot.unfinished = std::ssize(slot.samples);
  workers_.start(slot.unfinished, [this, &slot, batch, is_empty, first](int64_t row) {
    slot.samples[row] = lazy_->sample(draws_at(batch, first + row * batch.ranks), options_);
    if (--slot.unfinished > 0) return;
    const std::vector<Sample> samples = std::exchange(slot.samples, {});
    const kernels::SampleDraws draws = draws_at(batch, first);
    slot.batch = is_empty ? lazy_->empty_batch(samples[0], draws) : lazy_->batch(samples, draws);
    if (copies_ && total_bytes(slot.batch) <= slot.capacity) stage(slot.batch, slot.staging);
  });
}

void BatchStream::drop_ahead() {
  workers_.cancel();
  started_ = taken_;
}

}  // namespace wick::data
