#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <random>
#include <utility>

#include <wick/tests/cudasim/libraries/nccl_collective.h>
#include <wick/tests/cudasim/libraries/nccl_exchange.h>
#include <wick/tests/cudasim/runtime/stream.h>

namespace cudasim {
namespace {

/// The part of a communicator that queued and captured collectives need, and may keep after an abort.
struct Channel {
  int rank;
  int ranks;
  int64_t tag;
  bool aborted = false;
  int64_t started = 0;
  const Collective* owner = nullptr;  // Of the exchange.
  std::unique_ptr<Exchange> exchange;

  bool run(const Collective& collective) {
    if (aborted) return true;
    if (exchange == nullptr) {
      exchange = std::make_unique<Exchange>(rank, ranks, tag, collective.message(rank, ranks));
      owner = &collective;
      ++started;
    }
    if (owner != &collective || !exchange->finished()) return false;
    collective.finish(std::exchange(exchange, nullptr)->messages(), rank, started);
    return true;
  }
};

/// A GPU works while its host is busy elsewhere, and other ranks may depend on that.
void work_in_background(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock sleeper(mutex);
  std::condition_variable_any alarm;
  while (
      !alarm.wait_for(sleeper, stop, std::chrono::milliseconds(100), [&] { return stop.stop_requested(); })) {
    const std::unique_lock lock(machine().mutex, std::try_to_lock);
    if (lock) advance_until([] { return false; });
  }
}

}  // namespace
}  // namespace cudasim

struct ncclComm {
  std::shared_ptr<cudasim::Channel> channel;
  bool blocking;
  int device = cudasim::current_device();
  bool finalized = false;
  cudasim::Position latest;       // A communicator's collectives run in order, whatever their streams.
  cudasim::TaskRef last_queued;   // The last of them that wasn't captured.
  std::function<bool()> pending;  // The rest of a call that said ncclInProgress. False means not yet.
  cudasim::Refusal failure{};
  std::jthread background;
};

namespace cudasim {
namespace {

using Communicators = Handles<ncclComm>;

/// The top 16 bits of an id that ncclGetUniqueId made.
constexpr int64_t kIdMark = 0x4e43;

ncclComm& communicator_of(ncclComm_t handle) { return Communicators::get(handle, ncclInvalidArgument); }

ncclComm& ready(ncclComm_t handle) {
  ncclComm& communicator = communicator_of(handle);
  if (communicator.failure.status != ncclSuccess) throw communicator.failure;
  require(!communicator.pending, ncclInvalidArgument,
          "the communicator was used before ncclCommGetAsyncError said that its previous call had finished");
  return communicator;
}

/// Finishes a call now, or on a nonblocking communicator perhaps only when it is polled.
void finish_or_defer(ncclComm& communicator, const std::function<bool()>& rest) {
  if (communicator.blocking) return wait_until(rest);
  if (machine().random() % 2 == 0 && rest()) return;
  communicator.pending = rest;
  throw Refusal{ncclInProgress, "the operation is in progress"};
}

std::string name_of_gpu() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("{} {}", host.data(), machine().first_device + current_device());
}

bool has_met_all_ranks(Channel& channel) {
  if (channel.exchange == nullptr) return true;
  if (!channel.exchange->finished()) return false;
  const std::vector<std::string> gpus = std::exchange(channel.exchange, nullptr)->messages();
  require(std::set(gpus.begin(), gpus.end()).size() == gpus.size(), ncclInvalidUsage,
          "duplicate GPU: two ranks use the same one");
  return true;
}

ncclResult_t start(const Collective& collective, ncclComm_t handle, cudaStream_t stream_handle) {
  return answer<ncclResult_t>([&] {
    ncclComm& communicator = ready(handle);
    require(!communicator.finalized, ncclInvalidArgument, "the communicator was finalized");
    collective.check(communicator.channel->rank, communicator.channel->ranks);
    if (collective.count == 0) return;
    const auto queue = [&communicator, collective, stream_handle] {
      refused_as(ncclUnhandledCudaError, [&] {
        CUstream_st& stream = stream_of(stream_handle);
        require(stream.device == communicator.device, 0,
                "the stream belongs to another device than the communicator");
        const auto run = [channel = communicator.channel, collective] { return channel->run(collective); };
        const bool comparable = communicator.latest.capture == stream.tail.capture;
        enqueue_counted(stream, {collective.description(), run}, &Counters::library_calls,
                        comparable ? communicator.latest : Position{});
        communicator.latest = stream.tail;
        if (!stream.tail.capture) communicator.last_queued = stream.tail.task;
      });
      return true;
    };
    if (communicator.blocking) {
      queue();
    } else {
      finish_or_defer(communicator, queue);
    }
  });
}

}  // namespace
}  // namespace cudasim

