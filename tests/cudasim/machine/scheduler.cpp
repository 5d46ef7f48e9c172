#include <algorithm>
#include <chrono>
#include <map>
#include <thread>

#include <wick/tests/cudasim/machine/machine.h>
#include <wick/tests/cudasim/machine/memory.h>
#include <wick/tests/cudasim/machine/scheduler.h>

namespace cudasim {
namespace {

struct Queue {
  std::vector<TaskRef> ready;
  std::map<int, int64_t> unfinished;  // By device.
};

bool attempt(const Task& task) {
  if (!task.work.run) return true;
  const DeviceAtWork at_work(task.work.name, task.device);
  return task.work.run();
}

/// Finishes the first task in the ranking that can be finished, if any can.
bool step(uint64_t ranking) {
  auto& [ready, unfinished] = immortal<Queue>();
  std::ranges::stable_sort(ready, {}, [&](const TaskRef& task) { return scramble(ranking + task->lane); });
  for (auto position = ready.begin(); position != ready.end(); ++position) {
    if (!attempt(**position)) continue;
    const TaskRef task = std::move(*position);
    ready.erase(position);
    --unfinished[task->device];
    for (const TaskRef& successor : task->successors) {
      if (--successor->waiting_for == 0) ready.push_back(successor);
    }
    *task = {.done = true};
    return true;
  }
  return false;
}

}  // namespace

TaskRef schedule(Work work, int device, int lane, const std::vector<TaskRef>& after) {
  auto task = std::make_shared<Task>(Task{.work = std::move(work), .device = device, .lane = lane});
  for (const TaskRef& earlier : after) {
    if (is_done(earlier)) continue;
    earlier->successors.push_back(task);
    ++task->waiting_for;
  }
  if (task->waiting_for == 0) immortal<Queue>().ready.push_back(task);
  ++immortal<Queue>().unfinished[device];
  return task;
}

bool advance_until(const std::function<bool()>& finished) {
  const uint64_t ranking = machine().random();
  while (!finished() && step(ranking)) {
  }
  hide_device_memory();
  return finished();
}

void wait_until(const std::function<bool()>& finished) {
  ++machine().counters.synchronizations;
  while (!advance_until(finished)) {
    machine().mutex.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    machine().mutex.lock();
  }
}

bool is_idle(int device) { return immortal<Queue>().unfinished[device] == 0; }

}  // namespace cudasim
