#include <algorithm>
#include <cmath>
#include <filesystem>
#include <optional>
#include <string_view>

#include <wick/data/checksum.h>
#include <wick/data/images/checks.h>
#include <wick/data/images/folder.h>
#include <wick/data/images/workers.h>
#include <wick/data/sampler.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

namespace fs = std::filesystem;

using Names = std::vector<std::string>;

/// With those that can't be decoded, so that such files are reported rather than passed over.
constexpr std::string_view kEndings[] = {".jpg", ".jpeg", ".jpe",  ".jfif", ".png",  ".bmp",  ".gif", ".pgm",
                                         ".ppm", ".tif",  ".tiff", ".webp", ".heic", ".heif", ".avif"};

std::string lowered(std::string text) {
  for (char& letter : text)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

std::string join(const std::string& folder, const std::string& name) { return fs::path(folder) / name; }

/// The names in one folder, in the order of their bytes, which for UTF-8 is Python's.
struct Listing {
  Names folders, pictures;

  explicit Listing(const std::string& folder) {
    std::error_code error;
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
      const std::string name = entry->path().filename();
      if (name.starts_with('.') || name == "__MACOSX" || name == "lost+found") continue;
      if (std::error_code broken_link; entry->is_directory(broken_link)) {
        folders.push_back(name);
      } else if (std::ranges::count(kEndings, lowered(entry->path().extension())) > 0) {
        pictures.push_back(name);
      }
    }
    if (error) fail("cannot read {}: {}", folder, error.message());
    std::ranges::sort(folders);
    std::ranges::sort(pictures);
  }
};

/// Visits a folder and those below it until `visit` returns true. Links are followed, unless they lead back.
bool walk(const std::string& folder, const std::function<bool(const std::string&, const Listing&)>& visit,
          Names above = {}) {
  std::error_code ignored;
  const auto same = [&](const std::string& other) { return fs::equivalent(folder, other, ignored); };
  if (std::ranges::any_of(above, same)) return false;
  above.push_back(folder);
  const Listing listing(folder);
  return visit(folder, listing) || std::ranges::any_of(listing.folders, [&](const std::string& name) {
           return walk(join(folder, name), visit, above);
         });
}

bool has_a_picture(const std::string& folder) {
  return walk(folder, [](const std::string&, const Listing& listing) { return !listing.pictures.empty(); });
}

bool has_class_folders(const std::string& folder) {
  return std::ranges::any_of(Listing(folder).folders,
                             [&](const std::string& name) { return has_a_picture(join(folder, name)); });
}

/// Where the class folders of each split are.
struct Splits {
  std::string train;
  std::optional<std::string> test;
};

Splits find_splits(const std::string& folder) {
  const Listing listing(folder);
  const auto named = [&](const Names& names) {
    Names paths;
    for (const std::string& name : names) {
      const auto found = std::ranges::find(listing.folders, name, lowered);
      if (found != listing.folders.end()) paths.push_back(join(folder, *found));
    }
    return paths;
  };
  const Names train = named({"train", "training"});
  const Names tests = named({"test", "testing", "val", "valid", "validation"});
  // By itself, a folder of pictures called "train" is a class.
  if (!train.empty() && (!tests.empty() || has_class_folders(train[0]))) {
    const auto labelled = std::ranges::find_if(tests, has_class_folders);  // A competition's test/ isn't.
    return {train[0], labelled == tests.end() ? std::nullopt : std::optional(*labelled)};
  }
  // An archive often unpacks into a folder of its own.
  if (listing.folders.size() == 1 && has_class_folders(join(folder, listing.folders[0]))) {
    return find_splits(join(folder, listing.folders[0]));
  }
  return {folder};
}

struct Sample {
  std::string path;
  int64_t label;
  size_t place;  ///< Among its class's.
};

/// One class's part of a seeded split. Where there are two pictures, each side gets at least one.
Names share_of(Names paths, Split split, const FolderOptions& options) {
  const int64_t count = std::ssize(paths);
  int64_t tested = std::llround(options.test_share * static_cast<double>(count));
  if (options.test_share > 0 && options.test_share < 1)
    tested = std::min(std::max<int64_t>(tested, 1), count - 1);
  const std::vector<int64_t> order = Sampler(count, {.shuffle = true, .seed = options.seed}).order(0);
  Names kept;
  for (int64_t i = 0; i < count; ++i) {
    if ((order[i] < tested) == (split == Split::test)) kept.push_back(std::move(paths[i]));
  }
  return kept;
}

