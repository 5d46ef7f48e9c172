#include <nccl.h>

#include <algorithm>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include <wick/dist/transport/transport.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/lazy_library.h>
#include <wick/kernels/runtime/stream.h>

namespace wick::dist {
namespace {

WICK_LAZY_CUDA(kNcclLibrary, ncclAllGather);
WICK_LAZY_CUDA(kNcclLibrary, ncclAllReduce);
WICK_LAZY_CUDA(kNcclLibrary, ncclBroadcast);
WICK_LAZY_CUDA(kNcclLibrary, ncclCommAbort);
WICK_LAZY_CUDA(kNcclLibrary, ncclCommDestroy);
WICK_LAZY_CUDA(kNcclLibrary, ncclCommFinalize);
WICK_LAZY_CUDA(kNcclLibrary, ncclCommGetAsyncError);
WICK_LAZY_CUDA(kNcclLibrary, ncclCommInitRankConfig);
WICK_LAZY_CUDA(kNcclLibrary, ncclGetErrorString);
WICK_LAZY_CUDA(kNcclLibrary, ncclGetLastError);
WICK_LAZY_CUDA(kNcclLibrary, ncclGetUniqueId);
WICK_LAZY_CUDA(kNcclLibrary, ncclReduceScatter);

ncclDataType_t nccl_type(DType dtype) {
  switch (dtype) {
    case DType::float32: return ncclFloat32;
    case DType::float16: return ncclFloat16;
    case DType::bfloat16: return ncclBfloat16;
    case DType::int64: return ncclInt64;
    case DType::uint8:
    case DType::boolean: return ncclUint8;
  }
  __builtin_unreachable();
}

ncclRedOp_t nccl_operation(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return ncclSum;
    case Reduction::average: return ncclAvg;
    case Reduction::max: return ncclMax;
  }
  __builtin_unreachable();
}

void check_nccl(ncclResult_t result, const std::string& what) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  fail("NCCL failed in {}: {} ({}); NCCL_DEBUG=WARN may tell more", what, ncclGetErrorString(result),
       ncclGetLastError(nullptr));
}

/// Collectives on the GPU, all on one stream of their own. It forks from the compute stream and joins it
/// again through events, which a capture records as the graph's edges.
class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(const Deadline& deadline) : deadline_(deadline) {}
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;

  ~NcclTransport() override {
    abandon();
    if (aborting_.joinable()) in_live_graph() ? aborting_.detach() : aborting_.join();
  }

  void connect(const Place& place, const ncclUniqueId& id) {
    place_ = place;
    // Only a communicator that never blocks can be given up at a deadline.
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    settle(ncclCommInitRankConfig(&ranks_, place.size, id, place.rank, &config), "its start");
  }

  void start(const Call& call, const Tensor& input, const Tensor& output) override {
    if (call.count == 0) return;
    if (context().capturing()) graphs_.insert(context().captured_graph());
    forked_.record(context().stream());
    stream_.wait(forked_);
    in_use_.insert(in_use_.end(), {input, output});
    settle(enqueue(call, input.data(), output.data()), call.name());
  }

  void run(const Call& call, const Tensor& input, const Tensor& output) override {
    start(call, input, output);
    finish();
  }

  void finish() override {
    if (in_use_.empty()) return;
    joined_.record(stream_);
    context().stream().wait(joined_);
    in_use_.clear();  // Their memory's next user is on the compute stream, and so comes later.
  }

  void check_health(int64_t /*started*/) override { check_nccl(status(), "a collective"); }

  CUstream_st* stream() const override { return stream_; }

  bool in_live_graph() const override {
    return std::ranges::any_of(graphs_, [](const auto& graph) { return !graph.expired(); });
  }

  void close() override {
    settle(ncclCommFinalize(ranks_), "its shutdown");
    check_nccl(ncclCommDestroy(std::exchange(ranks_, nullptr)), "its shutdown");
  }

  // ncclCommAbort frees the stuck kernels at once, but returns only when every graph that holds a collective
  // is gone, and those belong to the caller.
  void abandon() noexcept override {
    if (ranks_ != nullptr) aborting_ = std::thread(+ncclCommAbort, std::exchange(ranks_, nullptr));
  }

 private:
  ncclResult_t enqueue(const Call& call, const void* input, void* output) const {
    const auto count = static_cast<size_t>(call.count);
    const ncclDataType_t type = nccl_type(call.dtype);
    if (call.kind == Call::Kind::all_reduce) {
      return ncclAllReduce(input, output, count, type, nccl_operation(call.reduction), ranks_,
                           stream_.handle());
    }
    if (call.kind == Call::Kind::reduce_scatter) {
      void* own = static_cast<char*>(output) + call.bytes() / place_.size * place_.rank;
      return ncclReduceScatter(input, own, count / place_.size, type, nccl_operation(call.reduction), ranks_,
                               stream_.handle());
    }
    if (call.kind == Call::Kind::broadcast) {
      return ncclBroadcast(input, output, count, type, call.root, ranks_, stream_.handle());
    }
    return ncclAllGather(input, output, count, type, ranks_, stream_.handle());
  }

  ncclResult_t status() const {
    ncclResult_t result = ncclSuccess;
    check_nccl(ncclCommGetAsyncError(ranks_, &result), "ncclCommGetAsyncError");
    return result;
  }

  /// Waits until a call has taken effect: until then, its work may not be in the stream.
  void settle(ncclResult_t result, const std::string& what) const {
    const bool settled = deadline_.until([&] {
      if (result != ncclInProgress) return true;
      std::this_thread::yield();  // NCCL's thread does the rest, perhaps on this core.
      result = status();
      return result != ncclInProgress;
    });
    if (!settled) {
      // Some releases of NCCL hang at random in the threads of a communicator that doesn't block.
      deadline_.give_up("NCCL in " + what, "another rank or NCCL itself (try NCCL_COMM_BLOCKING=1)");
    }
    check_nccl(result, what);
  }

  Place place_;
  Deadline deadline_;
  Stream stream_{Priority::urgent};
  Event forked_, joined_;
  std::vector<Tensor> in_use_;
  std::set<std::weak_ptr<void>, std::owner_less<>> graphs_;
  ncclComm_t ranks_ = nullptr;
  std::thread aborting_;
};

}  // namespace

std::unique_ptr<Transport> connect_nccl(const Place& place, const Deadline& deadline,
                                        const std::function<void(const Tensor&)>& share) {
  context().use_gpu();
  const Tensor bytes = Tensor::empty({sizeof(ncclUniqueId)}, {.dtype = DType::uint8});
  auto* id = bytes.data<ncclUniqueId>();
  if (place.rank == 0) check_nccl(ncclGetUniqueId(id), "ncclGetUniqueId");
  share(bytes);

  auto transport = std::make_unique<NcclTransport>(deadline);
  transport->connect(place, *id);
  return transport;
}

}  // namespace wick::dist
