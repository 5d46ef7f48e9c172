#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include <wick/core/profiler.h>

namespace wick {
namespace {

/// The sums for one name, in seconds.
struct Row {
  std::string name;
  int calls = 0;
  double total = 0, self = 0, gpu_self = 0;
};

std::vector<Row> rows_by_self_time(const std::vector<Profile::Span>& spans) {
  std::map<std::string, Row> by_name;
  for (const Profile::Span& span : spans) {
    Row& row = by_name.try_emplace(span.name, Row{span.name}).first->second;
    ++row.calls;
    row.total += span.duration;
    row.self += span.duration;
    row.gpu_self += span.gpu_duration;
    if (span.parent >= 0) by_name[spans[span.parent].name].self -= span.duration;
    int timed = span.parent;
    while (timed >= 0 && !spans[timed].on_gpu) timed = spans[timed].parent;
    if (timed >= 0) by_name[spans[timed].name].gpu_self -= span.gpu_duration;
  }
  std::vector<Row> rows;
  rows.reserve(by_name.size());
  for (auto& entry : by_name) rows.push_back(std::move(entry.second));
  std::ranges::sort(rows, std::greater{}, [](const Row& row) { return std::pair(row.gpu_self, row.self); });
  return rows;
}

}  // namespace

std::string Profile::table(int rows) const {
  std::vector<Row> sorted = rows_by_self_time(spans);
  const bool gpu = std::ranges::any_of(spans, &Span::on_gpu);
  Row all{"Total"};
  size_t width = all.name.size();
  for (const Row& row : sorted) {
    all.calls += row.calls;
    all.self += row.self;
    all.gpu_self += row.gpu_self;
    width = std::max(width, row.name.size());
  }
  all.total = all.self;
  sorted.resize(std::min<size_t>(sorted.size(), std::max(rows, 0)));
  sorted.push_back(all);

  const auto share = [](double part, double whole) {
    return fmt::format("{:13.3f}{:6.1f}%", part * 1e3, whole > 0 ? 100 * part / whole : 0);
  };
  std::string text = fmt::format("{:{}}{:>7}{:>13}{:>13}", "Name", width, "Calls", "CPU ms", "Self CPU ms");
  text += gpu ? fmt::format("{:>20}\n", "Self GPU ms") : "\n";
  for (const Row& row : sorted) {
    text += fmt::format("{:{}}{:7}{:13.3f}{}{}\n", row.name, width, row.calls, row.total * 1e3,
                        share(row.self, all.self), gpu ? share(row.gpu_self, all.gpu_self) : "");
  }
  return text;
}

std::string Profile::chrome_trace(int rank) const {
  enum Track : uint8_t { host, gpu };
  auto events = nlohmann::json::array();
  const auto label = [&](const char* what, Track track, const std::string& name) {
    events.push_back(
        {{"ph", "M"}, {"name", what}, {"pid", rank}, {"tid", track}, {"args", {{"name", name}}}});
  };
  const auto add = [&](const Span& span, Track track, double start, double duration) {
    events.push_back({{"ph", "X"},
                      {"name", span.name},
                      {"pid", rank},
                      {"tid", track},
                      {"ts", start * 1e6},
                      {"dur", duration * 1e6}});
  };
  label("process_name", host, fmt::format("rank {}", rank));
  label("thread_name", host, "host");
  if (std::ranges::any_of(spans, &Span::on_gpu)) label("thread_name", gpu, "GPU");
  for (const Span& span : spans) {
    add(span, host, span.start, span.duration);
    if (span.on_gpu) add(span, gpu, span.gpu_start, span.gpu_duration);
  }
  const nlohmann::json trace{{"traceEvents", events}, {"displayTimeUnit", "ms"}};
  return trace.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace wick