void keep_from_classes_in_turn(std::vector<Sample>& samples, int64_t limit) {
  check(limit >= 0, "image folder: cannot keep {} pictures", limit);
  if (limit >= std::ssize(samples)) return;
  std::ranges::stable_sort(samples, {}, &Sample::place);
  samples.resize(limit);
  std::ranges::stable_sort(samples, {}, &Sample::label);
}

/// Decodes every file, since a set's size must be known before its first batch.
void skip_bad_files(std::vector<Sample>& samples, const FolderOptions& options) {
  Names errors(samples.size());
  for_each_index(std::ssize(samples), options.decoding.workers, [&](int64_t index) {
    try {
      read_image(samples[index].path);
    } catch (const Error& error) {
      errors[index] = error.what();
      samples[index].path.clear();
    }
  });
  for (const std::string& error : errors) {
    if (!error.empty()) options.skip(error);
  }
  std::erase_if(samples, [](const Sample& sample) { return sample.path.empty(); });
}

Dataset dataset_of(std::vector<Sample> samples, const std::string& folder, Names classes,
                   const FolderOptions& options) {
  const Tensor labels = Tensor::empty({std::ssize(samples)}, {.dtype = DType::int64});
  std::ranges::transform(samples, labels.data<int64_t>(), &Sample::label);
  Originals originals = {.framing = options.framing};
  for (Sample& sample : samples) {
    std::error_code left_to_the_reader;
    const auto bytes = fs::file_size(sample.path, left_to_the_reader);
    const std::string name = sample.path.substr(join(folder, "").size());
    originals.checksum = checksum(fmt::format("{} {}\n", name, bytes), originals.checksum);
    originals.paths.push_back(std::move(sample.path));
  }
  originals.read = [paths = originals.paths](int64_t index) { return read_image(paths[index]); };
  return framed_dataset(std::move(originals), labels, std::move(classes), options.decoding);
}

}  // namespace

Names find_images(const std::string& folder) {
  std::vector<std::pair<std::string, Names>> folders;
  walk(folder, [&](const std::string& path, const Listing& listing) {
    folders.emplace_back(path, listing.pictures);
    return false;
  });
  std::ranges::sort(folders);
  Names paths;
  for (const auto& [path, names] : folders) {
    for (const std::string& name : names) paths.push_back(join(path, name));
  }
  return paths;
}

bool is_image_folder(const std::string& folder) {
  std::error_code error;
  return fs::is_directory(folder, error) && has_class_folders(folder);
}

Dataset load_image_folder(const std::string& folder, Split split, const FolderOptions& options) {
  check_framing(options.framing);
  check(options.test_share >= 0 && options.test_share <= 1,
        "image folder: the test share is {}, but must be from 0 to 1", options.test_share);
  const Splits splits = find_splits(folder);
  const std::string& root = split == Split::test && splits.test ? *splits.test : splits.train;
  const Names found = Listing(root).folders;
  check(!found.empty(), "{} has no class folders; put each class's pictures in a folder of its own", root);
  Names classes = options.classes.empty() ? Listing(splits.train).folders : options.classes;

  std::vector<Sample> samples;
  for (const std::string& name : found) {
    Names paths = find_images(join(root, name));
    if (paths.empty()) {
      check(root != splits.train, "{} holds no pictures, but every folder in {} is a class", join(root, name),
            root);
      continue;
    }
    const int64_t label = std::ranges::find(classes, name) - classes.begin();
    check(label < std::ssize(classes), "{} is not one of the {} classes {}", join(root, name), classes.size(),
          options.classes.empty() ? "in " + splits.train : "of the model");
    if (!splits.test) paths = share_of(std::move(paths), split, options);
    for (size_t place = 0; place < paths.size(); ++place)
      samples.push_back({std::move(paths[place]), label, place});
  }
  keep_from_classes_in_turn(samples, options.limit);
  if (options.skip) skip_bad_files(samples, options);
  return dataset_of(std::move(samples), root, std::move(classes), options);
}

}  // namespace wick::data
