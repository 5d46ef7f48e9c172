#include <array>
#include <numeric>
#include <utility>

#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/run.h>
#include <wick/kernels/status/status.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/devices.h>

namespace wick::kernels {

TEST_CASE("a step's sums and flags move to its slot of the ring") {
  struct Memory {
    StepSums sums;
    FaultWord fault;
    int32_t stop;
    float scale;
    StepStatus ring[2];
    std::array<float, 70> metrics, metric_ring[2];
  };
  const bool apart = GENERATE(false, true);
  for (const Device device : test::devices()) {
    for (const int step : {0, 1, 2, 3}) {
      CAPTURE(to_string(device), step);
      const bool faulted = step % 2 == 1;
      const bool stopped = step >= 2;
      Memory host = {.sums = {1.5, 2, 3, 9, 9},
                     .fault = faulted ? make_fault(Fault::bad_label, -1, 10) : 0,
                     .stop = stopped ? 1 : 0,
                     .scale = 512};
      std::iota(host.metrics.begin(), host.metrics.end(), 1.F);
      const auto metrics = host.metrics;
      const Buffer buffer(sizeof(Memory), device);
      auto* memory = buffer.data<Memory>();
      copy_bytes(memory, device, &host, Device::cpu, sizeof(Memory));
      RaiseFlags flags{&memory->sums, &memory->fault, &memory->stop};
      if (apart) run(device, std::exchange(flags, {}));
      run(device, PublishStatus{&memory->sums,
                                stopped ? &memory->scale : nullptr,
                                memory->ring,
                                2,
                                {step},
                                flags,
                                {},
                                70,
                                memory->metrics.data(),
                                memory->metric_ring[0].data()});
      copy_bytes(&host, Device::cpu, memory, device, sizeof(Memory));

      const auto values = [](const StepSums& sums) {
        return std::vector{sums.loss, sums.correct, sums.samples, sums.faults, sums.stops};
      };
      const StepStatus& slot = host.ring[step % 2];
      CHECK(values(slot.sums) == std::vector{1.5F, 2.F, 3.F, faulted ? 1.F : 0.F, stopped ? 1.F : 0.F});
      CHECK(slot.loss_scale == (stopped ? 512 : 1));
      CHECK(slot.metric_count == 70);
      CHECK(host.metric_ring[step % 2] == metrics);
      CHECK((host.metrics == std::array<float, 70>{} && host.metric_ring[1 - step % 2] == host.metrics));
      CHECK(values(host.sums) == std::vector<float>(5));
      CHECK(values(host.ring[1 - step % 2].sums) == std::vector<float>(5));
    }
  }
}

}  // namespace wick::kernels
