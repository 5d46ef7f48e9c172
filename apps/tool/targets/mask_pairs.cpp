#include <algorithm>
#include <cctype>
#include <filesystem>
#include <set>
#include <sstream>

#include <wick/apps/tool/targets/mask_pairs.h>
#include <wick/data/formats/text_file.h>
#include <wick/data/formats/unicode.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>

namespace wick::tool {
namespace {

namespace fs = std::filesystem;

bool is_mask_word(const std::string& word) {
  static const std::set<std::string> words = {
      "mask", "masks",       "label",   "labels", "annotation",   "annotations",   "annot",
      "gt",   "groundtruth", "trimaps", "seg",    "segmentation", "segmentations", "segmentationclass"};
  return words.contains(word);
}

bool is_picture_word(const std::string& word) {
  static const std::set<std::string> words = {"image", "images",     "img",    "imgs",    "photos",
                                              "rgb",   "jpegimages", "frames", "pictures"};
  return words.contains(word);
}

/// In small letters. A name such as "trainannot" counts as two words.
data::Names words_in(const std::string& name) {
  std::string text = data::lowered(data::composed(name));
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < 0x80 && std::isalnum(letter) == 0; }, ' ');
  if (text.ends_with("annot")) text.insert(text.size() - 5, " ");
  std::istringstream stream(text);
  data::Names words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

/// A name without the words that only say whether it is a picture's or a mask's.
std::string neutral_name(const std::string& name) {
  std::string rest;
  for (const std::string& word : words_in(name)) {
    if (!is_mask_word(word) && !is_picture_word(word)) rest += word + ' ';
  }
  return rest;
}

struct NamedFile {
  NamedFile(std::string file, const std::string& root) : path(std::move(file)) {
    const fs::path below = fs::path(path).lexically_relative(root);
    folder = below.parent_path();
    stem = data::composed(below.stem());
    for (const fs::path& name : fs::path(folder)) {
      if (data::role_of(name) != data::Role::none) role = data::role_of(name);
    }
  }

  /// What a picture shares with its mask. The first two ways mind the folders, and the odd ones allow for a
  /// word such as "mask" in the name.
  std::string key(int way) const {
    return (way < 2 ? neutral_name(folder) : "") + '/' + (way % 2 == 0 ? stem : neutral_name(stem));
  }

  std::string path, folder, stem;
  data::Role role = data::Role::none;
};

using NamedFiles = std::vector<NamedFile>;

NamedFiles files_in(const std::string& root) {
  NamedFiles files;
  for (std::string& path : data::FolderTree(root).all_pictures()) files.emplace_back(std::move(path), root);
  return files;
}

bool has_word(const std::string& name, bool (*is_wanted)(const std::string&)) {
  return std::ranges::any_of(words_in(name), is_wanted);
}

/// Takes the masks out of a folder's files. Their own names count only where no folder's name says it.
NamedFiles take_masks(NamedFiles& files) {
  NamedFiles masks;
  for (const auto name : {&NamedFile::folder, &NamedFile::stem}) {
    // The innermost word counts, as in seg_train/images.
    const auto is_mask = [&](const NamedFile& file) {
      const data::Names words = words_in(file.*name);
      return std::find_if(words.rbegin(), words.rend(), is_mask_word) <
             std::find_if(words.rbegin(), words.rend(), is_picture_word);
    };
    if (std::ranges::all_of(files, is_mask)) continue;
    std::ranges::copy_if(files, std::back_inserter(masks), is_mask);
    std::erase_if(files, is_mask);
    if (!masks.empty()) break;
  }
  return masks;
}

struct Pairing {
  std::map<std::string, std::string> masks;  ///< By their pictures.
  std::string doubt;                         ///< A sentence on the first file that has two partners.
};

Pairing pair_by(int way, const NamedFiles& pictures, const NamedFiles& masks) {
  std::multimap<std::string, const NamedFile*> by_key;
  for (const NamedFile& mask : masks) by_key.emplace(mask.key(way), &mask);
  Pairing pairing;
  std::map<const NamedFile*, const NamedFile*> taken;
  for (const NamedFile& picture : pictures) {
    const auto [first, end] = by_key.equal_range(picture.key(way));
    if (first == end) continue;
    const NamedFile& mask = *first->second;
    if (mask.role != picture.role && std::min(mask.role, picture.role) != data::Role::none) continue;
    const NamedFile& owner = *taken.emplace(&mask, &picture).first->second;
    if (&owner == &picture) pairing.masks[picture.path] = mask.path;
    if (!pairing.doubt.empty()) continue;
    if (&owner != &picture)
      pairing.doubt = fmt::format("{} could be the mask of {} or of {}", mask.path, owner.path, picture.path);
    if (std::next(first) != end)
      pairing.doubt = fmt::format("the mask of {} could be {} or {}", picture.path, mask.path,
                                  std::next(first)->second->path);
  }
  return pairing;
}

/// The folders are left out of the comparison only if no pair has the same.
Pairing best_pairing(const NamedFiles& pictures, const NamedFiles& masks) {
  Pairing best;
  for (int way = 0; way < 4 && (way != 2 || best.masks.empty()); ++way) {
    Pairing pairing = pair_by(way, pictures, masks);
    if (pairing.masks.size() > best.masks.size()) best = std::move(pairing);
  }
  return best;
}

}  // namespace

