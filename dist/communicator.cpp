#include <climits>
#include <cmath>
#include <cstdlib>
#include <exception>

#include <wick/config.h>
#include <wick/core/counter.h>
#include <wick/core/graph/modes.h>
#include <wick/core/tensor_impl.h>
#include <wick/dist/host.h>
#include <wick/dist/transport/host_transport.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/deferred.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/range.h>
#include <wick/kernels/runtime/stream.h>
#include <wick/kernels/runtime/waiting.h>

namespace wick::dist {
namespace {

/// Describes a collective on a tensor, and checks that a transport can carry that.
Call make_call(const char* operation, Call call, const Tensor& tensor, std::string_view label) {
  check(tensor.is_contiguous() || tensor.is_contiguous(Layout::channels_last),
        "{}: the tensor {} with strides {} isn't dense; pass a contiguous() copy", operation, tensor.shape(),
        tensor.strides());
  check(tensor.device() != Device::cpu || tensor.nbytes() <= INT_MAX,
        "{}: the tensor {} is over the host's limit of 2 GiB; pass it in slices", operation, tensor.shape());
  call.count = tensor.numel();
  call.dtype = tensor.dtype();
  call.set_label(label);
  return call;
}

Call make_reduction(const Tensor& tensor, Reduction reduction, std::string_view label,
                    Call::Kind kind = Call::Kind::all_reduce) {
  const char* operation = kind == Call::Kind::all_reduce ? "all_reduce" : "reduce_scatter";
  check(reduction != Reduction::average || is_floating(tensor.dtype()),
        "{}: only floating tensors can be averaged, but this one is {}", operation, tensor.dtype());
  if (tensor.dtype() == DType::boolean) reduction = Reduction::max;  // The sum of masks is their "or".
  return make_call(operation, {.kind = kind, .reduction = reduction}, tensor, label);
}

void check_equal_parts(const char* operation, const Tensor& tensor, int ranks) {
  check(
      tensor.dim() == 1 && tensor.is_contiguous() && tensor.numel() % ranks == 0,
      "{}: the tensor must be a contiguous vector that {} ranks can share equally, but is {} with strides {}",
      operation, ranks, tensor.shape(), tensor.strides());
}

}  // namespace

struct Communicator::State {
  Place place;
  std::unique_ptr<HostTransport> host;
  std::unique_ptr<Transport> gpu;  ///< Connected on first use, by when each rank has chosen its GPU.
  std::shared_ptr<CollectiveStream> gpu_stream;  ///< For the library's own waits, while `gpu` works.
  Counter started;                               ///< Replays advance it too.
  std::string failure;
  bool closed = false;
  int exceptions_at_start = std::uncaught_exceptions();

  bool alone() const { return place.size == 1; }

  /// Runs work on the transports. If it fails, the ranks are out of step for good.
  template <class Work>
  void guarded(Work work) {
    check(failure.empty(), "{}", failure);
    check(!closed, "the communicator is closed");
    try {
      work();
    } catch (const Error& error) {
      if (failure.empty()) failure = fmt::format("{}: {}", own_name(place.rank), error.what());
      abandon();
      throw Error(failure);
    }
  }

  void abandon() noexcept {
    gpu_stream.reset();
    host->abandon();
    if (gpu) gpu->abandon();
  }

  void connect_gpus() {
    check(WICK_HAS_NCCL,
          "collectives on GPU tensors need NCCL, and this build of wick has none; install NCCL and build "
          "again");
    check(!context().capturing(), "a collective on the GPU can be captured only after one has run eagerly");
    if constexpr (WICK_HAS_NCCL) {
      guarded([&] {
        gpu = connect_nccl(place, host->deadline(), [&](const Tensor& id) {
          issue(&Transport::run, make_call("broadcast", {.kind = Call::Kind::broadcast}, id, "NCCL's id"), id,
                id);
        });
      });
      gpu_stream = std::make_shared<CollectiveStream>(
          CollectiveStream{gpu->stream(), [this](CUevent_st* event) { wait(event); }});
      add_collective_stream(gpu_stream);
    }
  }

  void wait(CUevent_st* event) {
    guarded([&] {
      const Deadline& deadline = host->deadline();
      const bool passed = deadline.until([&] {
        if (driver().done(event)) return true;
        gpu->check_health(started.value());
        host->check_health(started.value());
        return false;
      });
      if (!passed) deadline.give_up(fmt::format("the GPU's collectives up to number {}", started.value()));
      gpu->check_health(started.value());  // A collective that fails ends too, with wrong results.
    });
  }

