#include <algorithm>
#include <string>
#include <utility>

#include <wick/core/tensor_impl.h>
#include <wick/dist/bucket_shards.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick::dist {

static_assert(Arena::kAlignment % Shards::kGranule == 0);

BucketShards::BucketShards(const std::vector<Tensor>& parameters, std::shared_ptr<Communicator> communicator,
                           int64_t bucket_elements, int64_t small_elements)
    : communicator_(std::move(communicator)) {
  cut_buckets(parameters, bucket_elements, small_elements);
  const auto count = static_cast<int>(buckets_.size());
  int first = 0;
  for (const Tensor& parameter : parameters) {
    const Arena::Place place = Arena::place_of(parameter);
    const auto overlaps = [&](const Bucket& bucket) {
      return bucket.arena == place.arena && bucket.elements.end > place.offset &&
             bucket.elements.begin < place.offset + parameter.numel();
    };
    while (parameter.numel() > 0 && !overlaps(buckets_[first])) ++first;
    int last = first;
    while (parameter.numel() > 0 && last < count && overlaps(buckets_[last])) ++last;
    entries_[&TensorImpl::of(parameter)] = {parameter, place.offset, {first, last}};
  }
}

void BucketShards::cut_buckets(const std::vector<Tensor>& parameters, int64_t bucket_elements,
                               int64_t small_elements) {
  Bucket open;
  bool is_frozen = false;
  const auto close = [&] {
    auto& [begin, end] = open.elements;
    const int64_t even_end = end - (end - begin) % (kGranule * communicator_->size());
    if (even_end > begin) buckets_.push_back({open.arena, {begin, even_end}});
    begin = even_end;
  };
  const auto close_with_tail = [&] {
    close();
    if (open.elements.length() > 0) buckets_.push_back({open.arena, open.elements, true});
  };
  for (const Tensor& parameter : parameters) {
    if (parameter.numel() == 0) continue;
    const Arena::Place place = Arena::place_of(parameter);
    const bool freezing_differs =
        parameter.requires_grad() ? is_frozen : !is_frozen && parameter.numel() > small_elements;
    if (place.arena != open.arena || place.offset != open.elements.end || freezing_differs) {
      close_with_tail();
      open = {place.arena, {place.offset, place.offset}};
      is_frozen = !parameter.requires_grad();
    }
    open.elements.end += round_up(parameter.numel(), Arena::kAlignment);
    if (open.elements.length() >= bucket_elements) close();
  }
  close_with_tail();
}

const BucketShards::Entry& BucketShards::entry_of(const Tensor& parameter) const {
  const auto found = entries_.find(&TensorImpl::of(parameter));
  check(found != entries_.end(),
        "shard: the parameter of shape {} isn't one of the DistributedDataParallel's", parameter.shape());
  return found->second;
}

void BucketShards::give_to_optimizer(const std::vector<Tensor>& parameters) {
  for (const Tensor& parameter : parameters) {
    check(!divides(parameter), "shard: the parameter of shape {} belongs to another sharded optimizer",
          parameter.shape());
  }
  for (const Tensor& parameter : parameters) entries_[&TensorImpl::of(parameter)].is_divided = true;
}

ElementRange BucketShards::own_part(const Bucket& bucket) const {
  const int ranks = communicator_->size();
  if (bucket.is_tail) return rank() == ranks - 1 ? bucket.elements : ElementRange{};
  const int64_t length = bucket.elements.length() / ranks;
  const int64_t begin = bucket.elements.begin + rank() * length;
  return {begin, begin + length};
}

std::vector<ElementRange> BucketShards::own_ranges(const Tensor& parameter) const {
  const Entry& entry = entry_of(parameter);
  std::vector<ElementRange> ranges;
  for (int index = entry.buckets.first; index < entry.buckets.last; ++index) {
    const ElementRange part = own_part(buckets_[index]);
    const ElementRange range{std::max<int64_t>(part.begin - entry.offset, 0),
                             std::min(part.end - entry.offset, parameter.numel())};
    if (range.length() > 0) ranges.push_back(range);
  }
  return ranges;
}

void BucketShards::spread_gradient(const Tensor& parameter) const {
  const Arena::Place place = Arena::place_of(parameter);
  const Tensor gradient = place.arena->gradients().slice(0, place.offset, place.offset + parameter.numel());
  int64_t done = 0;
  for (const auto& [begin, end] : own_ranges(parameter)) {
    gradient.slice(0, done, begin).zero_();
    gradient.slice(0, begin, end).mul_(communicator_->size());
    done = end;
  }
  gradient.slice(0, done, parameter.numel()).zero_();
}

void BucketShards::gather_values(const std::vector<Tensor>& parameters) const {
  std::vector<bool> has_changed(buckets_.size());
  for (const Tensor& parameter : parameters) {
    const auto [first, last] = buckets_of(parameter);
    std::fill(has_changed.begin() + first, has_changed.begin() + last, true);
  }
  for (size_t index = 0; index < buckets_.size(); ++index) {
    if (!has_changed[index]) continue;
    const Bucket& bucket = buckets_[index];
    const Tensor values = bucket.arena->values().slice(0, bucket.elements.begin, bucket.elements.end);
    const std::string label = fmt::format("the weights of bucket {}", index + 1);
    if (bucket.is_tail) {
      communicator_->broadcast(values, communicator_->size() - 1, label);
    } else {
      communicator_->start_all_gather(values, label);
    }
  }
  communicator_->finish();
}

}  // namespace wick::dist