MaskPairs::MaskPairs(const std::string& folder, const std::string& mask_folder) : root(folder) {
  NamedFiles pictures = files_in(folder);
  const NamedFiles found = mask_folder.empty() ? take_masks(pictures) : files_in(mask_folder);
  check(!found.empty(), "{} has no masks; put them in a folder called masks, or name theirs with --masks",
        mask_folder.empty() ? folder : mask_folder);
  if (!mask_folder.empty()) {
    std::set<fs::path> places;
    for (const NamedFile& mask : found) places.insert(fs::weakly_canonical(mask.path));
    std::erase_if(pictures,
                  [&](const NamedFile& file) { return places.contains(fs::weakly_canonical(file.path)); });
  }
  check(!pictures.empty(), "{} has no pictures besides the masks", folder);
  Pairing pairing = best_pairing(pictures, found);
  check(!pairing.masks.empty(), "no mask, such as {}, has the name of a picture, such as {}", found[0].path,
        pictures[0].path);
  check(pairing.doubt.empty(), "{}; rename one of them, or name the folder of the masks with --masks",
        pairing.doubt);
  masks = std::move(pairing.masks);
  std::set<std::string> used;
  for (const auto& [picture, mask] : masks) used.insert(mask);
  for (const NamedFile& picture : pictures) {
    if (!masks.contains(picture.path)) lone_pictures.push_back(picture.path);
  }
  for (const NamedFile& mask : found) {
    if (!used.contains(mask.path)) lone_masks.push_back(mask.path);
  }
}

data::FolderSurvey MaskPairs::survey() const {
  check(!masks.empty(), "{} has no picture with a mask that can be used", root);
  std::map<data::Role, data::LabelledPictures> sets;
  for (const auto& [picture, mask] : masks) {
    data::LabelledPictures& set = sets[std::max(NamedFile(picture, root).role, data::Role::train)];
    if (set.root.empty()) set = {root, "masks such as " + mask};
    set.by_class[data::kNoClass].push_back(picture);
  }
  // In the order of the roles. A folder that has only a test set is all one set.
  auto next = sets.begin();
  data::FolderSurvey survey{next->second};
  if (++next != sets.end()) survey.test = next++->second;
  if (next != sets.end()) survey.validation = next->second;
  const auto note = [&](const data::Names& files, const char* noun, const char* lack) {
    if (files.empty()) return;
    survey.notes.push_back(fmt::format("Passed over {} without a {}: {}", counted(files.size(), noun), lack,
                                       a_few_of(files, ", ", 3)));
  };
  note(lone_pictures, "picture", "mask");
  note(lone_masks, "mask", "picture");
  return survey;
}

bool looks_like_masks(const std::string& folder) {
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored)) return false;
  const data::FolderTree top(folder);
  const auto holds = [&](bool (*is_wanted)(const std::string&)) {
    const auto is_called = [&](const data::FolderTree& one) { return has_word(one.name, is_wanted); };
    return std::ranges::any_of(top.folders, [&](const data::FolderTree& outer) {
      return is_called(outer) || std::ranges::any_of(outer.folders, is_called);
    });
  };
  if (!holds(is_mask_word) || !holds(is_picture_word)) return false;
  NamedFiles pictures = files_in(folder);
  const NamedFiles masks = take_masks(pictures);
  // Classes such as mask/ and no_mask/ may number their pictures alike, but none is called images/.
  std::erase_if(pictures, [](const NamedFile& file) { return !has_word(file.folder, is_picture_word); });
  return 2 * best_pairing(pictures, masks).masks.size() > masks.size();
}

}  // namespace wick::tool