using namespace cudasim;

const char* ncclGetErrorString(ncclResult_t result) { return explain(result); }

const char* ncclGetLastError(ncclComm_t /*communicator*/) {
  return last_refusal<ncclResult_t>().reason.c_str();
}

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return answer<ncclResult_t>([&] {
    std::random_device random;
    const int64_t tag = kIdMark << 48 | (int64_t{random()} << 16 ^ random());
    *id = {};
    std::memcpy(id->internal, &tag, sizeof(tag));
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return answer<ncclResult_t>([&] {
    int64_t tag = 0;
    std::memcpy(&tag, id.internal, sizeof(tag));
    require(tag >> 48 == kIdMark, ncclInvalidArgument, "the id is not one from ncclGetUniqueId");
    require(rank >= 0 && rank < ranks, ncclInvalidArgument, "the rank is out of range");
    require(config == nullptr || config->magic == 0xcafebeef, ncclInvalidArgument,
            "the configuration lacks NCCL_CONFIG_INITIALIZER");
    const auto channel = std::make_shared<Channel>(Channel{rank, ranks, tag});
    channel->exchange = std::make_unique<Exchange>(rank, ranks, tag, name_of_gpu());
    const char* chosen = std::getenv("NCCL_COMM_BLOCKING");  // It overrides the configuration.
    const bool blocking = chosen != nullptr ? *chosen == '1' : config == nullptr || config->blocking != 0;
    *comm = Communicators::create({.channel = channel, .blocking = blocking});
    if (ranks > 1) (*comm)->background = std::jthread(work_in_background);
    finish_or_defer(**comm, [&channel = *channel] { return has_met_all_ranks(channel); });
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  return ncclCommInitRankConfig(comm, ranks, id, rank, nullptr);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  return answer<ncclResult_t>([&] {
    ncclComm& communicator = communicator_of(comm);
    try {
      if (communicator.pending && machine().random() % 2 == 0 && communicator.pending())
        communicator.pending = nullptr;
    } catch (const Refusal& refusal) {
      last_refusal<ncclResult_t>() = communicator.failure = refusal;
      communicator.pending = nullptr;
    }
    *error = communicator.pending ? ncclInProgress : static_cast<ncclResult_t>(communicator.failure.status);
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return answer<ncclResult_t>([&] {
    ncclComm& communicator = ready(comm);
    require(!std::exchange(communicator.finalized, true), ncclInvalidArgument,
            "the communicator was finalized before");
    // It waits for the queued collectives, and for the graphs that hold one to be destroyed.
    finish_or_defer(communicator, [&communicator] {
      if (!advance_until([&] { return communicator.channel.use_count() == 1; })) return false;
      note_seen_by_host(communicator.last_queued);
      return true;
    });
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return answer<ncclResult_t>([&] {
    const ncclComm& communicator = ready(comm);
    wait_until([&] { return communicator.channel.use_count() == 1 || is_idle(communicator.device); });
    if (communicator.channel.use_count() > 1)
      fault("ncclCommDestroy would hang: a graph that uses the communicator still exists");
    note_seen_by_host(communicator.last_queued);
    Communicators::destroy(comm);
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return answer<ncclResult_t>([&] {
    if (comm == nullptr) return;
    Channel& channel = *communicator_of(comm).channel;
    channel.aborted = true;
    channel.exchange.reset();
    Communicators::destroy(comm);
  });
}

ncclResult_t ncclAllReduce(const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t communicator, cudaStream_t stream) {
  return start({Collective::Kind::all_reduce, send, recv, count, type, op}, communicator, stream);
}

ncclResult_t ncclBroadcast(const void* send, void* recv, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  return start({Collective::Kind::broadcast, send, recv, count, type, ncclSum, root}, communicator, stream);
}

ncclResult_t ncclAllGather(const void* send, void* recv, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return start({Collective::Kind::all_gather, send, recv, count, type}, communicator, stream);
}

ncclResult_t ncclReduceScatter(const void* send, void* recv, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t communicator, cudaStream_t stream) {
  return start({Collective::Kind::reduce_scatter, send, recv, count, type, op}, communicator, stream);
}
