#include <algorithm>
#include <map>
#include <random>

#include <wick/kernels/runtime/allocator.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/error.h>
#include <wick/kernels/runtime/graph.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/crowded_gpu.h>
#include <wick/tests/support/guards.h>
#include <wick/tests/support/strict.h>

using namespace wick;

TEST_CASE("freed neighbours are joined and reused without asking the system") {
  Allocator allocator(EACH_DEVICE(), true);
  void* first = allocator.allocate(600'000);
  void* second = allocator.allocate(600'001);
  void* third = allocator.allocate(600'002);
  CHECK(reinterpret_cast<uintptr_t>(third) % Allocator::kAlignment == 0);
  allocator.free(first);
  allocator.free(third);
  allocator.free(second);

  void* whole = allocator.allocate(2 << 20);
  CHECK(whole == first);
  CHECK(allocator.usage().system_requests == 1);
  allocator.free(whole);
  CHECK(allocator.usage().allocated == 0);
}

TEST_CASE("trimming keeps the segments that hold a live block") {
  Allocator allocator(EACH_DEVICE(), true);
  void* small = allocator.allocate(100);
  allocator.free(allocator.allocate(5 << 20));
  allocator.trim();
  CHECK(allocator.usage().reserved == 2 << 20);
  allocator.free(small);
  allocator.trim();
  CHECK(allocator.usage().reserved == 0);
}

TEST_CASE("trimming gives a large host segment's free pages back, and keeps its live blocks") {
  Allocator allocator(Device::cpu, true, 64 << 20);
  constexpr size_t bytes = 7 << 20;
  char* blocks[3];
  for (char*& block : blocks) std::fill_n(block = static_cast<char*>(allocator.allocate(bytes)), bytes, 1);
  allocator.free(blocks[1]);
  allocator.trim();
  CHECK(allocator.usage().system_requests == 1);
  CHECK(blocks[0][bytes - 1] == 1);
  CHECK(blocks[1][bytes / 2] == 0);  // The system hands back a fresh page.
  CHECK(blocks[2][0] == 1);
  allocator.free(blocks[0]);
  allocator.free(blocks[2]);
}

TEST_CASE("without caching, each block is an allocation of its own") {
  Allocator allocator(EACH_DEVICE(), false);
  void* block = allocator.allocate(100);
  CHECK(allocator.usage().reserved == 100);
  allocator.free(block);
  CHECK(allocator.usage().reserved == 0);
}

TEST_CASE("a graph keeps the memory of its temporaries when memory runs out") {
  NEEDS_CUDA();
  const test::Strict strict;
  context().set_caching(GENERATE(false, true));
  const GpuGraph graph([] {
    zero_bytes(Buffer(6 << 20, Device::cuda).data(), Device::cuda, 6 << 20);
    CHECK_THROWS_AS(Buffer(size_t{1} << 55, Device::cuda), OutOfMemory);
    empty_cache();
    CHECK(context().allocator(Device::cuda)->usage().reserved >= 6 << 20);
  });
  empty_cache();
  CHECK(context().allocator(Device::cuda)->usage().reserved >= 6 << 20);
  graph.launch();
  synchronize(Device::cuda);
}

TEST_CASE("a graph that fills the GPU lends larger blocks than it had") {
  NEEDS_SIMULATOR();  // Where memory that nothing touches costs nothing.
  const test::Strict strict;
  context().set_caching(true);
  const GpuGraph small([] {});  // What a first capture sets up mustn't land in a large segment.
  const size_t part = gpu_info().memory_bytes / 32;
  const auto hold = [](int count, size_t bytes) {
    std::vector<Buffer> buffers(count);
    for (Buffer& buffer : buffers) buffer = Buffer(bytes, Device::cuda);
  };
  hold(29, part);
  const GpuGraph graph([&] { hold(29, part); });
  CHECK_NOTHROW(hold(4, 4 * part));
  CHECK(driver().free_bytes() >= part);
}

TEST_CASE("among graphs that come and go, only a loan overlaps what a graph writes") {
  NEEDS_SIMULATOR();
  const test::CrowdedGpu gpu(64);
  Allocator allocator(Device::cuda, GENERATE(false, true));
  const auto overlaps = [](const Allocator::Ranges& ranges, const char* start, size_t bytes) {
    return std::ranges::any_of(ranges, [&](const auto& range) {
      return range.first < start + bytes && start < range.first + range.second;
    });
  };
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  Allocator::Ranges live;
  std::map<Allocator::Pool*, Allocator::Ranges> graphs;
  int loans = 0;
  const auto work = [&] {
    Allocator::Ranges used;
    for (int turn = 0; turn < 10; ++turn) {
      while (live.size() > random() % 8)
        allocator.free(live.extract(std::next(live.begin(), static_cast<int>(random() % live.size()))).key());
      const size_t bytes = size_t{256} << random() % 16;
      char* start = nullptr;
      try {
        start = static_cast<char*>(allocator.allocate(bytes));
      } catch (const OutOfMemory&) {
        continue;
      }
      REQUIRE_FALSE(overlaps(live, start, bytes));
      for (const auto& [pool, written] : graphs) {
        REQUIRE(overlaps(written, start, bytes) == allocator.loans(pool).contains(start));
        loans += allocator.loans(pool).contains(start) ? 1 : 0;
      }
      live[start] = bytes;
      used[start] = std::max(used[start], bytes);
    }
    return used;
  };
  for (int round = 0; round < 100; ++round) {
    if (graphs.size() == 3) allocator.dissolve(graphs.extract(std::next(graphs.begin(), round % 3)).key());
    allocator.begin_pool();
    const Allocator::Ranges written = work();
    graphs[allocator.end_pool()] = written;
    work();
  }
  CHECK(loans > 10);
  for (const auto& [start, bytes] : live) allocator.free(start);
  for (const auto& [pool, written] : graphs) allocator.dissolve(pool);
  allocator.trim();
  CHECK(allocator.usage().allocated == 0);
  CHECK(allocator.usage().reserved == 0);
}

TEST_CASE("an allocator goes on after running out of memory") {
  Allocator allocator(EACH_DEVICE(), true);
  CHECK_THROWS_AS(allocator.allocate(size_t{1} << 55), OutOfMemory);
  void* block = allocator.allocate(256);
  CHECK(allocator.usage().allocated == 256);
  allocator.free(block);
}

TEST_CASE("requests that keep growing leave no trail of segments on the host") {
  Allocator allocator(Device::cpu, true);
  for (size_t bytes = Allocator::kHugePage; bytes <= 50 * Allocator::kHugePage;
       bytes += Allocator::kHugePage) {
    allocator.free(allocator.allocate(bytes));
    REQUIRE(allocator.usage().reserved <= 2 * bytes);
  }
}

TEST_CASE("the tests' guards notice a write on either side of a buffer") {
  SKIP_UNLESS(test::kHasGuards, "AddressSanitizer guards the buffers");
  const test::Strict strict;
  const auto [offset, noticed] = GENERATE(table<int, int>({{-1, 1}, {0, 0}, {99, 0}, {100, 1}}));
  Buffer(100, Device::cpu).data<char>()[offset] = 0;
  CHECK(test::take_stray_writes() == noticed);
}
