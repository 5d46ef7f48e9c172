#include <wick/kernels/runtime/error.h>
#include <wick/tests/fuzz/targets.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/seeded.h>

namespace wick::fuzz {
namespace {

TEST_CASE("each target takes its seeds, and names the file when it refuses a damaged one") {
  for (const Target& target : targets()) {
    INFO(target.name);
    int refusals = 0;
    for (const std::string& seed : target.seeds()) {
      REQUIRE_NOTHROW(target.parse(seed));
      for (uint32_t trial = 0; trial < 50; ++trial) {
        std::string damaged = seed;
        const size_t place = test::seeded_bits(1, trial) % seed.size();
        damaged[place] = static_cast<char>(test::seeded_bits(2, trial));
        if (trial % 2 == 0) damaged.resize(place);
        try {
          target.parse(damaged);
        } catch (const Error& error) {
          CHECK_THAT(error.what(), ContainsSubstring("input"));
          ++refusals;
        }
      }
    }
    CHECK(refusals >= 25);
  }
}

}  // namespace
}  // namespace wick::fuzz
