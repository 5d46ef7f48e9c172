#include <fmt/core.h>

#include <wick/apps/trainer/terminal.h>

namespace wick::trainer {

std::string printable(const std::string& text) {
  std::string shown;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    shown += byte < ' ' || byte == 0x7f ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return shown;
}

void warn(const Invocation& job, const std::string& message) {
  if (!job.ranks || job.leads()) fmt::print(stderr, "{}: {}\n", job.program, printable(message));
}

}  // namespace wick::trainer
