#include <cstddef>
#include <cstring>
#include <utility>

#include <wick/dist/transport/host_collective.h>
#include <wick/dist/transport/host_reduce.h>

namespace wick::dist {

static_assert(sizeof(Call) % alignof(int64_t) == 0, "the elements behind a Call must be aligned");

/// Each rank starts with its own next neighbour, so that they don't all send to one at a time.
template <class Body>
void HostCollective::for_peers(Body body) const {
  for (int distance = 1; distance < place_.size; ++distance) body((place_.rank + distance) % place_.size);
}

HostCollective::HostCollective(Messenger& messenger, const Call& call, Tensor input, Tensor output)
    : place_(messenger.place),
      call_(call),
      input_(std::move(input)),
      output_(std::move(output)),
      announcement_(reinterpret_cast<const char*>(&call), sizeof(Call)),
      messages_(messenger.new_messages()) {
  if (is_small() && call.bytes() > 0 && gives(place_.rank))
    announcement_.append(input_.data<char>(), call.bytes());
  if (!is_small() && call.reduces())
    copies_ = Buffer(static_cast<size_t>(slice(place_.rank).bytes) * (place_.size - 1), Device::cpu);
  for_peers([&](int peer) {
    messages_->send(announcement_.data(), static_cast<int>(announcement_.size()), peer, kAnnouncementTag);
  });
}

void HostCollective::begin(const std::vector<std::string>& announcements) {
  if (is_small()) return take_announced(announcements);
  stage_ = Stage::collecting;
  const Slice own = slice(place_.rank);
  if (call_.kind == Call::Kind::all_gather) {
    std::memmove(own.data, input_.data(), own.bytes);
    return deliver();
  }
  for_peers([&](int peer) {
    if (gives(peer)) receive({call_.reduces() ? copy_from(peer) : own.data, own.count, own.bytes}, peer);
  });
  if (gives(place_.rank)) for_peers([&](int peer) { send(slice(peer), peer); });
}

void HostCollective::take_announced(const std::vector<std::string>& announcements) {
  stage_ = Stage::delivering;
  if (call_.bytes() == 0) return;
  std::vector<const void*> sources(place_.size, announcement_.data() + sizeof(Call));
  for_peers([&](int peer) { sources[peer] = announcements[peer].data() + sizeof(Call); });
  if (call_.kind == Call::Kind::all_reduce)
    return reduce_on_host(output_.data(), sources, call_.count, call_.dtype, call_.reduction);
  if (call_.kind == Call::Kind::reduce_scatter) {
    const Slice own = slice(place_.rank);
    for (const void*& source : sources)
      source = static_cast<const char*>(source) + ptrdiff_t{place_.rank} * own.bytes;
    return reduce_on_host(own.data, sources, own.count, call_.dtype, call_.reduction);
  }
  for (int rank = 0; rank < place_.size; ++rank) {
    if (gives(rank))
      std::memcpy(call_.kind == Call::Kind::all_gather ? slice(rank).data : output_.data(), sources[rank],
                  call_.bytes());
  }
}

void HostCollective::advance() {
  if (stage_ == Stage::collecting && messages_->ended()) deliver();
  if (stage_ == Stage::delivering && messages_->ended()) stage_ = Stage::ended;
}

void HostCollective::deliver() {
  stage_ = Stage::delivering;
  const Slice own = slice(place_.rank);
  if (takes(place_.rank)) for_peers([&](int peer) { receive(slice(peer), peer); });
  if (call_.reduces()) {
    std::vector<const void*> sources(place_.size, own.data);
    for_peers([&](int peer) { sources[peer] = copy_from(peer); });
    reduce_on_host(own.data, sources, own.count, call_.dtype, call_.reduction);
  }
  for_peers([&](int peer) {
    if (takes(peer)) send(own, peer);
  });
}

HostCollective::Slice HostCollective::slice(int rank) const {
  const auto element = static_cast<int64_t>(size_of(call_.dtype));
  const int64_t all = call_.kind == Call::Kind::all_gather ? call_.count * place_.size : call_.count;
  const int64_t first = all * rank / place_.size;
  const int64_t count = all * (rank + 1) / place_.size - first;
  return {output_.data<char>() + first * element, count, static_cast<int>(count * element)};
}

char* HostCollective::copy_from(int rank) const {
  const int64_t row = rank < place_.rank ? rank : rank - 1;
  return copies_.data<char>() + row * slice(place_.rank).bytes;
}

// Collectives begin in one order on all ranks, but needn't finish collecting in one. So each delivers under a
// tag of its own.
int HostCollective::tag() const {
  return kAnnouncementTag + 1 +
         (stage_ == Stage::collecting ? 0 : 1 + static_cast<int>(call_.number % 32000));
}

void HostCollective::send(const Slice& slice, int rank) {
  if (slice.bytes > 0) messages_->send(slice.data, slice.bytes, rank, tag());
}

void HostCollective::receive(const Slice& slice, int rank) {
  if (slice.bytes > 0) messages_->receive(slice.data, slice.bytes, rank, tag());
}

}  // namespace wick::dist
