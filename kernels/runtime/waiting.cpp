#include <vector>

#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/deferred.h>
#include <wick/kernels/runtime/second_stream.h>
#include <wick/kernels/runtime/stream.h>
#include <wick/kernels/runtime/waiting.h>

namespace wick {
namespace {

std::vector<std::weak_ptr<CollectiveStream>>& collective_streams() {
  auto& all = context().state<std::vector<std::weak_ptr<CollectiveStream>>>();
  std::erase_if(all, [](const auto& each) { return each.expired(); });
  return all;
}

void wait_with_deadline(const CollectiveStream& collectives, CUstream_st* stream) {
  const Event reached;
  reached.record(Stream::borrow(stream));
  collectives.wait(reached);
}

}  // namespace

void add_collective_stream(const std::shared_ptr<CollectiveStream>& collectives) {
  collective_streams().push_back(collectives);
}

void wait_for_stream() {
  finish_deferred_work();
  const auto& all = collective_streams();
  const std::shared_ptr<CollectiveStream> latest = all.empty() ? nullptr : all.back().lock();
  latest ? wait_with_deadline(*latest, context().stream()) : context().stream().synchronize();
}

void wait_for_all_streams() {
  second_stream().join();
  for (const auto& each : collective_streams()) {
    if (const auto collectives = each.lock()) wait_with_deadline(*collectives, collectives->stream);
  }
  wait_for_stream();
}

}  // namespace wick
