#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include <wick/core/ranks.h>
#include <wick/core/tensor.h>

struct CUevent_st;  // What a cudaEvent_t points to.

namespace wick::dist {

enum class Reduction : uint8_t { sum, average, max };

struct CommunicatorOptions {
  double timeout = 300;  ///< The deadline of each wait, in seconds.
};

class HostTransport;

/// The ranks of a job, and the collectives among them: MPI or Gloo carries host tensors, and NCCL those on
/// the GPU. All ranks make the same calls in the same order, from one thread, on dense tensors. A collective
/// on the host has ended when it returns. One on the GPU is ordered with the compute stream, both before and
/// after; the host doesn't wait, and it can be captured once it has run. With one rank, none costs anything.
///
/// A collective throws if its deadline passes, or if another rank turns out to be doing something else. All
/// later ones then throw too. `label` names it in such messages.
///
/// A host tensor may hold at most 2 GiB. Collectives on the GPU aren't announced, so ranks that differ in
/// their number are caught at the next one on the host, but not ranks that differ in their sizes. MPI's own
/// start has no deadline.
class Communicator final : public Ranks {
 public:
  /// This process alone. init() joins a job.
  Communicator();
  /// Closes, unless an exception is on its way, and keeps any failure to itself.
  ~Communicator() override;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  int rank() const;
  int size() const override;
  /// The same two among the ranks on this host. Call choose_gpu() before the first collective on a GPU.
  int local_rank() const;
  int local_size() const;
  /// What carries host tensors: "MPI", "Gloo", or without a launcher "none".
  const char* transport() const;

  /// Reduces in place. All ranks get the same bits. Only floating tensors can be averaged.
  void all_reduce(const Tensor& tensor, Reduction reduction, std::string_view label = {});

  /// Fills `all`, of size() times the elements of `own`, with each rank's in turn.
  void all_gather(const Tensor& own, const Tensor& all, std::string_view label = {}) override;

  /// Gives every rank the root's elements.
  void broadcast(const Tensor& tensor, int root = 0, std::string_view label = {});

  /// Returns once all ranks' hosts have called it.
  void barrier(std::string_view label = {});

  /// Starts an all-reduce that overlaps the caller's further work. Leave the tensor alone until finish().
  void start_all_reduce(const Tensor& tensor, Reduction reduction, std::string_view label = {});
  /// These start the two halves of an all-reduce in the same way. Both work in place on a tensor of one
  /// dimension, of which each rank in turn has an equal part. The first reduces only this rank's part, and
  /// the second fills the other parts with their ranks'.
  void start_reduce_scatter(const Tensor& tensor, Reduction reduction, std::string_view label = {});
  void start_all_gather(const Tensor& tensor, std::string_view label = {});
  /// Ends all that were started: waits for those on the host, and orders the compute stream after the others.
  void finish();

  /// Blocks until the GPU has passed a cudaEvent_t. Unlike CUDA's own waits, this one has the deadline and
  /// sees NCCL's errors.
  void wait(CUevent_st* event);
  /// wick::synchronize() in the same way. Call it before reading a result that depends on other ranks.
  void synchronize(Device device);

  /// The number of collectives started so far, replayed ones included.
  int64_t collectives() const;

  /// Waits for all ranks to close too. Destroy any CapturedStep that holds a collective first, or this
  /// throws and leaves the communicator open.
  void close();

  /// Ends every process of the job, this one included. For programs: the library never calls it.
  [[noreturn]] void abort(int exit_code);

 private:
  friend std::shared_ptr<Communicator> make_communicator(std::unique_ptr<HostTransport> host);
  void all_reduce_sum(const Tensor& tensor) override { all_reduce(tensor, Reduction::sum); }

  struct State;
  std::unique_ptr<State> state_;
};

/// Joins the job that mpirun, srun or torchrun started, or that PyTorch's variables describe. Without any, it
/// gives this process alone. Throws if the process is one of several that this build can't connect.
std::shared_ptr<Communicator> init(const CommunicatorOptions& options = {});

/// A collective: gives each rank's calling thread a GPU that no other rank has, and returns its index. It
/// works both where a host's ranks all see all its GPUs and where the launcher shows each its own. If there
/// are too few, it throws a SharedError on all ranks.
int choose_gpu(Communicator& communicator);

}  // namespace wick::dist