  void issue(void (Transport::*how)(const Call&, const Tensor&, const Tensor&), Call call,
             const Tensor& input, const Tensor& output) {
    if (alone()) return;
    check(!thread_modes.traces, "a function that is traced can't call a collective");
    const Device device = output.defined() ? output.device() : Device::cpu;
    check(device == Device::cuda || !context().capturing(),
          "a captured step can't hold a collective on the host, which a replay would leave out");
    if (device == Device::cuda && !gpu) connect_gpus();

    if (output.defined()) output.mark_changed();
    const Range range("collective", device);
    const KernelScope scope;
    guarded([&] {
      started.take(1);
      call.number = started.value();
      Transport& transport = device == Device::cpu ? *host : *gpu;
      (transport.*how)(call, input, output);
    });
  }
};

Communicator::Communicator() : state_(std::make_unique<State>()) {}

std::shared_ptr<Communicator> make_communicator(std::unique_ptr<HostTransport> host) {
  auto communicator = std::make_shared<Communicator>();
  communicator->state_->place = host->place();
  communicator->state_->host = std::move(host);
  return communicator;
}

Communicator::~Communicator() {
  State& state = *state_;
  if (!state.host) return;
  if (state.failure.empty() && (state.alone() || std::uncaught_exceptions() == state.exceptions_at_start)) {
    try {
      close();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the other ranks report it.
    }
  }
  if (state.closed) return;
  state.abandon();
  state.host->say_farewell(collectives());
}

int Communicator::rank() const { return state_->place.rank; }
int Communicator::size() const { return state_->place.size; }
int Communicator::local_rank() const { return state_->place.local_rank; }
int Communicator::local_size() const { return state_->place.local_size; }
const char* Communicator::transport() const { return state_->place.transport; }
int64_t Communicator::collectives() const {
  finish_deferred_work_quietly();
  return state_->started.value();
}

void Communicator::all_reduce(const Tensor& tensor, Reduction reduction, std::string_view label) {
  state_->issue(&Transport::run, make_reduction(tensor, reduction, label), tensor, tensor);
}

void Communicator::start_all_reduce(const Tensor& tensor, Reduction reduction, std::string_view label) {
  state_->issue(&Transport::start, make_reduction(tensor, reduction, label), tensor, tensor);
}

void Communicator::start_reduce_scatter(const Tensor& tensor, Reduction reduction, std::string_view label) {
  check_equal_parts("reduce_scatter", tensor, size());
  state_->issue(&Transport::start, make_reduction(tensor, reduction, label, Call::Kind::reduce_scatter),
                tensor, tensor);
}

void Communicator::start_all_gather(const Tensor& tensor, std::string_view label) {
  check_equal_parts("all_gather", tensor, size());
  const int64_t part = tensor.numel() / size();
  const Tensor own = tensor.slice(0, rank() * part, (rank() + 1) * part);
  state_->issue(&Transport::start, make_call("all_gather", {.kind = Call::Kind::all_gather}, own, label), own,
                tensor);
}

void Communicator::all_gather(const Tensor& own, const Tensor& all, std::string_view label) {
  check(all.numel() == own.numel() * size() && all.dtype() == own.dtype() && all.device() == own.device(),
        "all_gather: {} ranks' {} {} on {} don't fill {} {} on {}", size(), own.dtype(), own.shape(),
        own.device(), all.dtype(), all.shape(), all.device());
  check(own.is_contiguous() && all.is_contiguous(),
        "all_gather: both tensors must be contiguous, but their strides are {} and {}", own.strides(),
        all.strides());
  if (state_->alone() && address_of(all) != address_of(own)) {
    all.mark_changed();
    copy_bytes(address_of(all), all.device(), address_of(own), own.device(), own.nbytes());
  }
  state_->issue(&Transport::run, make_call("all_gather", {.kind = Call::Kind::all_gather}, own, label), own,
                all);
}

void Communicator::broadcast(const Tensor& tensor, int root, std::string_view label) {
  check(root >= 0 && root < size(), "broadcast: there is no rank {} among {}", root, size());
  const Call call = make_call("broadcast", {.root = root, .kind = Call::Kind::broadcast}, tensor, label);
  state_->issue(&Transport::run, call, tensor, tensor);
}

void Communicator::barrier(std::string_view label) {
  Call call = {.kind = Call::Kind::barrier};
  call.set_label(label);
  state_->issue(&Transport::run, call, {}, {});
}

void Communicator::finish() {
  State& state = *state_;
  if (state.alone()) return;
  const Range range("finish collectives");
  state.guarded([&] {
    state.host->finish();
    if (state.gpu) state.gpu->finish();
  });
}

void Communicator::wait(CUevent_st* event) {
  State& state = *state_;
  if (!state.gpu) {  // No other rank can hold this GPU up.
    Deadline(HUGE_VAL).until([&] { return driver().done(event); });
    return;
  }
  state.wait(event);
}

void Communicator::synchronize(Device device) {
  finish();
  if (device == Device::cuda && state_->gpu) {
    const Event event;
    event.record(context().stream());
    wait(event);
  }
  wick::synchronize(device);
}

void Communicator::close() {
  finish_deferred_work();
  State& state = *state_;
  if (!state.host || state.closed) return;
  // NCCL's shutdown would wait for the graph, and the deadline would blame another rank.
  check(!state.failure.empty() || !state.gpu || !state.gpu->in_live_graph(),
        "{}: a CapturedStep that holds a collective still exists; destroy it before closing the "
        "communicator",
        own_name(rank()));
  state.gpu_stream.reset();
  state.guarded([&] {
    state.host->finish();
    state.host->run({.number = collectives() + 1, .kind = Call::Kind::close}, {}, {});
    if (state.gpu) state.gpu->close();
    state.host->close();
  });
  state.closed = true;
}

void Communicator::abort(int exit_code) {
  if (state_->host) state_->host->abort(exit_code);
  std::_Exit(exit_code);
}

}  // namespace wick::dist
