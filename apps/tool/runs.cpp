#include <fmt/core.h>

#include <algorithm>

#include <wick/apps/tool/commands.h>
#include <wick/apps/tool/found_runs.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/support/terminal.h>

namespace wick::tool {
namespace {

using Row = std::vector<std::string>;

struct Filter {
  trainer::Tags tags;
  std::string commit;
  double least = -1, most = 100;

  bool passes(const FoundRun& run) const {
    const bool ranged = least >= 0 || most < 100;
    return std::ranges::includes(run.record.tags, tags) && run.record.commit.starts_with(commit) &&
           (!ranged || (run.has_accuracy() && run.accuracy() >= least && run.accuracy() <= most));
  }
};

Row to_row(const FoundRun& run) {
  const trainer::RunRecord& record = run.record;
  std::string tags;
  for (const auto& [key, value] : record.tags)
    tags += fmt::format("{}{}={}", tags.empty() ? "" : " ", key, value);
  Row row = {!run.headline().empty() ? run.headline()
             : run.is_tested()       ? fmt::format("loss {:.4g}", record.result->test.loss)
                                     : "-",
             record.result ? std::to_string(record.result->epoch) : "-",
             record.state(),
             record.app,
             record.commit.empty() ? "-" : record.commit.substr(0, 8),
             run.folder,
             tags};
  std::ranges::transform(row, row.begin(), trainer::printable);
  return row;
}

void print_table(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column)
      line += fmt::format("{:{}}", row[column], widths[column] + 2);
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

}  // namespace

int runs(int argc, const char* const* argv) {
  trainer::Settings settings{.device = "cpu"};
  std::string root = "runs";
  Filter filter;
  const trainer::Program program{
      "wick runs",
      "Lists the runs in a folder and below it, by their test accuracy.",
      settings,
      {{"DIR", &root, "Where to look"},
       {"--tag", &filter.tags, "Only runs with this tag"},
       {"--commit", &filter.commit, "Only runs whose git commit begins with this"},
       {"--min-result", &filter.least, "Only runs with at least this accuracy, in percent", {.max = 100}},
       {"--max-result", &filter.most, "Only runs with at most this accuracy", {.max = 100}}}};

  return program.run(argc, argv, [&](const trainer::Invocation& job) {
    std::vector<Row> rows = {{"RESULT", "EPOCH", "STATE", "APP", "COMMIT", "FOLDER", "TAGS"}};
    std::string failures;
    for (const FoundRun& run : find_runs(job, {root})) {
      if (!filter.passes(run)) continue;
      rows.push_back(to_row(run));
      if (!run.record.failure.empty())
        failures += trainer::printable(run.folder + ": " + run.record.failure) + "\n";
    }
    if (!job.leads()) return;
    print_table(rows);
    if (!failures.empty()) fmt::print("\n{}", failures);
  });
}

}  // namespace wick::tool
