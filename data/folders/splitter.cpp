#include <algorithm>
#include <bit>
#include <cmath>
#include <filesystem>

#include <wick/data/folders/class_names.h>
#include <wick/data/folders/splitter.h>
#include <wick/data/sampler.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>

namespace wick::data {
namespace {

void keep_from_classes_in_turn(std::vector<FolderSamples::Sample>& samples, int64_t limit) {
  check(limit >= 0, "image folder: cannot keep {} pictures", limit);
  if (limit >= std::ssize(samples)) return;
  std::ranges::stable_sort(samples, {}, &FolderSamples::Sample::place);
  samples.resize(limit);
  std::ranges::stable_sort(samples, {}, &FolderSamples::Sample::label);
}

/// Which of a class's pictures are tested: the first in a seeded order that are free to be, each with its
/// copies. `sides` says of the pictures that have a side already whether they are tested, and gets these too.
/// Where there are two different pictures, each side gets at least one.
std::vector<bool> choose_tested(const std::vector<uint64_t>& pictures, const FolderOptions& options,
                                std::unordered_map<uint64_t, bool>& sides) {
  const int64_t count = std::ssize(pictures);
  const int64_t wanted = std::max<int64_t>(std::llround(options.test_share * static_cast<double>(count)), 1);
  const std::vector<int64_t> places = Sampler(count, {.shuffle = true, .seed = options.seed}).order(0);
  std::vector<int64_t> order(count);
  std::unordered_map<uint64_t, int64_t> copies;
  int64_t taken = 0;
  for (int64_t index = 0; index < count; ++index) {
    order[places[index]] = index;
    copies[pictures[index]] += 1;
    if (const auto side = sides.find(pictures[index]); side != sides.end() && side->second) taken += 1;
  }
  std::vector<bool> tested(count);
  for (const int64_t index : order) {
    const uint64_t picture = pictures[index];
    if (const auto side = sides.find(picture); side != sides.end()) {
      tested[index] = side->second;
      continue;
    }
    const int64_t together = picture == 0 ? 1 : copies[picture];
    tested[index] = taken < wanted && taken + together < count;
    if (tested[index]) taken += together;
    if (picture != 0) sides[picture] = tested[index];
  }
  return tested;
}

}  // namespace

FolderSplitter::FolderSplitter(FolderSurvey survey, FolderOptions options, Fingerprints trained)
    : survey_(std::move(survey)),
      options_(std::move(options)),
      trained_(std::move(trained)),
      training_(survey_.train),
      test_(survey_.test.value_or(survey_.train)) {
  check(options_.test_share >= 0 && options_.test_share <= 1,
        "image folder: the test share is {}, but must be from 0 to 1", options_.test_share);
  check(!training_.by_class.empty(),
        "{} has no class folders; put each class's pictures in a folder of its own, or name a table of their "
        "labels",
        training_.root);
  if (!survey_.test) hold_out_share();
}

void FolderSplitter::hold_out_share() {
  check_no_class_is_empty();
  const bool divides = options_.test_share > 0 && options_.test_share < 1;
  if (divides && !options_.framing.migration.splits_by_order) read_contents(survey_.train.all_paths());
  std::unordered_map<uint64_t, bool> sides;
  for (const uint64_t picture : trained_) sides[picture] = false;
  for (const auto& [name, paths] : survey_.train.by_class) {
    std::vector<uint64_t> pictures(paths.size());
    std::ranges::transform(paths, pictures.begin(),
                           [&](const std::string& path) { return fingerprint(path); });
    const std::vector<bool> tested = divides ? choose_tested(pictures, options_, sides)
                                             : std::vector<bool>(paths.size(), options_.test_share == 1);
    Names& own_training = training_.by_class[name] = {};
    Names& own_test = test_.by_class[name] = {};
    for (size_t index = 0; index < paths.size(); ++index)
      (tested[index] ? own_test : own_training).push_back(paths[index]);
  }
}

FolderSamples FolderSplitter::samples_in(const LabelledPictures& set) const {
  FolderSamples files{set.root, options_.classes.empty() ? survey_.train.classes() : options_.classes};
  const ClassIndex labels(files.classes);
  for (const std::string& name : set.classes()) {
    const Names& paths = set.by_class.at(name);
    if (paths.empty()) continue;
    const std::optional<int64_t> label = labels.find(name);
    if (!label) {
      fail("{} is not one of the {} classes {}",
           set.from_table ? fmt::format("\"{}\", among {},", name, set.description)
                          : (std::filesystem::path(set.root) / name).string(),
           files.classes.size(), options_.classes.empty() ? "in " + survey_.train.root : "of the model");
    }
    for (size_t index = 0; index < paths.size(); ++index)
      files.samples.push_back({paths[index], *label, index});
  }
  return files;
}

FolderSamples FolderSplitter::training(int64_t limit) {
  check_no_class_is_empty();
  FolderSamples files = samples_in(training_);
  keep_from_classes_in_turn(files.samples, limit);
  const Migration& migration = options_.framing.migration;
  if (training_.from_table && !migration.takes_names_as_written) check_labels_are_classes(survey_.train);
  if (migration.splits_by_order) return files;
  read_contents(files);
  for (const FolderSamples::Sample& sample : files.samples) {
    const PictureContent& content = contents_.at(sample.path);
    if (content.fingerprint != 0) trained_.insert(content.fingerprint);
    highest_wide_sample_ = std::max(highest_wide_sample_, content.highest_wide_sample);
  }
  return files;
}

FolderSamples FolderSplitter::held_out(Role role, int64_t limit) {
  FolderSamples files = samples_in(role == Role::validation ? survey_.validation.value() : test_);
  if (!trained_.empty()) read_contents(files);
  const auto is_trained = [&](const FolderSamples::Sample& sample) {
    return trained_.contains(fingerprint(sample.path));
  };
  files.trained = std::ranges::count_if(files.samples, is_trained);
  if (!options_.framing.migration.splits_by_order) std::erase_if(files.samples, is_trained);
  keep_from_classes_in_turn(files.samples, limit);
  return files;
}

void FolderSplitter::check_no_class_is_empty() const {
  for (const auto& [name, paths] : survey_.train.by_class) {
    check(!paths.empty(), "{} holds no pictures, but every folder in {} is a class",
          (std::filesystem::path(training_.root) / name).string(), training_.root);
  }
}

int FolderSplitter::sample_bits() const {
  return highest_wide_sample_ == 0
             ? 16
             : std::max<int>(std::bit_width(static_cast<unsigned>(highest_wide_sample_)), 8);
}

void FolderSplitter::read_contents(const Names& paths) {
  const std::vector<PictureContent> contents = contents_of(paths, options_.decoding.workers);
  for (size_t index = 0; index < paths.size(); ++index) contents_[paths[index]] = contents[index];
}

void FolderSplitter::read_contents(const FolderSamples& files) {
  Names unread;
  for (const FolderSamples::Sample& sample : files.samples) {
    if (!contents_.contains(sample.path)) unread.push_back(sample.path);
  }
  read_contents(unread);
}

uint64_t FolderSplitter::fingerprint(const std::string& path) const {
  const auto found = contents_.find(path);
  return found == contents_.end() ? 0 : found->second.fingerprint;
}

Names FolderSplitter::describe() const {
  const Names classes = survey_.train.classes();
  const auto size_of = [](const LabelledPictures& set) { return counted(set.all_paths().size(), "picture"); };
  const bool has_classes = classes != Names{kNoClass};
  Names lines;
  if (has_classes)
    lines.push_back(fmt::format("Found {} {}: {}", classes.size(), classes.size() == 1 ? "class" : "classes",
                                a_few_of(classes, ", ", 12)));
  lines.push_back(fmt::format("Training set: {}, by {}", size_of(training_), training_.description));
  if (survey_.validation)
    lines.push_back(fmt::format("Validation set: {}, by {}", size_of(*survey_.validation),
                                survey_.validation->description));
  lines.push_back(survey_.test
                      ? fmt::format("Test set: {}, by {}", size_of(test_), test_.description)
                      : fmt::format("Test set: {}, held out as {:g}% of {}, since no other set has labels",
                                    size_of(test_), 100 * options_.test_share,
                                    has_classes ? "each class" : "all"));
  lines.insert(lines.end(), survey_.notes.begin(), survey_.notes.end());
  return lines;
}

}  // namespace wick::data
