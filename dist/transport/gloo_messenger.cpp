// Gloo's messages can only be waited for, and a wait that times out breaks all connections. So threads do the
// waiting, without a limit, and the callers look at what those have seen.

#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/unbound_buffer.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <map>
#include <sstream>
#include <thread>

#include <wick/dist/transport/messenger.h>
#include <wick/dist/transport/neighbours.h>
#include <wick/kernels/runtime/check.h>

namespace wick::dist {
namespace {

constexpr std::chrono::hours kForEver(24 * 3650);

/// Writing to a rank that has died raises SIGPIPE, which would end this one before it could say why. Threads
/// that start inside the scope keep its mask.
class WithoutSigpipe {
 public:
  WithoutSigpipe() {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &earlier_);
  }
  ~WithoutSigpipe() {
    const timespec now{};
    sigtimedwait(&pipe_, nullptr, &now);
    pthread_sigmask(SIG_SETMASK, &earlier_, nullptr);
  }
  WithoutSigpipe(const WithoutSigpipe&) = delete;
  WithoutSigpipe& operator=(const WithoutSigpipe&) = delete;

 private:
  sigset_t pipe_{}, earlier_{};
};

/// Gloo's thread spins while a sender holds a connection's lock. If it had taken the sender's core on waking,
/// it would do so for a whole time slice. Threads that start inside this scope wait for their turn instead.
class WithoutPreemption {
 public:
  WithoutPreemption() {
    if (is_ordinary_) sched_setscheduler(0, SCHED_BATCH, &priority_);
  }
  ~WithoutPreemption() {
    if (is_ordinary_) sched_setscheduler(0, SCHED_OTHER, &priority_);
  }
  WithoutPreemption(const WithoutPreemption&) = delete;
  WithoutPreemption& operator=(const WithoutPreemption&) = delete;

 private:
  bool is_ordinary_ = sched_getscheduler(0) == SCHED_OTHER;
  sched_param priority_{};
};

/// Gloo sets one key for each rank, and then reads the others'. That is one all-gather.
class MeetingStore final : public gloo::rendezvous::Store {
 public:
  MeetingStore(Meeting& meeting, int rank) : meeting_(meeting), own_key_(std::to_string(rank)) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    const std::vector<std::string> all = meeting_.all_gather({data.begin(), data.end()});
    // A key ends in its rank.
    const std::string stem = key.substr(0, key.size() - own_key_.size());
    for (size_t rank = 0; rank < all.size(); ++rank)
      values_[stem + std::to_string(rank)] = {all[rank].begin(), all[rank].end()};
  }
  std::vector<char> get(const std::string& key) override { return values_.at(key); }
  void wait(const std::vector<std::string>& /*keys*/) override {}
  using Store::wait;

 private:
  Meeting& meeting_;
  std::string own_key_;
  std::map<std::string, std::vector<char>> values_;
};

/// Takes the first of the interfaces in GLOO_SOCKET_IFNAME that this host can use. If it names none, takes
/// the address.
std::shared_ptr<gloo::transport::Device> open_network(const std::string& address) {
  const WithoutPreemption scope;
  const char* variable = std::getenv("GLOO_SOCKET_IFNAME");
  std::string names = variable != nullptr ? variable : "";
  std::ranges::replace(names, ',', ' ');
  std::istringstream list(names);
  std::string problem;
  gloo::transport::tcp::attr network;
  while (list >> network.iface) {
    try {
      return gloo::transport::tcp::CreateDevice(network);
    } catch (const std::exception& error) {
      problem = error.what();
    }
  }
  if (!problem.empty())
    fail("GLOO_SOCKET_IFNAME is \"{}\", but this host has no such interface with an address ({})", variable,
         problem);
  network.hostname = address;
  return gloo::transport::tcp::CreateDevice(network);
}

struct Transfer {
  enum class State : uint8_t { pending, ended, lost };

  /// Returns when it has ended, failed or been interrupted.
  void wait() {
    try {
      if (state == State::pending && (sends ? buffer->waitSend(kForEver) : buffer->waitRecv(kForEver)))
        state = State::ended;
    } catch (const std::exception&) {
      state = State::lost;
    }
  }

  void interrupt() const { sends ? buffer->abortWaitSend() : buffer->abortWaitRecv(); }

  std::unique_ptr<gloo::transport::UnboundBuffer> buffer;
  int rank = 0;
  bool sends = false;
  std::atomic<State> state = State::pending;
};

class GlooMessenger final : public Messenger {
 public:
  GlooMessenger(const Rendezvous& where, const Deadline& deadline)
      : deadline_(deadline), context_(where.rank, where.size) {
    place = {.rank = where.rank, .size = where.size, .transport = "Gloo"};
    is_crowded = true;  // The threads below need the cores that a caller would spin on.
    const WithoutSigpipe guard;
    Meeting meeting(where, deadline);
    neighbours_.emplace(meeting, place);
    const std::string address = meeting.reachable_address();
    MeetingStore store(meeting, place.rank);
    try {
      auto device = open_network(address);
      context_.setTimeout(
          std::chrono::milliseconds(static_cast<int64_t>(std::min(deadline.seconds(), 1e6) * 1000) + 1));
      context_.connectFullMesh(store, device);
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      fail("Gloo can't connect the ranks: {}", error.what());
    }
    meeting.leave();
    running_ = place.size;
    threads_.emplace_back([this] { wait_for_messages(); });
    for (int rank = 0; rank < place.size; ++rank) {
      if (rank != place.rank) threads_.emplace_back([this, rank] { listen_to(rank); });
    }
  }

