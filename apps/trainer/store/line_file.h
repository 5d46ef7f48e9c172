#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace wick::trainer {

struct StoredLines {
  std::vector<std::string> lines;  ///< Without their ends, and without blank ones.
  bool last_has_end = true;        ///< If it hasn't, it may still be being written.
};

/// Takes any system's line ends, and a byte order mark.
StoredLines read_lines(const std::string& path);

/// A file that grows by whole lines: each is one write, and one that doesn't fit is taken back.
class LineFile {
 public:
  /// Makes the file if need be, and cuts it to at most `keep_bytes`.
  LineFile(std::string path, int64_t keep_bytes);
  ~LineFile();
  LineFile(const LineFile&) = delete;
  LineFile& operator=(const LineFile&) = delete;

  void append(const std::string& line) { append_whole(line + '\n'); }
  /// For records that aren't lines.
  void append_whole(const std::string& bytes);

  /// Puts the lines on the disk.
  void sync();

 private:
  [[noreturn]] void fail_to_write(int error) const;

  std::string path_;
  int descriptor_;
  int64_t size_ = 0;
};

}  // namespace wick::trainer
