#include <climits>

#include <wick/tests/cudasim/libraries/nccl_exchange.h>
#include <wick/tests/cudasim/machine/machine.h>

namespace cudasim {
namespace {

bool mpi_is_running() {
  int initialized = 0;
  int finalized = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  return initialized != 0 && finalized == 0;
}

}  // namespace

Exchange::Exchange(int rank, int ranks, int tag, std::string message) : tag_(tag), messages_(ranks) {
  if (message.size() > INT_MAX) fault("the simulator's collectives carry at most 2 GiB");
  const std::string& own = messages_[rank] = std::move(message);
  for (int peer = 0; peer < ranks; ++peer) {
    if (peer == rank) continue;
    unheard_.push_back(peer);
    if (!mpi_is_running()) continue;
    MPI_Isend(own.data(), static_cast<int>(own.size()), MPI_BYTE, peer, tag, MPI_COMM_WORLD,
              &requests_.emplace_back());
  }
}

bool Exchange::finished() {
  if (messages_.size() == 1) return true;
  if (!mpi_is_running()) return false;
  std::erase_if(unheard_, [&](int peer) {
    int found = 0;
    MPI_Message message{};
    MPI_Status status{};
    MPI_Improbe(peer, tag_, MPI_COMM_WORLD, &found, &message, &status);
    if (found == 0) return false;
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    messages_[peer].resize(bytes);
    MPI_Imrecv(messages_[peer].data(), bytes, MPI_BYTE, &message, &requests_.emplace_back());
    return true;
  });
  int complete = 0;
  MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &complete, MPI_STATUSES_IGNORE);
  return complete != 0 && unheard_.empty();
}

bool can_exchange(int rank, int ranks) {
  if (ranks == 1) return true;
  if (!mpi_is_running()) return false;
  int world_rank = 0;
  int world_size = 0;
  int threading = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world_size);
  MPI_Query_thread(&threading);
  return rank == world_rank && ranks <= world_size && threading == MPI_THREAD_MULTIPLE;
}

}  // namespace cudasim