  ~GlooMessenger() override {
    // An interruption that comes just before a wait may be missed, so it is repeated.
    for (std::unique_lock lock(mutex_); running_ > 0; changed_.wait_for(lock, std::chrono::milliseconds(1))) {
      stopping_ = true;
      for (const auto& transfer : awaited_) transfer->interrupt();
      changed_.notify_all();
    }
    threads_.clear();
    context_.closeConnections();
  }
  GlooMessenger(const GlooMessenger&) = delete;
  GlooMessenger& operator=(const GlooMessenger&) = delete;

  std::unique_ptr<Messages> new_messages() override { return std::make_unique<GlooMessages>(*this); }

  std::optional<Announcement> take_announcement() override {
    const std::scoped_lock lock(mutex_);
    if (announcements_.empty()) return std::nullopt;
    Announcement next = std::move(announcements_.front());
    announcements_.pop_front();
    return next;
  }

  /// Gloo resets its connections, which drops what is still on its way. So each rank first hears that all
  /// others have ended their last collective, or are gone.
  void close() override {
    static const Call last{.kind = Call::Kind::close};
    for (int rank = 0; rank < place.size; ++rank) {
      if (rank != place.rank)
        queue(start(true, const_cast<Call*>(&last), sizeof(last), rank, kAnnouncementTag));
    }
    std::vector<bool> heard(place.size);
    heard[place.rank] = true;
    deadline_.until([&] {
      while (const auto next = take_announcement()) heard[next->rank] = true;
      return std::ranges::count(heard, false) == 0;
    });
  }

  /// Other hosts' ranks notice that their connections have ended.
  void abort(int /*exit_code*/) override { neighbours_->kill(); }

 private:
  using Shared = std::shared_ptr<Transfer>;

  class GlooMessages final : public Messages {
   public:
    explicit GlooMessages(GlooMessenger& messenger) : messenger_(messenger) {}

    void send(const void* data, int bytes, int rank, int tag) override {
      transfers_.push_back(
          messenger_.queue(messenger_.start(true, const_cast<void*>(data), bytes, rank, tag)));
    }
    void receive(void* data, int bytes, int rank, int tag) override {
      transfers_.push_back(messenger_.queue(messenger_.start(false, data, bytes, rank, tag)));
    }
    bool ended() override {
      std::erase_if(transfers_, [](const Shared& transfer) {
        check(transfer->state != Transfer::State::lost, "rank {} has died or lost its connection",
              transfer->rank);
        return transfer->state == Transfer::State::ended;
      });
      return transfers_.empty();
    }

   private:
    GlooMessenger& messenger_;
    std::vector<Shared> transfers_;
  };

  Shared start(bool sends, void* data, size_t bytes, int rank, int tag) {
    const WithoutSigpipe guard;
    auto transfer = std::make_shared<Transfer>();
    transfer->buffer = context_.createUnboundBuffer(data, bytes);
    transfer->rank = rank;
    transfer->sends = sends;
    try {
      sends ? transfer->buffer->send(rank, tag) : transfer->buffer->recv(rank, tag);
    } catch (const std::exception&) {
      transfer->state = Transfer::State::lost;
    }
    return transfer;
  }

  Shared queue(Shared transfer) {
    const std::scoped_lock lock(mutex_);
    queued_.push_back(transfer);
    changed_.notify_all();
    return transfer;
  }

  /// Waits without the lock, where the destructor can interrupt it.
  void await(std::unique_lock<std::mutex>& lock, const Shared& transfer) {
    awaited_.push_back(transfer);
    lock.unlock();
    transfer->wait();
    lock.lock();
    std::erase(awaited_, transfer);
  }

  void wait_for_messages() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return stopping_ || !queued_.empty(); });
      if (stopping_) break;
      await(lock, Shared(queued_.front()));
      queued_.pop_front();
    }
    --running_;
  }

  void listen_to(int rank) {
    // Gloo doesn't tell a message's length, but a Call says how much follows it.
    std::string bytes(kMostAnnouncedBytes, 0);
    for (bool goes_on = true; goes_on;) {
      const Shared transfer = start(false, bytes.data(), bytes.size(), rank, kAnnouncementTag);
      std::unique_lock lock(mutex_);
      await(lock, transfer);
      goes_on = transfer->state == Transfer::State::ended && !stopping_;
      announcements_.push_back({rank, goes_on ? bytes : ""});
    }
    const std::scoped_lock lock(mutex_);
    --running_;
  }

  Deadline deadline_;
  gloo::rendezvous::Context context_;
  std::optional<Neighbours> neighbours_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Shared> queued_;
  std::vector<Shared> awaited_;
  std::deque<Announcement> announcements_;
  int running_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace

std::unique_ptr<Messenger> join_gloo_job(const Rendezvous& where, const Deadline& deadline) {
  return std::make_unique<GlooMessenger>(where, deadline);
}

}  // namespace wick::dist
