#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>

struct gzFile_s;

namespace wick::data {

/// A file that is read from its start to its end. Every error names it.
class InputFile {
 public:
  explicit InputFile(std::string path);

  const std::string& path() const { return path_; }
  /// On the disk.
  int64_t size() const { return size_; }

  /// If the file is gzipped, makes read() unpack it. Call it before reading.
  void unpack_if_gzipped();

  /// Throws unless exactly this many bytes can follow those read. Readers call it before they allocate.
  void check_remaining(int64_t bytes) const;

  /// Throws if the file ends first.
  void read(void* to, int64_t bytes);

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

  std::string first_bytes() const;
  int64_t read_some(void* to, int64_t bytes);

  std::string path_;
  int64_t size_ = 0;
  std::unique_ptr<std::FILE, Close> file_;
  std::unique_ptr<gzFile_s, Close> gzip_;
};

}  // namespace wick::data
