#include <map>

#include <wick/apps/tool/commands.h>
#include <wick/apps/tool/report/overview.h>
#include <wick/apps/tool/tasks/task_kind.h>
#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/earlier_run.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/store/run_files.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/config.h>
#include <wick/data/file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {
namespace {

std::vector<trainer::Record> metrics_of(const trainer::Invocation& job, const FoundRun& run) {
  const std::string path = run.folder + trainer::kMetricsFile;
  try {
    trainer::Records metrics = trainer::read_records(path);
    if (metrics.bad_lines > 0)
      warn(job, fmt::format("left out {} lines of {} that aren't records", metrics.bad_lines, path));
    return std::move(metrics.records);
  } catch (const Error& error) {
    warn(job, fmt::format("{} has no curves: {}", run.folder, error.what()));
    return {};
  }
}

/// A run is often read far from its data, so without that the report goes on, and says what it lacks.
Html findings_of(trainer::Invocation job, const FoundRun& run, const std::string& data, int64_t pictures,
                 const PathShortener& shorten) {
  try {
    const ClassifierFlags flags{.path = run.folder};
    Classifier classifier(flags, job);
    use_data_of(run.folder, job.settings);
    if (!data.empty()) job.settings.data = data;
    return task_named(classifier.card().task)
        .score(job, classifier, flags.batch_size, true)
        .draw(pictures, shorten);
  } catch (const Error& error) {
    warn(job, fmt::format("the mistakes of {} are left out: {}", run.folder, error.what()));
    return Html(R"(<div class="card"><h3>The mistakes are left out</h3><p>{}</p></div>)",
                shorten(error.what()));
  }
}

}  // namespace

int report(int argc, const char* const* argv) {
  trainer::Settings settings;
  std::vector<std::string> roots;
  std::string out = "report.html";
  std::string data;
  int64_t pictures = 0;
  bool curves_only = false;
  const trainer::Program program{
      "wick report",
      "Writes one HTML page with the curves of some runs, and each one's mistakes on its test set.", settings,
      trainer::join_flags(
          {{{"DIRS", &roots, "Runs' folders, or folders above them; runs by default"},
            {"--out,-o", &out, "The page"},
            {"--data", &data, "Where the runs' data is, if it has moved"},
            {"--pictures", &pictures, "Embeds this many test pictures of each run's worst mistakes"},
            {"--curves-only", &curves_only, "Reads neither weights nor data"}},
           common_flags(settings, {"--device", "--gpu-ids", "--threads", "--workers"})})};

  return program.run(argc, argv, [&](const trainer::Invocation& job) {
    trainer::require(job.ranks->size() == 1, "it runs as one process");
    trainer::require(out.ends_with(".html") || out.ends_with(".htm"),
                     "--out names the page, so it ends in .html");
    if (roots.empty()) roots = {"runs"};
    std::vector<std::string> named = roots;
    named.push_back(data);
    const std::vector<FoundRun> found = find_runs(job, roots);
    std::vector<ShownRun> runs;
    for (std::map<std::string, int> uses; const FoundRun& run : found) {
      const PathShortener shorten(named, run.record);
      std::string name = shorten(run.folder);
      if (const int count = ++uses[name]; count > 1) name += fmt::format(" ({})", count);
      runs.push_back({{name, shorten(run.record)}, metrics_of(job, run), runs.size()});
    }
    check(!runs.empty(), "there is no run in {}{}", roots[0],
          roots.size() > 1 ? " or the other folders" : "");

    data::AtomicFile file(out);  // A path that can't be written fails now, not after the scoring.
    Html body = draw_runs(runs);
    body += draw_curves(runs);
    for (const ShownRun& run : runs)
      body += draw_section(
          run, curves_only || (run.record.result && !run.has_accuracy() && run.task().empty())
                   ? Html()
                   : findings_of(job, found[run.number], data, pictures, {named, found[run.number].record}));
    body += Html("<footer>Made by wick {}</footer>", WICK_VERSION);
    file.write(
        Html::page(
            runs.size() == 1 ? "Training report" : fmt::format("Training report: {} runs", runs.size()), body)
            .markup());
    file.commit();
    fmt::print("Wrote {}\n", trainer::printable(out));
  });
}

}  // namespace wick::tool
