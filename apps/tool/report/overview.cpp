#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include <wick/apps/tool/report/chart.h>
#include <wick/apps/tool/report/overview.h>
#include <wick/apps/trainer/console/progress_bar.h>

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

/// A chart of one number of each epoch's scores. `value` gives NaN where a score lacks it.
template <class Value>
Chart chart_of_scores(const std::vector<ShownRun>& runs, const std::string& title, const char* unit,
                      Value value) {
  // Among many runs, a second curve for each would hide the first.
  const bool both = runs.size() <= 3;
  const bool validates = std::ranges::any_of(runs, [](const ShownRun& run) { return run.record.validates; });
  const std::string set = validates ? "On the validation set, or else the test set" : "On the test set";
  Chart chart{title, both ? set + ", and dashed in training" : set, "epoch", unit};
  for (const ShownRun& run : runs) {
    const bool has_test_set = !run.record.result || run.is_tested();
    if (has_test_set)
      chart.curves.push_back(curve_of<EpochRecord>(run, [&](auto& epoch) { return value(epoch.test); }));
    if (both || !has_test_set)
      chart.curves.push_back(
          curve_of<EpochRecord>(run, [&](auto& epoch) { return value(epoch.train); }, true));
  }
  return chart;
}

double value_or_nan(const trainer::MetricValues& metrics, const std::string& name) {
  return metrics.contains(name) ? metrics.at(name) : NAN;
}

/// Two charts for each of the tasks' own metrics: over the epochs, and over the steps.
Html draw_metrics(const std::vector<ShownRun>& runs) {
  std::set<std::string> of_epochs;
  std::set<std::string> of_steps;
  for (const ShownRun& run : runs) {
    for (const trainer::Record& record : run.metrics) {
      if (const auto* epoch = std::get_if<EpochRecord>(&record)) {
        for (const auto& [name, value] : epoch->train.metrics) of_epochs.insert(name);
        for (const auto& [name, value] : epoch->test.metrics) of_epochs.insert(name);
      } else {
        for (const auto& [name, value] : std::get<StepRecord>(record).metrics) of_steps.insert(name);
      }
    }
  }
  std::set<std::string> names = of_epochs;
  names.insert(of_steps.begin(), of_steps.end());
  Html charts;
  for (const std::string& name : names) {
    const auto value = [&](const auto& measured) { return value_or_nan(measured.metrics, name); };
    if (of_epochs.contains(name)) charts += draw(chart_of_scores(runs, name, "", value));
    Chart steps{name + " in training", "Of the recorded steps", "step"};
    for (const ShownRun& run : runs) steps.curves.push_back(curve_of<StepRecord>(run, value));
    if (of_steps.contains(name)) charts += draw(steps);
  }
  return charts;
}

Html draw_row(const ShownRun& run) {
  const trainer::RunRecord& record = run.record;
  Html tags;
  if (!record.finished) tags += Html(R"(<span class="tag"><b>{}</b></span>)", record.state());
  for (const auto& [key, value] : record.tags) tags += Html(R"(<span class="tag">{}={}</span>)", key, value);
  double seconds = 0;
  for (const trainer::Record& one : run.metrics) {
    if (const auto* epoch = std::get_if<EpochRecord>(&one)) seconds += epoch->train_seconds;
  }
  const Html result = record.result
                          ? Html(R"(<td class="number"><b>{}</b></td><td class="number">{}</td>)"
                                 R"(<td class="number">{}</td><td class="number">{}</td>)",
                                 run.headline().empty() ? "-" : run.headline(),
                                 run.is_tested() ? fmt::format("{:.4f}", record.result->test.loss) : "-",
                                 record.result->epoch, trainer::clock_time(seconds))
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
      R"(<div class="card"><table><tr><th>Run</th><th>Program</th><th class="number">Test result</th>)"
      R"(<th class="number">Test loss</th><th class="number">Epochs</th><th class="number">Training time</th>)"
      "<th>Tags</th></tr>\n{}</table></div>\n",
      rows);
}

Html draw_curves(const std::vector<ShownRun>& runs) {
  Html charts;
  if (std::ranges::any_of(runs, [](const ShownRun& run) { return run.has_accuracy() || !run.record.result; }))
    charts += draw(chart_of_scores(runs, "Accuracy", "%",
                                   [](auto& score) { return 100 * score.accuracy().value_or(NAN); }));
  Chart loss = chart_of_scores(runs, "Loss", "", [](auto& score) { return score.loss; });
  Chart steps{"Training loss", "Of the recorded steps", "step"};
  loss.may_diverge = steps.may_diverge = true;
  charts += draw(loss);
  Chart rate{"Learning rate", "Of each epoch's last step", "epoch"};
  for (const ShownRun& run : runs) {
    steps.curves.push_back(curve_of<StepRecord>(run, [](auto& step) { return step.loss; }));
    rate.curves.push_back(curve_of<EpochRecord>(run, [](auto& epoch) { return epoch.lr; }));
  }
  return Html(R"(<div class="pair">{}{}{}{}</div>)", charts, draw(steps), draw(rate), draw_metrics(runs));
}

Html draw_section(const ShownRun& run, const Html& findings) {
  const trainer::RunRecord& record = run.record;
  Html facts;
  const auto add = [&](const std::string& name, const std::string& value) {
    if (!value.empty()) facts += Html("<dt>{}</dt><dd>{}</dd>\n", name, value);
  };
  add("Command", fmt::format("{}", fmt::join(record.command, " ")));
  for (const auto& [name, value] : record.result ? record.result->test.metrics : trainer::MetricValues())
    add("Test " + name, fmt::format("{:.6g}", value));
  for (const std::string& note : record.data_notes) add("Data", note);
  add("Parameters", std::to_string(record.parameters));
  add("Optimizer", record.optimizer);
  add("Scheduler", record.scheduler);
  add("Device", record.device);
  add("Ranks", std::to_string(record.ranks));
  add("Commit", record.commit);
  for (const trainer::FlagValue& flag : record.settings) {
    if (flag.text() != "false") add("--" + flag.name, flag.text());
  }
  const Html failure =
      record.failure.empty()
          ? Html()
          : Html(R"(<div class="card"><h3>Why it ended</h3><p>{}</p></div>)", record.failure);
  return Html(R"(<h2 id="run{}"><span class="dot c{}"></span>{}</h2>)"
              "\n{}{}\n"
              R"(<details class="card"><summary>How it was trained</summary><dl>{}</dl></details>)"
              "\n",
              run.number, run.colour(), run.folder, failure, findings, facts);
}

}  // namespace wick::tool
