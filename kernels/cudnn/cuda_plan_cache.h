#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include <wick/kernels/cudnn/cuda_engines.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/second_stream.h>
#include <wick/kernels/runtime/waiting.h>

namespace wick::kernels::cudnn {

/// How many plans a cache keeps, unless living graphs hold on to more.
constexpr size_t kMostPlans = 1024;

/// A thread's plans, of which it forgets the least recently used when there are too many.
template <class Key>
class PlanCache {
 public:
  const Plan* find(const Key& key) const {
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : &found->second.plan;
  }

  /// Notes that a plan has run.
  void keep(const Key& key, const Plan& plan) {
    Entry& entry = entries_.try_emplace(key, plan).first->second;
    entry.last_use = ++uses_;
    if (context().capturing()) {
      std::erase_if(entry.graphs, [](const auto& graph) { return graph.expired(); });
      entry.graphs.push_back(context().captured_graph());
    } else if (entries_.size() > kMostPlans) {
      forget_older_half();
    }
  }

 private:
  struct Entry {
    explicit Entry(Plan kept) : plan(std::move(kept)) {}

    Plan plan;
    uint64_t last_use = 0;
    std::vector<std::weak_ptr<void>> graphs;  ///< Those that captured it, and may need its code.
  };

  void forget_older_half() {
    std::vector<std::pair<uint64_t, Key>> unused;
    for (const auto& [key, entry] : entries_) {
      if (std::ranges::all_of(entry.graphs, [](const auto& graph) { return graph.expired(); }))
        unused.emplace_back(entry.last_use, key);
    }
    if (unused.size() <= kMostPlans / 2) return;
    std::ranges::sort(unused);
    wait_for_all_streams();  // Work that is still queued may need them too.
    for (size_t i = 0; i < unused.size() - kMostPlans / 2; ++i) entries_.erase(unused[i].second);
  }

  std::map<Key, Entry> entries_;
  uint64_t uses_ = 0;
};

}  // namespace wick::kernels::cudnn
