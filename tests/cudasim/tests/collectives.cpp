// Run on two ranks, with the name of a scenario. It prints "passed", unless the simulator stops it.

#include <mpi.h>
#include <nccl.h>

#include <cstdio>
#include <map>

#include <wick/kernels/runtime/stream.h>
#include <wick/tests/cudasim/tests/bugs.h>

namespace cudasim::test {
namespace {

void insist(bool condition, const char* otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

struct Rank {
  int rank;
  ncclComm_t communicator = nullptr;
  int deferred = 0;
  wick::Stream stream;
  float* values = on_device<float>({1.0F + static_cast<float>(rank), 10.0F});

  explicit Rank(int rank) : rank(rank) {
    ncclUniqueId id{};
    if (rank == 0) ncclGetUniqueId(&id);
    MPI_Bcast(&id, sizeof(id), MPI_BYTE, 0, MPI_COMM_WORLD);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    finish(ncclCommInitRankConfig(&communicator, 2, id, rank, &config));
  }

  void finish(ncclResult_t result) {
    deferred += result == ncclInProgress ? 1 : 0;
    while (result == ncclInProgress) ncclCommGetAsyncError(communicator, &result);
    insist(result == ncclSuccess, ncclGetErrorString(result));
  }

  ncclResult_t start_reduce(ncclRedOp_t reduction = ncclSum, size_t count = 2,
                            ncclDataType_t type = ncclFloat) const {
    return ncclAllReduce(values, values, count, type, reduction, communicator, stream.handle());
  }

  void broadcast() { finish(ncclBroadcast(values, values, 2, ncclFloat, 1, communicator, stream.handle())); }

  cudaGraphExec_t captured_sum() {
    return capture(stream, [&] { finish(start_reduce()); });
  }
};

void matched(Rank& self) {
  float* all = on_device(4);
  self.finish(ncclAllGather(self.values, all, 2, ncclFloat, self.communicator, self.stream.handle()));
  expect<float>(all, {1, 10, 2, 10});
  self.finish(
      ncclAllReduce(self.values, all, 2, ncclFloat, ncclAvg, self.communicator, self.stream.handle()));
  expect<float>(all, {1.5, 10});
  self.finish(
      ncclReduceScatter(self.values, all, 1, ncclFloat, ncclSum, self.communicator, self.stream.handle()));
  expect<float>(all, {self.rank == 0 ? 3.0F : 20.0F, 10});
  self.broadcast();
  const cudaGraphExec_t graph = self.captured_sum();
  expect<float>(self.values, {2, 10});
  for (int replay = 0; replay < 2; ++replay) ok(cudaGraphLaunch(graph, self.stream.handle()));
  for (int repeat = 0; repeat < 30; ++repeat) self.finish(self.start_reduce(ncclMax));
  // A rank's GPU goes on while its host waits elsewhere.
  if (self.rank == 0) self.stream.synchronize();
  MPI_Barrier(MPI_COMM_WORLD);
  expect<float>(self.values, {8, 40});
  insist(self.deferred > 1, "no collective said ncclInProgress");
  ok(cudaGraphExecDestroy(graph));
  self.finish(ncclCommFinalize(self.communicator));
  self.finish(ncclCommDestroy(self.communicator));
}

void absent(Rank& self) {
  if (self.rank == 0) self.finish(self.start_reduce());
  const wick::Event reduced;
  reduced.record(self.stream);
  for (int poll = 0; poll < 100 && self.rank == 0; ++poll)
    insist(!reduced.done(), "a collective finished without its peer");
  self.finish(ncclCommAbort(self.communicator));
  self.stream.synchronize();
}

void order(Rank& self) {
  if (self.rank == 0) self.broadcast();
  self.finish(self.start_reduce());
  if (self.rank == 1) self.broadcast();
}

void unpolled(Rank& self) {
  while (self.start_reduce() == ncclSuccess) {
  }
  self.finish(self.start_reduce());
}

void early_destroy(Rank& self) {
  self.captured_sum();
  ncclCommDestroy(self.communicator);
}

void cleared_meanwhile(Rank& self, bool waits) {
  self.finish(self.start_reduce());
  const wick::Stream other;
  if (waits) other.wait(self.stream);
  ok(cudaMemsetAsync(self.values + 1, 0, sizeof(float), other.handle()));
  ok(cudaDeviceSynchronize());
}

void run(const std::string& name, int rank) {
  const std::map<std::string, void (*)(Rank&)> scenarios{
      {"matched", matched},
      {"absent", absent},
      {"order", order},
      {"count", [](Rank& self) { self.finish(self.start_reduce(ncclSum, 1 + self.rank)); }},
      {"type",
       [](Rank& self) {
         self.finish(self.start_reduce(ncclSum, 2, self.rank == 0 ? ncclFloat : ncclInt32));
       }},
      {"unpolled", unpolled},
      {"early-destroy", early_destroy},
      {"one-gpu", matched},
      {"race", [](Rank& self) { cleared_meanwhile(self, false); }},
      {"no-race", [](Rank& self) { cleared_meanwhile(self, true); }},
  };
  ok(cudaSetDevice(name == "one-gpu" ? 0 : rank));
  Rank self(rank);
  scenarios.at(name)(self);
  self.stream.synchronize();
}

}  // namespace
}  // namespace cudasim::test

int main(int argc, char** argv) {
  int threading = 0;
  int rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &threading);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  try {
    cudasim::test::run(argc == 2 ? argv[1] : "matched", rank);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
  std::puts("passed");
}
