#include <fmt/ranges.h>

#include <algorithm>

#include <wick/apps/tool/report/chart.h>
#include <wick/apps/tool/report/overview.h>
#include <wick/apps/trainer/progress_bar.h>

namespace wick::tool {
namespace {

using trainer::EpochRecord;
using trainer::StepRecord;

/// The curve of one kind of record: over steps for a step's, and over epochs for an epoch's.
template <class Kind, class Value>
Curve curve_of(const ShownRun& run, Value value, bool dashed = false) {
  Curve curve{dashed ? run.folder + " in training" : run.folder, run.colour(), dashed};
  for (const trainer::Record& record : run.metrics) {
    if (const auto* one = std::get_if<Kind>(&record)) {
      curve.points.push_back(
          {static_cast<double>(std::is_same_v<Kind, StepRecord> ? one->step : one->epoch), value(*one)});
    }
  }
  return curve;
}

Html draw_row(const ShownRun& run) {
  const trainer::RunRecord& record = run.record;
  Html tags;
  if (!record.finished) tags += Html(R"(<span class="tag"><b>unfinished</b></span>)");
  for (const auto& [key, value] : record.tags) tags += Html(R"(<span class="tag">{}={}</span>)", key, value);
  double seconds = 0;
  for (const trainer::Record& one : run.metrics) {
    if (const auto* epoch = std::get_if<EpochRecord>(&one)) seconds += epoch->train_seconds;
  }
  const Html result =
      record.result
          ? Html(R"(<td class="number"><b>{:.2f}%</b></td><td class="number">{:.4f}</td>)"
                 R"(<td class="number">{}</td><td class="number">{}</td>)",
                 run.accuracy(), record.result->test_loss, record.result->epoch, trainer::clock_time(seconds))
          : Html(R"(<td class="number" colspan="4">no result yet</td>)");
  return Html(
      R"(<tr><td class="run"><span class="dot c{}"></span><a href="#run{}">{}</a></td><td>{}</td>{}<td>{}</td></tr>)"
      "\n",
      run.colour(), run.number, run.folder, record.app, result, tags);
}

}  // namespace

Html draw_runs(const std::vector<ShownRun>& runs) {
  Html rows;
  for (const ShownRun& run : runs) rows += draw_row(run);
  return Html(
      R"(<div class="card"><table><tr><th>Run</th><th>Program</th><th class="number">Test accuracy</th>)"
      R"(<th class="number">Test loss</th><th class="number">Epochs</th><th class="number">Training time</th>)"
      "<th>Tags</th></tr>\n{}</table></div>\n",
      rows);
}

Html draw_curves(const std::vector<ShownRun>& runs) {
  // Among many runs, a second curve for each would hide the first.
  const bool both = runs.size() <= 3;
  const char* note = both ? "On the test set, and dashed in training" : "On the test set";
  Chart accuracy{"Accuracy", note, "epoch", "%"};
  Chart loss{"Loss", note, "epoch"};
  Chart steps{"Training loss", "Of the recorded steps", "step"};
  Chart rate{"Learning rate", "Of each epoch's last step", "epoch"};
  for (const ShownRun& run : runs) {
    accuracy.curves.push_back(
        curve_of<EpochRecord>(run, [](auto& epoch) { return 100 * epoch.test_accuracy(); }));
    loss.curves.push_back(curve_of<EpochRecord>(run, [](auto& epoch) { return epoch.test_loss; }));
    steps.curves.push_back(curve_of<StepRecord>(run, [](auto& step) { return step.loss; }));
    rate.curves.push_back(curve_of<EpochRecord>(run, [](auto& epoch) { return epoch.lr; }));
    if (!both) continue;
    accuracy.curves.push_back(
        curve_of<EpochRecord>(run, [](auto& epoch) { return 100 * epoch.train_accuracy(); }, true));
    loss.curves.push_back(curve_of<EpochRecord>(run, [](auto& epoch) { return epoch.train_loss; }, true));
  }
  return Html(R"(<div class="pair">{}{}{}{}</div>)", draw(accuracy), draw(loss), draw(steps), draw(rate));
}

Html draw_section(const ShownRun& run, const Html& findings) {
  const trainer::RunRecord& record = run.record;
  Html facts;
  const auto add = [&](const std::string& name, const std::string& value) {
    if (!value.empty()) facts += Html("<dt>{}</dt><dd>{}</dd>\n", name, value);
  };
  add("Command", fmt::format("{}", fmt::join(record.command, " ")));
  add("Parameters", std::to_string(record.parameters));
  add("Optimizer", record.optimizer);
  add("Scheduler", record.scheduler);
  add("Device", record.device);
  add("Ranks", std::to_string(record.ranks));
  add("Commit", record.commit);
  for (const trainer::FlagValue& flag : record.settings) {
    if (flag.text() != "false") add("--" + flag.name, flag.text());
  }
  return Html(R"(<h2 id="run{}"><span class="dot c{}"></span>{}</h2>)"
              "\n{}\n"
              R"(<details class="card"><summary>How it was trained</summary><dl>{}</dl></details>)"
              "\n",
              run.number, run.colour(), run.folder, findings, facts);
}

}  // namespace wick::tool
