#include <filesystem>
#include <map>

#include <wick/apps/tool/commands.h>
#include <wick/apps/tool/report/overview.h>
#include <wick/apps/tool/tasks/task_kind.h>
#include <wick/apps/tool/test_set_flags.h>
#include <wick/apps/trainer/cli/common_flags.h>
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

/// What the flags say of scoring each model.
struct MistakeFlags {
  Html draw(trainer::Invocation job, const std::string& source, const PathShortener& shorten) const {
    ClassifierFlags own = model;
    own.path = source;
    Classifier classifier(own, job);
    test.apply(source, job.settings);
    return task_named(classifier.card().task)
        .score(job, classifier, own.batch_size, test.choose_runs_own())
        .draw(pictures, shorten);
  }

  ClassifierFlags model;
  TestSetFlags test;
  int64_t pictures = 0;
};

/// A run is often read far from its data, so without that the report goes on, and says what it lacks.
Html findings_of(const trainer::Invocation& job, const FoundRun& run, const MistakeFlags& mistakes,
                 const PathShortener& shorten) {
  try {
    return mistakes.draw(job, run.folder, shorten);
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
  MistakeFlags mistakes;
  bool curves_only = false;
  const trainer::Program program{
      "wick report",
      "Writes one HTML page with the curves of some runs, and each one's mistakes on its test set.", settings,
      trainer::join_flags(
          {{{"DIRS", &roots, "Runs' folders, folders above them, or .onnx files; runs by default"},
            {"--out,-o", &out, "The page"},
            {"--pictures", &mistakes.pictures, "Embeds this many test pictures of each run's worst mistakes"},
            {"--curves-only", &curves_only, "Reads neither weights nor data"}},
           mistakes.test.flags(settings),
           mistakes.model.card_flags(),
           common_flags(settings, {"--device", "--gpu-ids", "--threads", "--workers"})})};

  return program.run(argc, argv, [&](const trainer::Invocation& job) {
    trainer::require(job.ranks->size() == 1, "it runs as one process");
    trainer::require(out.ends_with(".html") || out.ends_with(".htm"),
                     "--out names the page, so it ends in .html");
    if (roots.empty()) roots = {"runs"};
    std::vector<std::string> named = roots;
    named.insert(named.end(), {mistakes.test.data, mistakes.test.images});
    std::vector<std::string> files, folders;
    for (const std::string& root : roots) (trainer::names_onnx_file(root) ? files : folders).push_back(root);
    trainer::require(files.empty() || !curves_only, "an .onnx file has no curves");
    const std::vector<FoundRun> found = find_runs(job, folders);
    std::vector<ShownRun> runs;
    for (std::map<std::string, int> uses; const FoundRun& run : found) {
      const PathShortener shorten(named, run.record);
      std::string name = shorten(run.folder);
      if (const int count = ++uses[name]; count > 1) name += fmt::format(" ({})", count);
      runs.push_back({{name, shorten(run.record)}, metrics_of(job, run), runs.size()});
    }
    if (runs.empty() && !folders.empty())
      fail("there is no run in {}{}", folders[0], folders.size() > 1 ? " or the other folders" : "");

    data::AtomicFile file(out);  // A path that can't be written fails now, not after the scoring.
    Html body = runs.empty() ? Html() : Html("{}{}", draw_runs(runs), draw_curves(runs));
    for (const ShownRun& run : runs)
      body += draw_section(
          run, curves_only || (run.record.result && !run.has_accuracy() && run.task().empty())
                   ? Html()
                   : findings_of(job, found[run.number], mistakes, {named, found[run.number].record}));
    const PathShortener shorten(named, {.directory = std::filesystem::current_path()});
    for (const std::string& path : files)
      body += Html("<h2>{}</h2>\n{}\n", shorten(path), mistakes.draw(job, path, shorten));
    body += Html("<footer>Made by wick {}</footer>", WICK_VERSION);
    file.write(Html::page(runs.empty()       ? "Model report"
                          : runs.size() == 1 ? "Training report"
                                             : fmt::format("Training report: {} runs", runs.size()),
                          body)
                   .markup());
    file.commit();
    fmt::print("Wrote {}\n", trainer::printable(out));
  });
}

}  // namespace wick::tool
