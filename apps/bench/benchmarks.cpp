#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>

#include <wick/apps/bench/benchmarks.h>
#include <wick/apps/bench/timer.h>
#include <wick/kernels/runtime/check.h>

namespace wick::bench {
namespace {

/// Rates and ratios compare best times, as the ceilings are. The peer runs in turn with the kernel.
void measure(benchmark::State& state, const Setting& setting, const Workload& workload, const Pass& pass) {
  if (pass.peer) pass.peer();
  double seconds = INFINITY;
  double peer_seconds = INFINITY;
  for ([[maybe_unused]] auto iteration : state) {
    const double taken = time_ranges(setting.device, pass.kernels, workload.run);
    state.SetIterationTime(taken);
    seconds = std::min(seconds, taken);
    if (pass.peer) peer_seconds = std::min(peer_seconds, time_all(setting.device, pass.peer));
  }
  const double rate = (pass.flops > 0 ? pass.flops : pass.bytes) / seconds;
  if (rate > 0) {
    state.counters[pass.flops > 0 ? "GFLOP/s" : "GB/s"] = rate / 1e9;
    state.counters["ceiling%"] =
        100 * rate / (pass.flops > 0 ? product_ceiling(setting) : copy_ceiling(setting));
  }
  if (pass.peer)
    state.counters[setting.device == Device::cpu ? "x_oneDNN" : "x_cuDNN"] = peer_seconds / seconds;
}

void run_pass(benchmark::State& state, Session& session, const Case& c, DType dtype, size_t pass) {
  Setting setting = session.setting;
  setting.dtype = dtype;
  try {
    if (const std::string name = c.name + to_string(dtype); session.prepared != name) {
      session.prepared.clear();
      session.workload = {};
      empty_cache();
      session.workload = c.prepare(setting);
      session.workload.run();
      session.prepared = name;
    }
    measure(state, setting, session.workload, session.workload.passes.at(pass));
  } catch (const Error& error) {
    ++session.failures;
    state.SkipWithError(error.what());
  }
}

void all_reduce(benchmark::State& state, Device device, dist::Communicator& ranks, int64_t bytes) {
  const Tensor values = Tensor::full({bytes / 4}, ranks.rank(), {.device = device});
  const auto average = [&] { ranks.all_reduce(values, dist::Reduction::average); };
  average();
  ranks.synchronize(device);
  const double error = (values - (ranks.size() - 1) / 2.0).abs().mean().item();
  check(error < 1e-6 * ranks.size(), "wrong result: the average of the ranks' numbers is off by {}", error);

  double seconds = 0;
  for ([[maybe_unused]] auto iteration : state) {
    ranks.barrier();
    const double taken = time_all(device, average);
    state.SetIterationTime(taken);
    seconds += taken;
  }
  const double rate = static_cast<double>(bytes * state.iterations()) / seconds / 1e9;
  state.counters["GB/s"] = rate;
  // What each link carries in a ring, which makes different numbers of ranks comparable.
  state.counters["bus_GB/s"] = rate * 2 * (ranks.size() - 1) / ranks.size();
}

template <class Body>
auto* add_benchmark(const std::string& name, Body body) {
  return benchmark::RegisterBenchmark(name.c_str(), body)->UseManualTime()->Unit(benchmark::kMicrosecond);
}

}  // namespace

void register_kernels(Session& session) {
  std::vector<Case> cases;
  add_layer_cases(cases);
  add_step_cases(cases);
  add_product_cases(cases);
  const bool has_bfloat16 = session.setting.device == Device::cpu || gpu_info().capability >= 80;
  for (const Case& c : cases) {
    for (const DType dtype : {DType::float32, DType::bfloat16, DType::float16}) {
      if ((c.float32_only && dtype != DType::float32) || (dtype == DType::bfloat16 && !has_bfloat16))
        continue;
      for (size_t pass = 0; pass < c.passes.size(); ++pass) {
        auto* added = add_benchmark(
            fmt::format("{}/{}/{}", c.name, c.passes[pass], to_string(dtype)),
            [=, &session](benchmark::State& state) { run_pass(state, session, c, dtype, pass); });
        // A short kernel sits in a longer workload, which a fixed count keeps from running for minutes.
        added->Iterations(session.setting.tiny ? 1 : 10);
      }
    }
  }
}

void register_all_reduce(const Session& session, dist::Communicator& ranks) {
  for (int64_t bytes = 1 << 10; bytes <= (session.setting.tiny ? 1 << 14 : 1 << 26); bytes *= 4) {
    // Every rank must make the same number of calls, so the count can't follow the clock.
    add_benchmark(fmt::format("all_reduce/{}", bytes), [&, bytes](benchmark::State& state) {
      all_reduce(state, session.setting.device, ranks, bytes);
    })->Iterations(session.setting.tiny ? 1 : 30);
  }
}

}  // namespace wick::bench
