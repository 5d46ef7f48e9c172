#include <nlohmann/json.hpp>

#include <wick/core/profiler.h>
#include <wick/core/tensor.h>
#include <wick/tests/support/catch.h>

using namespace wick;

TEST_CASE("the profiler follows PyTorch's schedule") {
  std::vector<std::string> reports;
  Profiler profiler({.skip_first = 1, .wait = 1, .warmup = 1, .active = 2, .repeat = 2},
                    [&](const Profile& profile) {
                      std::string names = std::to_string(profile.last_step) + ":";
                      for (const auto& span : profile.spans) names += span.name;
                      reports.push_back(names);
                    });
  std::string recording;
  for (const char* name : {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"}) {
    recording += profiler.recording() ? name : "-";
    {
      const Range range(name);
    }
    profiler.step();
  }
  CHECK(recording == "--cde-ghi---");
  CHECK(reports == std::vector<std::string>{"5:de", "9:hi"});
}

TEST_CASE("a profile cut short holds its ended steps, with kernels inside their range") {
  const Device device = EACH_DEVICE();
  const Tensor x = Tensor::ones({100}, {.device = device});
  Profile result;
  Profiler profiler({.active = 5}, [&](const Profile& profile) { result = profile; });
  {
    const Range range("step");
    (x + x).sum();
    CHECK_THROWS_WITH(profiler.step(), ContainsSubstring("inside a Range"));
  }
  profiler.step();
  x.exp();
  profiler.stop();

  REQUIRE(result.spans.size() == 3);
  CHECK(result.spans[1].name == "map");
  CHECK(result.spans[2].name == "reduce");
  CHECK(result.spans[2].parent == 0);
  CHECK(result.spans[2].on_gpu == (device == Device::cuda));
  CHECK_FALSE(profiler.recording());
}

TEST_CASE("a profile's table ranks names by self time, and its trace keeps them as text") {
  const Profile profile{.spans = {{.name = "\"step\"", .duration = 0.010},
                                  {.name = "conv", .parent = 0, .start = 0.001, .duration = 0.003},
                                  {.name = "conv", .parent = 0, .start = 0.004, .duration = 0.004},
                                  {.name = "loss", .parent = 0, .start = 0.008, .duration = 0.001}}};
  CHECK(profile.table(2) ==
        "Name    Calls       CPU ms  Self CPU ms\n"
        "conv        2        7.000        7.000  70.0%\n"
        "\"step\"      1       10.000        2.000  20.0%\n"
        "Total       4       10.000       10.000 100.0%\n");

  const auto events = nlohmann::json::parse(profile.chrome_trace(3)).at("traceEvents");
  REQUIRE(events.size() == 6);
  CHECK(events[2].at("name") == "\"step\"");
  CHECK(events[4].at("pid") == 3);
  CHECK(events[4].at("ts").get<double>() == Approx(4000));
}
