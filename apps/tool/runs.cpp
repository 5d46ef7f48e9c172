#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include <wick/apps/tool/commands.h>
#include <wick/apps/trainer/run_record.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {
namespace {

namespace fs = std::filesystem;
using Row = std::vector<std::string>;

struct FoundRun {
  std::string folder;
  trainer::RunRecord record;

  /// A run without a result counts as the worst.
  double accuracy() const { return record.result ? record.result->accuracy() : -1; }
};

struct Filter {
  trainer::Tags tags;
  std::string commit;
  double least = -1, most = 100;

  bool passes(const FoundRun& run) const {
    const bool ranged = least >= 0 || most < 100;
    return std::ranges::includes(run.record.tags, tags) && run.record.commit.starts_with(commit) &&
           (!ranged || (run.record.result && run.accuracy() >= least && run.accuracy() <= most));
  }
};

std::vector<FoundRun> find_runs(const std::string& root) {
  check(fs::is_directory(root), "{} isn't a folder", root);
  std::vector<FoundRun> found;
  for (const auto& entry :
       fs::recursive_directory_iterator(root, fs::directory_options::skip_permission_denied)) {
    if (entry.path().filename() != "run.json") continue;
    try {
      found.push_back({entry.path().parent_path(), trainer::read_run_record(entry.path())});
    } catch (const Error& error) {
      fmt::print(stderr, "wick: left out, since {}\n", error.what());
    }
  }
  return found;
}

/// Tags and folders are anyone's text, which mustn't steer the terminal or begin a row of its own.
std::string printable(const std::string& text) {
  std::string shown;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    shown += byte < ' ' || byte == 0x7f ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return shown;
}

Row to_row(const FoundRun& run) {
  const trainer::RunRecord& record = run.record;
  std::string tags;
  for (const auto& [key, value] : record.tags)
    tags += fmt::format("{}{}={}", tags.empty() ? "" : " ", key, value);
  Row row = {record.result ? fmt::format("{:.2f}%", run.accuracy()) : "-",
             record.result ? std::to_string(record.result->epoch) : "-",
             record.finished ? "finished" : "unfinished",
             record.app,
             record.commit.empty() ? "-" : record.commit.substr(0, 8),
             run.folder,
             tags};
  std::ranges::transform(row, row.begin(), printable);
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

void runs(const std::vector<std::string>& arguments) {
  std::string root = "runs";
  Filter filter;
  const trainer::ParsedFlags parsed = trainer::parse_flags(
      "wick runs", "Lists the runs in a folder and below it, by their test accuracy.",
      {{"DIR", &root, "Where to look"},
       {"--tag", &filter.tags, "Only runs with this tag"},
       {"--commit", &filter.commit, "Only runs whose git commit begins with this"},
       {"--min-result", &filter.least, "Only runs with at least this accuracy, in percent", {.max = 100}},
       {"--max-result", &filter.most, "Only runs with at most this accuracy", {.max = 100}}},
      arguments);
  if (parsed.help) return fmt::print("{}", *parsed.help);

  std::vector<FoundRun> found = find_runs(root);
  std::ranges::sort(found, [](const FoundRun& a, const FoundRun& b) {
    return a.accuracy() != b.accuracy() ? a.accuracy() > b.accuracy() : a.folder < b.folder;
  });
  std::vector<Row> rows = {{"RESULT", "EPOCH", "STATE", "APP", "COMMIT", "FOLDER", "TAGS"}};
  for (const FoundRun& run : found) {
    if (filter.passes(run)) rows.push_back(to_row(run));
  }
  print_table(rows);
}

}  // namespace wick::tool
