#include <utility>

#include <wick/apps/tool/targets/mask_pairs.h>
#include <wick/apps/tool/tasks/task_kind.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {
namespace {

constexpr std::pair<const char*, const TaskKind& (*)()> kTaskKinds[] = {
    {kClassification, classification_kind},
    {"multi-label", multi_label_kind},
    {"regression", regression_kind},
    {trainer::kSegmentation, segmentation_kind}};

}  // namespace

std::vector<std::string> task_names() {
  std::vector<std::string> names;
  for (const auto& [name, kind] : kTaskKinds) names.emplace_back(name);
  return names;
}

std::string task_of_data(const trainer::Settings& settings, const std::string& given) {
  if (!given.empty() || !settings.dataset.empty() || settings.layout != "detect") return given;
  const bool has_masks =
      settings.labels.empty() ? looks_like_masks(settings.data) : trainer::is_folder(settings.labels);
  return has_masks ? trainer::kSegmentation : "";
}

const TaskKind& task_named(const std::string& name) {
  for (const auto& [known, kind] : kTaskKinds) {
    if (known == (name.empty() ? kClassification : name)) return kind();
  }
  fail("the weights are for the task \"{}\", which this release of wick doesn't know", name);
}

}  // namespace wick::tool
