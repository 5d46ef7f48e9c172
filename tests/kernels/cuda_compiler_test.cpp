// The compiler's cache and its thread. These need NVRTC, but no GPU.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <thread>
#include <vector>

#include <wick/data/file.h>
#include <wick/kernels/compiler/disk_cache.h>
#include <wick/kernels/compiler/generated_kernel.h>
#include <wick/kernels/compiler/nvrtc.h>
#include <wick/tests/kernels/own_cache.h>
#include <wick/tests/support/errors.h>

namespace wick {
namespace {

std::string source_that_stores(int number) {
  return "#include <wick/kernels/elementwise/cuda_compiled.h>\n"
         "extern \"C\" __global__ void generated(float* out) { *out = powf(*out, " +
         std::to_string(number) + "); }";
}

/// The wait status of a child that does some work and calls exit().
int status_of_child(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    work();
    std::exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

void start_compiling(int number) {
  GeneratedKernel& kernel = GeneratedKernel::of(source_that_stores(number), 90);
  kernel.if_ready();
  kernel.if_ready();
}

TEST_CASE("the cache gives back what was stored under a key, and nothing else") {
  const test::OwnCache folder;
  const std::string cubin("\177ELF\0\n code", 11);
  CHECK_FALSE(CubinCache().find("key"));
  CubinCache().store("key", cubin);
  CHECK(CubinCache().find("key") == cubin);
  REQUIRE(folder.files().size() == 1);
  const std::string path = folder.files().front();
  const std::string whole = data::read_file(path);

  for (size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 4;
    for (const std::string& damaged : {changed, whole.substr(0, at), whole + whole.substr(at)}) {
      test::put_file(path, damaged);
      REQUIRE_FALSE(CubinCache().find("key"));
    }
  }
  CubinCache().store("key", cubin);
  CHECK(CubinCache().find("key") == cubin);

  CubinCache().store("kex", "other");
  for (const std::string& each : folder.files()) test::put_file(each, whole);
  CHECK_FALSE(CubinCache().find("kex"));
}

TEST_CASE("a cache that can't be written or read is empty") {
  const test::OwnCache folder;
  CubinCache().store("key", "code");
  const std::string path = folder.files().front();
  std::filesystem::remove(path);
  std::filesystem::create_directory(path);
  CubinCache().store("key", "code");
  CHECK_FALSE(CubinCache().find("key"));
  CHECK(folder.files().size() == 1);

  std::filesystem::remove_all(folder.path());
  test::put_file(folder.path(), "not a folder");
  CubinCache().store("key", "code");
  CHECK_FALSE(CubinCache().find("key"));
}

TEST_CASE("writers of one key never show a reader half a file") {
  const test::OwnCache folder;
  const CubinCache cache;
  const std::string cubin(100'000, 'x');
  cache.store("key", cubin);
  std::atomic<int> misses = 0;
  {
    std::vector<std::jthread> ranks(4);
    for (std::jthread& rank : ranks) {
      rank = std::jthread([&] {
        for (int round = 0; round < 20; ++round) {
          cache.store("key", cubin);
          misses += cache.find("key") == cubin ? 0 : 1;
        }
      });
    }
  }
  CHECK(misses == 0);
  CHECK(folder.files().size() == 1);
}

TEST_CASE("a source that can't be compiled gives the compiler's reason, and no kernel") {
  SKIP_UNLESS(compiler_unavailable_reason(90).empty(), "it needs the toolkit's NVRTC");
  const test::OwnCache folder;
  GeneratedKernel& kernel = GeneratedKernel::of("int broken = undeclared_name;", 90);
  CHECK(kernel.wait() == nullptr);
  CHECK(kernel.if_ready() == nullptr);
  CHECK_THAT(kernel.failure(), ContainsSubstring("undeclared_name"));
  CHECK(folder.files().empty());
  CHECK_ERROR(compile_to_cubin("", 75), "sm_80");
  CHECK(compilation_key("a", 90) != compilation_key("a", 80));
  CHECK(compilation_key("a", 90) != compilation_key("b", 90));
}

// Hidden, since a process that has started CUDA can't fork. It is a test of its own.
TEST_CASE("a process may exit or fork while a kernel is being compiled", "[.in-flight]") {
  const test::OwnCache folder;
  const auto is_cached = [](int number) {
    return CubinCache().find(compilation_key(source_that_stores(number), 90)).has_value();
  };
  // NVRTC makes its static objects during its first compilation, so each child's is its first.
  for (const int delay : {0, 10, 40}) {
    const auto start_and_pause = [&](int number) {
      start_compiling(number);
      std::this_thread::sleep_for(std::chrono::milliseconds(delay));
    };
    CHECK(status_of_child([&] { start_and_pause(delay); }) == 0);
    CHECK(is_cached(delay));
  }

  CHECK(status_of_child([] {  // The thread that started the compiler is still there at the exit.
          static std::atomic<bool> has_started = false;
          std::thread([] {
            start_compiling(100);
            has_started = true;
            pause();
          }).detach();
          while (!has_started) std::this_thread::yield();
          std::this_thread::sleep_for(std::chrono::milliseconds(20));
        }) == 0);
  CHECK(is_cached(100));

  start_compiling(101);
  CHECK(status_of_child([] { start_compiling(102); }) == 0);
  CHECK(is_cached(101));
  CHECK(is_cached(102));
}

}  // namespace
}  // namespace wick
