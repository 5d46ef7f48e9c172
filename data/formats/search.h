#pragma once

// Finds a published set's files where people have them: in folders inside folders, or still in an archive.

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <wick/data/formats/input_file.h>
#include <wick/data/formats/published.h>

namespace wick::data {

/// A file on the disk, or a member that has been read from an archive.
struct FoundFile {
  std::filesystem::path path;  ///< A member's goes through its archive, as if that were a folder.
  std::shared_ptr<const std::string> member;

  InputFile open() const { return member ? InputFile(path, *member) : InputFile(path); }
};

/// The wanted files of one folder.
struct Shelf {
  std::filesystem::path folder, archive;
  std::map<std::string, FoundFile> files;  ///< By their plain names.

  /// The file with one of these plain names; null if there is none.
  const FoundFile* find(std::initializer_list<std::string> names) const;
};

struct Search {
  /// Whether a folder or an archive of this plain name may hold the set. No others are opened, since they may
  /// hold millions of files.
  std::function<bool(const std::string&)> promising;
  /// Whether a file of this plain name may be part of the set.
  std::function<bool(const std::string&)> wanted;
  /// Reads the set from the shelves, which come outermost first. If it isn't on them, it may say what is.
  std::function<std::optional<Dataset>(const std::vector<Shelf>&, std::string& near_miss)> read;
  /// The end of the message for a missing set.
  std::string remedy;
};

/// Tries the folders up to three deep in the request's path, and then each archive in them.
Dataset find_and_read(const Request& request, const Search& search);

}  // namespace wick::data
