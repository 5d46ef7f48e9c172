#include <algorithm>
#include <filesystem>
#include <set>
#include <unordered_set>

#include <wick/data/folders/class_names.h>
#include <wick/data/folders/survey.h>
#include <wick/data/folders/table_survey.h>
#include <wick/data/formats/text_file.h>
#include <wick/data/formats/unicode.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>

namespace wick::data {
namespace {

using Folders = std::vector<const FolderTree*>;

bool has_class_folders(const FolderTree* folder) { return !folder->filled_folders().empty(); }

/// The folders with one of some names, in the order of the names.
Folders called(const FolderTree& top, std::initializer_list<const char*> names) {
  Folders found;
  for (const char* name : names) {
    const auto folder =
        std::ranges::find(top.folders, name, [](const FolderTree& one) { return lowered(one.name); });
    if (folder != top.folders.end()) found.push_back(&*folder);
  }
  return found;
}

/// The folders whose names make them splits. Those that are called just that come first.
struct SplitFolders {
  SplitFolders(const FolderTree& top, bool plain_names_only)
      : train(called(top, {"train", "training"})),
        tests(called(top, {"test", "testing", "val", "valid", "validation"})) {
    if (plain_names_only) return;
    const bool has_plain_train = !train.empty();
    for (const Role role : {Role::train, Role::test, Role::validation}) {
      for (const FolderTree* folder : top.filled_folders()) {
        if (role_of(folder->name) != role || std::ranges::count(tests, folder) > 0) continue;
        if (role != Role::train || !has_plain_train) (role == Role::train ? train : tests).push_back(folder);
      }
    }
    for (const FolderTree* folder : top.filled_folders()) {
      if (std::ranges::count(train, folder) + std::ranges::count(tests, folder) == 0)
        others.push_back(folder->name);
    }
  }

  Folders train, tests;
  Names others;
};

/// A subfolder's name that two of a folder's folders share, if they have more than that one. Tiny ImageNet's
/// classes each hold just an images/.
std::optional<std::string> shared_subfolder(const FolderTree& top) {
  std::map<std::string, int> holders;
  for (const FolderTree* folder : top.filled_folders()) {
    for (const FolderTree* inner : folder->filled_folders()) holders[inner->name] += 1;
  }
  const auto shared = std::ranges::find_if(holders, [](const auto& entry) { return entry.second > 1; });
  return holders.size() > 1 && shared != holders.end() ? std::optional(shared->first) : std::nullopt;
}

/// The folder whose folders are the classes. A split's archive often unpacks into a folder of its own.
const FolderTree* unwrapped_split(const FolderTree* split, const Names& classes) {
  if (split->folders.size() != 1 || std::ranges::count(classes, split->folders[0].name) > 0) return split;
  const FolderTree& inner = split->folders[0];
  const size_t least = inner.name == split->name || !classes.empty() ? 1 : 2;
  return inner.filled_folders().size() >= least ? unwrapped_split(&inner, classes) : split;
}

class FolderScanner {
 public:
  FolderScanner(FolderLayout layout, const FolderOptions& options) : layout_(layout), options_(options) {}

  FolderSurvey read(const FolderTree& top) {
    if (!top.error.empty()) throw Error(top.error);
    const SplitFolders splits(top, layout_ == FolderLayout::plain);
    const bool is_wrapper = top.folders.size() == 1 && has_class_folders(top.folders.data());
    if (layout_ == FolderLayout::classes)
      return is_wrapper ? read(top.folders[0]) : FolderSurvey{by_folders(top)};
    if (layout_ == FolderLayout::plain) return read_plainly(top, splits, is_wrapper);

    const bool has_splits =
        !splits.train.empty() &&
        std::ranges::any_of(splits.train[0]->filled_folders(), [&](const FolderTree* folder) {
          return has_class_folders(folder) || !is_unlabelled(*folder);
        });
    if (!options_.labels.path.empty() || (!has_splits && layout_ == FolderLayout::detect)) {
      if (is_wrapper && top.tables.empty() && role_of(top.folders[0].name) == Role::none)
        return read(top.folders[0]);
      if (std::optional<FolderSurvey> survey = survey_by_tables(top, options_, notes))
        return *std::move(survey);
    }
    if (has_splits) return read_splits(top, splits);
    if (is_wrapper) return read(top.folders[0]);
    check(layout_ != FolderLayout::splits,
          "{} has no folder for training, such as train/, with class folders in it", top.path);
    // By itself, a folder of pictures called "train" is a class, and so is one called "bullet_train".
    const bool has_plain_names =
        !SplitFolders(top, true).train.empty() && !SplitFolders(top, true).tests.empty();
    if (!splits.train.empty() && !splits.tests.empty() && (splits.others.empty() || has_plain_names)) {
      throw AmbiguousFolder(
          fmt::format("{} has no class folders, and no table labels its pictures; name one with --labels, or "
                      "add --layout classes if {} and {} are classes",
                      splits.train[0]->path, splits.train[0]->name, splits.tests[0]->name));
    }
    return {by_folders(top, "classes")};
  }

