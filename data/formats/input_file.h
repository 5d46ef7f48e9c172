#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib names it.

namespace wick::data {

/// A file that is read from its start to its end. Every error names it.
class InputFile {
 public:
  explicit InputFile(std::string path);
  /// A file that isn't on the disk, such as an archive's member. The path only names it.
  InputFile(std::string path, std::string_view bytes);

  const std::string& path() const { return path_; }
  /// On the disk.
  int64_t size() const { return size_; }

  /// The first few hundred bytes as they are stored, by which to recognize the file.
  std::string first_bytes() const;

  /// If the file is gzipped, makes read() unpack it and returns true. Call it before reading.
  bool unpack_if_gzipped();

  /// Moves within a file that isn't being unpacked, as fseek() does. Returns the new position, or -1.
  int64_t seek(int64_t offset, int whence);

  /// Throws unless exactly this many bytes can follow those read. Readers call it before they allocate.
  void check_remaining(int64_t bytes) const;

  /// Throws if the file ends first.
  void read(void* to, int64_t bytes);

  /// Returns how many bytes it read, which is 0 only at the end.
  int64_t read_some(void* to, int64_t bytes);

  /// Reads all of a file that isn't being unpacked.
  std::string read_all();

  /// Throws unless all has been read, and a gzipped file's checksum is right.
  void check_end();

  /// Throws that the file isn't the `expected` format. If it is recognizably something else, such as an HTML
  /// page, the message says that instead of the cause.
  [[noreturn]] void reject(const std::string& expected, const std::string& cause) const;

 private:
  struct Close {
    void operator()(std::FILE* file) const;
    void operator()(gzFile_s* file) const;
  };

  std::string path_;
  int64_t size_ = 0;
  std::unique_ptr<std::FILE, Close> file_;
  std::unique_ptr<gzFile_s, Close> gzip_;
};

}  // namespace wick::data
