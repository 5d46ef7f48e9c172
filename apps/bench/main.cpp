// wick-bench: times every kernel at the apps' shapes, or under mpirun the all-reduce.

#include <CLI/CLI.hpp>
#include <benchmark/benchmark.h>

#include <iostream>
#include <span>

#include <wick/apps/bench/benchmarks.h>
#include <wick/kernels/runtime/check.h>

namespace {

using namespace wick;

/// For all ranks but the first.
class Silent final : public benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& /*runs*/) override {}
};

constexpr const char* kFooter = R"(Google Benchmark's flags work too:
  --benchmark_filter=REGEX     Names read kernel/shape/pass/dtype, such as conv/mnist.conv2/forward/float32
  --benchmark_list_tests
  --benchmark_format=json
  --benchmark_out=FILE         Also writes JSON there
  --benchmark_repetitions=N

Each kernel's result is checked first. A GPU's times are by events, from a flushed L2 cache. The columns are:
  Time                The kernel's mean of ten runs. The other columns use the best, and CPU means nothing.
  GB/s, GFLOP/s       Of the bytes that the operation must move, and of the direct method's operations
  ceiling%            The share of a 256 MiB copy's rate, or of a large product's. Caches and Winograd can pass it.
  x_oneDNN, x_cuDNN   The vendor's time for the same layer, over wick's)";

int run(int argc, char** argv, dist::Communicator& ranks) {
  std::string device = "auto";
  int threads = 0;
  bool tiny = false;
  CLI::App flags("Times wick's kernels; under mpirun, its all-reduce.", "wick-bench");
  flags.add_option("--device", device)->check(CLI::IsMember({"auto", "cpu", "cuda"}));
  flags.add_option("--threads", threads, "All of the process's cores by default")->check(CLI::PositiveNumber);
  flags.add_flag("--tiny", tiny, "Checks each benchmark once on a tiny problem, whose times mean nothing");
  flags.footer(kFooter);

  // Google Benchmark would answer --help itself, and have every rank write the same file.
  std::vector<char*> theirs{argv[0]};
  std::vector<char*> ours{argv[0]};
  for (char* word : std::span(argv + 1, argc - 1)) {
    if (ranks.rank() > 0 && std::string_view(word).starts_with("--benchmark_out")) continue;
    (std::string_view(word).starts_with("--benchmark_") ? theirs : ours).push_back(word);
  }
  try {
    flags.parse(static_cast<int>(ours.size()), ours.data());
  } catch (const CLI::ParseError& error) {
    return flags.exit(error) == 0 ? 0 : 2;
  }
  auto count = static_cast<int>(theirs.size());
  benchmark::Initialize(&count, theirs.data());
  if (benchmark::ReportUnrecognizedArguments(count, theirs.data())) return 2;

  const bench::Setting setting{
      .device = device == "cuda" || (device == "auto" && cuda_available()) ? Device::cuda : Device::cpu,
      .tiny = tiny};
  if (setting.device == Device::cuda) dist::choose_gpu(ranks);
  set_num_threads(threads > 0 ? threads : available_cores());
  benchmark::AddCustomContext("device", setting.device == Device::cuda
                                            ? gpu_info().name
                                            : fmt::format("cpu, {} threads", num_threads()));

  bench::Session session{setting};
  ranks.size() > 1 ? bench::register_all_reduce(session, ranks) : bench::register_kernels(session);
  Silent silent;
  const size_t matched =
      ranks.rank() == 0 ? benchmark::RunSpecifiedBenchmarks() : benchmark::RunSpecifiedBenchmarks(&silent);
  if (matched == 0) return 2;
  check(session.failures == 0, "{} benchmarks failed", session.failures);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  std::shared_ptr<dist::Communicator> ranks;
  try {
    ranks = dist::init();
    return run(argc, argv, *ranks);
  } catch (const std::exception& error) {
    std::cerr << "wick-bench: " << error.what() << '\n';
    if (ranks && ranks->size() > 1) ranks->abort(1);
    return 1;
  }
}