  Names notes;

 private:
  /// Whether a folder's name only says that it holds pictures.
  static bool is_unlabelled(const FolderTree& folder) {
    constexpr std::string_view names[] = {"images",  "image",     "imgs",      "img",
                                          "unknown", "unlabeled", "unlabelled"};
    return std::ranges::count(names, lowered(folder.name)) > 0;
  }

  FolderSurvey read_plainly(const FolderTree& top, const SplitFolders& splits, bool is_wrapper) {
    if (splits.train.empty() || (splits.tests.empty() && !has_class_folders(splits.train[0])))
      return is_wrapper ? read(top.folders[0]) : FolderSurvey{by_folders(top)};
    const auto test = std::ranges::find_if(splits.tests, has_class_folders);
    return {by_folders(*splits.train[0]),
            test == splits.tests.end() ? std::nullopt : std::optional(by_folders(**test))};
  }

  FolderSurvey read_splits(const FolderTree& top, const SplitFolders& splits) {
    const FolderTree& train = *splits.train[0];
    if (splits.train.size() > 1 && layout_ == FolderLayout::inner) return {by_folders(top)};
    if (splits.train.size() > 1 && layout_ == FolderLayout::detect) {
      throw AmbiguousFolder(
          fmt::format("both {} and {} could be the training set; add --layout splits for the first, or "
                      "--layout inner to pool all folders",
                      train.path, splits.train[1]->path));
    }
    FolderSurvey survey{by_folders(*unwrapped_split(&train, {}), "splits")};
    const Names classes = survey.train.classes();
    for (const FolderTree* split : splits.tests) {
      const bool validates =
          role_of(split->name) == Role::validation && !options_.framing.migration.splits_by_order;
      std::optional<LabelledPictures>& set = validates ? survey.validation : survey.test;
      if (set) continue;
      const FolderTree& test = *unwrapped_split(split, classes);
      const auto is_class = [&](const FolderTree* folder) {
        return survey.train.by_class.contains(class_of(*folder)) ||
               (!is_unlabelled(*folder) && folder->name != split->name);
      };
      set = std::ranges::any_of(test.filled_folders(), is_class)
                ? by_folders(test)
                : test_set_by_table(top, *split, options_, classes, notes);
    }
    if (!survey.test) survey.test.swap(survey.validation);
    if (!survey.test && !splits.others.empty() && layout_ == FolderLayout::detect) {
      throw AmbiguousFolder(
          fmt::format("{} could be the training set, or a class beside {}; choose with --layout splits or "
                      "--layout classes",
                      train.path, a_few_of(splits.others)));
    }
    return survey;
  }

  /// `flag` names the layout that takes these folders as they are. Without one, there is no question.
  LabelledPictures by_folders(const FolderTree& root, const char* flag = nullptr) const {
    if (!root.error.empty()) throw Error(root.error);
    const std::optional<std::string> shared = shared_subfolder(root);
    if (shared && flag != nullptr && layout_ == FolderLayout::detect) {
      throw AmbiguousFolder(
          fmt::format("the folders in {} hold the same subfolders, such as {}/; add --layout inner if those "
                      "are the classes, or --layout {} if the outer ones are",
                      root.path, *shared, flag));
    }
    const bool pools = shared && layout_ == FolderLayout::inner;
    LabelledPictures set{root.path,
                         fmt::format("the class folders in {}{}", pools ? "each folder of " : "", root.path)};
    for (const FolderTree* holder : pools ? root.filled_folders() : Folders{&root}) {
      for (const FolderTree& folder : holder->folders)
        std::ranges::move(folder.all_pictures(), std::back_inserter(set.by_class[class_of(folder)]));
    }
    if (flag != nullptr && layout_ == FolderLayout::detect &&
        !options_.framing.migration.takes_names_as_written)
      check_capitals(set, flag);
    return set;
  }

  std::string class_of(const FolderTree& folder) const {
    return options_.framing.migration.takes_names_as_written ? folder.name : composed(folder.name);
  }

  /// "Cat" beside "cat" is likely a slip, but "A" beside "a" may be meant.
  static void check_capitals(const LabelledPictures& set, const char* flag) {
    if (const auto pair = nearly_equal_names(set.classes())) {
      throw AmbiguousFolder(fmt::format(
          "the folders {} and {} in {} differ only in their capitals or the like; join them, or add --layout "
          "{} if they are two classes",
          pair->first, pair->second, set.root, flag));
    }
  }

