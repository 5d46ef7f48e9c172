#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <map>

#include <wick/apps/tool/classifier.h>
#include <wick/apps/tool/commands.h>
#include <wick/apps/tool/tasks/task_kind.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/support/json.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/data/images/folder.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {
namespace {

using Paths = std::vector<std::string>;

struct NamedPictures {
  Paths files;
  /// Each file's mask, under the path that the file has below the folder that was named.
  std::map<std::string, std::string> mask_files;
};

NamedPictures expand_folders(const Paths& named, const std::filesystem::path& out) {
  NamedPictures pictures;
  for (const std::string& path : named) {
    const bool is_folder = trainer::is_folder(path);
    const Paths found = is_folder ? data::find_images(path) : Paths{path};
    check(!found.empty(), "{} holds no pictures", path);
    for (const std::filesystem::path file : found) {
      pictures.files.push_back(file);
      pictures.mask_files[file] =
          (out / (is_folder ? file.lexically_relative(path) : file.filename())).replace_extension(".png");
    }
  }
  return pictures;
}

/// Refuses before the first mask is written, so that none replaces a picture, a true mask or another.
void check_mask_files(const NamedPictures& pictures, bool overwrite) {
  std::map<std::filesystem::path, std::string> owners;
  for (const auto& [file, mask] : pictures.mask_files)
    owners.emplace(std::filesystem::weakly_canonical(file), "");
  for (const auto& [file, mask] : pictures.mask_files) {
    const auto [owner, is_new] = owners.emplace(std::filesystem::weakly_canonical(mask), file);
    check(is_new || !owner->second.empty(), "the mask of {} would replace the picture {}; name another --out",
          file, mask);
    check(is_new,
          "{} and {} would both have the mask {}; name a folder above both, or give each its own --out",
          owner->second, file, mask);
    check(overwrite || !trainer::exists(mask),
          "{} exists; add --overwrite to replace it, or name another --out", mask);
  }
}

/// The files as one batch. Those that can't be read are named, and taken out.
Tensor load_readable(const trainer::Invocation& job, const Classifier& classifier, Paths& files) {
  const auto load = [&] {
    return data::load_images(files, classifier.card().framing, classifier.normalization(), job.device,
                             static_cast<int>(job.settings.workers));
  };
  try {
    return load();
  } catch (const Error&) {
    std::erase_if(files, [&](const std::string& file) {
      try {
        data::read_image(file);
        return false;
      } catch (const Error& error) {
        trainer::warn(job, error.what());
        return true;
      }
    });
    return files.empty() ? Tensor() : load();
  }
}

}  // namespace

int predict(int argc, const char* const* argv) {
  trainer::Settings settings;
  ClassifierFlags chosen;
  Paths named;
  int64_t top = 3;
  double threshold = 0.5;
  std::string out = "predicted-masks";
  const trainer::Program program{
      "wick predict", "Prints each picture's likeliest classes, labels or estimates, or writes its mask.",
      settings,
      trainer::join_flags({chosen.flags(settings),
                           {{"PICTURES", &named, "Image files, or folders to search"},
                            {"--top", &top, "Classes per picture", {.min = 1}},
                            {"--threshold",
                             &threshold,
                             "The probability above which one of several labels applies",
                             {.max = 1}},
                            {"--out,-o", &out, "The folder for a segmentation's masks"},
                            {"--overwrite", &settings.overwrite, "Replaces the masks that are there"}}})};

  return program.run(argc, argv, [&](const trainer::Invocation& job) {
    trainer::require(!named.empty(), "name a run's folder, and then some pictures");
    trainer::require(job.ranks->size() == 1, "it runs as one process");
    Classifier classifier(chosen, job);
    const TaskKind& task = task_named(classifier.card().task);
    const NamedPictures pictures = expand_folders(named, out);
    if (task.writes_masks()) check_mask_files(pictures, settings.overwrite);
    const Paths& files = pictures.files;
    int64_t unread = std::ssize(files);
    for (auto next = files.begin(); next != files.end();) {
      const auto first = next;
      next += std::min(chosen.batch_size, files.end() - next);
      Paths batch(first, next);
      const Tensor images = load_readable(job, classifier, batch);
      if (batch.empty()) continue;
      const Tensor outputs = classifier.outputs(images);
      for (int64_t row = 0; row < std::ssize(batch); ++row, --unread) {
        const std::string& file = batch[row];
        const Answer answer = task.answer({file, pictures.mask_files.at(file), top, threshold}, outputs[row],
                                          classifier.card());
        trainer::Json json = {{"file", file}};
        json.update(answer.json);
        fmt::print("{}\n",
                   chosen.json ? trainer::to_text(json) : trainer::printable(file + ": " + answer.text));
      }
    }
    check(unread == 0, "{} of {} pictures couldn't be read", unread, files.size());
  });
}

}  // namespace wick::tool
