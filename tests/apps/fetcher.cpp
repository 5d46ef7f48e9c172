// Usage: wick-fetcher FOLDER MIRROR PATH MD5 [UNPACKED_PATH...]
// Downloads as the apps do, but a file that a test has made, which no published checksum would fit. Its ranks
// wait for each other for only two seconds.

#include <fmt/core.h>

#include <wick/apps/trainer/datasets/shared_download.h>
#include <wick/apps/trainer/support/signals.h>
#include <wick/data/file.h>
#include <wick/dist/exchange.h>

using namespace wick;

int main(int argc, char** argv) try {
  if (argc < 5) return 2;
  const std::string folder = argv[1];
  const trainer::RemoteFile file{.path = argv[3], .md5 = argv[4], .unpacked = {argv + 5, argv + argc}};
  const trainer::StopSignals signals;
  const auto ranks = dist::init({.timeout = 2});
  trainer::let_signals_ask_for_stop();
  try {
    trainer::download(*ranks, {file}, folder, {.mirror = argv[2]});
  } catch (const dist::SharedError&) {
    if (ranks->rank() == 0) throw;
    return 0;
  }
  fmt::print("rank {} finds {} bytes\n", ranks->rank(), data::read_file(folder + "/" + file.path).size());
  ranks->close();
} catch (const std::exception& error) {
  std::fprintf(stderr, "wick-fetcher: %s\n", error.what());
  return 1;
}
