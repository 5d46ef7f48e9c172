#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>

#include <wick/apps/trainer/launch.h>
#include <wick/config.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

bool launched() { return std::getenv("PMIX_RANK") != nullptr || std::getenv("PMI_RANK") != nullptr; }

std::string own_path() {
  std::string path(PATH_MAX, '\0');
  const ssize_t length = readlink("/proc/self/exe", path.data(), path.size());
  check(length > 0, "--nproc can't find this program's file: {}", std::strerror(errno));
  return path.substr(0, length);
}

}  // namespace

void start_ranks(int64_t count, const std::vector<std::string>& command) {
  if (count <= 1 || launched()) return;
  check(WICK_HAS_MPI, "--nproc {} needs MPI, and this build of wick has none", count);

  // Left to itself, mpirun pins each rank to one core. Unpinned ranks share out all of them.
  std::vector<std::string> words = {"mpirun",          "-n",     std::to_string(count), "--bind-to", "none",
                                    "--oversubscribe", "--quiet"};
  if (geteuid() == 0) words.emplace_back("--allow-run-as-root");
  words.push_back(own_path());
  for (size_t index = 1; index < command.size(); ++index) {
    if (command[index] == ":") {
      words.back() += "=:";  // Alone, mpirun would take this value for the start of another program.
    } else {
      words.push_back(command[index]);
    }
  }

  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  fail("--nproc needs Open MPI's mpirun, which can't be started: {}", std::strerror(errno));
}

void check_rank_count(int64_t count, int ranks) {
  check(count == 0 || count == ranks, "--nproc is {}, but the launcher started {}; leave one of them out",
        count, ranks);
}

}  // namespace wick::trainer
