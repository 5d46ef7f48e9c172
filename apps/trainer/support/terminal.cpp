#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

#include <wick/apps/trainer/support/passwords.h>
#include <wick/apps/trainer/support/terminal.h>

namespace wick::trainer {

std::string printable(const std::string& text) {
  std::string shown;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    shown += byte < ' ' || byte == 0x7f ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return shown;
}

bool writes_to_terminal(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  if (isatty(fileno(stream)) == 0 || (kind != nullptr && std::string_view(kind) == "dumb")) return false;
  if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr) return true;
  // mpirun gives its ranks a pseudo-terminal even when its own output goes to a file.
  std::string target(32, '\0');
  const std::string link = fmt::format("/proc/{}/fd/1", getppid());
  return readlink(link.c_str(), target.data(), target.size()) > 0 &&
         (target.starts_with("/dev/pts/") || target.starts_with("/dev/tty"));
}

void print_error(const std::string& program, const std::string& message) {
  std::fputs(fmt::format("{}: {}\n", program, printable(without_passwords(message))).c_str(), stderr);
}

void warn(const Invocation& job, const std::string& message) {
  if (!job.embedded && (!job.ranks || job.leads())) print_error(job.program, message);
}

}  // namespace wick::trainer
