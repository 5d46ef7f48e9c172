#pragma once

#include <string>
#include <string_view>

namespace wick::data {

/// Replaces a file all at once: readers see the old one or the whole new one, even after a crash, a power
/// cut or a full disk. The bytes go to `<path>.partial` until commit(), so a path has one writer at a time.
/// The new file gets the old one's permissions.
class AtomicFile {
 public:
  /// Without an old file, it gets those of the file `like`, if that exists.
  explicit AtomicFile(std::string path, const std::string& like = "");
  /// Discards what wasn't committed.
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::string_view bytes);

  /// Syncs the file, gives it its name, and syncs the folder.
  void commit();

 private:
  std::string path_, partial_;
  int descriptor_ = -1;
};

/// Writes a whole file through an AtomicFile.
void write_file(const std::string& path, std::string_view bytes);

/// Gives a file the mode, the group and the access list of the one that it takes the place of, if that
/// exists.
void copy_permissions(const std::string& from, const std::string& to);

/// Reads a whole file.
std::string read_file(const std::string& path);

}  // namespace wick::data
