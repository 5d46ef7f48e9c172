#include <algorithm>
#include <utility>

#include <wick/data/images/batch_stream.h>
#include <wick/data/images/resize.h>
#include <wick/kernels/runtime/context.h>

namespace wick::data {

std::optional<Augmentation> resized_crop_of(const Transform& transform) {
  const std::vector<Augmentation>& augment = transform.augment;
  if (augment.empty() || augment[0].kind != Augmentation::Kind::resized_crop) return std::nullopt;
  return augment[0];
}

BatchStream::BatchStream(std::shared_ptr<const Originals> originals, size_t image_bytes,
                         const Sampler& sampler, const LoaderOptions& options)
    : originals_(std::move(originals)),
      sampler_(sampler),
      crop_(resized_crop_of(options.transform)),
      seed_(options.transform.seed),
      image_bytes_(image_bytes),
      workers_(options.workers) {
  const size_t bytes = sampler.local_samples(0) * image_bytes_;
  for (Slot& slot : slots_) slot.bytes = Buffer(bytes, options.device);
  if (options.device == Device::cpu) return;
  const Stream& compute = context().stream();
  copies_.emplace();
  for (Slot& slot : slots_) {
    slot.staging = PinnedBuffer(bytes);
    slot.event.emplace().record(compute);  // The memory's earlier owner may still have work queued.
  }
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

const uint8_t* BatchStream::take(int64_t position) {
  release_slot();
  if (position != next_taken_) drop_ahead();
  if (started_ == taken_) next_started_ = position;
  while (started_ < taken_ + kSlots && next_started_ < sampler_.length()) start_next();

  Slot& slot = slots_[taken_++ % kSlots];
  next_taken_ = position + sampler_.global_samples(position);
  workers_.finish();
  if (copies_) {
    copies_->wait(*slot.event);
    copy_bytes_async(slot.bytes.data(), slot.staging.data(), sampler_.local_samples(position) * image_bytes_,
                     *copies_);
    slot.event->record(*copies_);
    context().stream().wait(*slot.event);
    in_use_ = &slot;
  }
  return slot.bytes.data<uint8_t>();
}

Image BatchStream::sample_at(int64_t position) const {
  Image image = read_original(*originals_, order_[position % order_.size()]);
  if (!crop_) return frame(std::move(image), originals_->framing);
  image = with_channels(std::move(image), originals_->framing.channels);
  const Box box = random_box(image.height, image.width, crop_->least_area, seed_, epoch_, position);
  return resized_crop(image, box, crop_->size);
}

/// Lets the workers have the last batch's pinned memory, and a later copy its memory on the GPU.
void BatchStream::release_slot() {
  if (in_use_ == nullptr) return;
  std::exchange(in_use_, nullptr)->event->record(context().stream());
  copies_->synchronize();
}

void BatchStream::start_next() {
  const Slot& slot = slots_[started_++ % kSlots];
  uint8_t* bytes = copies_ ? slot.staging.data<uint8_t>() : slot.bytes.data<uint8_t>();
  const int64_t first = next_started_ + sampler_.sampling().rank;
  workers_.start(sampler_.local_samples(next_started_), [this, bytes, first](int64_t sample) {
    std::ranges::copy(sample_at(first + sample * sampler_.sampling().ranks).pixels,
                      bytes + sample * image_bytes_);
  });
  next_started_ += sampler_.global_samples(next_started_);
}

void BatchStream::drop_ahead() {
  workers_.cancel();
  started_ = taken_;
}

}  // namespace wick::data