  FolderLayout layout_;
  const FolderOptions& options_;
};

/// Such a link may stand for a class or a split, on a disk that isn't mounted.
void check_links(const FolderTree& folder) {
  for (const std::string& name : folder.dangling_links) {
    std::error_code ignored;
    fail("{} is a link to {}, which isn't there; restore that, or remove the link", folder.path_of(name),
         std::filesystem::read_symlink(folder.path_of(name), ignored).string());
  }
}

/// Says which pictures are in no set, and which files lie among those that are.
void note_what_is_left(const FolderTree& top, FolderSurvey& survey, bool checks_links) {
  std::unordered_set<std::string_view> taken;
  for (const LabelledPictures* set : {&survey.train, survey.test ? &*survey.test : &survey.train,
                                      survey.validation ? &*survey.validation : &survey.train}) {
    for (const auto& [name, paths] : set->by_class) taken.insert(paths.begin(), paths.end());
  }
  std::map<std::string, Names> left;  // By the outermost folder of which nothing was taken.
  Names strangers;
  const std::function<bool(const FolderTree&, Names&)> gather = [&](const FolderTree& folder, Names& outer) {
    Names own;
    for (const std::string& name : folder.pictures) {
      if (!taken.contains(folder.path_of(name))) own.push_back(folder.path_of(name));
    }
    bool is_used = own.size() < folder.pictures.size();
    for (size_t i = 0; is_used && i < folder.other_files.size(); ++i)
      strangers.push_back(folder.path_of(folder.other_files[i]));
    std::map<std::string, Names> unused;
    for (const FolderTree& inner : folder.folders) is_used = gather(inner, unused[inner.path]) || is_used;
    if (is_used && checks_links) check_links(folder);
    unused[folder.path] = std::move(own);
    for (auto& [path, pictures] : unused)
      std::ranges::move(pictures, std::back_inserter(is_used ? left[path] : outer));
    return is_used;
  };
  gather(top, left[top.path]);
  std::erase_if(left, [](const auto& entry) { return entry.second.empty(); });

  constexpr int most_notes = 8;
  size_t rest = 0;
  int noted = 0;
  for (auto& [path, pictures] : left) {
    rest += ++noted > most_notes ? pictures.size() : 0;
    if (noted > most_notes) continue;
    for (std::string& picture : pictures) picture.erase(0, picture.rfind('/') + 1);
    const bool is_spare =
        survey.test && !survey.test->from_table && role_of(path.substr(path.rfind('/') + 1)) != Role::none;
    survey.notes.push_back(fmt::format("Passed over {} in {}, {}: {}", counted(pictures.size(), "picture"),
                                       path,
                                       is_spare                  ? "which is none of these sets"
                                       : survey.train.from_table ? "without a row that gives a label"
                                                                 : "outside the class folders",
                                       a_few_of(pictures, ", ", 3)));
  }
  if (rest > 0)
    survey.notes.push_back(fmt::format("Passed over {} in other folders too", counted(rest, "picture")));
  if (!strangers.empty())
    survey.notes.push_back(fmt::format("Passed over {} without a picture's ending: {}",
                                       counted(strangers.size(), "file"), a_few_of(strangers, ", ", 3)));
}

}  // namespace

Names LabelledPictures::classes() const {
  Names names;
  for (const auto& [name, paths] : by_class) names.push_back(name);
  const auto is_number = [](const std::string& name) {
    return name.find_first_not_of("0123456789") == std::string::npos;
  };
  if (from_table && std::ranges::all_of(names, is_number))
    std::ranges::stable_sort(names, {}, &std::string::size);
  return names;
}

Names LabelledPictures::all_paths() const {
  Names all;
  for (const auto& [name, paths] : by_class) all.insert(all.end(), paths.begin(), paths.end());
  return all;
}

FolderSurvey survey_folder(const std::string& folder, const FolderOptions& options) {
  const bool guesses = options.framing.migration.guesses_layout;
  const bool checks_links = !guesses;
  const FolderTree top(folder);
  if (checks_links) check_links(top);
  FolderScanner scanner(options.layout, options);
  FolderSurvey survey;
  try {
    survey = scanner.read(top);
  } catch (const Error& error) {
    if (guesses && options.layout == FolderLayout::detect && options.labels.path.empty() &&
        dynamic_cast<const AmbiguousFolder*>(&error) != nullptr) {
      survey = FolderScanner(FolderLayout::plain, options).read(top);
    } else {
      fail("{}{}{}", error.what(), scanner.notes.empty() ? "" : ". ", a_few_of(scanner.notes, ". "));
    }
  }
  survey.notes = std::move(scanner.notes);
  note_what_is_left(top, survey, checks_links);
  return survey;
}

FolderSurvey survey_table_rows(const std::string& folder, const FolderOptions& options) {
  const FolderTree top(folder);
  if (!top.error.empty()) throw Error(top.error);
  check_links(top);
  const FolderTree* inner = &top;
  while (inner->folders.size() == 1 && inner->tables.empty() && has_class_folders(inner->folders.data()) &&
         role_of(inner->folders[0].name) == Role::none)
    inner = inner->folders.data();
  Names notes;
  std::optional<FolderSurvey> survey = survey_by_tables(*inner, options, notes, TableUse::rows);
  check(survey.has_value(), "{} has no {}{}{}", folder,
        top.count == 0 ? "pictures" : "table with a row for each picture; name one with --labels",
        notes.empty() ? "" : ". ", a_few_of(notes, ". "));
  survey->notes = std::move(notes);
  note_what_is_left(top, *survey, true);
  return *std::move(survey);
}

}  // namespace wick::data
