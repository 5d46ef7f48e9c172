#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <wick/apps/tool/commands.h>
#include <wick/apps/tool/tasks/task_kind.h>
#include <wick/apps/tool/test_set_flags.h>
#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/support/json.h>
#include <wick/apps/trainer/support/terminal.h>

namespace wick::tool {

int eval(int argc, const char* const* argv) {
  trainer::Settings settings;
  ClassifierFlags chosen;
  TestSetFlags test;
  const trainer::Program program{"wick eval", "Scores a model, by default on its run's test set.", settings,
                                 trainer::join_flags({chosen.flags(settings), test.flags(settings),
                                                      common_flags(settings, {"--nproc", "--timeout"})})};

  return program.run(argc, argv, [&](trainer::Invocation& job) {
    Classifier classifier(chosen, job);
    test.apply(chosen.path, job.settings);
    const Findings findings =
        task_named(classifier.card().task).score(job, classifier, chosen.batch_size, test.choose_runs_own());
    if (!job.leads()) return;
    if (chosen.json) return fmt::print("{}\n", trainer::to_text(findings.json));
    for (const std::string& line : findings.lines) fmt::print("{}\n", trainer::printable(line));
  });
}

}  // namespace wick::tool
