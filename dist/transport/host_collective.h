#pragma once

#include <vector>

#include <wick/dist/transport/messenger.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::dist {

/// One collective on the host, as stages of messages that never block.
///
/// A small tensor travels inside the announcement, so that its collective takes one trip. For a large one, an
/// all-reduce gives each rank one slice: it collects that slice from the others, combines the copies, and
/// sends everyone the result. So each rank moves twice the tensor, however many they are. A broadcast is the
/// same, with only the root's copies, and a reduce-scatter is its first half. Each way, copies are combined
/// in the ranks' order, and all ranks get the same bits in every run.
class HostCollective {
 public:
  /// Announces the call to the other ranks.
  HostCollective(Messenger& messenger, const Call& call, Tensor input, Tensor output);
  HostCollective(const HostCollective&) = delete;
  HostCollective& operator=(const HostCollective&) = delete;

  const Call& call() const { return call_; }
  bool begun() const { return stage_ != Stage::announced; }
  bool ended() const { return stage_ == Stage::ended; }

  /// Starts to move data. All ranks must have announced the same call; these are their announcements.
  void begin(const std::vector<std::string>& announcements);
  /// Goes on as far as the messages so far allow.
  void advance();

 private:
  enum class Stage : uint8_t { announced, collecting, delivering, ended };

  struct Slice {
    char* data;
    int64_t count;
    int bytes;
  };
  /// A rank's part of the output.
  Slice slice(int rank) const;
  /// Where a rank's copy of this rank's slice arrives.
  char* copy_from(int rank) const;

  bool is_small() const { return call_.bytes() <= kMostAnnouncedBytes - static_cast<int64_t>(sizeof(Call)); }
  /// Whether a rank has data to give, and whether it needs the other ranks' slices of the result.
  bool gives(int rank) const { return call_.kind != Call::Kind::broadcast || rank == call_.root; }
  bool takes(int rank) const {
    return call_.kind == Call::Kind::broadcast ? rank != call_.root
                                               : call_.kind != Call::Kind::reduce_scatter;
  }

  template <class Body>
  void for_peers(Body body) const;
  void send(const Slice& slice, int rank);
  void receive(const Slice& slice, int rank);
  int tag() const;
  void take_announced(const std::vector<std::string>& announcements);
  void deliver();

  Place place_;
  Call call_;
  Tensor input_, output_;
  std::string announcement_;
  Buffer copies_;
  Stage stage_ = Stage::announced;
  std::unique_ptr<Messages> messages_;
};

}  // namespace wick::dist
