#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include <wick/tests/cudasim/machine/machine.h>

namespace cudasim {
namespace {

// Those of the T4, A100, RTX 3090, RTX 4090, H100 and RTX 5090.
constexpr std::array<Architecture, 6> kArchitectures{{
    {75, 40, 1024, 16, 64 << 10, 4 << 20},
    {80, 108, 2048, 32, 163 << 10, 40 << 20},
    {86, 82, 1536, 16, 99 << 10, 6 << 20},
    {89, 128, 1536, 24, 99 << 10, 72 << 20},
    {90, 132, 2048, 32, 227 << 10, 50 << 20},
    {120, 170, 1536, 24, 99 << 10, 96 << 20},
}};

constexpr std::array<std::pair<const char*, int64_t Counters::*>, 16> kCounters{{
    {"kernel_launches", &Counters::kernel_launches},
    {"library_calls", &Counters::library_calls},
    {"graph_launches", &Counters::graph_launches},
    {"synchronizations", &Counters::synchronizations},
    {"allocations", &Counters::allocations},
    {"bytes_to_device", &Counters::bytes_to_device},
    {"bytes_to_host", &Counters::bytes_to_host},
    {"kernel_bytes_read", &Counters::kernel_bytes_read},
    {"kernel_bytes_written", &Counters::kernel_bytes_written},
    {"kernel_bytes_loaded", &Counters::kernel_bytes_loaded},
    {"kernel_bytes_in_busiest_blocks", &Counters::kernel_bytes_in_busiest_blocks},
    {"graph_nodes", &Counters::graph_nodes},
    {"graph_path_nodes", &Counters::graph_path_nodes},
    {"graph_urgent_nodes", &Counters::graph_urgent_nodes},
    {"loaded_kernel_launches", &Counters::loaded_kernel_launches},
    {"misaligned_products", &Counters::misaligned_products},
}};

Architecture architecture_of(int capability) {
  const auto* found = std::ranges::find(kArchitectures, capability, &Architecture::capability);
  if (found == kArchitectures.end())
    fault("there is no architecture {}: choose 75, 80, 86, 89, 90 or 120", capability);
  return *found;
}

int setting(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return otherwise;
  const char* end = text + std::strlen(text);
  int value = -1;
  if (std::from_chars(text, end, value).ptr != end || value < 0)
    fault("{} is '{}', but must be a whole number that isn't negative", variable, text);
  return value;
}

void log_counters() {
  std::string line = fmt::format("{{\"rank\": {}", setting("OMPI_COMM_WORLD_RANK", setting("RANK", 0)));
  for (const auto& [name, field] : kCounters)
    line += fmt::format(", \"{}\": {}", name, machine().counters.*field);
  append_to_log("WICK_SIM_COUNTERS", line + "}");
}

}  // namespace

Machine& machine() {
  static auto* const instance = [] {
    std::atexit(log_counters);
    return new Machine{.seed = static_cast<uint64_t>(setting("WICK_SIM_SEED", 0)),
                       .devices = setting("WICK_SIM_DEVICES", 4),
                       .first_device = setting("WICK_SIM_FIRST_DEVICE", 0),
                       .architecture = architecture_of(setting("WICK_SIM_ARCH", 90)),
                       .plan_only = setting("WICK_SIM_PLAN_ONLY", 0) != 0,
                       .zero_products = setting("WICK_SIM_ZERO_PRODUCTS", 0) != 0,
                       .batch_scale = std::max(1, setting("WICK_SIM_BATCH_SCALE", 1))};
  }();
  return *instance;
}

int& current_device() {
  thread_local int device = 0;
  return device;
}

void append_to_log(const char* variable, const std::string& line) {
  const char* path = std::getenv(variable);
  if (path == nullptr || *path == '\0') return;
  // One write in append mode, so that processes can share the file.
  std::FILE* file = std::fopen(path, "a");
  if (file == nullptr || std::fputs((line + "\n").c_str(), file) < 0 || std::fclose(file) != 0)
    fault("can't write to {}, which {} names: {}", path, variable, std::strerror(errno));
}

void die(const std::string& message) {
  std::fprintf(stderr, "cudasim: %s\n", message.c_str());
  std::abort();
}

Counters counters() {
  const std::lock_guard lock(machine().mutex);
  return machine().counters;
}

Counters operator-(const Counters& after, const Counters& before) {
  Counters difference;
  for (const auto& [name, field] : kCounters) difference.*field = after.*field - before.*field;
  return difference;
}

void set_seed(uint64_t seed) {
  const std::lock_guard lock(machine().mutex);
  machine().seed = seed;
}

void set_architecture(int capability) {
  const std::lock_guard lock(machine().mutex);
  machine().architecture = architecture_of(capability);
}

PlanOnly::PlanOnly() {
  const std::lock_guard lock(machine().mutex);
  before_ = std::exchange(machine().plan_only, true);
}

PlanOnly::~PlanOnly() {
  const std::lock_guard lock(machine().mutex);
  machine().plan_only = before_;
}

}  // namespace cudasim
